// Functions that only take numbers apart, compare them or put them together.

INLINE real real_fmax(real x, real y) { return is_nan(x) ? y : at_least(x, y); }
INLINE real real_fmin(real x, real y) { return is_nan(x) ? y : at_most(x, y); }
INLINE real real_fdim(real x, real y) { return x <= y ? 0 : x - y; }

INLINE real real_maxmag(real x, real y) {
    return magnitude(x) > magnitude(y) ? x : magnitude(y) > magnitude(x) ? y : real_fmax(x, y);
}

INLINE real real_minmag(real x, real y) {
    return magnitude(x) < magnitude(y) ? x : magnitude(y) < magnitude(x) ? y : real_fmin(x, y);
}

// Adding a whole half would carry the number just below it up to one.
INLINE real real_round(real x) { return round_to_zero(x + with_sign(BELOW_HALF, x)); }

INLINE real real_modf(real x) { return with_sign(magnitude(x) == INFINITY ? 0 : x - round_to_zero(x), x); }

INLINE real real_fract(real x, real below_one) {
    return x == 0 | magnitude(x) == INFINITY ? with_sign(0, x) : at_most(x - round_down(x), below_one);
}

// x = fraction * 2^exponent, with the fraction's magnitude in [0.5, 1).
typedef struct {
    real fraction;
    int exponent;
} Parts;

INLINE bool has_exponent(real x) { return x != 0 & is_finite(x); }

INLINE Parts real_frexp(real x) {
    bool subnormal = magnitude(x) < SMALLEST_NORMAL;
    uword normal = bits(x * (subnormal ? INTEGRAL : 1));
    int exponent = (int)(normal << 1 >> (FRACTION_BITS + 1)) - (BIAS - 1) - (subnormal ? FRACTION_BITS : 0);
    real fraction = from_bits(normal & (SIGN_BIT | IMPLICIT_BIT - 1) | bits(0.5f));
    return (Parts){has_exponent(x) ? fraction : x, has_exponent(x) ? exponent : 0};
}

INLINE int real_ilogb(real x) {
    int special = x == 0 ? FP_ILOGB0 : is_nan(x) ? FP_ILOGBNAN : INT_MAX;
    return has_exponent(x) ? real_frexp(x).exponent - 1 : special;
}

INLINE real real_logb(real x) {
    return has_exponent(x) ? real_frexp(x).exponent - 1 : x == 0 ? -INFINITY : magnitude(x);
}

// For x near one and n within twice the exponent's range. Only the second product can round.
INLINE real scale_in_two_steps(real x, word n) {
    return x * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

INLINE int bounded(int n, int limit) { return n < -limit ? -limit : n > limit ? limit : n; }

INLINE real real_ldexp(real x, int n) {
    if (RARELY(n != bounded(n, BIAS - 1))) {
        Parts parts = real_frexp(x);
        int exponent = parts.exponent + bounded(n, 4 * BIAS);
        return scale_in_two_steps(parts.fraction, bounded(exponent, 2 * BIAS - 4));
    }
    return x * power_of_two(n);
}

// a + b, but with its last bit set if it is inexact. Rounding that to half gives what rounding once would.
INLINE real sum_rounded_to_odd(real a, real b) {
    real sum = a + b, b_share = sum - a, lost = (a - (sum - b_share)) + (b - b_share);
    uword truncated = bits(sum) - (has_sign(lost) != has_sign(sum));
    return magnitude(lost) > 0 ? from_bits(truncated | 1) : sum;
}
