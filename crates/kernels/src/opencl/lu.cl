// LU factorisation with partial pivoting, in place. Each matrix of a batch has one work-group.

#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define SIDE 16
#define ITEMS (SIDE * SIDE)

__attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
kernel void lu(global float *matrices, global uint *pivots, uint order) {
    // The magnitude of the best pivot so far, and below that the complement of its row, so that the first of equal
    // ones is the largest. almacl clears local memory before a work-group starts.
    local ulong best;
    uint item_x = get_local_id(0), item_y = get_local_id(1), item = item_y * SIDE + item_x, matrix = get_group_id(2);
    global float *a = matrices + matrix * order * order;

    for (uint k = 0; k < order; k++) {
        for (uint i = k + item; i < order; i += ITEMS) atom_max(&best, upsample(as_uint(fabs(a[i * order + k])), ~i));
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        uint pivot_row = ~(uint)best;
        for (uint j = item; j < order; j += ITEMS) {
            float upper = a[k * order + j], lower = a[pivot_row * order + j];
            a[pivot_row * order + j] = upper;
            a[k * order + j] = lower;
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        if (item == 0) {
            pivots[matrix * order + k] = pivot_row;
            best = 0;
        }
        // Below a pivot of zero there are only zeros, which stay as they are.
        float pivot = a[k * order + k];
        for (uint i = k + 1 + item; i < order && pivot != 0.0f; i += ITEMS) a[i * order + k] /= pivot;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        for (uint i = k + 1 + item_y; i < order; i += SIDE) {
            float factor = a[i * order + k];
            for (uint j = k + 1 + item_x; j < order; j += SIDE) a[i * order + j] -= factor * a[k * order + j];
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
