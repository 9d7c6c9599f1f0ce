// What LLVM makes a kernel call where the processor has no instruction. See `kernel_imports` in ../native.py.
#include "system.h"

#define BITS(type, value) __builtin_bit_cast(type, value)

#ifdef __x86_64__
// Without F16C. They belong to a compiler's own library, which the process need not have.
KERNEL_ABI static float half_to_float(_Float16 half) {
    uint32_t bits = BITS(uint16_t, half), sign = (bits & 0x8000) << 16, rest = bits & 0x7fff;
    if (rest < 0x400) return BITS(float, sign | BITS(uint32_t, rest * 0x1p-24f));
    if (rest < 0x7c00) return BITS(float, sign | (rest + ((127 - 15) << 10)) << 13);
    return BITS(float, sign | 0x7f800000 | rest << 13 | (rest > 0x7c00) << 22);
}

KERNEL_ABI static double half_to_double(_Float16 half) { return half_to_float(half); }

// To the nearest, and to even at a tie.
KERNEL_ABI static _Float16 double_to_half(double value) {
    uint64_t bits = BITS(uint64_t, value), fraction = bits & ((1ull << 52) - 1), result = 0;
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent == 1024 && fraction) {
        result = 0x7e00 | fraction >> 42;
    } else if (exponent > 15) {
        result = 0x7c00;
    } else if (exponent >= -25) {
        int kept_exponent = exponent < -14 ? -14 : exponent, dropped = 42 + kept_exponent - exponent;
        uint64_t digits = fraction | 1ull << 52;
        digits += (1ull << (dropped - 1)) - 1 + (digits >> dropped & 1);
        result = ((kept_exponent + 14) << 10) + (digits >> dropped);  // The leading digit carries into the exponent.
    }
    return BITS(_Float16, (uint16_t)(bits >> 63 << 15 | result));
}

KERNEL_ABI static _Float16 float_to_half(float value) { return double_to_half(value); }
#endif

#ifdef _WIN32
// Each passes a call on to the C library.
#define C_FUNCTIONS(F)                                                          \
    F(void *, memcpy, memcpy, (void *a, const void *b, size_t c), (a, b, c))    \
    F(void *, memmove, memmove, (void *a, const void *b, size_t c), (a, b, c))  \
    F(void *, memset, memset, (void *a, int b, size_t c), (a, b, c))            \
    MATH_FUNCTIONS(F, float, f)                                                 \
    MATH_FUNCTIONS(F, double, )
#define MATH_FUNCTIONS(F, type, suffix)                                  \
    F(type, floor##suffix, floor##suffix, (type a), (a))                 \
    F(type, ceil##suffix, ceil##suffix, (type a), (a))                   \
    F(type, trunc##suffix, trunc##suffix, (type a), (a))                 \
    F(type, rint##suffix, rint##suffix, (type a), (a))                   \
    F(type, roundeven##suffix, rint##suffix, (type a), (a))              \
    F(type, fmod##suffix, fmod##suffix, (type a, type b), (a, b))        \
    F(type, fma##suffix, fma##suffix, (type a, type b, type c), (a, b, c))
#define DEFINE(result, name, callee, parameters, arguments) \
    KERNEL_ABI static result call_##name parameters { return __builtin_##callee arguments; }
C_FUNCTIONS(DEFINE)
#endif

const struct {
    const char *name;
    void *address;
} clq_libcalls[] = {
#ifdef __x86_64__
    {"__extendhfsf2", half_to_float}, {"__extendhfdf2", half_to_double},
    {"__truncsfhf2", float_to_half},  {"__truncdfhf2", double_to_half},
#endif
#ifdef _WIN32
#define LIST(result, name, ...) {#name, call_##name},
    C_FUNCTIONS(LIST)
#endif
    {0},
};
