// Kernels in the idioms of GPU applications, with no tuning for CPUs.

// Video: bytes, vector types, saturating conversions, a range rounded up to small groups.
__kernel void nv12_to_rgba(__global uchar4 *rgba, __global const uchar *luma, __global const uchar *chroma,
                           int width, int height) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;

    float Y = 1.164f * (luma[mad24(y, width, x)] - 16);
    float2 uv = convert_float2(vload2(x >> 1, chroma + (y >> 1) * width)) - 128.0f;
    float4 pixel = (float4)(Y + 1.596f * uv.y, Y - 0.392f * uv.x - 0.813f * uv.y, Y + 2.017f * uv.x, 255.0f);
    rgba[mad24(y, width, x)] = convert_uchar4_sat_rte(pixel);
}

// Denoising: a private array of bytes, partly sorted by loops.
__kernel void median3x3(__global uchar *dst, __global const uchar *src, int cols, int rows) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < cols && y < rows) {
        uchar window[9];
        int count = 0;
        for (int j = -1; j <= 1; j++) {
            int yy = min(max(y + j, 0), rows - 1);
            for (int i = -1; i <= 1; i++) window[count++] = src[yy * cols + min(max(x + i, 0), cols - 1)];
        }
        for (int i = 0; i < 5; i++)
            for (int j = i + 1; j < 9; j++)
                if (window[j] < window[i]) {
                    uchar t = window[i];
                    window[i] = window[j];
                    window[j] = t;
                }
        dst[y * cols + x] = window[4];
    }
}

// Lens correction: an image, read through a bilinear sampler.
__constant sampler_t bilinear = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

__kernel void undistort(__global float4 *out, __read_only image2d_t photo, float k1, float k2) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    int2 size = get_image_dim(photo);
    if (any(at >= size)) return;

    float2 centre = 0.5f * convert_float2(size);
    float2 p = (convert_float2(at) + 0.5f - centre) / centre.x;
    float r2 = dot(p, p);
    float4 colour = read_imagef(photo, bilinear, centre + centre.x * p * (1.0f + r2 * (k1 + r2 * k2)));
    colour.xyz *= 1.0f + 0.2f * r2;  // undoes the vignette
    out[at.y * size.x + at.x] = colour;
}

// Seismic imaging: a 3D range, an eighth-order stencil, an index macro.
#define RADIUS 4
#define AT(x, y, z) (((size_t)(z) * ny + (y)) * nx + (x))

__kernel void wave3d(__global float *restrict next, __global const float *restrict now,
                     __global const float *restrict before, __global const float *restrict speed,
                     __constant float *coeff, const int nx, const int ny, const int nz) {
    const int x = get_global_id(0) + RADIUS, y = get_global_id(1) + RADIUS, z = get_global_id(2) + RADIUS;
    if (x >= nx - RADIUS || y >= ny - RADIUS || z >= nz - RADIUS) return;

    float laplacian = 3.0f * coeff[0] * now[AT(x, y, z)];
#pragma unroll
    for (int r = 1; r <= RADIUS; r++)
        laplacian += coeff[r] * (now[AT(x + r, y, z)] + now[AT(x - r, y, z)] + now[AT(x, y + r, z)]
                               + now[AT(x, y - r, z)] + now[AT(x, y, z + r)] + now[AT(x, y, z - r)]);
    next[AT(x, y, z)] = 2.0f * now[AT(x, y, z)] - before[AT(x, y, z)] + speed[AT(x, y, z)] * laplacian;
}

// Molecular dynamics: double4, a neighbour list of varying length, a periodic box, a cutoff.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

__kernel void lennard_jones(__global double4 *force, __global const double4 *position,
                            __global const int *neighbours, __global const int *counts,
                            const double box, const double cutoff2, const int atoms) {
    int i = get_global_id(0);
    if (i >= atoms) return;

    double4 mine = position[i], f = (double4)(0.0);
    for (int k = 0; k < counts[i]; k++) {
        double3 d = mine.xyz - position[neighbours[k * atoms + i]].xyz;
        d -= box * rint(d / box);
        double r2 = d.x * d.x + d.y * d.y + d.z * d.z;
        if (r2 < cutoff2) {
            double inv2 = 1.0 / r2, inv6 = inv2 * inv2 * inv2;
            f.xyz += d * (24.0 * inv2 * inv6 * (2.0 * inv6 - 1.0));
            f.w += 2.0 * inv6 * (inv6 - 1.0);
        }
    }
    force[i] = f;
}

// Rendering: structs, helpers that write through pointers, divergent bounces, 8 by 8 groups.
typedef struct { float3 origin, direction; } Ray;
typedef struct { float3 centre, colour; float radius, mirror; } Sphere;
typedef struct { float distance; int sphere; } Hit;

