#include "exp.h"
#include "log.h"

// log(1 + f) = 2 atanh(g / 2) = g + g^3/12 + ..., where g = f / (1 + f/2).
INLINE Wide wide_log1p(real f) {
    real inverse = 1 / fused(f, 0.5f, 1), g = f * inverse;
    real g_low = fused(-g, 0.5f * f, f - g) * inverse;
    Wide z = exact_product(g, g), cube = exact_product(g, z.high);
    real low = fused(g_low, 0.25f * z.high, g_low);
    real series = POLYNOMIAL(z.high, WIDE_LOG_POLYNOMIAL);
#if REAL_BITS == 64
    // A double's logarithm may be multiplied up to 745, so the cubic term needs the extra precision too.
    low = fused(fused(g, z.low, cube.low), TWELFTH, low);
    Wide sum = wide_fused(cube.high, TWELFTH, g);
    Wide all = wide_fused(cube.high, fused(series, z.high, TWELFTH_REST), sum.high);
    return (Wide){all.high, all.low + (sum.low + low)};
#else
    Wide sum = wide_fused(cube.high, series, g);
    return (Wide){sum.high, sum.low + low};
#endif
}

// An error in log(x) grows with y * log(x), so both are computed in twice the precision.
INLINE Wide wide_log(real x) {
    Split parts = split(x);
    Wide fraction = wide_log1p(parts.f);
    real whole = parts.exponent * LN2_PART1, sum = whole + fraction.high;
    return (Wide){sum, (whole - sum) + fraction.high + fused(parts.exponent, LN2_PART2, fraction.low)};
}

// Like exp(y * log(x)), it is NaN for 0^0, inf^0 and 1^inf.
INLINE real positive_power(real x, Wide y) {
    Wide logarithm = wide_log(x), product = exact_product(logarithm.high, y.high);
    real low = fused(logarithm.low, y.high, product.low);
    return wide_exp_times((Wide){product.high, y.low == 0 ? low : fused(logarithm.high, y.low, low)}, 1);
}

INLINE real real_powr(real x, real y) { return positive_power(x, (Wide){y, 0}); }

OVERLOAD __attribute__((const)) float __relaxed_pow(float x, float y);

// Turns `power`, which is powr(|x|, y), into pow(x, y).
INLINE real extend_power(real power, real x, real y) {
    if (RARELY(has_sign(x) | is_nan(power))) {
        power = y == 0 | magnitude(x) == 1 ? 1 : power;
        power = x < 0 & x > -INFINITY & !is_integer(y) ? NAN : power;
        return flip_sign(power, is_odd(y) ? bits(x) : 0);
    }
    return power;
}

INLINE real real_pow(real x, real y) {
    // Kernels often write a square this way. With a constant y, the rest then folds away.
    if (RARELY(y == 2)) return x * x;
    return extend_power(real_powr(magnitude(x), y), x, y);
}

// A float holds only 24 of an int's bits.
INLINE Wide wide_integer(int n) {
    return (Wide){n, EITHER(((real)(n & -256) - (real)n) + (real)(n & 255), 0)};
}

INLINE real real_pown(real x, int n) {
    if (RARELY(n == 2)) return x * x;
    real power = positive_power(magnitude(x), wide_integer(n));
    return n == 0 ? 1 : n & 1 ? with_sign(power, x) : power;
}

INLINE real real_rootn(real x, int n) {
    real inverse = 1 / (real)n;
    real root = positive_power(magnitude(x), (Wide){inverse, fused(-inverse, n, 1) * inverse});
    return n & 1 ? with_sign(root, x) : n == 0 | x < 0 ? NAN : root;
}
