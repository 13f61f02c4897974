kernel void test_product(global const half *A, global const half *B, global double *C,
                         uint K, uint pitch, double alpha) {
    size_t x = get_global_id(0), row = get_global_id(2) * get_global_size(1) + get_global_id(1);
    double sum = 0;
    for (uint k = 0; k < K; k++) sum += (double)vload_half(row * K + k, A) * vload_half(k * get_global_size(0) + x, B);
    C[row * pitch + x] += alpha * sum;
}

kernel void test_windows(global const short *samples, global long *sums, uchar radius, ushort hop, uint length) {
    size_t i = get_global_id(0);
    long sum = 0;
    for (uint k = 0; k < length; k++) sum += samples[i * hop + k];
    sums[2 * i] = sum;
}

kernel void test_total(global const uchar *bytes, global uint *total) {
    atomic_add(total, bytes[get_global_id(0)]);
}
