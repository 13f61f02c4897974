// Converts a video frame from NV12 to RGB, with the weights of ITU-R BT.709 and the full range of a byte.

#pragma OPENCL FP_CONTRACT OFF

static uchar to_byte(float value) {
    return clamp((int)value, 0, 255);
}

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void nv12_to_rgb(global const uchar *in, global uchar *out, uint columns, uint rows) {
    uint x = get_global_id(0), y = get_global_id(1);
    if (x >= columns) return;
    uint pixel = y * columns + x;
    // Each 2x2 block of pixels has one pair of U and V, in a plane that follows the luma.
    uint pair = (rows + y / 2) * columns + x / 2 * 2;
    float luma = in[pixel], u = in[pair] - 128, v = in[pair + 1] - 128;
    out[3 * pixel] = to_byte(luma + 1.5748f * v);
    out[3 * pixel + 1] = to_byte(luma - 0.4681f * v - 0.1873f * u);
    out[3 * pixel + 2] = to_byte(luma + 1.8556f * u);
}
