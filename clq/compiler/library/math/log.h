// x = 2^exponent * (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2).
typedef struct {
    real exponent, f;
} Split;

INLINE Split split_normal(real x) {
    uword offset = bits(x) - bits(SQRT_HALF);
    real near_one = from_bits((offset & IMPLICIT_BIT - 1) + bits(SQRT_HALF));
    return (Split){to_real((word)offset >> FRACTION_BITS), near_one - 1};
}

// Where the logarithm is infinite or NaN, so is the exponent, while f is finite.
INLINE Split split(real x) {
    if (RARELY(!is_within(x, SMALLEST_NORMAL, INFINITY))) {
        Split scaled = split_normal(x * INTEGRAL);
        real special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
        return (Split){x > 0 & x < INFINITY ? scaled.exponent - FRACTION_BITS : special, scaled.f};
    }
    return split_normal(x);
}

// log(1 + f) - f + addend
INLINE real log_tail(real f, real addend) { return fused(f * f, POLYNOMIAL(f, LOG_POLYNOMIAL), addend); }

INLINE real real_log(real x) {
    Split parts = split(x);
    return fused(parts.exponent, LN2, log_tail(parts.f, parts.f));
}

INLINE real real_log2(real x) {
    Split parts = split(x);
    return fused(log_tail(parts.f, parts.f), LOG2_E, parts.exponent);
}

INLINE real real_log10(real x) {
    Split parts = split(x);
    real small = fused(log_tail(parts.f, -0.0f), LOG10_E, parts.exponent * LOG10_2_PART2);
    return fused(parts.exponent, LOG10_2_PART1, fused(parts.f, LOG10_E, small));
}

INLINE real real_log1p(real x) {
    real sum = 1 + x, lost = (x - (sum - 1)) / sum;
    Split parts = split(sum);
    real tail = log_tail(parts.f, fused(parts.exponent, LN2_PART2, is_nan(lost) ? 0 : lost));
    return with_sign(fused(parts.exponent, LN2_PART1, parts.f + tail), x);
}
