// Cholesky factorisation in place, a row of the upper factor at a time. Each matrix of a batch has one work-group.

#pragma OPENCL FP_CONTRACT OFF

#define SIDE 16
#define ITEMS (SIDE * SIDE)

__attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
kernel void cholesky(global float *matrices, uint order) {
    uint item_x = get_local_id(0), item_y = get_local_id(1), item = item_y * SIDE + item_x, matrix = get_group_id(2);
    global float *a = matrices + matrix * order * order;

    for (uint k = 0; k < order; k++) {
        // A square of 0 gives a NaN too, which then spreads to the last element.
        float square = a[k * order + k], diagonal = sqrt(square > 0.0f ? square : -1.0f);
        barrier(CLK_GLOBAL_MEM_FENCE);

        for (uint j = item; j < order; j += ITEMS) {
            float quotient = a[k * order + j] / diagonal;
            a[k * order + j] = j < k ? 0.0f : j == k ? diagonal : quotient;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);

        for (uint i = k + 1 + item_y; i < order; i += SIDE) {
            float factor = a[k * order + i];
            for (uint j = i + item_x; j < order; j += SIDE) a[i * order + j] -= factor * a[k * order + j];
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
