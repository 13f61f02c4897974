// Converts colour pixels to grey, with the weights of ITU-R BT.601 in units of 2^-15.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void rgb_to_gray(global const uchar *in, global uchar *out, uint count) {
    size_t i = get_global_id(0);
    if (i < count) out[i] = (9798 * in[3 * i] + 19235 * in[3 * i + 1] + 3735 * in[3 * i + 2] + 16384) >> 15;
}
