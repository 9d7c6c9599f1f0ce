// Conjugate gradients for -laplace(x) = b on a square grid, with x = 0 round it.
// `scalars` holds r.r, the step alpha and the weight beta, so that no round needs the host.
enum { RR, ALPHA, BETA };

__kernel void apply(__global double *q, __global const double *p, int side) {
    int x = get_global_id(0), y = get_global_id(1), i = y * side + x;
    double left = x > 0 ? p[i - 1] : 0, right = x < side - 1 ? p[i + 1] : 0;
    double up = y > 0 ? p[i - side] : 0, down = y < side - 1 ? p[i + side] : 0;
    q[i] = 4 * p[i] - left - right - up - down;
}

// For one work-group, whose size is GROUP.
double group_dot(__global const double *a, __global const double *b, int n, __local double *sums) {
    int l = get_local_id(0);
    double sum = 0;
    for (int i = l; i < n; i += GROUP) sum += a[i] * b[i];
    sums[l] = sum;
    for (int step = GROUP / 2; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < step) sums[l] += sums[l + step];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums[0];
}

__kernel void find_alpha(__global double *scalars, __global const double *p, __global const double *q, int n) {
    __local double sums[GROUP];
    double pq = group_dot(p, q, n, sums);
    if (get_local_id(0) == 0) scalars[ALPHA] = pq != 0 ? scalars[RR] / pq : 0;
}

__kernel void advance(__global double *x, __global double *r, __global const double *p, __global const double *q,
                      __global const double *scalars) {
    int i = get_global_id(0);
    x[i] += scalars[ALPHA] * p[i];
    r[i] -= scalars[ALPHA] * q[i];
}

__kernel void find_beta(__global double *scalars, __global int *done, __global const double *r, int n, double goal) {
    __local double sums[GROUP];
    double rr = group_dot(r, r, n, sums);
    if (get_local_id(0) == 0) {
        scalars[BETA] = scalars[RR] != 0 ? rr / scalars[RR] : 0;
        scalars[RR] = rr;
        *done = rr <= goal;
    }
}

__kernel void turn(__global double *p, __global const double *r, __global const double *scalars) {
    int i = get_global_id(0);
    p[i] = r[i] + scalars[BETA] * p[i];
}
