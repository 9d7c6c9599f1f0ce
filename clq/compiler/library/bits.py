"""Extensions for bits and bytes: bit fields, integer dot products and AMD's media operations."""

from clq.compiler.library.family import Family
from clq.compiler.library.types import INTEGERS, SCALAR

family = Family()
define = family.define

# cl_khr_extended_bit_ops. A field may be empty, or as wide as its type.
_FIELD = "$U ones = ($U)(count < $BITS ? (1UL << count) - 1 : ULONG_MAX);"
_EXTRACTED = _FIELD + "$U field = as_$U(base) >> offset & ones;"
define(
    "$T bitfield_insert($T base, $T insert, uint offset, uint count)",
    _FIELD + "return as_$T(bitselect(as_$U(base), ($U)(as_$U(insert) << offset), ($U)(ones << offset)));",
    INTEGERS,
)
define(
    "$U bitfield_extract_unsigned($T base, uint offset, uint count)", _EXTRACTED + "return field;", INTEGERS
)
define(
    "$I bitfield_extract_signed($T base, uint offset, uint count)",
    _EXTRACTED + "$U sign = ones ^ ones >> 1; return as_$I(($U)((field ^ sign) - sign));",
    INTEGERS,
)
define("$T bit_reverse($T x)", "return __builtin_elementwise_bitreverse(x);", INTEGERS)

# cl_khr_integer_dot_product. The products' sum cannot overflow, so only the accumulation saturates.
for signs in ("uu", "ss", "us", "su"):
    a, b = ("uchar4" if sign == "u" else "char4" for sign in signs)
    result = "uint" if signs == "uu" else "int"
    product = f"int4 p = convert_int4(as_{a}(a)) * convert_int4(as_{b}(b)); $T sum = p.x + p.y + p.z + p.w;"
    for suffix, operands in (("", f"{a} a, {b} b"), (f"_4x8packed_{signs}_{result}", "uint a, uint b")):
        define(f"$T dot{suffix}({operands})", product + "return sum;", (result,), SCALAR)
        define(
            f"$T dot_acc_sat{suffix}({operands}, $T total)",
            product + "return add_sat(sum, total);",
            (result,),
            SCALAR,
        )

# cl_amd_media_ops and cl_amd_media_ops2
_UINT = ("uint",)
_THREE = "($T a, $T b, $T c)"


def _over_bytes(term: str) -> str:
    """The sum of a term, in which A, B and C are one byte of each argument, and N is its first bit."""
    for name in "abc":
        term = term.replace(name.upper(), f"({name} >> N & 255u)")
    return " + ".join(f"({term})".replace("N", str(bit)) for bit in (0, 8, 16, 24))


_DIFFERENCES = _over_bytes("abs_diff(A, B)")

define("uint amd_pack(float4 x)", "return as_uint(convert_uchar4(convert_uint4(x)));", _UINT, SCALAR)
for byte in range(4):
    define(f"float$N amd_unpack{byte}($T x)", f"return $CAST(x >> {8 * byte} & 255u, float$N);", _UINT)
define(f"$T amd_bitalign{_THREE}", "return __builtin_elementwise_fshr(a, b, c);", _UINT)
define(f"$T amd_bytealign{_THREE}", "return __builtin_elementwise_fshr(a, b, c << 3);", _UINT)
define(f"$T amd_lerp{_THREE}", f"return {_over_bytes('A + B + (C & 1u) >> 1 << N')};", _UINT)
define(f"$T amd_sad{_THREE}", f"return c + {_DIFFERENCES};", _UINT)
define(f"$T amd_sadhi{_THREE}", f"return c + (({_DIFFERENCES}) << 16);", _UINT)
define(
    "uint amd_sad4(uint4 a, uint4 b, uint c)",
    f"uint4 sums = {_DIFFERENCES}; return c + sums.x + sums.y + sums.z + sums.w;",
    _UINT,
    SCALAR,
)
define(f"$T amd_msad{_THREE}", f"return c + {_over_bytes('abs_diff(A, B) * min(B, 1u)')};", _UINT)
define(
    f"$T amd_sadw{_THREE}", "return c + abs_diff(a & 65535u, b & 65535u) + abs_diff(a >> 16, b >> 16);", _UINT
)
define(f"$T amd_sadd{_THREE}", "return c + abs_diff(a, b);", _UINT)
for name, of_one in (("qsad", "amd_sad"), ("mqsad", "amd_msad")):
    quarters = (
        f"$CAST({of_one}($CAST(a >> {8 * at}, uint$N), b, $CAST(c >> {16 * at}, uint$N)) & 65535u, $T)"
        f" << {16 * at}"
        for at in range(4)
    )
    define(f"$T amd_{name}($T a, uint$N b, $T c)", f"return {' | '.join(quarters)};", ("ulong",))
define("$T amd_bfm($T width, $T offset)", "return (($T)1 << width) - 1u << offset;", _UINT)
define(
    "$T amd_bfe($T x, $U offset, $U width)",
    """
    $U spare = 32u - (width & 31u);
    return spare == 32u ? ($T)0 : as_$T(as_$U(x >> offset) << spare) >> spare;
    """,
    ("int", "uint"),
)
for elements, low, high in ((("int", "uint"), "min", "max"), (("float",), "fmin", "fmax")):
    define(f"$T amd_min3{_THREE}", f"return {low}({low}(a, b), c);", elements)
    define(f"$T amd_max3{_THREE}", f"return {high}({high}(a, b), c);", elements)
    define(f"$T amd_median3{_THREE}", f"return {high}({low}(a, b), {low}({high}(a, b), c));", elements)
