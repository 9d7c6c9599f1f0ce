import pytest

from clq.compiler.ir.poison import find_undefined

V = "<2 x i32>"
HALF_DEFINED = f"%v = insertelement {V} undef, i32 %a, i32 0; "
GUARD = "%z = icmp eq i32 %b, 0; %d = select i1 %z, i32 1, i32 %b; "
UNSAFE = {
    "%x = add nsw i32 %a, %b": "promise",
    "%x = lshr exact i32 %a, 1": "promise",
    "%x = getelementptr inbounds i8, ptr %p, i64 1": "promise",
    "%x = fadd nnan float %f, %f": "promise",
    "%x = call i32 @llvm.cttz(i32 %a, i1 true)": "promise",
    "unreachable": "promise",
    "%x = fptosi float %f to i32; store i32 %x, ptr %p": "does not fit",
    "%x = fptosi float %f to i32; %y = select i1 %c, i32 0, i32 %x": "does not fit",
    "%x = shl i32 %a, %b": "shift",
    "%x = shl i32 %a, 32": "shift",
    "%m = and i32 %b, 63; %x = ashr i32 %a, %m": "shift",
    "%x = udiv i32 %a, %b": "divide",
    "%x = sdiv i32 %a, -1": "divide",
    f"%x = urem {V} %w, <i32 3, i32 0>": "divide",
    GUARD + "%x = srem i32 %a, %d": "divide",
    "%z = icmp eq i32 %a, 0; %d = select i1 %z, i32 1, i32 %b; %x = udiv i32 %a, %d": "divide",
    f"%x = extractelement {V} %w, i32 %a": "lane",
    "store i32 undef, ptr %p": "undefined",
    "%x = phi i1 [poison, %b0], [%c, %b1]; %y = xor i1 %x, -1; br i1 %y, label %b0, label %b1": "undefined",
    HALF_DEFINED + f"%x = add {V} %v, %w; store {V} %x, ptr %p": "undefined",
    HALF_DEFINED + f"%x = extractelement {V} %v, i32 1": "undefined",
    HALF_DEFINED + f"%x = bitcast {V} %v to i64; ret i64 %x": "undefined",
    f"%x = shufflevector {V} %w, {V} %w, {V} <i32 0, i32 poison>; store {V} %x, ptr %p": "undefined",
}
SAFE = [
    'call void @"fast"(i32 %a)',
    "%x = fptosi float %f to i32; %y = freeze i32 %x",
    "%m = and i32 %b, 31; %x = shl i32 %a, %m",
    f"%x = lshr {V} %w, splat (i32 31)",
    GUARD + "%x = udiv i32 %a, %d",
    GUARD + "%x = sdiv i32 7, %d",
    HALF_DEFINED + f"%x = insertelement {V} %v, i32 %b, i32 1; store {V} %x, ptr %p",
    HALF_DEFINED + f"%x = shufflevector {V} %v, {V} undef, {V} <i32 0, i32 0>; store {V} %x, ptr %p",
    HALF_DEFINED + f"%x = freeze {V} %v; store {V} %x, ptr %p",
]


def problems(body):
    return list(find_undefined("define void @f() {\n" + body.replace("; ", "\n") + "\n}\n"))


@pytest.mark.parametrize("body", UNSAFE)
def test_what_can_be_undefined_is_found(body):
    (problem,) = problems(body)
    assert UNSAFE[body] in problem


@pytest.mark.parametrize("body", SAFE)
def test_what_is_guarded_passes(body):
    assert problems(body) == []
