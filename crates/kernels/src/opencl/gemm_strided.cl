// A batch of matrix products in any layout: out = alpha * A * B + beta * C. Each sum has the order of
// pocl.sgemm.local.f32.

#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(16, 4, 1)))
kernel void gemm_strided(global const float *a, global const float *b, global const float *c, global float *out,
                         uint K, float alpha, float beta, uint in_place,
                         uint a_batch, uint a_row, uint a_column, uint b_batch, uint b_row, uint b_column,
                         uint c_batch, uint c_row, uint c_column, uint out_batch, uint out_row, uint out_column,
                         uint columns, uint rows) {
    uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x >= columns || y >= rows) return;
    uint a_index = z * a_batch + y * a_row, b_index = z * b_batch + x * b_column;
    float sum = 0.0f;
    for (uint k = 0; k < K; k++) {
        sum = fma(a[a_index], b[b_index], sum);
        a_index += a_column;
        b_index += b_row;
    }

    uint index = z * out_batch + y * out_row + x * out_column;
    // Adding minus zero changes no number.
    float addend = -0.0f;
    if (beta != 0.0f) {
        if (in_place) addend = beta * out[index];
        else addend = beta * c[z * c_batch + y * c_row + x * c_column];
    }
    out[index] = fma(alpha, sum, addend);
}
