// What differs between x86-64 and AArch64.
#pragma once
#include <stdint.h>

// A thread's rounding, traps and flushing of subnormals. Kernels, Python and NumPy count on the default ones.
// `fesetenv` would need libm, which the host may lack.
struct float_mode {
    uint64_t control; // MXCSR or FPCR
    uint16_t x87;     // its control word, by which the C library rounds and traps
};

#if defined(__x86_64__)
enum { DEFAULT_MXCSR = 0x1f80, MXCSR_FLAGS = 0x3f };
#ifdef _WIN32
enum { DEFAULT_X87 = 0x27f };
#else
enum { DEFAULT_X87 = 0x37f };
#endif

static inline void pause_processor(void) { __builtin_ia32_pause(); }

static inline void see_new_code(void) {}

// Returns the mode as it was. Reading is cheap, and most hosts have nothing to change.
static inline struct float_mode reset_float_mode(void) {
    uint32_t mxcsr;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87));
    if ((mxcsr & ~MXCSR_FLAGS) != DEFAULT_MXCSR) __asm__ volatile("ldmxcsr %0" : : "m"((uint32_t){DEFAULT_MXCSR}));
    if (x87 != DEFAULT_X87) __asm__ volatile("fninit; fldcw %0" : : "m"((uint16_t){DEFAULT_X87}));
    return (struct float_mode){mxcsr, x87};
}

static inline void restore_float_mode(struct float_mode mode) {
    if ((mode.control & ~MXCSR_FLAGS) != DEFAULT_MXCSR) __asm__ volatile("ldmxcsr %0" : : "m"((uint32_t){mode.control}));
    // A flag that is still raised would trap once it is unmasked.
    if (mode.x87 != DEFAULT_X87) __asm__ volatile("fnclex; fldcw %0" : : "m"(mode.x87));
}
#elif defined(__aarch64__)
static inline void pause_processor(void) { __asm__ volatile("isb"); }

// Between learning of code that another thread has written and running it. No lock orders instruction fetches.
static inline void see_new_code(void) { __asm__ volatile("isb" : : : "memory"); }

static inline struct float_mode reset_float_mode(void) {
    struct float_mode mode = {0};
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode.control));
    if (mode.control) __asm__ volatile("msr fpcr, xzr");
    return mode;
}

static inline void restore_float_mode(struct float_mode mode) {
    if (mode.control) __asm__ volatile("msr fpcr, %0" : : "r"(mode.control));
}
#endif
