#include "exp.h"
#include "log.h"

INLINE real real_sinh(real x) {
    if (RARELY(magnitude(x) > LARGEST_EXPM1)) return with_sign(exp_times(magnitude(x), 0.5f), x);
    real e = bounded_expm1(magnitude(x));
    return with_sign(0.5f * (e + e / (e + 1)), x);
}

INLINE real real_cosh(real x) {
    real larger = exp_times(magnitude(x), 0.5f);
    return larger + 0.25f / larger;
}

INLINE real real_tanh(real x) {
    real e = bounded_expm1(2 * at_most(magnitude(x), LARGEST_EXPM1 / 2));
    return with_sign(e / (e + 2), x);
}

// Above INTEGRAL both inverses are log(2x), and the squares in their formulas may overflow.
INLINE real inverse_hyperbolic(real x, real excess) {
    bool large = x > INTEGRAL;
    return real_log1p(large ? x - 1 : excess) + (large ? LN2 : 0);
}

INLINE real real_asinh(real x) {
    real a = magnitude(x);
    return with_sign(inverse_hyperbolic(a, fused(a, a / (1 + square_root(fused(a, a, 1))), a)), x);
}

INLINE real real_acosh(real x) {
    real t = x - 1;
    return inverse_hyperbolic(x, t < 0 ? NAN : t + square_root(fused(t, t, 2 * t)));
}

INLINE real real_atanh(real x) {
    real a = magnitude(x);
    return with_sign(0.5f * real_log1p(a > 1 ? NAN : 2 * a / (1 - a)), x);
}
