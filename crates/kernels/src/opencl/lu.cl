// LU factorisation with partial pivoting, in place. Each matrix of a batch has one work-group.

#pragma OPENCL FP_CONTRACT OFF

#define ITEMS 64

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void lu(global float *matrices, global uint *pivots, uint order) {
    uint item = get_local_id(0), matrix = get_group_id(1);
    global float *a = matrices + matrix * order * order;

    for (uint k = 0; k < order; k++) {
        // Each work-item searches the whole column, which costs little beside the update and needs no reduction.
        uint pivot_row = k;
        float pivot = a[k * order + k];
        for (uint i = k + 1; i < order; i++) {
            float candidate = a[i * order + k];
            if (fabs(candidate) > fabs(pivot)) {
                pivot = candidate;
                pivot_row = i;
            }
        }
        if (item == 0) pivots[matrix * order + k] = pivot_row;
        barrier(CLK_GLOBAL_MEM_FENCE);

        for (uint j = item; j < order; j += ITEMS) {
            float upper = a[k * order + j], lower = a[pivot_row * order + j];
            a[pivot_row * order + j] = upper;
            a[k * order + j] = lower;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);

        // Below a pivot of zero there are only zeros, which stay as they are.
        for (uint i = k + 1 + item; i < order && pivot != 0.0f; i += ITEMS) a[i * order + k] /= pivot;
        barrier(CLK_GLOBAL_MEM_FENCE);

        for (uint j = k + 1 + item; j < order; j += ITEMS) {
            float above = a[k * order + j];
            for (uint i = k + 1; i < order; i++) a[i * order + j] -= a[i * order + k] * above;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
