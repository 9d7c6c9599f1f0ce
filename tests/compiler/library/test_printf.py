"""printf, from the kernel to sys.stdout."""

import ctypes
import sys
from itertools import product

import numpy as np
import pytest

import clq
from clq.compiler import printf
from tests.compiler.library.support import run


def printed(capsys, body, *args, parameters="", **launch):
    run(f"__kernel void k({parameters}) {{ {body} }}", *args, **launch)
    return capsys.readouterr().out


def test_scalars_vectors_and_strings(capsys):
    cases = {
        r'"plain 100%% é"': "plain 100% é",
        r'"%d %u %hhd %hx", -1, -1, 200, -1': "-1 4294967295 -56 ffff",
        r'"%ld %lu", LONG_MIN, ULONG_MAX': f"{-(2**63)} {2**64 - 1}",
        r'"%d", get_global_size(0)': "1",
        r'"%5.2f|%-8.1e|%g|%a|%f", 3.14159f, 1e10, 0.5h, 1.5, -INFINITY': " 3.14|1.0e+10 |0.5|0x1.8p+0|-inf",
        r'"%c%3s|%-4.2s|%s|", 65, "b", "cde", ""': "A  b|cd  ||",
        r'"%*d|%.*f", 4, 7, 1, 2.25': "   7|2.2",
        r'"%2.2v4hlf", (float4)(1, 2, 3, 4)': "1.00,2.00,3.00,4.00",
        r'"%#v3hhx %v2ld", (uchar3)(250, 0, 1), (long2)(-1, 2)': "0xfa,0,0x1 -1,2",
        r'"%v2hf", (half2)(1, 2)': "1.000000,2.000000",
    }
    body = "".join(f'printf({arguments}); printf("\\n");' for arguments in cases)
    assert printed(capsys, body).splitlines() == list(cases.values())


def test_calls_come_out_whole_from_divergent_work_items(capsys):
    body = """
    int i = get_global_id(0);
    __constant char *names[] = {"fizz", "", "a longer name"};
    for (int n = 0; n < i % 3; n++)
        printf(i & 1 ? "%d odd %s\\n" : "%d even %s\\n", i, names[i % 3]);
    """
    text = printed(capsys, body, size=(999,))
    names = ["fizz", "", "a longer name"]
    expected = [f"{i} {'odd' if i & 1 else 'even'} {names[i % 3]}" for i in range(999) for _ in range(i % 3)]
    assert sorted(text.splitlines()) == sorted(expected)


def test_a_string_without_a_terminator_ends_with_its_buffer(capsys):
    text = np.frombuffer(b"abc", np.int8).copy()
    with pytest.warns(clq.OutOfBoundsWarning, match="index 3"):
        out = printed(capsys, 'printf("[%s]", s);', text, parameters="__global char *s", allow_warnings=True)
    assert out == "[abc]"


def test_a_bad_conversion_is_printed_as_it_stands_with_a_warning(capsys):
    body = 'printf("%s %n %v4hld %d %9999999d %f %d %", 1, 2, 3, 4.0, 5, 6);'
    with pytest.warns(RuntimeWarning) as caught:
        assert printed(capsys, body, allow_warnings=True) == "%s %n %v4hld %d %9999999d %f %d %"
    messages = " ".join(str(warning.message) for warning in caught)
    for reason in (
        "got no string",
        "is not a conversion",
        "got 1 values",
        "over the limit",
        "has no argument",
    ):
        assert reason in messages


def test_output_before_a_fault_is_kept(capsys):
    with pytest.raises(clq.KernelFault):
        printed(capsys, 'printf("before"); out[1] = 1;', np.zeros(1, "i4"), parameters="__global int *out")
    assert capsys.readouterr().out == "before"


def test_output_past_the_limit_is_cut_between_calls(capsys):
    line = "x" * 3999
    source = f'__kernel void k(__global int *results) {{ results[get_global_id(0)] = printf("{line}\\n"); }}'
    with pytest.warns(RuntimeWarning, match="cut.*16 MiB"):
        (results,) = run(source, np.ones(5000, "i4"), size=(5000,), allow_warnings=True)
    lines = capsys.readouterr().out.splitlines()
    assert set(lines) == {line} and set(results) == {0, -1}
    assert 4000 < len(lines) == np.count_nonzero(results == 0)


def decoded(format, kind, payload):
    record = b""
    for item_kind, size, data in ((printf.Kind.STRING, 8, bytes(8) + format), (kind, len(payload), payload)):
        record += printf.ITEM.pack(item_kind, size, len(data)) + data + bytes(-len(data) % 8)
    size = printf.COUNTER.pack(8 + len(record))
    return printf.Decoder(memoryview(size + size + record)).read().decode()


@pytest.mark.skipif(sys.platform != "linux", reason="compares with glibc")
def test_flags_widths_and_precisions_agree_with_the_c_library():
    snprintf, expected = ctypes.CDLL(None).snprintf, ctypes.create_string_buffer(512)
    integers = [(ctypes.c_int(value), printf.Kind.INTEGER, "diouxX") for value in (0, 9, -300)]
    reals = (0.0, -0.0, 1.03125, 1.999, -1234.5678, 1e-7, 5e-324, 1e20, -np.inf, np.nan)
    floats = [(ctypes.c_double(value), printf.Kind.FLOAT, "fFeEgGaA") for value in reals]
    fields = product(["", "-", "+", " ", "#", "0", "+#0", "-0"], ["", "12"], ["", ".", ".1", ".15"])
    for field, (value, kind, letters) in product(fields, integers + floats):
        for letter in letters:
            format = f"%{''.join(field)}{letter}".encode()
            snprintf(expected, len(expected), format, value)
            assert decoded(format, kind, bytes(value)) == expected.value.decode(), (format, value)


def test_a_pointer_prints_as_its_cast_to_an_integer(capsys):
    source = """kernel void k(global ulong *x) {
        int own[2] = {};
        printf("%p %p", x + 1, own + 1);
        x[0] = (ulong)(x + 1), x[1] = (ulong)(own + 1);
    }"""
    [casts] = run(source, np.zeros(2, np.uint64))
    assert [int(each, 16) for each in capsys.readouterr().out.split()] == list(casts)
