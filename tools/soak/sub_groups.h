// The sub-group functions that the soak's kernels use, from the specification's words. docs/sub-groups.md has
// the order in which floats are combined, and what the specification leaves open.

// Waits for the others that come to this line. `met` then has who they are, and what each gave.
extern struct meeting { ulong lanes, values[64]; } met;
void meet_at(int line, const void *value, size_t bytes);

BUILTIN uint linear_id(void) { return (local_id[2] * get_local_size(1) + local_id[1]) * get_local_size(0) + local_id[0]; }
BUILTIN uint group_items(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
BUILTIN uint get_max_sub_group_size(void) { return launch.sub_group_size; }
BUILTIN uint get_sub_group_id(void) { return linear_id() / launch.sub_group_size; }
BUILTIN uint get_sub_group_local_id(void) { return linear_id() % launch.sub_group_size; }
BUILTIN uint get_num_sub_groups(void) { return (group_items() - 1) / launch.sub_group_size + 1; }
BUILTIN uint get_sub_group_size(void) {
    return min(get_max_sub_group_size(), group_items() - get_sub_group_id() * get_max_sub_group_size());
}

#define intel_reqd_sub_group_size(size)  // the launch has it
#define LANE get_sub_group_local_id()
#define LANES get_max_sub_group_size()
#define IS_ON(lane) (met.lanes >> (lane) & 1)
#define FIRST_LANE (uint)__builtin_ctzl(met.lanes)
#define GIVEN(T, lane) (*(T *)&met.values[lane])
#define MEETING(x, result) ({ __auto_type given_ = x; meet_at(__LINE__, &given_, sizeof given_); result; })

enum combiner { ADD, MUL, MIN, MAX, AND, OR, XOR };

#define COMBINATIONS(T) \
    /* Of the lanes that are on among `count`, from `first` and `step` apart. Pairs are halves, or alternate. */ \
    BUILTIN int total(T *result, enum combiner op, uint first, uint count, uint step, int alternates) { \
        if (count == 1) return *result = GIVEN(T, first), IS_ON(first); \
        T a, b; \
        uint inner = alternates ? 2 * step : step, second = first + (alternates ? step : count / 2); \
        int has_a = total(&a, op, first, count / 2, inner, alternates); \
        int has_b = total(&b, op, second, count / 2, inner, alternates); \
        *result = has_a && has_b ? combined(op, a, b) : has_a ? a : b; \
        return has_a || has_b; \
    } \
    BUILTIN T reduced(T own, enum combiner op, uint cluster) { \
        return total(&own, op, LANE / cluster * cluster, cluster, 1, 1), own; \
    } \
    BUILTIN T scanned(T result, enum combiner op, int is_inclusive) { \
        ulong candidates = met.lanes & (((ulong)1 << LANE << is_inclusive) - 1); \
        if (!candidates) return neutral(op, result); \
        uint last = 63 - __builtin_clzl(candidates); \
        T earlier; \
        result = GIVEN(T, last); \
        for (uint half = 1; half < LANES; half *= 2) \
            if (last & half && total(&earlier, op, last / (2 * half) * (2 * half), half, 1, 0)) \
                result = combined(op, earlier, result); \
        return result; \
    }

#define INTEGER_COMBINATIONS(T, LOW, HIGH) \
    BUILTIN T combined(enum combiner op, T a, T b) { \
        return (T[]){(ulong)a + b, (ulong)a * b, min(a, b), max(a, b), a & b, a | b, a ^ b}[op]; \
    } \
    BUILTIN T neutral(enum combiner op, T any) { return (T[]){0, 1, HIGH, LOW, -1, 0, 0}[op]; } \
    COMBINATIONS(T)

#define REAL_COMBINATIONS(T) \
    BUILTIN T combined(enum combiner op, T a, T b) { \
        if (op < MIN) return op == ADD ? a + b : a * b; \
        if (a != a || b != b) return a != a ? b : a; \
        return (a == b ? __builtin_signbit(a) != 0 : a < b) == (op == MIN) ? a : b; \
    } \
    BUILTIN T neutral(enum combiner op, T any) { return (T[]){0, 1, __builtin_inf(), -__builtin_inf()}[op]; } \
    COMBINATIONS(T)

INTEGER_COMBINATIONS(char, -128, 127)
INTEGER_COMBINATIONS(uchar, 0, -1)
INTEGER_COMBINATIONS(short, -32768, 32767)
INTEGER_COMBINATIONS(ushort, 0, -1)
INTEGER_COMBINATIONS(int, -__INT_MAX__ - 1, __INT_MAX__)
INTEGER_COMBINATIONS(uint, 0, -1)
INTEGER_COMBINATIONS(long, -__LONG_MAX__ - 1, __LONG_MAX__)
INTEGER_COMBINATIONS(ulong, 0, -1)
REAL_COMBINATIONS(float)
REAL_COMBINATIONS(double)

#define REDUCE(op, x, cluster) MEETING(x, reduced(given_, op, cluster))
#define SCAN(op, x, is_inclusive) MEETING(x, scanned(given_, op, is_inclusive))
#define sub_group_non_uniform_reduce_add(x) REDUCE(ADD, x, LANES)
#define sub_group_clustered_reduce_add(x, cluster) REDUCE(ADD, x, cluster)
#define sub_group_non_uniform_scan_inclusive_add(x) SCAN(ADD, x, 1)
#define sub_group_non_uniform_scan_exclusive_add(x) SCAN(ADD, x, 0)
#define sub_group_non_uniform_reduce_mul(x) REDUCE(MUL, x, LANES)
#define sub_group_clustered_reduce_mul(x, cluster) REDUCE(MUL, x, cluster)
#define sub_group_non_uniform_scan_inclusive_mul(x) SCAN(MUL, x, 1)
#define sub_group_non_uniform_scan_exclusive_mul(x) SCAN(MUL, x, 0)
#define sub_group_non_uniform_reduce_min(x) REDUCE(MIN, x, LANES)
#define sub_group_clustered_reduce_min(x, cluster) REDUCE(MIN, x, cluster)
#define sub_group_non_uniform_scan_inclusive_min(x) SCAN(MIN, x, 1)
#define sub_group_non_uniform_scan_exclusive_min(x) SCAN(MIN, x, 0)
#define sub_group_non_uniform_reduce_max(x) REDUCE(MAX, x, LANES)
#define sub_group_clustered_reduce_max(x, cluster) REDUCE(MAX, x, cluster)
#define sub_group_non_uniform_scan_inclusive_max(x) SCAN(MAX, x, 1)
#define sub_group_non_uniform_scan_exclusive_max(x) SCAN(MAX, x, 0)
#define sub_group_non_uniform_reduce_and(x) REDUCE(AND, x, LANES)
#define sub_group_clustered_reduce_and(x, cluster) REDUCE(AND, x, cluster)
#define sub_group_non_uniform_scan_inclusive_and(x) SCAN(AND, x, 1)
#define sub_group_non_uniform_scan_exclusive_and(x) SCAN(AND, x, 0)
#define sub_group_non_uniform_reduce_or(x) REDUCE(OR, x, LANES)
#define sub_group_clustered_reduce_or(x, cluster) REDUCE(OR, x, cluster)
#define sub_group_non_uniform_scan_inclusive_or(x) SCAN(OR, x, 1)
#define sub_group_non_uniform_scan_exclusive_or(x) SCAN(OR, x, 0)
#define sub_group_non_uniform_reduce_xor(x) REDUCE(XOR, x, LANES)
#define sub_group_clustered_reduce_xor(x, cluster) REDUCE(XOR, x, cluster)
#define sub_group_non_uniform_scan_inclusive_xor(x) SCAN(XOR, x, 1)
#define sub_group_non_uniform_scan_exclusive_xor(x) SCAN(XOR, x, 0)

#define FROM(x, index, lane) \
    ({ uint i_ = index; MEETING(x, IS_ON((lane) % LANES) ? GIVEN(__typeof__(given_), (lane) % LANES) : 0); })
#define sub_group_shuffle(x, index) FROM(x, index, i_)
#define sub_group_shuffle_xor(x, mask) FROM(x, mask, LANE ^ i_)
#define sub_group_shuffle_up(x, delta) FROM(x, delta, LANE >= i_ ? LANE - i_ : LANE)
#define sub_group_shuffle_down(x, delta) FROM(x, delta, LANE + i_ < LANES ? LANE + i_ : LANE)
#define sub_group_rotate(x, delta) FROM(x, delta, LANE + i_)
#define sub_group_broadcast_first(x) FROM(x, 0, FIRST_LANE)

BUILTIN ulong votes(void) {
    ulong bits = 0;
    for (uint lane = 0; lane < LANES; lane++) bits |= (ulong)(IS_ON(lane) && GIVEN(int, lane)) << lane;
    return bits;
}
#define sub_group_ballot(x) MEETING((int)(x), ((uint4){votes(), votes() >> 32, 0, 0}))
#define sub_group_non_uniform_any(x) MEETING((int)(x), votes() != 0)
#define sub_group_non_uniform_all(x) MEETING((int)(x), votes() == met.lanes)
#define sub_group_elect() MEETING(0, LANE == FIRST_LANE)
#define sub_group_barrier(flags) MEETING(0, 0)
