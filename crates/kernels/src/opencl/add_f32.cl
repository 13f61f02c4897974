// Adds two arrays of floats.

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void add_f32(global const float *a, global const float *b, global float *out, uint count) {
    size_t i = get_global_id(0);
    if (i < count) out[i] = a[i] + b[i];
}
