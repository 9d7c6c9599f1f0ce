#include "log.h"
#include "trig.h"

#define GAMMA_LIMIT EITHER(44, 190) // beyond this the function overflows, or underflows if x is negative
#define STIRLING_START 8
#define REFLECTION_START -32 // nearer to zero, the terms of the reflection formula cancel beside the poles

// `start` times the factors that gamma(x + 1) = x gamma(x) puts between gamma(x) and gamma(1 + f), where
// f is x's distance from the nearest integer. For x < 0.5 they are divisors, and their sign is left out.
// Each is exact, so factorials are too.
INLINE real gamma_factors(real x, real start) {
    real n = round_to_even(x), factor = n > 0 ? x - 1 : -x;
    Wide product = {start, 0};
    for (real left = n > 0 ? n - 1 : 1 - n; left > 0; left--, factor--) {
        Wide next = exact_product(product.high, magnitude(factor));
        product = (Wide){next.high, fused(product.low, magnitude(factor), next.low)};
    }
    return product.high + product.low;
}

// It is zero at the poles.
INLINE int gamma_sign(real x) {
    return x > 0 ? 1 : is_integer(x) | is_nan(x) ? 0 : is_odd(round_down(x)) ? -1 : 1;
}

INLINE real real_tgamma(real x) {
    bool in_range = magnitude(x) < GAMMA_LIMIT;
    // A head start keeps the factors finite where the result is subnormal or nearly overflows.
    real start = magnitude(x) > 16 ? power_of_two(-BIAS / 2) : 1;
    real factors = gamma_factors(in_range ? x : 1, start), f = x - round_to_even(x);
    real divisor = fused(f, POLYNOMIAL(f, RECIPROCAL_GAMMA_POLYNOMIAL), 1);
    real value = x > 0.5f ? factors / divisor * (1 / start) : start / (factors * divisor);
    value = in_range ? value : x > 0 ? INFINITY : 0;
    return x == 0 ? 1 / x : gamma_sign(x) == 0 ? NAN : gamma_sign(x) * value;
}

// Starts from lgamma(2 + f), which keeps the zeros at 1 and 2 accurate.
INLINE real small_lgamma(real x) {
    real f = x - round_to_even(x), factors = gamma_factors(x, 1);
    real logarithm = real_log(x < 1.5f ? factors * (1 + f) : factors / (1 + f));
    return fused(f, POLYNOMIAL(f, LGAMMA_POLYNOMIAL), x < 1.5f ? -logarithm : logarithm);
}

INLINE real stirling_lgamma(real x) {
    real inverse = 1 / x;
    real series = fused(POLYNOMIAL(inverse * inverse, STIRLING_POLYNOMIAL), inverse, STIRLING_OFFSET);
    return fused(x - 0.5f, real_log(x) - 1, series);
}

INLINE real real_lgamma(real x) {
    if (x > REFLECTION_START & x < STIRLING_START) return small_lgamma(x);
    real value = stirling_lgamma(magnitude(x));
    if (RARELY(x < 0)) {
        real reflection = real_log(magnitude(x * INVERSE_PI * real_sinpi(x)));
        return is_integer(x) ? INFINITY : -reflection - value;
    }
    return value;
}
