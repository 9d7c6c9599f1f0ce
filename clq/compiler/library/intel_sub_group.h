// Intel's sub-group functions, which clang does not declare.
#pragma clang system_header
#ifdef cl_intel_subgroups

#define __CLQ_DECLARE __attribute__((overloadable, convergent))
#define __CLQ_WIDTHS(F, T) F(T) F(T##2) F(T##3) F(T##4) F(T##8) F(T##16)

#define __CLQ_SHUFFLES(T)                                     \
    T __CLQ_DECLARE intel_sub_group_broadcast(T, uint);       \
    T __CLQ_DECLARE intel_sub_group_shuffle(T, uint);         \
    T __CLQ_DECLARE intel_sub_group_shuffle_xor(T, uint);     \
    T __CLQ_DECLARE intel_sub_group_shuffle_down(T, T, uint); \
    T __CLQ_DECLARE intel_sub_group_shuffle_up(T, T, uint);
#define __CLQ_COMBINE(T, operation)                                \
    T __CLQ_DECLARE intel_sub_group_reduce_##operation(T);         \
    T __CLQ_DECLARE intel_sub_group_scan_inclusive_##operation(T); \
    T __CLQ_DECLARE intel_sub_group_scan_exclusive_##operation(T);
#define __CLQ_ELEMENT(T) \
    __CLQ_WIDTHS(__CLQ_SHUFFLES, T) __CLQ_COMBINE(T, add) __CLQ_COMBINE(T, min) __CLQ_COMBINE(T, max)
__CLQ_ELEMENT(char)
__CLQ_ELEMENT(uchar)
__CLQ_ELEMENT(short)
__CLQ_ELEMENT(ushort)
__CLQ_ELEMENT(int)
__CLQ_ELEMENT(uint)
__CLQ_ELEMENT(long)
__CLQ_ELEMENT(ulong)
__CLQ_ELEMENT(half)
__CLQ_ELEMENT(float)
#ifdef cl_khr_fp64
__CLQ_ELEMENT(double)
#endif

#ifdef __opencl_c_read_write_images
#define __CLQ_READ_WRITE(declaration) declaration
#else
#define __CLQ_READ_WRITE(declaration)
#endif
#define __CLQ_BLOCK(suffix, S, N)                                                                        \
    S##N __CLQ_DECLARE intel_sub_group_block_read##suffix##N(const __global S *);                        \
    S##N __CLQ_DECLARE intel_sub_group_block_read##suffix##N(const __local S *);                         \
    S##N __CLQ_DECLARE intel_sub_group_block_read##suffix##N(read_only image2d_t, int2);                 \
    __CLQ_READ_WRITE(S##N __CLQ_DECLARE intel_sub_group_block_read##suffix##N(read_write image2d_t, int2);) \
    void __CLQ_DECLARE intel_sub_group_block_write##suffix##N(__global S *, S##N);                       \
    void __CLQ_DECLARE intel_sub_group_block_write##suffix##N(__local S *, S##N);                        \
    void __CLQ_DECLARE intel_sub_group_block_write##suffix##N(write_only image2d_t, int2, S##N);         \
    __CLQ_READ_WRITE(void __CLQ_DECLARE intel_sub_group_block_write##suffix##N(read_write image2d_t, int2, S##N);)
#define __CLQ_BLOCKS(suffix, S) \
    __CLQ_BLOCK(suffix, S, ) __CLQ_BLOCK(suffix, S, 2) __CLQ_BLOCK(suffix, S, 4) __CLQ_BLOCK(suffix, S, 8)
__CLQ_BLOCKS(, uint)
__CLQ_BLOCKS(_ui, uint)
__CLQ_BLOCKS(_us, ushort)
__CLQ_BLOCKS(_uc, uchar)
__CLQ_BLOCKS(_ul, ulong)
__CLQ_BLOCK(_us, ushort, 16)
__CLQ_BLOCK(_uc, uchar, 16)
#endif
