// Reduces angles of any size, by the method of Payne and Hanek: in x * 2/pi, the early digits of 2/pi
// only add whole turns and the late ones are too small to matter, so a window of them is enough.
#include "trig.h"

#define WINDOW_LIMBS EITHER(3, 6)

static __constant uint two_over_pi[] = {TWO_OVER_PI_LIMBS};

// |x| * 2/pi modulo 4, with 30 of the top limb's bits after the point. The top limb comes first.
INLINE void quarter_turns(real x, uint product[WINDOW_LIMBS]) {
    ulong significand = bits(x) & IMPLICIT_BIT - 1 | IMPLICIT_BIT;
    int exponent = (int)(bits(magnitude(x)) >> FRACTION_BITS) - BIAS - FRACTION_BITS;
    // Lanes with small angles come here too, and must stay inside the table.
    uint start = exponent < -30 ? 0 : exponent + 30;
    uint window[WINDOW_LIMBS];
#pragma unroll
    for (int i = 0; i < WINDOW_LIMBS; i++) {
        __constant uint *limbs = two_over_pi + start / 32 + i;
        window[i] = limbs[0] << start % 32 | limbs[1] >> 1 >> (31 - start % 32);
        product[i] = 0;
    }
#pragma unroll
    for (int part = 0; part < REAL_BITS / 32; part++) {
        ulong carry = 0;
#pragma unroll
        for (int i = WINDOW_LIMBS - 1; i >= 0; i--) {
            if (i < part) continue;
            carry += (significand >> 32 * part & UINT_MAX) * window[i] + product[i - part];
            product[i - part] = carry;
            carry >>= 32;
        }
    }
}

INLINE uword packed_huge_angle(real x) {
    uint product[WINDOW_LIMBS];
    quarter_turns(x, product);
    uint quadrant = (product[0] + (1 << 29)) >> 30;
    // What is left of the nearest quadrant is summed in doubles, with what each addition loses.
    double unit = 0x1p-30, high = (int)(product[0] - (quadrant << 30)) * unit, low = 0;
#pragma unroll
    for (int i = 1; i < WINDOW_LIMBS; i++) {
        unit *= 0x1p-32;
        double term = product[i] * unit, sum = high + term;
        low += (high - sum) + term;
        high = sum;
    }
    real r = __builtin_fma(high, M_PI_2, __builtin_fma(low, M_PI_2, EITHER(0, high * (PI_REST / 2))));
    uword signed_quadrant = (has_sign(x) ? -quadrant : quadrant) & 3;
    return bits(flip_sign(r, bits(x))) & ~QUADRANT_MASK | signed_quadrant << QUADRANT_SHIFT;
}
