// As much of OpenCL C as the soak's kernels use, in plain C. Each built-in follows the specification's words,
// and is not meant to be fast.

#define kernel
#define global
#define local
#define constant const
#define __local static  // a variable in local memory, where `local` is for pointers; groups run one at a time
#define BUILTIN static inline __attribute__((overloadable))

typedef _Bool bool;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong, size_t;
typedef __int128 huge;  // holds every other integer

// Work-items. oracle.c has the state.

extern struct launch { size_t dimensions, size[3], local_size[3], offset[3], sub_group_size; } launch;
extern size_t group_id[3], local_id[3];
void barrier_at(int line);

#define barrier(flags) barrier_at(__LINE__)
#define mem_fence(flags)
BUILTIN uint get_work_dim(void) { return launch.dimensions; }
BUILTIN size_t get_global_size(uint d) { return launch.size[d]; }
BUILTIN size_t get_global_offset(uint d) { return launch.offset[d]; }
BUILTIN size_t get_group_id(uint d) { return group_id[d]; }
BUILTIN size_t get_local_id(uint d) { return local_id[d]; }
BUILTIN size_t get_global_id(uint d) { return launch.offset[d] + group_id[d] * launch.local_size[d] + local_id[d]; }
BUILTIN size_t get_num_groups(uint d) { return (launch.size[d] - 1) / launch.local_size[d] + 1; }
BUILTIN size_t get_local_size(uint d) {
    size_t rest = launch.size[d] - group_id[d] * launch.local_size[d];
    return rest < launch.local_size[d] ? rest : launch.local_size[d];
}

// Scalars

#define NUMBER(T) \
    BUILTIN T min(T a, T b) { return b < a ? b : a; } \
    BUILTIN T max(T a, T b) { return a < b ? b : a; }

