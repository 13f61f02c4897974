// Converts bytes to floats, with an offset and a scale.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void convert_depth(global const uchar *input, global float *output, float norm, float offset, uint count) {
    size_t i = get_global_id(0);
    if (i < count) output[i] = (input[i] - offset) / norm;
}
