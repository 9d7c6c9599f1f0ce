// Each of these gives its angle in a unit in which half a turn is `half_turn`: PI or 1.

INLINE real in_unit(real radians, real half_turn) { return half_turn == 1 ? radians * INVERSE_PI : radians; }

// asin(|x|) up to 1/2. Beyond, where that grows steep, acos(|x|) / 2 = asin(sqrt((1 - |x|) / 2)).
INLINE real reduced_asin(real x, real half_turn) {
    bool steep = magnitude(x) > 0.5f;
    real z = steep ? fused(magnitude(x), -0.5f, 0.5f) : x * x;
    real s = steep ? square_root(z) : magnitude(x);
    return in_unit(fused(s * z, POLYNOMIAL(z, ASIN_POLYNOMIAL), s), half_turn);
}

INLINE real arcsine(real x, real half_turn) {
    real angle = reduced_asin(x, half_turn);
    return with_sign(magnitude(x) > 0.5f ? fused(angle, -2, half_turn / 2) : angle, x);
}

INLINE real arccosine(real x, real half_turn) {
    real angle = with_sign(reduced_asin(x, half_turn), x);
    return magnitude(x) > 0.5f ? fused(angle, 2, x < 0 ? half_turn : 0) : half_turn / 2 - angle;
}

// The angle of a point in the first quadrant.
INLINE real slope_angle(real y, real x, real half_turn) {
    if (RARELY(y == x)) return y == 0 ? 0 : half_turn / 4; // zeros and infinities have no quotient
    bool steep = y > x;
    real q = (steep ? x : y) / (steep ? y : x), z = q * q;
    real tail = POLYNOMIAL(z, ATAN_POLYNOMIAL);
    // In radians, the part of PI / 2 that its rounding drops joins the small terms.
    real angle = half_turn == 1 ? in_unit(fused(q * z, tail, q), 1) : q + fused(q * z, tail, steep ? -PI_REST / 2 : 0);
    return steep ? half_turn / 2 - angle : angle;
}

INLINE real point_angle(real y, real x, real half_turn) {
    real angle = slope_angle(magnitude(y), magnitude(x), half_turn);
    return with_sign(has_sign(x) ? half_turn - angle : angle, y);
}

INLINE real real_asin(real x) { return arcsine(x, PI); }
INLINE real real_asinpi(real x) { return arcsine(x, 1); }
INLINE real real_acos(real x) { return arccosine(x, PI); }
INLINE real real_acospi(real x) { return arccosine(x, 1); }
INLINE real real_atan(real x) { return point_angle(x, 1, PI); }
INLINE real real_atanpi(real x) { return point_angle(x, 1, 1); }
INLINE real real_atan2(real y, real x) { return point_angle(y, x, PI); }
INLINE real real_atan2pi(real y, real x) { return point_angle(y, x, 1); }
