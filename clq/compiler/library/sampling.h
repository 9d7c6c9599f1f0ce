// Addressing and filtering. The sampler applies to the first `axes` coordinates; the third is the
// layer in an array, and those that an image lacks are zero.

HELPER uint addressing(uint sampler) { return sampler & 0xe; }

HELPER bool brings_inside(uint mode) { return mode != CLK_ADDRESS_NONE & mode != CLK_ADDRESS_CLAMP; }

HELPER int clamp_index(int index, int size) {
    return __builtin_elementwise_min(__builtin_elementwise_max(index, 0), size - 1);
}

// The bounds keep the cast defined and leave room to add one, whatever the coordinate is.
HELPER int to_index(float whole) {
    return whole > -0x1p30f ? (whole < 0x1p30f ? whole : 0x1p30f) : -0x1p30f;
}

// A coordinate in pixels, brought into the image if the sampler repeats it.
HELPER float to_pixels(float s, int size, uint sampler) {
    bool normalized = sampler & CLK_NORMALIZED_COORDS_TRUE;
    float period = normalized ? 1 : size;
    if (addressing(sampler) == CLK_ADDRESS_REPEAT)
        s -= __builtin_elementwise_floor(s / period) * period;
    else if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT)
        s = __builtin_fabsf(s - 2 * period * __builtin_elementwise_roundeven(s / period / 2));
    return normalized ? s * size : s;
}

// Brings in an index that is at most one pixel outside, or any index for the mode that clamps to the edge.
HELPER int address(int index, int size, uint sampler) {
    uint mode = addressing(sampler);
    if (!brings_inside(mode)) return index;
    if (mode == CLK_ADDRESS_REPEAT) index += index < 0 ? size : index >= size ? -size : 0;
    return clamp_index(index, size);
}

HELPER int nearest(float s, int size, uint sampler) {
    return address(to_index(__builtin_elementwise_floor(to_pixels(s, size, sampler))), size, sampler);
}

HELPER int nearest(int index, int size, uint sampler) {
    if (addressing(sampler) < CLK_ADDRESS_REPEAT) return address(index, size, sampler);
    return nearest(index + 0.5f, size, sampler & ~CLK_NORMALIZED_COORDS_TRUE);
}

HELPER int layer(int index, int layers) { return clamp_index(index, layers); }
HELPER int layer(float s, int layers) { return layer(to_index(__builtin_elementwise_roundeven(s)), layers); }

// The border's colour is that of a pixel of zero bytes.
HELPER uint4 fetch(Image image, int3 at, uint sampler) {
    uint mode = addressing(sampler);
    if (__builtin_expect(brings_inside(mode) || contains(image, at), 1)) return load_pixel(image, at);
    if (mode == CLK_ADDRESS_NONE) report_outside(image, at, false);
    return 0;
}

#define DEFINE_FETCH_NEAREST(Coordinates)                                                                  \
    HELPER uint4 fetch_nearest(Image image, Coordinates at, int axes, uint sampler) {                      \
        int x = nearest(at.x, image.extent.x, sampler);                                                    \
        int y = axes > 1 ? nearest(at.y, image.extent.y, sampler) : 0;                                     \
        int z = axes > 2 ? nearest(at.z, image.extent.z, sampler) : layer(at.z, image.extent.z);           \
        return fetch(image, (int3)(x, y, z), sampler);                                                     \
    }
DEFINE_FETCH_NEAREST(int3)
DEFINE_FETCH_NEAREST(float3)

// The two pixels around a coordinate, and the weight of the second.
typedef struct {
    int first, second;
    float weight;
} Span;

HELPER Span span(float s, int size, uint sampler) {
    float u = to_pixels(s, size, sampler), whole = __builtin_elementwise_floor(u - 0.5f);
    int first = to_index(whole), second = first + 1;
    // Without addressing, only a coordinate outside is a mistake, and not a neighbour outside.
    bool inside = addressing(sampler) == CLK_ADDRESS_NONE & u >= 0 & u <= size;
    first = inside ? clamp_index(first, size) : address(first, size, sampler);
    second = inside ? clamp_index(second, size) : address(second, size, sampler);
    return (Span){first, second, u - 0.5f - whole};
}

HELPER float4 sample_floats(Image image, int3 at, int axes, uint sampler) {
    return to_floats(image, fetch_nearest(image, at, axes, sampler));
}

HELPER float4 sample_floats(Image image, float3 at, int axes, uint sampler) {
    if (!(sampler & CLK_FILTER_LINEAR)) return to_floats(image, fetch_nearest(image, at, axes, sampler));
    int slice = layer(at.z, image.extent.z);
    Span x = span(at.x, image.extent.x, sampler);
    Span y = axes > 1 ? span(at.y, image.extent.y, sampler) : (Span){0, 0, 0};
    Span z = axes > 2 ? span(at.z, image.extent.z, sampler) : (Span){slice, slice, 0};
    float4 sum = 0;
    for (int corner = 0; corner < 1 << axes; corner++) {
        int3 pixel = (int3)(corner & 1 ? x.second : x.first, corner & 2 ? y.second : y.first,
                            corner & 4 ? z.second : z.first);
        float weight = (corner & 1 ? x.weight : 1 - x.weight) * (corner & 2 ? y.weight : 1 - y.weight) *
                       (corner & 4 ? z.weight : 1 - z.weight);
        sum += weight * to_floats(image, fetch(image, pixel, sampler));
    }
    sum.w = has_alpha(image) ? sum.w : 1;
    return sum;
}
