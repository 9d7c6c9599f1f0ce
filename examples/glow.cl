// A glow round the bright parts of a picture. It is blurred at a quarter of the size, where that is cheap.

__constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

int2 pixel(void) { return (int2)(get_global_id(0), get_global_id(1)); }

// The middle of this work-item's pixel, from 0 to 1 in both directions.
float2 place(void) { return (convert_float2(pixel()) + 0.5f) / (float2)(get_global_size(0), get_global_size(1)); }

__kernel void julia(write_only image2d_t out, float2 c) {
    float2 z = (place() - 0.5f) * (float2)(3.2f, 2.0f);
    int steps = 0;
    for (; steps < 400 && dot(z, z) < 256.0f; steps++) z = (float2)(z.x * z.x - z.y * z.y, 2.0f * z.x * z.y) + c;
    float heat = clamp((steps + 3.0f - log2(log2(fmax(dot(z, z), 256.0f)))) / 300.0f, 0.0f, 1.0f);
    write_imagef(out, pixel(), (float4)(1.6f * heat, 1.3f * heat * heat, 0.5f * sqrt(heat), 1.0f));
}

__kernel void highlights(write_only image2d_t out, read_only image2d_t in) {
    float4 colour = read_imagef(in, smooth, place());
    write_imagef(out, pixel(), colour * smoothstep(0.3f, 0.8f, dot(colour.xyz, (float3)(0.3f, 0.59f, 0.11f))));
}

__kernel void blur(write_only image2d_t out, read_only image2d_t in, float2 direction) {
    float2 step = direction / convert_float2(get_image_dim(in));
    float4 sum = 0;
    float total = 0;
    for (int i = -12; i <= 12; i++) {
        float weight = exp(i * i / -40.0f);
        sum += weight * read_imagef(in, smooth, place() + (float)i * step);
        total += weight;
    }
    write_imagef(out, pixel(), sum / total);
}

__kernel void screen(write_only image2d_t out, read_only image2d_t in, read_only image2d_t glow, float strength) {
    float4 colour = read_imagef(in, pixel());
    colour.xyz += (1.0f - colour.xyz) * strength * read_imagef(glow, smooth, place()).xyz;
    write_imagef(out, pixel(), colour);
}