// A float that is outside the range of T converts as docs/language.md says: it saturates to WIDE, and then wraps.
// Here a cast saturates, and makes 0 of a NaN: see oracle.py for the flag.
#define INTEGER(T, U, WIDE, LOW, HIGH) \
    NUMBER(T) \
    static inline T saturated_##T(huge a) { return a < LOW ? LOW : a > HIGH ? HIGH : a; } \
    BUILTIN T convert_##T##_sat(float a) { return a; } \
    BUILTIN T convert_##T##_sat(double a) { return a; } \
    BUILTIN T convert_##T##_sat(long a) { return saturated_##T(a); } \
    BUILTIN T convert_##T##_sat(ulong a) { return saturated_##T(a); } \
    BUILTIN T convert_##T##_sat(int a) { return saturated_##T(a); } \
    BUILTIN T convert_##T##_sat(uint a) { return saturated_##T(a); } \
    BUILTIN T convert_##T(float a) { return (WIDE)(a == a ? a : -1e30); } \
    BUILTIN T convert_##T(double a) { return (WIDE)(a == a ? a : -1e30); } \
    BUILTIN T clamp(T a, T low, T high) { return min(max(a, low), high); } \
    BUILTIN U abs(T a) { return a < 0 ? -(huge)a : a; } \
    BUILTIN U abs_diff(T a, T b) { return a < b ? (huge)b - a : (huge)a - b; } \
    BUILTIN T add_sat(T a, T b) { return saturated_##T((huge)a + b); } \
    BUILTIN T sub_sat(T a, T b) { return saturated_##T((huge)a - b); } \
    BUILTIN T hadd(T a, T b) { return ((huge)a + b) >> 1; } \
    BUILTIN T mul_hi(T a, T b) { return ((huge)a * b) >> 8 * sizeof(T); } \
    BUILTIN T bitselect(T a, T b, T c) { return (a & ~c) | (b & c); } \
    BUILTIN T popcount(T a) { T ones = 0; for (U rest = a; rest; rest >>= 1) ones += rest & 1; return ones; } \
    BUILTIN T clz(T a) { T zeros = 8 * sizeof(T); for (U rest = a; rest; rest >>= 1) zeros--; return zeros; } \
    BUILTIN T rotate(T a, T by) { \
        for (int i = (U)by % (8 * sizeof(T)); i > 0; i--) a = (U)a << 1 | (U)a >> (8 * sizeof(T) - 1); \
        return a; \
    }

INTEGER(char, uchar, int, -128, 127)
INTEGER(uchar, uchar, int, 0, 255)
INTEGER(short, ushort, int, -32768, 32767)
INTEGER(ushort, ushort, int, 0, 65535)
INTEGER(int, uint, int, -2147483648, 2147483647)
INTEGER(uint, uint, uint, 0, 4294967295)
INTEGER(long, ulong, long, -9223372036854775807 - 1, 9223372036854775807)
INTEGER(ulong, ulong, ulong, 0, 18446744073709551615u)

#define REAL(T, f) \
    NUMBER(T) \
    BUILTIN T fabs(T a) { return __builtin_fabs##f(a); } \
    BUILTIN T floor(T a) { return __builtin_floor##f(a); } \
    BUILTIN T trunc(T a) { return __builtin_trunc##f(a); } \
    BUILTIN T rint(T a) { return __builtin_rint##f(a); } \
    BUILTIN T sqrt(T a) { return __builtin_sqrt##f(a); } \
    BUILTIN T fma(T a, T b, T c) { return __builtin_fma##f(a, b, c); } \
    BUILTIN T round(T a) { return __builtin_round##f(a); } \
    BUILTIN T fmod(T a, T b) { return __builtin_fmod##f(a, b); } \
    BUILTIN T ldexp(T a, int by) { return __builtin_ldexp##f(a, by); } \
    BUILTIN T nextafter(T a, T b) { return __builtin_nextafter##f(a, b); }

REAL(float, f)
REAL(double, )

#define as_uint(a) __builtin_bit_cast(uint, a)
#define as_ulong(a) __builtin_bit_cast(ulong, a)
#define as_uchar4(a) __builtin_bit_cast(uchar4, a)
#define as_short2(a) __builtin_bit_cast(short2, a)
#define as_int2(a) __builtin_bit_cast(int2, a)

// Atomics. Only a barrier lets another work-item run.

#define ATOMIC(T, name, result) \
    BUILTIN T name(volatile T *p, T b) { T a = *p; *p = result; return a; }

#define ATOMICS(T, prefix) \
    ATOMIC(T, prefix##add, a + b) \
    ATOMIC(T, prefix##sub, a - b) \
    ATOMIC(T, prefix##min, min(a, b)) \
    ATOMIC(T, prefix##max, max(a, b)) \
    ATOMIC(T, prefix##and, a & b) \
    ATOMIC(T, prefix##or, a | b) \
    ATOMIC(T, prefix##xor, a ^ b) \
    ATOMIC(T, prefix##xchg, b) \
    BUILTIN T prefix##inc(volatile T *p) { return (*p)++; } \
    BUILTIN T prefix##cmpxchg(volatile T *p, T wanted, T b) { T a = *p; if (a == wanted) *p = b; return a; }

ATOMICS(int, atomic_)
ATOMICS(uint, atomic_)
ATOMICS(long, atom_)
ATOMICS(ulong, atom_)

// Vectors. Their operators, swizzles and subscripts are clang's extension of C.

#define EACH(V, N, element) V r = 0; for (int i = 0; i < N; i++) r[i] = element; return r;

#define VECTOR(T, N) \
    typedef T T##N __attribute__((ext_vector_type(N))); \
    BUILTIN T##N vload##N(size_t at, const T *p) { EACH(T##N, N, p[at * N + i]) } \
    BUILTIN void vstore##N(T##N a, size_t at, T *p) { for (int i = 0; i < N; i++) p[at * N + i] = a[i]; }

#define INTEGER_VECTOR(T, N) \
    VECTOR(T, N) \
    BUILTIN T##N min(T##N a, T##N b) { EACH(T##N, N, min(a[i], b[i])) } \
    BUILTIN T##N max(T##N a, T##N b) { EACH(T##N, N, max(a[i], b[i])) } \
    BUILTIN T##N add_sat(T##N a, T##N b) { EACH(T##N, N, add_sat(a[i], b[i])) }

INTEGER_VECTOR(int, 2)
INTEGER_VECTOR(int, 4)
INTEGER_VECTOR(uint, 4)
INTEGER_VECTOR(uchar, 4)
INTEGER_VECTOR(uchar, 8)
INTEGER_VECTOR(short, 2)
INTEGER_VECTOR(ushort, 3)
INTEGER_VECTOR(long, 2)
VECTOR(float, 2)
VECTOR(float, 3)
VECTOR(float, 4)
VECTOR(double, 2)

#define convert_int2(a) __builtin_convertvector(a, int2)
#define convert_int4(a) __builtin_convertvector(a, int4)
#define convert_uint4(a) __builtin_convertvector(a, uint4)
#define convert_uchar4(a) __builtin_convertvector(a, uchar4)
#define convert_uchar8(a) __builtin_convertvector(a, uchar8)
#define convert_short2(a) __builtin_convertvector(a, short2)
#define convert_ushort3(a) __builtin_convertvector(a, ushort3)
#define convert_long2(a) __builtin_convertvector(a, long2)
#define convert_float2(a) __builtin_convertvector(a, float2)
#define convert_float3(a) __builtin_convertvector(a, float3)
#define convert_float4(a) __builtin_convertvector(a, float4)
#define convert_double2(a) __builtin_convertvector(a, double2)