static bool intersect(const Ray *ray, __global const Sphere *spheres, int count, Hit *hit) {
    hit->distance = MAXFLOAT;
    hit->sphere = -1;
    for (int i = 0; i < count; i++) {
        Sphere s = spheres[i];
        float3 to = s.centre - ray->origin;
        float b = dot(to, ray->direction);
        float discriminant = b * b - dot(to, to) + s.radius * s.radius;
        if (discriminant < 0.0f) continue;
        float t = b - sqrt(discriminant);
        if (t > 0.01f && t < hit->distance) {
            hit->distance = t;
            hit->sphere = i;
        }
    }
    return hit->sphere >= 0;
}

__kernel void ray_trace(__global float4 *frame, __global const Sphere *spheres, int count, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;

    const float3 sun = (float3)(0.48f, 0.8f, -0.36f);
    Ray ray = {(float3)(0.0f), normalize((float3)(x - 0.5f * width, 0.5f * height - y, (float)width))};
    float3 light = (float3)(0.0f);
    float weight = 1.0f;
    for (int bounce = 0; bounce < 3 && weight > 0.0f; bounce++) {
        Hit hit, blocker;
        if (!intersect(&ray, spheres, count, &hit)) {
            light += weight * mix((float3)(1.0f), (float3)(0.4f, 0.6f, 1.0f), 0.5f * ray.direction.y + 0.5f);
            break;
        }
        __global const Sphere *s = &spheres[hit.sphere];
        ray.origin += hit.distance * ray.direction;
        float3 normal = normalize(ray.origin - s->centre);
        Ray shadow = {ray.origin, sun};
        float diffuse = fmax(dot(normal, sun), 0.0f);
        if (diffuse > 0.0f && intersect(&shadow, spheres, count, &blocker)) diffuse = 0.0f;
        light += weight * (1.0f - s->mirror) * (0.1f + diffuse) * s->colour;
        weight *= s->mirror;
        ray.direction -= 2.0f * dot(ray.direction, normal) * normal;
    }
    frame[y * width + x] = (float4)(sqrt(light), 1.0f);
}

// Point clouds: a struct by value, packed triples, a grid-stride loop, global atomics.
typedef struct { float view[12]; float focal; int width, height; } Camera;

__kernel void splat_depth(volatile __global uint *millimetres, __global const float *points, uint count,
                          Camera camera) {
    for (size_t i = get_global_id(0); i < count; i += get_global_size(0)) {
        float4 p = (float4)(vload3(i, points), 1.0f);
        float z = dot(vload4(2, camera.view), p);
        if (z < 0.1f) continue;
        int u = (int)floor(camera.focal * dot(vload4(0, camera.view), p) / z) + camera.width / 2;
        int v = (int)floor(camera.focal * dot(vload4(1, camera.view), p) / z) + camera.height / 2;
        if (u >= 0 && u < camera.width && v >= 0 && v < camera.height)
            atomic_min(&millimetres[v * camera.width + u], (uint)(1000.0f * z));
    }
}

// Hashing: SHA-256's compression of one block each, with macros and a private message schedule.
#define ROTR(x, n) rotate((uint)(x), (uint)(32 - (n)))
#define CH(x, y, z) bitselect((z), (y), (x))
#define MAJ(x, y, z) bitselect((x), (y), (z) ^ (x))
#define SWAP32(x) as_uint(as_uchar4(x).wzyx)

__kernel void sha256_block(__global uint *digests, __global const uint *blocks, __constant uint *initial,
                           __constant uint *K) {
    const uint gid = get_global_id(0);
    uint w[64];
    for (int t = 0; t < 16; t++) w[t] = SWAP32(blocks[gid * 16 + t]);
    for (int t = 16; t < 64; t++)
        w[t] = w[t - 16] + (ROTR(w[t - 15], 7) ^ ROTR(w[t - 15], 18) ^ (w[t - 15] >> 3))
             + w[t - 7] + (ROTR(w[t - 2], 17) ^ ROTR(w[t - 2], 19) ^ (w[t - 2] >> 10));

    uint a = initial[0], b = initial[1], c = initial[2], d = initial[3];
    uint e = initial[4], f = initial[5], g = initial[6], h = initial[7];
    for (int t = 0; t < 64; t++) {
        uint t1 = h + (ROTR(e, 6) ^ ROTR(e, 11) ^ ROTR(e, 25)) + CH(e, f, g) + K[t] + w[t];
        uint t2 = (ROTR(a, 2) ^ ROTR(a, 13) ^ ROTR(a, 22)) + MAJ(a, b, c);
        h = g; g = f; f = e; e = d + t1;
        d = c; c = b; b = a; a = t1 + t2;
    }
    vstore8((uint8)(a, b, c, d, e, f, g, h) + vload8(0, initial), gid, digests);
}

