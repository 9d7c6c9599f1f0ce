// An angle of quadrant * pi/2 + r, where |r| is at most about pi/4. Only two bits of the quadrant count.
typedef struct {
    uword quadrant;
    real r;
} Angle;

// Below this, three pieces of pi/2 leave r its full precision, however close x is to a multiple.
#define HUGE_ANGLE EITHER(0x1p17f, 0x1p40)

// A function can return only a scalar. The top two bits of r's exponent are always 01, so the
// quadrant travels in their place.
#define QUADRANT_SHIFT (REAL_BITS - 3)
#define QUADRANT_MASK ((uword)3 << QUADRANT_SHIFT)
OVERLOAD __attribute__((const, cold)) uword __reduce_huge_angle(real x);

INLINE Angle reduce_radians(real x) {
    if (RARELY(magnitude(x) >= HUGE_ANGLE)) {
        uword packed = __reduce_huge_angle(x);
        real r = from_bits(packed & ~QUADRANT_MASK | (uword)1 << QUADRANT_SHIFT);
        return (Angle){packed >> QUADRANT_SHIFT, is_finite(x) ? r : NAN};
    }
    real rounded = fused(x, 2 * INVERSE_PI, ROUNDER), n = rounded - ROUNDER;
    // The pieces are all positive, which keeps the sign of a zero.
    real r = fused(n, -HALF_PI_PART3, fused(n, -HALF_PI_PART2, fused(n, -HALF_PI_PART1, x)));
    return (Angle){bits(rounded), r};
}

// The angle pi * |x|.
INLINE Angle reduce_half_turns(real x) {
    real a = fused(round_down(0.5f * magnitude(x)), -2, magnitude(x));
    real rounded = fused(a, 2, ROUNDER), rest = fused(rounded - ROUNDER, -0.5f, a);
    return (Angle){bits(rounded), fused(rest, PI, rest * PI_REST)};
}

INLINE real small_sin(real r) { return r * fused(POLYNOMIAL(r * r, SIN_POLYNOMIAL), r * r, 1); }
INLINE real small_cos(real r) { return fused(POLYNOMIAL(r * r, COS_POLYNOMIAL), r * r, 1); }

INLINE real sine(Angle angle) {
    real value = angle.quadrant & 1 ? small_cos(angle.r) : small_sin(angle.r);
    return flip_sign(value, angle.quadrant << (REAL_BITS - 2));
}

INLINE real cosine(Angle angle) { return sine((Angle){angle.quadrant + 1, angle.r}); }

INLINE real tangent(Angle angle) {
    real z = angle.r * angle.r, value = fused(angle.r * z, POLYNOMIAL(z, TAN_POLYNOMIAL), angle.r);
    return angle.quadrant & 1 ? -1 / value : value;
}

INLINE real real_sin(real x) { return sine(reduce_radians(x)); }
INLINE real real_cos(real x) { return cosine(reduce_radians(x)); }
INLINE real real_tan(real x) { return tangent(reduce_radians(x)); }

// Adding zero makes a zero positive.
INLINE real real_sinpi(real x) { return flip_sign(sine(reduce_half_turns(x)) + 0, bits(x)); }
INLINE real real_cospi(real x) { return cosine(reduce_half_turns(x)) + 0; }

INLINE real real_tanpi(real x) {
    Angle angle = reduce_half_turns(x);
    real exact = flip_sign(angle.quadrant & 1 ? INFINITY : 0, angle.quadrant << (REAL_BITS - 2));
    return flip_sign(angle.r == 0 ? exact : tangent(angle), bits(x));
}
