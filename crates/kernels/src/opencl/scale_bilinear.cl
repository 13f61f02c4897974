// Scales a picture by bilinear interpolation. Its planes follow each other.

#pragma OPENCL FP_CONTRACT OFF

static float source_of(uint position, float scale, int length) {
    return clamp((position + 0.5f) * scale - 0.5f, 0.0f, (float)(length - 1));
}

// Equal ends give exactly their value, so the rounding down of the result cannot darken a flat area.
static float between(float first, float second, float fraction) {
    return first + fraction * (second - first);
}

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void scale_bilinear(global const uchar *input, global uchar *output, float width_scale, float height_scale,
                           int input_width, int input_height, uint columns, uint rows) {
    uint x = get_global_id(0), y = get_global_id(1), plane = get_global_id(2);
    if (x >= columns) return;
    float source_x = source_of(x, width_scale, input_width), source_y = source_of(y, height_scale, input_height);
    int left = (int)source_x, top = (int)source_y;
    int right = min(left + 1, input_width - 1), bottom = min(top + 1, input_height - 1);
    uint upper_row = (plane * input_height + top) * input_width;
    uint lower_row = (plane * input_height + bottom) * input_width;
    float upper = between(input[upper_row + left], input[upper_row + right], source_x - left);
    float lower = between(input[lower_row + left], input[lower_row + right], source_x - left);
    output[(plane * rows + y) * columns + x] = (uchar)between(upper, lower, source_y - top);
}