// Finance: a 64-bit generator behind a pointer, transcendentals in a loop, a grid-stride loop.
static float next_uniform(ulong *state) {
    *state = *state * 6364136223846793005UL + 1442695040888963407UL;
    return ((uint)(*state >> 41) + 0.5f) * 0x1.0p-23f;
}

__kernel void asian_option(__global float *payoff, int paths, int steps, float spot, float strike,
                           float drift, float vol) {
    for (int path = get_global_id(0); path < paths; path += get_global_size(0)) {
        ulong state = (path + 1) * 0x9E3779B97F4A7C15UL;
        float price = spot, sum = 0.0f;
        for (int step = 0; step < steps; step++) {
            float u1 = next_uniform(&state);
            float u2 = next_uniform(&state);
            price *= exp(drift + vol * sqrt(-2.0f * log(u1)) * cos(2.0f * M_PI_F * u2));
            sum += price;
        }
        payoff[path] = fmax(sum / steps - strike, 0.0f);
    }
}

// Neural networks: a group for each row, halves as storage, two reductions in local memory.
#define ROW_THREADS 64

__kernel __attribute__((reqd_work_group_size(ROW_THREADS, 1, 1)))
void softmax(__global float *dst, __global const half *src, int cols, float scale) {
    __local float shared[ROW_THREADS];
    const int tid = get_local_id(0);
    src += get_group_id(0) * cols;
    dst += get_group_id(0) * cols;

    float top = -INFINITY;
    for (int c = tid; c < cols; c += ROW_THREADS) top = fmax(top, scale * vload_half(c, src));
    shared[tid] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = ROW_THREADS / 2; s > 0; s >>= 1) {
        if (tid < s) shared[tid] = fmax(shared[tid], shared[tid + s]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    top = shared[0];
    barrier(CLK_LOCAL_MEM_FENCE);

    float sum = 0.0f;
    for (int c = tid; c < cols; c += ROW_THREADS) {
        float e = exp(scale * vload_half(c, src) - top);
        dst[c] = e;
        sum += e;
    }
    shared[tid] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = ROW_THREADS / 2; s > 0; s >>= 1) {
        if (tid < s) shared[tid] += shared[tid + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int c = tid; c < cols; c += ROW_THREADS) dst[c] /= shared[0];
}

// Signals: one radix-4 pass of a Stockham FFT, with float2 as complex numbers and bit tricks for indices.
inline float2 twiddle(float2 a, float angle) {
    float c, s = sincos(angle, &c);
    return (float2)(a.x * c - a.y * s, a.x * s + a.y * c);
}

__kernel void fft_radix4(__global float2 *y, __global const float2 *x, int p) {
    int quarter = get_global_size(0), i = get_global_id(0), k = i & (p - 1);
    x += i;
    y += ((i - k) << 2) + k;

    float angle = -M_PI_F * k / (2 * p);
    float2 u0 = x[0], u1 = twiddle(x[quarter], angle);
    float2 u2 = twiddle(x[2 * quarter], 2 * angle), u3 = twiddle(x[3 * quarter], 3 * angle);
    float2 v0 = u0 + u2, v1 = u0 - u2, v2 = u1 + u3, v3 = (u1 - u3).yx * (float2)(1.0f, -1.0f);
    y[0] = v0 + v2;
    y[p] = v1 + v3;
    y[2 * p] = v0 - v2;
    y[3 * p] = v1 - v3;
}

// Fluids: a lattice Boltzmann step, with constant tables, wrap-around by remainder, and obstacles.
__constant int EX[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant int EY[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant int OPPOSITE[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
__constant float WEIGHT[9] = {4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

__kernel void lattice_boltzmann(__global float *dst, __global const float *src, __global const char *solid,
                                int nx, int ny, float omega) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= nx || y >= ny) return;
    int cell = y * nx + x, cells = nx * ny;

    float f[9];
    for (int q = 0; q < 9; q++) f[q] = src[q * cells + (y - EY[q] + ny) % ny * nx + (x - EX[q] + nx) % nx];

    if (solid[cell]) {
        for (int q = 0; q < 9; q++) dst[q * cells + cell] = f[OPPOSITE[q]];
    } else {
        float rho = 0.0f;
        float2 u = (float2)(0.0f, 0.0f);
        for (int q = 0; q < 9; q++) {
            rho += f[q];
            u += f[q] * (float2)(EX[q], EY[q]);
        }
        u /= rho;
        for (int q = 0; q < 9; q++) {
            float eu = EX[q] * u.x + EY[q] * u.y;
            float equilibrium = WEIGHT[q] * rho * (1.0f + 3.0f * eu + 4.5f * eu * eu - 1.5f * dot(u, u));
            dst[q * cells + cell] = f[q] + omega * (equilibrium - f[q]);
        }
    }
}
