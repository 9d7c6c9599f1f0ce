#include "exact.h"

#define QUOTIENT_BITS 7 // what remquo reports

typedef struct {
    real quotient, remainder;
} Division;

// Exact for non-negative numbers whose quotient is well below INTEGRAL.
INLINE Division short_division(real a, real b) {
    real quotient = round_to_zero(a / b);
    real remainder = a < b ? a : fused(-quotient, b, a);
    bool rounded_up = remainder < 0;
    return (Division){rounded_up ? quotient - 1 : quotient, rounded_up ? remainder + b : remainder};
}

// Divides the magnitudes. Only the lowest QUOTIENT_BITS of the quotient are right.
INLINE Division long_division(real x, real y) {
    real a = magnitude(x), b = magnitude(y);
    while (RARELY(a > b * (INTEGRAL / 4) & a < INFINITY & b > 0)) {
        int shift = real_frexp(a).exponent - real_frexp(b).exponent - (FRACTION_BITS - 3);
        a = short_division(a, real_ldexp(b, shift < QUOTIENT_BITS ? QUOTIENT_BITS : shift)).remainder;
    }
    return short_division(a, b);
}

INLINE Division nearest_division(real x, real y) {
    Division down = long_division(x, y);
    real gap = magnitude(y) - down.remainder;
    bool odd = bits(down.quotient + ROUNDER) & 1;
    bool up = gap < down.remainder | gap == down.remainder & odd;
    return (Division){up ? down.quotient + 1 : down.quotient, up ? -gap : down.remainder};
}

INLINE real real_fmod(real x, real y) { return with_sign(long_division(x, y).remainder, x); }
INLINE real real_remainder(real x, real y) { return flip_sign(nearest_division(x, y).remainder, bits(x)); }

OVERLOAD __attribute__((const)) int __remquo_quotient(real x, real y);

INLINE int real_quotient(real x, real y) {
    Division division = nearest_division(x, y);
    int low_bits = bits(division.quotient + ROUNDER) & (1 << QUOTIENT_BITS) - 1;
    return is_nan(division.remainder) ? 0 : has_sign(x) != has_sign(y) ? -low_bits : low_bits;
}
