import json
import struct
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import clq
from clq.program.binary import decode
from tests.program.launching import launch

pytestmark = pytest.mark.every_loop

FIXTURES = Path(__file__).with_name("fixtures")
EXECUTABLE = (FIXTURES / "v1-executable.clq").read_bytes()


@pytest.fixture
def ctx():
    return {"devices": ["cpu"]}


def load(ctx, data):
    return ctx.program_from_binary({ctx.devices[0]: data})


def rewritten(data, version=1, code=None, **changes):
    (size,) = struct.unpack_from("<I", data, 12)
    manifest = json.dumps(json.loads(data[24 : 24 + size]) | changes).encode()
    code = code or data[24 + size : -32]
    body = data[:8] + struct.pack("<IIQ", version, len(manifest), len(code)) + manifest + code
    return body + sha256(body).digest()


async def test_the_fixtures_of_version_1_still_run(ctx):
    parts = [load(ctx, (FIXTURES / f"v1-{kind}.clq").read_bytes()) for kind in ("object", "library")]
    for program in (load(ctx, EXECUTABLE), await ctx.link(parts)):
        sides = np.array((3, 4), await program.dtype("sides"))
        assert await launch(ctx, program, "hypotenuse", sides[()], dtype=np.float32) == 5


@pytest.mark.trio_only
async def test_a_binary_keeps_signatures_and_options(ctx):
    source = """
    typedef struct point { float3 at; union { int tag; char name[2][3]; }; } point;
    __attribute__((reqd_work_group_size(1, 1, 1)))
    kernel void k(global point *a, local void *b, constant half *c, read_only image2d_t d, sampler_t e) {}
    kernel void stray(global int *x) { x[0] = x[1]; }"""
    (device,) = ctx.devices
    program = ctx.program(source, options="-clq-strict -clq-eager -cl-std=CL3.0")
    data = await program.binary(device)
    assert decode(data).signatures == {
        name: await program.kernel(name)._signature(device) for name in ("k", "stray")
    }
    assert decode(data).eager
    loaded = load(ctx, bytearray(data))
    assert await loaded.binary(device) == data
    with pytest.raises(clq.KernelFault, match="<source>:5"):
        await launch(ctx, loaded, "stray")


def flipped(bit):
    data = bytearray(EXECUTABLE)
    data[bit // 8] ^= 1 << bit % 8
    return bytes(data)


async def assert_refused(binaries):
    async with clq.open_context(["cpu"]) as ctx:
        for data in binaries:
            with pytest.raises(clq.Error, match=r"\(-42\)"):
                load(ctx, data)


async def test_every_truncation_and_every_flip_of_the_header_is_refused():
    await assert_refused(EXECUTABLE[:length] for length in range(len(EXECUTABLE)))
    await assert_refused([*map(flipped, range(24 * 8)), EXECUTABLE + b"\n"])


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.lists(st.integers(0, 8 * len(EXECUTABLE) - 1), min_size=50, max_size=50))
def test_any_flipped_bit_is_refused(bits):
    trio.run(assert_refused, map(flipped, bits))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (rewritten(EXECUTABLE, version=2), "version 2, which is newer"),
        (rewritten(EXECUTABLE, target="amdgpu:gfx942"), "for 'amdgpu:gfx942' devices"),
        (rewritten(EXECUTABLE, kind="other"), "manifest"),
        (rewritten(EXECUTABLE, types=None), "manifest"),
        (rewritten(EXECUTABLE, kernels=[]), "different kernels"),
        (rewritten(EXECUTABLE, code=b"no bitcode"), "code cannot be read"),
        (EXECUTABLE.replace(b"\r\n", b"\n"), "copied as text"),
        (b"\x7fELF" + bytes(100), "not a clq binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_refusal_gives_the_reason(ctx, data, message):
    with pytest.raises(clq.Error, match=rf"\(-42\).*{message}"):
        await load(ctx, data).build()


async def test_unknown_keys_are_ignored(ctx):
    assert await load(ctx, rewritten(EXECUTABLE, later=1)).kernel_names() == ["hypotenuse"]


async def test_binaries_are_for_devices_of_the_context():
    async with clq.open_context(["cpu"]) as ctx, clq.open_context(["cpu"]) as other:
        with pytest.raises(clq.Error, match=r"\(-33\)"):
            ctx.program_from_binary({other.devices[0]: EXECUTABLE})
        with pytest.raises(clq.Error, match=r"\(-30\)"):
            ctx.program_from_binary({})
        with pytest.raises(TypeError):
            ctx.program_from_binary(EXECUTABLE)


@pytest.mark.trio_only
async def test_only_an_executable_drops_what_no_kernel_reaches(ctx):
    source = f"""int unused(int x) {{ {"x = x * x + 1;" * 200} return x; }}
        __attribute__((used)) int listed(void) {{ return 1; }}
        int target(void) {{ return 7; }}
        int other_name(void) __attribute__((alias("target")));
        kernel void k(global int *x) {{ *x = other_name(); }}"""
    whole, part = ctx.program(source), ctx.program(source)
    await part.compile()
    executable, compiled = await whole.binary(), await part.binary()
    assert b"unused" not in executable and b"unused" in compiled
    assert await launch(ctx, load(ctx, executable), "k") == 7
