// Edge detection, written as for a GPU: one work-item for each pixel.

#define PIXEL(image, x, y) image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)]

__kernel void grey(__global float *out, __global const uchar4 *rgba) {
    size_t i = get_global_id(0);
    out[i] = dot(convert_float4(rgba[i]), (float4)(0.299f, 0.587f, 0.114f, 0.0f));
}

__kernel void blur(__global float *out, __global const float *in, __constant float *taps, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            sum += taps[dy + 2] * taps[dx + 2] * PIXEL(in, x + dx, y + dy);
    out[y * width + x] = sum;
}

__kernel void sobel(__global float *out, __global const float *in, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    float2 slope = 0;
    for (int d = -1; d <= 1; d++)
        slope += (d ? 1.0f : 2.0f) * (float2)(PIXEL(in, x + 1, y + d) - PIXEL(in, x - 1, y + d),
                                              PIXEL(in, x + d, y + 1) - PIXEL(in, x + d, y - 1));
    out[y * width + x] = sqrt(dot(slope, slope));
}
