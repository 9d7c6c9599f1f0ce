#include "log.h"

// Refines an estimate y by the series of (1 - e)^(-1/2), where e = 1 - x y^2.
INLINE real real_rsqrt(real x) {
    if (RARELY(!is_within(x, FLT_MIN, EITHER(INFINITY, 0x1p127)))) return 1 / square_root(x);
    real y = __clq_rsqrt_estimate(x);
#if REAL_BITS == 64
    real e = fused(-x, y * y, 1); // the square of a float is exact
    return fused(y * e, POLYNOMIAL(e, 1.0 / 2, 3.0 / 8, 5.0 / 16, 35.0 / 128, 63.0 / 256), y);
#else
    real e = fused(-x * y, y, 1);
    return fused(y * e, fused(e, 0.375f, 0.5f), y);
#endif
}

INLINE real real_cbrt(real x) {
    Split parts = split(magnitude(x));
    real rounded = fused(parts.exponent, (real)1 / 3, ROUNDER);
    real rest = fused(rounded - ROUNDER, -3, parts.exponent); // -1, 0 or 1
    real cube = (1 + parts.f) * (rest < 0 ? 0.5f : rest + 1);
    real root = POLYNOMIAL(parts.f, CBRT_POLYNOMIAL) * (rest < 0 ? CBRT_HALF : rest > 0 ? CBRT2 : 1);
    // The estimate has half of the digits, and one of Newton's steps doubles them.
    Wide square = exact_product(root, root);
    root -= fused(square.low, root, fused(square.high, root, -cube)) / (3 * square.high);
    root = from_bits(bits(root) + (bits(rounded) << FRACTION_BITS));
    return is_finite(parts.exponent) ? with_sign(root, x) : x;
}

INLINE real real_hypot(real x, real y) {
    real sum = fused(x, x, y * y);
    if (RARELY(!is_within(sum, SMALLEST_NORMAL * INTEGRAL, INFINITY))) {
        const real large = EITHER(0x1p90f, 0x1p600);
        real factor = sum < 1 ? large : 1 / large, a = x * factor, b = y * factor;
        real length = square_root(fused(a, a, b * b)) * (sum < 1 ? 1 / large : large);
        return magnitude(x) == INFINITY | magnitude(y) == INFINITY ? INFINITY : length;
    }
    return square_root(sum);
}
