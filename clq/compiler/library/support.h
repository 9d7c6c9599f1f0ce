// What the definitions of built-ins build on, beyond the prelude.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define OVERLOAD __attribute__((overloadable))
#define HELPER static inline __attribute__((always_inline, overloadable))
#define CAST_SCALAR(x, type) ((type)(x))

// The reader implements these, along with barrier, get_enqueued_local_size and the work-item
// functions of OpenCL C 1.2.
int __clq_is_sanitized(void);
__local void *__clq_group_scratch(void); // 8 bytes per work-item of the group, and 64 more
__attribute__((const)) int __clq_address_space(const __generic void *pointer);
void __clq_barrier(cl_mem_fence_flags flags, memory_scope scope);
void __clq_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope);
// Where kernels are checked, these report an access of one byte that is outside its object.
void __clq_report_read(__global uchar *object, ulong offset);
void __clq_report_write(__global uchar *object, ulong offset);
enum { PRIVATE_SPACE, GLOBAL_SPACE, CONSTANT_SPACE, LOCAL_SPACE };
