// Cholesky factorisation in place, a row of the upper factor at a time. Each matrix of a batch has one work-group.

#pragma OPENCL FP_CONTRACT OFF

#define ITEMS 64

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void cholesky(global float *matrices, uint order) {
    local float square;
    uint item = get_local_id(0), matrix = get_group_id(1);
    global float *a = matrices + matrix * order * order;

    for (uint k = 0; k < order; k++) {
        for (uint j = k + item; j < order; j += ITEMS) {
            float rest = a[k * order + j];
            for (uint i = 0; i < k; i++) rest -= a[i * order + k] * a[i * order + j];
            a[k * order + j] = rest;
            if (j == k) square = rest;
        }
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);

        float diagonal = square > 0.0f ? sqrt(square) : NAN;
        for (uint j = item; j < order; j += ITEMS) {
            float quotient = a[k * order + j] / diagonal;
            a[k * order + j] = j < k ? 0.0f : j == k ? diagonal : quotient;
        }
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    }
}
