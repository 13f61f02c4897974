// Scales a picture by taking the nearest pixel. A pixel's planes lie next to each other.

#pragma OPENCL FP_CONTRACT OFF

// Rounding (position + 0.5) * scale - 0.5 to the nearest, with halves rounded up, is rounding the product down.
static uint nearest(uint position, float scale, int length) {
    return min(convert_uint_sat((position + 0.5f) * scale), (uint)length - 1);
}

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void scale_nearest(global const uchar *input, global uchar *output, float width_scale, float height_scale,
                          int input_width, int input_height, uint columns, uint planes) {
    uint x = get_global_id(0), y = get_global_id(1);
    if (x >= columns) return;
    uint source = nearest(y, height_scale, input_height) * input_width + nearest(x, width_scale, input_width);
    for (uint plane = 0; plane < planes; plane++) {
        output[(y * columns + x) * planes + plane] = input[source * planes + plane];
    }
}
