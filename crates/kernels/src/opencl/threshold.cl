// Divides bytes into those above a threshold and the rest.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void threshold(global const uchar *in, global uchar *out, uchar threshold, uchar high, uint count) {
    size_t i = get_global_id(0);
    if (i < count) out[i] = in[i] > threshold ? high : 0;
}
