// Shared virtual memory. Its stray accesses each leave a sentence.
#include "host.h"

void *clSVMAlloc(handle, uint64_t, size_t, uint), clSVMFree(handle, void *);
int clSetKernelArgSVMPointer(handle, uint, const void *), clSetKernelExecInfo(handle, uint, size_t, const void *);
int clEnqueueSVMMap(handle, uint, uint64_t, void *, size_t, WAITS), clEnqueueSVMUnmap(handle, void *, WAITS);
int clEnqueueSVMMemcpy(handle, uint, void *, const void *, size_t, WAITS);
int clEnqueueSVMMemFill(handle, void *, const void *, size_t, size_t, WAITS);
int clEnqueueSVMFree(handle, uint, void **, void *, void *, WAITS);

enum { CAPABILITIES = 0x1053, USES_SVM_POINTER = 0x1109, FINE_GRAIN = 1 << 10, ATOMICS = 1 << 11, READ_AND_WRITE = 3 };

struct node {
    struct node *next;
    long value;
};

static void map(void *pointer, size_t size) { OK(clEnqueueSVMMap(queue, 1, READ_AND_WRITE, pointer, size, NO_EVENTS)); }

static void unmap(void *pointer) { OK(clEnqueueSVMUnmap(queue, pointer, NO_EVENTS)); }

static int status_of(handle kernel) {
    handle event;
    OK(launch(kernel, 1, &event));
    clFinish(queue);
    return ASK(int, clGetEventInfo, event, STATUS);
}

// The host links the nodes, the kernel reverses the list, and the host follows the kernel's pointers.
static void lists(void) {
    handle reverse = kernel_of("typedef struct node { global struct node *next; long value; } node;"
                               "kernel void k(global node *head) { global node *done = 0;"
                               "  for (global node *n = head->next, *next; n; done = n, n = next)"
                               "    next = n->next, n->next = done, n->value *= 2;"
                               "  head->next = done; }");
    struct node *nodes[40];
    for (int i = 39; i >= 0; i--) {
        map(nodes[i] = clSVMAlloc(context, 0, sizeof **nodes, 0), sizeof **nodes);
        *nodes[i] = (struct node){i < 39 ? nodes[i + 1] : NULL, i};
        unmap(nodes[i]);
    }
    OK(clSetKernelArgSVMPointer(reverse, 0, nodes[0]));
    OK(clSetKernelExecInfo(reverse, 0x11B6, sizeof nodes, nodes));
    OK(status_of(reverse));
    for (int i = 0; i < 40; i++) map(nodes[i], sizeof **nodes);
    int wanted = 39;
    for (struct node *node = nodes[0]->next; node; node = node->next) EXPECT(2 * wanted--, node->value);
    EXPECT(0, wanted);
    for (int i = 0; i < 40; i++) unmap(nodes[i]);
    OK(clEnqueueSVMFree(queue, 1, (void **)&nodes[20], NULL, NULL, NO_EVENTS));
    OK(clFinish(queue));
    EXPECT(-5, status_of(reverse));
    clSVMFree(context, nodes[0]);
    EXPECT(-52, launch(reverse, 1, NULL));
    EXPECT(-50, clSetKernelArgSVMPointer(reverse, 0, nodes[0]));
}

static void pointers_into_the_middle(void) {
    handle add = kernel_of("kernel void k(global int *x, int at) { x[at] += x[0]; }");
    int *x = clSVMAlloc(context, 0, 32, 4096), three = 3, got[8], at = -5;
    EXPECT(0, (uintptr_t)x % 4096);
    OK(clEnqueueSVMMemFill(queue, x, &three, 4, 32, NO_EVENTS));
    OK(clSetKernelArgSVMPointer(add, 0, x + 5));
    OK(clSetKernelArg(add, 1, sizeof at, &at));
    OK(status_of(MADE(clCloneKernel(add, &code))));
    handle over = MADE(clCreateBuffer(context, USE_HOST_PTR, 16, x + 4, &code));
    EXPECT(1, ASK(uint, clGetMemObjectInfo, over, USES_SVM_POINTER));
    REFUSED(-61, clCreateBuffer(context, USE_HOST_PTR, 17, x + 4, &code));
    OK(clSetKernelArg(add, 0, sizeof over, &over));
    OK(clSetKernelArg(add, 1, sizeof three, &three));
    OK(status_of(add));
    OK(clEnqueueSVMMemcpy(queue, 1, got, x, sizeof got, NO_EVENTS));
    OK(memcmp(got, (int[]){6, 3, 3, 3, 3, 3, 3, 6}, sizeof got));
    OK(clSetKernelArgSVMPointer(add, 0, x + 5));
    EXPECT(-5, status_of(add));
    EXPECT(-8, clEnqueueSVMMemcpy(queue, 1, x, x + 1, 8, NO_EVENTS));
    EXPECT(-30, clEnqueueSVMMemcpy(queue, 1, got, x + 1, sizeof got, NO_EVENTS));
}

// The host frees the memory while the kernel runs, which then still writes it.
static void fine_grain(void) {
    handle wait = kernel_of("kernel void k(volatile global ulong *state) {"
                            "  global int *far = (global int *)state[2];"
                            "  state[0] = 1; while (!state[1]) {} far[1 << 24] = 7; state[0] = far[1 << 24]; }");
    _Atomic uintptr_t *state = clSVMAlloc(context, FINE_GRAIN | ATOMICS, 24, 0);
    state[0] = state[1] = 0;
    state[2] = (uintptr_t)clSVMAlloc(context, 0, 128 << 20, 0);
    OK(clSetKernelArgSVMPointer(wait, 0, state));
    OK(launch(wait, 1, NULL));
    while (!state[0]) {}
    clSVMFree(context, (void *)state[2]);
    state[1] = 1;
    OK(clFinish(queue));
    EXPECT(7, state[0]);
}

int main(void) {
    set_up();
    lists();
    pointers_into_the_middle();
    EXPECT(NULL, clSVMAlloc(context, ATOMICS, 4, 0));
    EXPECT(NULL, clSVMAlloc(context, 0, 4, 3));
    uint64_t capabilities = ASK(uint64_t, clGetDeviceInfo, device, CAPABILITIES);
    if (capabilities & 2) fine_grain();
    else EXPECT(NULL, clSVMAlloc(context, FINE_GRAIN, 4, 0));
    printf("%d\n", (int)capabilities);
}
