#include "exact.h"

// With this rounder, shifting the sum's bits into the exponent's place gives 2^n.
#define EXPONENT_ROUNDER (ROUNDER + BIAS)
#define LARGEST_EXPM1 EITHER(20, 40) // past this, the 1 is lost in rounding

INLINE real exponent_field(real rounded) { return from_bits(bits(rounded) << FRACTION_BITS); }

// x * 2^n for x near one, where rounded = n + ROUNDER. Where n is far out of range x may be anything.
INLINE real scale(real x, real rounded) {
    real n = rounded - ROUNDER;
    if (RARELY(!(magnitude(n) < BIAS - 8))) {
        // Multiplying into an underflow is slow on x86, and exp of a very negative number is common.
        bool in_range = magnitude(n) < BIAS + FRACTION_BITS + 4;
        real limit = n < 0 ? 0 : n * INFINITY;
        return scale_in_two_steps(in_range ? x : limit, in_range ? (word)(bits(rounded) - bits(ROUNDER)) : 0);
    }
    return from_bits(bits(x) + (bits(rounded) << FRACTION_BITS));
}

INLINE real minus_ln2_times(real x, real n) { return fused(n, -LN2_PART2, fused(n, -LN2_PART1, x)); }
INLINE real small_exp(real r) { return fused(fused(POLYNOMIAL(r, EXP_POLYNOMIAL), r, 1), r, 1); }

// factor * exp(x), for a factor between 1/64 and 1. It overflows or underflows only if the product does.
INLINE real exp_times(real x, real factor) {
    real rounded = fused(x, LOG2_E, ROUNDER);
    return scale(factor * small_exp(minus_ln2_times(x, rounded - ROUNDER)), rounded);
}

INLINE real wide_exp_times(Wide x, real factor) {
    real rounded = fused(x.high, LOG2_E, ROUNDER), n = rounded - ROUNDER;
    return scale(factor * small_exp(fused(n, -LN2_PART1, x.high) + fused(n, -LN2_PART2, x.low)), rounded);
}

INLINE real real_exp(real x) { return exp_times(x, 1); }

INLINE real real_exp2(real x) {
    real rounded = x + ROUNDER, r = x - (rounded - ROUNDER);
    return scale(fused(POLYNOMIAL(r, EXP2_POLYNOMIAL), r, 1), rounded);
}

INLINE real real_exp10(real x) {
    real rounded = fused(x, LOG2_10, ROUNDER), n = rounded - ROUNDER;
    real r = fused(n, -LOG10_2_PART2, fused(n, -LOG10_2_PART1, x));
    return scale(fused(POLYNOMIAL(r, EXP10_POLYNOMIAL), r, 1), rounded);
}

// For |x| <= LARGEST_EXPM1.
INLINE real bounded_expm1(real x) {
    real rounded = fused(x, LOG2_E, EXPONENT_ROUNDER), power = exponent_field(rounded);
    real r = minus_ln2_times(x, rounded - EXPONENT_ROUNDER);
    return fused(fused(POLYNOMIAL(r, EXPM1_POLYNOMIAL), r * r, r), power, power - 1);
}

INLINE real real_expm1(real x) {
    if (RARELY(x > LARGEST_EXPM1)) return real_exp(x);
    return with_sign(bounded_expm1(at_least(x, -LARGEST_EXPM1)), x);
}
