"""The image functions. pixels.h holds the formats, and sampling.h the addressing and filters."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

from clq.compiler.library import sub_group
from clq.compiler.library.family import Family
from clq.compiler.library.types import SCALAR, Type


class _Kind(NamedTuple):
    name: str
    axes: int  # those that a sampler applies to
    coordinates: str  # the suffix of their vector type
    as_three: str  # the coordinates `at` as x, y, and z or layer


_KINDS = (
    _Kind("image1d_t", 1, "", "at, 0, 0"),
    _Kind("image1d_buffer_t", 1, "", "at, 0, 0"),
    _Kind("image1d_array_t", 1, "2", "at.x, 0, at.y"),
    _Kind("image2d_t", 2, "2", "at, 0"),
    _Kind("image2d_array_t", 2, "4", "at.xyz"),
    _Kind("image3d_t", 3, "4", "at.xyz"),
)
_COLOURS = {"f": "float4", "h": "half4", "i": "int4", "ui": "uint4"}
_WIDTH, _HEIGHT, _DEPTH, _CHANNELS, _TYPE, _ORDER, _ROW_PITCH, _SLICE_PITCH = (
    f"__clq_image_field(image, {n})" for n in range(8)
)
_HELPERS = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in ("pixels.h", "sampling.h"))

family = Family()


def _define(result: str, name: str, image: str, parameters: str, body: str, helpers: str = "") -> None:
    primitives = f"""
    OVERLOAD __attribute__((const)) __global uchar *__clq_image_data({image} image);
    OVERLOAD __attribute__((const)) int __clq_image_field({image} image, int field);
    __attribute__((const)) uint __clq_sampler_bits(sampler_t sampler);
    """
    # Joined only when it is used: hundreds of copies of the helpers would delay every first build.
    family.define(
        f"{result} {name}({image} image{parameters})",
        body,
        widths=SCALAR,
        header=lambda _: primitives + helpers,
    )


def _describe(kind: _Kind) -> str:
    # Constants for the axes that this kind lacks make their arithmetic vanish.
    height = _HEIGHT if kind.axes > 1 else 1
    is_array = "array" in kind.name
    depth = _DEPTH if kind.axes > 2 or is_array else 1
    extent = f"(int3)({_WIDTH}, {height}, {depth})"
    fields = f"{extent}, {_CHANNELS}, {_TYPE}, {_ORDER}, {_ROW_PITCH}, {_SLICE_PITCH}, {is_array:d}"
    return f"Image pixels = {{__clq_image_data(image), {fields}}};"


def _define_reads(kind: _Kind, image: str, number: str, sampled: bool) -> None:
    parameters = ", sampler_t sampler" * sampled + f", {number}{kind.coordinates} at"
    sampler = "__clq_sampler_bits(sampler)" if sampled else "CLK_ADDRESS_NONE"
    arguments = f"pixels, ({number}3)({kind.as_three}), {kind.axes}, {sampler}"
    for suffix, colour in _COLOURS.items():
        if suffix in ("f", "h"):
            value = f"__builtin_convertvector(sample_floats({arguments}), {colour})"
        else:
            value = f"as_{colour}(to_integers(pixels, fetch_nearest({arguments})))"
        _define(
            colour, f"read_image{suffix}", image, parameters, f"{_describe(kind)} return {value};", _HELPERS
        )


def _define_writes(kind: _Kind, image: str) -> None:
    for suffix, colour in _COLOURS.items():
        value = "convert_float4(colour)" if suffix == "h" else "colour"
        body = f"{_describe(kind)} store_pixel(pixels, (int3)({kind.as_three}), to_raw(pixels, {value}));"
        parameters = f", int{kind.coordinates} at, {colour} colour"
        _define("void", f"write_image{suffix}", image, parameters, body, _HELPERS)


def _define_queries(kind: _Kind, image: str) -> None:
    queries = {
        "width": ("int", _WIDTH),
        "channel_data_type": ("int", _TYPE),
        "channel_order": ("int", _ORDER),
    }
    if kind.axes > 1:
        queries |= {"height": ("int", _HEIGHT), "dim": ("int2", f"(int2)({_WIDTH}, {_HEIGHT})")}
    if kind.axes > 2:
        queries |= {"depth": ("int", _DEPTH), "dim": ("int4", f"(int4)({_WIDTH}, {_HEIGHT}, {_DEPTH}, 0)")}
    if "array" in kind.name:
        queries["array_size"] = ("size_t", _DEPTH)
    for name, (result, value) in queries.items():
        _define(result, f"get_image_{name}", image, "", f"return {value};")


def _define_blocks(kind: _Kind, image: str, access: str) -> None:
    """Intel's: a column for each lane, from `at.x` in bytes. Outside, reads clamp and writes do nothing."""
    helpers = _HELPERS + sub_group.HEADER
    for suffix, element, widths in sub_group.BLOCKS:
        start = f"""{_describe(kind)}
        #define ROW(y) (pixels.data + (long)(y) * pixels.row_pitch * bytes)
        #define ELEMENT(x, y) *(__global {element} *)(ROW(y) + (x))
        int bytes = channel_bytes(pixels) * pixels.channels;
        int x = at.x + LANE * sizeof({element}), last = pixels.extent.x * bytes - sizeof({element});
        """
        for type in (Type(element, width) for width in widths):
            name = f"intel_sub_group_block_{{}}{suffix}{type.suffix}"
            rows = (f"clamp(at.y + {row}, 0, pixels.extent.y - 1)" for row in range(type.width))
            read = f"return ({type})({', '.join(f'ELEMENT(max(min(x, last), 0), {y})' for y in rows)});"
            write = "".join(
                f"if (x >= 0 & x <= last & (uint)at.y + {row} < pixels.extent.y)"
                f" ELEMENT(x, at.y + {row}) = value{lane};"
                for row, lane in enumerate(type.lanes)
            )
            if access != "write_only":
                _define(str(type), name.format("read"), image, ", int2 at", start + read, helpers)
            if access != "read_only":
                _define(
                    "void", name.format("write"), image, f", int2 at, {type} value", start + write, helpers
                )


for kind, access in product(_KINDS, ("read_only", "write_only", "read_write")):
    image = f"{access} {kind.name}"
    _define_queries(kind, image)
    if kind.name == "image2d_t":
        _define_blocks(kind, image, access)
    if access != "read_only":
        _define_writes(kind, image)
    if access != "write_only":
        _define_reads(kind, image, "int", sampled=False)
    if access == "read_only":
        _define_reads(kind, image, "int", sampled=True)
        _define_reads(kind, image, "float", sampled=True)
