// Shorter forms for float, behind native_* and -cl-fast-relaxed-math. They do without the rare paths:
// subnormals, huge angles and some special values.
#include "pow.h"

// 2^(factor * x). The polynomial gives twice the value and the exponent field half, so that one
// multiplication reaches zero and infinity, and never a subnormal.
INLINE float fast_exp2(float x, float factor) {
    const float rounder = EXPONENT_ROUNDER - 1;
    x = at_most(at_least(x, -126 / factor), 129 / factor);
    float rounded = fused(x, factor, rounder), r = fused(x, factor, rounder - rounded);
    return fused(POLYNOMIAL(r, NATIVE_EXP2_POLYNOMIAL), r, 2) * exponent_field(rounded);
}

INLINE float real_native_exp(float x) { return fast_exp2(x, LOG2_E); }
INLINE float real_native_exp2(float x) { return fast_exp2(x, 1); }
INLINE float real_native_exp10(float x) { return fast_exp2(x, LOG2_10); }

INLINE float real_native_log2(float x) {
    Split parts = split_normal(x);
    return fused(POLYNOMIAL(parts.f, NATIVE_LOG2_POLYNOMIAL), parts.f, parts.exponent);
}

INLINE float real_native_log(float x) { return real_native_log2(x) * LN2; }
INLINE float real_native_log10(float x) { return real_native_log2(x) * (LOG10_2_PART1 + LOG10_2_PART2); }

INLINE float real_native_powr(float x, float y) {
    return real_native_exp2(y * (x == 0 ? -FLT_MAX : real_native_log2(x)));
}

INLINE float relaxed_pow(float x, float y) {
    if (RARELY(y == 2)) return x * x;
    return extend_power(real_native_powr(magnitude(x), y), x, y);
}

// An angle of n * pi + r, with n's parity as a sign bit.
typedef struct {
    uint sign;
    float r;
} HalfTurns;

INLINE HalfTurns reduce_fast(float x) {
    float rounded = fused(x, INVERSE_PI, ROUNDER), n = rounded - ROUNDER;
    return (HalfTurns){bits(rounded) << 31, fused(n, -PI_REST, fused(n, -PI, x))};
}

INLINE float fast_sin(float r) { return fused(POLYNOMIAL(r * r, NATIVE_SIN_POLYNOMIAL), r * r * r, r); }
INLINE float fast_cos(float r) { return fused(POLYNOMIAL(r * r, NATIVE_COS_POLYNOMIAL), r * r, 1); }

INLINE float real_native_sin(float x) { return flip_sign(fast_sin(reduce_fast(x).r), reduce_fast(x).sign); }
INLINE float real_native_cos(float x) { return flip_sign(fast_cos(reduce_fast(x).r), reduce_fast(x).sign); }

// In the next two, an estimate of zero or infinity makes Newton's factor NaN, and the comparison drops it.
INLINE float real_native_recip(float x) {
    float y = __clq_recip_estimate(x), factor = fused(-x, y, 2);
    return y * (factor > 0.5f ? factor : 0.5f);
}

INLINE float real_native_rsqrt(float x) {
    float y = __clq_rsqrt_estimate(x), factor = fused(-0.5f * x * y, y, 1.5f);
    return y * (factor > 0.5f ? factor : 0.5f);
}

INLINE float real_native_divide(float x, float y) { return x * real_native_recip(y); }
INLINE float real_native_tan(float x) { return fast_sin(reduce_fast(x).r) / fast_cos(reduce_fast(x).r); }

INLINE float real_native_sqrt(float x) {
    // With a finite, non-zero estimate, zero and infinity come out right.
    float y = at_least(at_most(__clq_rsqrt_estimate(x), 0x1.1p63f), 0x1p-65f);
    float root = x * y, e = fused(-root, y, 1);
    return fused(root * e, fused(e, 0.375f, 0.5f), root);
}
