// Moves pixels between an image's memory and colours. A pixel travels as up to 16 raw bytes, so
// that there is one access for each size of pixel and not for each format.

typedef struct {
    __global uchar *data;
    int3 extent; // the layers of an array are its third axis
    int channels, type, order;
    int row_pitch, slice_pitch; // in pixels
    bool is_array;
} Image;

HELPER int channel_bytes(Image image) {
    int type = image.type;
    bool one = type == CLK_UNORM_INT8 | type == CLK_SNORM_INT8 | type == CLK_UNSIGNED_INT8 |
               type == CLK_SIGNED_INT8;
    bool four = type == CLK_FLOAT | type == CLK_UNSIGNED_INT32 | type == CLK_SIGNED_INT32;
    return one ? 1 : four ? 4 : 2;
}

HELPER bool is_signed(Image image) {
    int type = image.type;
    return type == CLK_SNORM_INT8 | type == CLK_SNORM_INT16 | type == CLK_SIGNED_INT8 |
           type == CLK_SIGNED_INT16 | type == CLK_SIGNED_INT32;
}

HELPER bool is_normalized(Image image) { return image.type <= CLK_UNORM_INT16; }

HELPER bool has_alpha(Image image) {
    return image.channels == 4 | image.order == CLK_A | image.order == CLK_INTENSITY;
}

// The largest value of a channel of one or two bytes.
HELPER int channel_max(Image image) { return (1 << (8 * channel_bytes(image) - is_signed(image))) - 1; }

HELPER bool contains(Image image, int3 at) {
    uint3 where = as_uint3(at), extent = as_uint3(image.extent);
    return where.x < extent.x & where.y < extent.y & where.z < extent.z;
}

// Names the first axis on which a pixel is outside, in the form that compiler/faults.py explains.
HELPER void report_outside(Image image, int3 at, bool writing) {
    uint3 where = as_uint3(at), extent = as_uint3(image.extent);
    ulong axis = where.x >= extent.x ? 0 : where.y >= extent.y ? 1 : image.is_array ? 3 : 2;
    ulong coordinate = axis == 0 ? where.x : axis == 1 ? where.y : where.z;
    ulong size = axis == 0 ? extent.x : axis == 1 ? extent.y : extent.z;
    ulong offset = 1UL << 63 | axis << 60 | size << 32 | coordinate;
    if (writing) __clq_report_write(image.data, offset);
    else __clq_report_read(image.data, offset);
}

HELPER int pixel_index(Image image, int3 at) { return at.z * image.slice_pitch + at.y * image.row_pitch + at.x; }

HELPER uint4 load_pixel(Image image, int3 at) {
    int index = pixel_index(image, at), bytes = channel_bytes(image) * image.channels;
    uint4 raw = 0;
    if (bytes == 1) raw.x = image.data[index];
    else if (bytes == 2) raw.x = ((__global ushort *)image.data)[index];
    else if (bytes == 4) raw.x = ((__global uint *)image.data)[index];
    else if (bytes == 8) raw.xy = ((__global uint2 *)image.data)[index];
    else raw = ((__global uint4 *)image.data)[index];
    return raw;
}

HELPER void store_pixel(Image image, int3 at, uint4 raw) {
    if (__builtin_expect(!contains(image, at), 0)) return report_outside(image, at, true);
    int index = pixel_index(image, at), bytes = channel_bytes(image) * image.channels;
    if (bytes == 1) image.data[index] = raw.x;
    else if (bytes == 2) ((__global ushort *)image.data)[index] = raw.x;
    else if (bytes == 4) ((__global uint *)image.data)[index] = raw.x;
    else if (bytes == 8) ((__global uint2 *)image.data)[index] = raw.xy;
    else ((__global uint4 *)image.data)[index] = raw;
}

// From the channels in memory's order to red, green, blue and alpha. Those that are missing are zero.
HELPER uint4 to_rgba(Image image, uint4 value) {
    if (image.order == CLK_BGRA) return value.zyxw;
    if (image.order == CLK_A) return (uint4)(0, 0, 0, value.x);
    return image.order == CLK_INTENSITY | image.order == CLK_LUMINANCE ? value.xxxx : value;
}

HELPER uint4 from_rgba(Image image, uint4 colour) {
    return image.order == CLK_BGRA ? colour.zyxw : image.order == CLK_A ? colour.wwww : colour;
}

// The colour, with each channel as an integer.
HELPER uint4 unpack(Image image, uint4 raw) {
    int bytes = channel_bytes(image);
    if (bytes == 4) return to_rgba(image, raw);
    uint4 top = bytes == 1 ? raw.xxxx << (uint4)(24, 16, 8, 0) : raw.xxyy << (uint4)(16, 0, 16, 0);
    uint4 value = is_signed(image) ? as_uint4(as_int4(top) >> (32 - 8 * bytes)) : top >> (32 - 8 * bytes);
    return to_rgba(image, value);
}

HELPER uint4 pack(Image image, uint4 colour) {
    int bytes = channel_bytes(image);
    uint4 value = from_rgba(image, colour);
    if (bytes == 4) return value;
    if (bytes == 2) return (uint4)(value.xz & 0xffff | value.yw << 16, 0, 0);
    uint4 parts = (value & 0xff) << (uint4)(0, 8, 16, 24);
    return (uint4)(parts.x | parts.y | parts.z | parts.w, 0, 0, 0);
}

HELPER uint4 to_integers(Image image, uint4 raw) {
    uint4 colour = unpack(image, raw);
    colour.w = has_alpha(image) ? colour.w : 1;
    return colour;
}

// Rounds as a division by the channel's largest value would: the reciprocal comes in two parts.
HELPER float4 to_unit_range(Image image, float4 whole) {
    float largest = channel_max(image);
    float high = 1 / largest, low = __builtin_elementwise_fma(-high, largest, 1.0f) / largest;
    float4 scaled = __builtin_elementwise_fma(whole, (float4)high, whole * low);
    return is_signed(image) ? (scaled < -1 ? -1 : scaled) : scaled;
}

HELPER float4 to_floats(Image image, uint4 raw) {
    float4 colour;
    if (image.type == CLK_FLOAT) {
        colour = as_float4(to_rgba(image, raw));
    } else if (image.type == CLK_HALF_FLOAT) {
        colour = convert_float4(as_half4(convert_ushort4(unpack(image, raw))));
    } else {
        colour = __builtin_convertvector(as_int4(unpack(image, raw)), float4);
        if (is_normalized(image)) colour = to_unit_range(image, colour);
    }
    colour.w = has_alpha(image) ? colour.w : 1;
    return colour;
}

HELPER uint4 to_raw(Image image, uint4 colour) {
    if (channel_bytes(image) == 4) return from_rgba(image, colour);
    return pack(image, __builtin_elementwise_min(colour, (uint4)channel_max(image)));
}

HELPER uint4 to_raw(Image image, int4 colour) {
    if (channel_bytes(image) == 4) return from_rgba(image, as_uint4(colour));
    int4 high = channel_max(image), low = is_signed(image) ? ~high : 0;
    return pack(image, as_uint4(__builtin_elementwise_min(__builtin_elementwise_max(colour, low), high)));
}

HELPER uint4 to_raw(Image image, float4 colour) {
    if (image.type == CLK_FLOAT) return from_rgba(image, as_uint4(colour));
    if (image.type == CLK_HALF_FLOAT) return pack(image, convert_uint4(as_ushort4(convert_half4(colour))));
    float scale = is_normalized(image) ? channel_max(image) : 1;
    return to_raw(image, convert_int4_sat_rte(colour * scale));
}
