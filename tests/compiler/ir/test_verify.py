import re

import pytest

from clq.compiler import runner
from clq.compiler.debugging import Settings
from clq.compiler.ir.builder import Builder
from clq.compiler.ir.parse import ParseError, parse_kernel
from clq.compiler.ir.values import Block, Instr
from clq.compiler.ir.verify import verify_kernel


def kernel(body):
    lines = body.replace("; ", "\n")
    head = "@out = object 'buffer' position=104\nfunction 'k'(i32 %n, i1 %c) {\nentry:"
    return parse_kernel(f"{head}\n{lines}\nreturn\n}}")


DIAMOND = "branch %c, arm, join; arm:; %x = add i32 %n, %n; jump join; join:; "
BROKEN = {
    "%x = add i32 %n, i64 1": "does not have the types I I -> I",
    "%x = fadd i32 %n, %n": "does not have the types F F -> F",
    "%x = select i32 %n, %n, %n": "does not have the types B T T -> T",
    "%x = add i32 %n": "does not have the types",
    "%x = zext i16 %n": "wrong widths",
    "%x = bitcast double %n": "wrong widths",
    "%x = icmp i1 %n, %n ['olt']": "unknown test",
    "%x = icmp i1 %n, %n": "wrong kind of attribute",
    "%x = local_id i64 [3]": "unknown axis",
    "%x = call i32 %n ['missing']": "does not fit any of the kernel's functions",
    "%x = pointer.offset i64 i64 1": "does not belong in neutral code",
    "%x = add i32 %x, %n": "does not dominate",
    "%x = add i32 @out, %n": "uses an object as a number",
    DIAMOND + "%y = add i32 %x, %n": "does not dominate",
    DIAMOND + "%y = phi i32 entry: %x, arm: %x": "does not dominate",
    DIAMOND + "%y = phi i32 arm: %x": "one value for each predecessor",
    DIAMOND + "%y = phi i32 entry: i64 0, arm: %x": "another type",
    "branch %n, a, b; a:; jump b; b:": "ends with the wrong operands",
    "branch %c, a, a; a:": "to one block twice",
    "jump b; a:; jump b; b:": "has none",
    "%x = load i32 %n, i64 0": "does not name its object",
    "%x = load i32 @out, i64 0 [checked=False]": "lost its check unproven",
    "%x = load i32 @out, i64 0 [proven=True]": "is checked, though",
    "%x = load i32 @out, i64 0 [order='release']": "cannot have that memory order",
    "%x = load i32 @out, i64 0 [alignment=3]": "no power of 2",
    "%x = load i32 @out, i64 0 [count=2]; %y = add i32 %x, %n": "a load of several elements",
    "%x = load i32 @out, i64 0 [count=2]; %y = part i32 %x [2]": "not an element",
    "store @out, i64 0, %n [count=2]": "wrong number of elements",
    "%x = atomic i32 @out, i64 0, %n [operation='add']": "lacks a memory order",
    "%x = atomic i32 @out, i64 0, %n [operation='fadd' order='seq_cst']": "an operation for its type",
    "%x = atomic i32 @out, i64 0, %n [operation='cmpxchg' order='seq_cst']": "wrong number of elements",
}


@pytest.mark.parametrize("body", BROKEN)
def test_broken_code_is_found(body):
    assert BROKEN[body] in verify_kernel(kernel(body))


def test_the_runner_names_the_pass_and_the_instruction():
    def licm(kernel):
        kernel.function.entry.instrs.reverse()
        return False

    checked = kernel("%x = add i32 %n, %n; %y = mul i32 %x, %n")
    checked.settings = Settings(verify=True)
    with pytest.raises(runner.VerifierError, match=re.escape("after licm: in k, `%2 = mul i32 %3, %0` uses")):
        runner.run(licm, checked)


def test_an_undeclared_operation_has_no_default():
    with pytest.raises(KeyError):
        Builder(Block()).emit("shrug", "void")
    unknown = kernel("")
    unknown.function.entry.instrs.append(Instr("shrug", "void", ()))
    assert "not a declared operation" in verify_kernel(unknown)


@pytest.mark.parametrize("body", ["shrug", "%x = add i32 %y, %n", "jump nowhere; a:", "%n = add i32 %n, %n"])
def test_a_text_that_makes_no_sense_is_refused_with_its_line(body):
    with pytest.raises(ParseError, match=r"line \d"):
        kernel(body)
