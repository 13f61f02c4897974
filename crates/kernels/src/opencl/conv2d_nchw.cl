// A convolution layer in single precision, with the parameters of cuDNN's forward convolution.

#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(16, 4, 1)))
kernel void conv2d_nchw(global const float *input, global const float *weights, global float *output,
                        int input_n, int input_c, int input_h, int input_w,
                        int filt_k, int filt_c, int filt_h, int filt_w,
                        int stride_h, int stride_w, int dilation_h, int dilation_w, int padding_h, int padding_w,
                        int groups, float alpha, float beta, uint output_w, uint output_h, uint group_filters) {
    uint x = get_global_id(0), y = get_global_id(1), plane = get_global_id(2);
    if (x >= output_w || y >= output_h) return;
    uint picture = plane / (uint)filt_k, filter = plane - picture * filt_k;
    uint first_channel = picture * input_c + filter / group_filters * filt_c;
    uint first_weight = filter * filt_c * filt_h * filt_w;

    // One loop over all the taps needs less hardware than three nested ones. A coordinate in the padding before
    // the picture wraps, and so compares as beyond it.
    uint channel = first_channel, tap_y = 0, tap_x = 0;
    float sum = 0.0f;
    for (uint tap = 0; tap < (uint)filt_c * filt_h * filt_w; tap++) {
        uint source_y = y * stride_h + tap_y * dilation_h - padding_h;
        uint source_x = x * stride_w + tap_x * dilation_w - padding_w;
        float value = 0.0f;
        if (source_y < input_h && source_x < input_w) value = input[(channel * input_h + source_y) * input_w + source_x];
        sum += value * weights[first_weight + tap];

        bool ends_row = tap_x + 1 == filt_w, ends_channel = ends_row && tap_y + 1 == filt_h;
        tap_x = ends_row ? 0 : tap_x + 1;
        tap_y = ends_channel ? 0 : tap_y + ends_row;
        channel += ends_channel;
    }

    uint index = (plane * output_h + y) * output_w + x;
    float result = alpha * sum;
    if (beta != 0.0f) result += beta * output[index];
    output[index] = result;
}
