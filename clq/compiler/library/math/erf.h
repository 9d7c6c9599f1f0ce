#include "exp.h"

// erf(a) = 1 - 2^(a P(a)). Computed as expm1 would, this one formula is accurate from 0 to where erf is 1.
INLINE real real_erf(real x) {
    real a = at_most(magnitude(x), EITHER(4, 6)), slope = POLYNOMIAL(a, ERF_POLYNOMIAL);
    real rounded = fused(a, slope, EXPONENT_ROUNDER), power = exponent_field(rounded);
    real r = fused(a, slope, EXPONENT_ROUNDER - rounded);
    return with_sign(fused(-power * r, POLYNOMIAL(r, EXP2_POLYNOMIAL), 1 - power), x);
}

// erfc(a) exp(a^2) (a + 3) is nearly flat as a function of (a - 3) / (a + 3).
INLINE real real_erfc(real x) {
    real a = at_most(magnitude(x), EITHER(10.5f, 28)), inverse = 1 / (a + 3);
    real factor = POLYNOMIAL((a - 3) * inverse, ERFC_POLYNOMIAL) * inverse;
    real tail = wide_exp_times(exact_product(-a, a), factor);
    return x == 0 ? 1 : x < 0 ? 2 - tail : tail;
}
