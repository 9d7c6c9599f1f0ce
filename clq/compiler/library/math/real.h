// What the math functions share. Each is written once, for `real`: float or double.
//
// The code is scalar and gets widened across work-items, so it selects rather than branches. A branch
// marked RARELY is skipped unless a lane takes it. Every path must be harmless for every input.

#if REAL_BITS == 64
typedef double real;
typedef long word;
typedef ulong uword;
#define EITHER(for_float, for_double) (for_double)
#else
typedef float real;
typedef int word;
typedef uint uword;
#define EITHER(for_float, for_double) (for_float)
#endif

#define FRACTION_BITS EITHER(23, 52)
#define BIAS EITHER(127, 1023)
#define SIGN_BIT ((uword)1 << (REAL_BITS - 1))
#define IMPLICIT_BIT ((uword)1 << FRACTION_BITS)
#define SMALLEST_NORMAL EITHER(FLT_MIN, DBL_MIN)
#define INTEGRAL EITHER(0x1p23f, 0x1p52) // from here on, all reals are integers
#define BELOW_HALF EITHER(0x1.fffffep-2f, 0x1.fffffffffffffp-2)

// Adding this rounds to an integer, which the low bits of the sum then hold in two's complement.
#define ROUNDER (1.5f * INTEGRAL)

#define RARELY(condition) __builtin_expect(condition, 0)
#define INLINE static inline __attribute__((always_inline))

INLINE real fused(real a, real b, real c) { return __builtin_elementwise_fma(a, b, c); }
INLINE real magnitude(real x) { return __builtin_elementwise_abs(x); }
INLINE real with_sign(real x, real sign) { return __builtin_elementwise_copysign(x, sign); }
INLINE real square_root(real x) { return __builtin_elementwise_sqrt(x); }
INLINE real round_down(real x) { return __builtin_elementwise_floor(x); }
INLINE real round_to_zero(real x) { return __builtin_elementwise_trunc(x); }
INLINE real round_to_even(real x) { return __builtin_elementwise_roundeven(x); }

// These keep a NaN in x.
INLINE real at_most(real x, real limit) { return x > limit ? limit : x; }
INLINE real at_least(real x, real limit) { return x < limit ? limit : x; }

INLINE uword bits(real x) { return __builtin_astype(x, uword); }
INLINE real from_bits(uword x) { return __builtin_astype(x, real); }
INLINE real flip_sign(real x, uword sign) { return from_bits(bits(x) ^ (sign & SIGN_BIT)); }
INLINE real power_of_two(word n) { return from_bits(((uword)n + BIAS) << FRACTION_BITS); }

// For small n. Before AVX-512, x86 cannot convert vectors of 64-bit integers.
INLINE real to_real(word n) { return EITHER((real)n, from_bits(bits(ROUNDER) + n) - ROUNDER); }

INLINE bool is_nan(real x) { return x != x; }
INLINE bool is_finite(real x) { return magnitude(x) < INFINITY; }
INLINE bool has_sign(real x) { return (word)bits(x) < 0; }
INLINE bool is_integer(real x) { return round_down(x) == x; }
INLINE bool is_odd(real x) { return magnitude(fused(round_to_zero(0.5f * x), -2, x)) == 1; }

// For positive limits. It is false for a NaN.
INLINE bool is_within(real x, real low, real end) { return bits(x) - bits(low) < bits(end) - bits(low); }

// A number of nearly twice the precision.
typedef struct {
    real high, low;
} Wide;

INLINE Wide exact_product(real a, real b) { return (Wide){a * b, fused(a, b, -(a * b))}; }

// a * b + c, where the product is exact or does not exceed c.
INLINE Wide wide_fused(real a, real b, real c) {
    real sum = fused(a, b, c);
    return (Wide){sum, fused(a, b, c - sum)};
}

INLINE real horner(real x, const real *coefficients, int first, int step, int count) {
    int last = first + (count - 1 - first) / step * step;
    real sum = coefficients[last];
#pragma unroll
    for (int i = last - step; i >= first; i -= step) sum = fused(sum, x, coefficients[i]);
    return sum;
}

// A long polynomial runs as two chains, to halve its latency. The first terms decide the rounding
// error, so they stay in one.
INLINE real evaluate(real x, const real *coefficients, int count) {
    if (count < 10) return horner(x, coefficients, 0, 1, count);
    real even = horner(x * x, coefficients, 2, 2, count), odd = horner(x * x, coefficients, 3, 2, count);
    return fused(fused(fused(odd, x, even), x, coefficients[1]), x, coefficients[0]);
}

#define POLYNOMIAL(x, ...) evaluate(x, (real[]){__VA_ARGS__}, sizeof((real[]){__VA_ARGS__}) / sizeof(real))

// The back ends provide these. For normal arguments and results their relative error is below 2^-11.
__attribute__((const)) float __clq_rsqrt_estimate(float x);
__attribute__((const)) float __clq_recip_estimate(float x);
