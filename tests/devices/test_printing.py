"""From a printf buffer to its sink, in steps."""

import random
import struct

import clq
from clq.compiler import printf
from clq.compiler.printf import Kind
from clq.devices.executable import Executable, ProgramState, run_to_end
from tests.scripts import run_script


def record(format, *arguments):
    body = b""
    for argument in (format, *arguments):
        if isinstance(argument, bytes):
            kind, size, data = Kind.STRING, 8, bytes(8) + argument
        elif isinstance(argument, float):
            kind, size, data = Kind.FLOAT, 8, struct.pack("<d", argument)
        else:
            kind, size, data = Kind.INTEGER, 4, struct.pack("<i", argument)
        body += printf.ITEM.pack(kind, size, len(data)) + data + bytes(-len(data) % 8)
    return printf.COUNTER.pack(8 + len(body)) + body


def buffer_of(records):
    calls = b"".join(records)
    return memoryview(printf.COUNTER.pack(len(calls)) + calls)


def steps(records, sink=None):
    return Executable(ProgramState(None, None, sink)).print_in_steps(buffer_of(records))


def test_a_large_output_comes_in_bounded_steps_of_whole_calls():
    for format, most_calls in ((b"%d\n", 600), (b"%4000d\n", 40)):
        pieces = []
        pauses = sum(1 for _ in steps([record(format, n) for n in range(3000)], pieces.append))
        assert b"".join(pieces) == b"".join(format % n for n in range(3000))
        assert pauses == len(pieces) - 1
        assert all(piece.endswith(b"\n") and piece.count(b"\n") <= most_calls for piece in pieces)


def test_calls_of_one_format_and_size_may_differ_in_shape(capsys):
    calls = [
        (width, text, value) for width in (1, -9, 5) for text in (b"a", b"abc") for value in (1, 2.5)
    ] * 2
    decoder = printf.Decoder(buffer_of(record(b"%*s|%d\n", *call) for call in calls))
    expected = [b"%*s|%s" % (width, text, b"1" if value == 1 else b"%d") for width, text, value in calls]
    assert decoder.read().splitlines() == expected
    assert decoder.problems == ["printf('%*s|%d\\n'): '%d' got no integer"]


def test_a_character_may_lie_across_two_steps(capsys):
    text = "€é" * 1000
    assert list(steps([record(b"%c", byte) for byte in text.encode()]))
    assert capsys.readouterr().out == text


def test_a_sink_that_raises_ends_the_output_and_fails_the_launch():
    error = run_to_end(steps([record(b"x")] * 5000, lambda _: 1 / 0))
    assert isinstance(error, clq.HostError) and isinstance(error.__cause__, ZeroDivisionError)


def test_a_buffer_that_a_kernel_has_damaged_is_still_read():
    chance, whole = (
        random.Random(1),
        b"".join([record(b"%d %*s %f %p %c %v2hd\n", 1, 2, b"abc", 1.5, 3, 4, 5)] * 3),
    )
    for _ in range(1000):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[chance.randrange(len(whole) * 2 // 3)] = chance.choice([0, 1, 2, 3, 5, 8, 16, 37, 255])
        decoder = printf.Decoder(buffer_of([whole, damaged]))
        assert decoder.read().startswith(b"1 abc 1.500000 0x3 \x04 5,0\n" * 3)


def test_the_c_sink_keeps_its_order_with_the_hosts_buffered_output():
    output, _ = run_script("""
    import ctypes, sys
    from clq.system.stdio import write_c_stdout

    for byte in b"host ":
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).putchar(byte)
    write_c_stdout(b"kernel\\0%s")
    """)
    assert output == "host kernel\0%s"
