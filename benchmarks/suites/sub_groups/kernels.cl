// No result depends on the size of a sub-group. A group has 256 work-items.

// The sum of each group's elements.
__kernel void sub_group_sum(__global float *sums, __global const float *x) {
    __local float partial[256];
    float sum = sub_group_reduce_add(x[get_global_id(0)]);
    uint lane = get_sub_group_local_id();
    if (lane == 0) partial[get_sub_group_id()] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_sub_group_id() == 0) {
        sum = 0;
        for (uint i = lane; i < get_num_sub_groups(); i += get_sub_group_size()) sum += partial[i];
        sum = sub_group_reduce_add(sum);
        if (lane == 0) sums[get_group_id(0)] = sum;
    }
}

// A matrix times a vector. A sub-group takes a row at a time, and a group has 64 rows.
__kernel void sub_group_gemv(__global float *y, __global const float *a, __global const float *x, int n) {
    for (uint r = get_sub_group_id(); r < 64; r += get_num_sub_groups()) {
        int row = get_group_id(0) * 64 + r;
        float sum = 0;
        for (int i = get_sub_group_local_id(); i < n; i += get_sub_group_size()) sum += a[row * n + i] * x[i];
        sum = sub_group_reduce_add(sum);
        if (get_sub_group_local_id() == 0) y[row] = sum;
    }
}

// The inclusive scan of each group's elements: by shuffles in a sub-group, and then through their totals.
__kernel void shuffle_scan(__global int *out, __global const int *x) {
    __local int totals[256];
    uint lane = get_sub_group_local_id(), size = get_sub_group_size();
    int sum = x[get_global_id(0)];
    for (uint d = 1; d < size; d *= 2) {
        int earlier = sub_group_shuffle(sum, max(lane, d) - d);
        if (lane >= d) sum += earlier;
    }
    if (lane == size - 1) totals[get_sub_group_id()] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint s = 0; s < get_sub_group_id(); s++) sum += totals[s];
    out[get_global_id(0)] = sum;
}
