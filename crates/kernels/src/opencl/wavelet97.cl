// One level of JPEG 2000's irreversible 9/7 wavelet transform. A work-group makes part of one row of each band:
// it filters the columns that it needs, and then the two rows that this gives.

#pragma OPENCL FP_CONTRACT OFF

#define ITEMS 64
#define REACH 4
#define TAPS (2 * REACH + 1)
#define SPAN (2 * ITEMS + 2 * REACH - 1)

// Both filters start four samples before an even position. The high-pass one is centred on the sample after it.
constant float LOW_PASS[TAPS] = {
    0.026748757411f, -0.016864118443f, -0.078223266529f, 0.266864118443f, 0.602949018236f,
    0.266864118443f, -0.078223266529f, -0.016864118443f, 0.026748757411f,
};
constant float HIGH_PASS[TAPS] = {
    0.0f, 0.0f, 0.091271763114f, -0.057543526229f, -0.591271763114f,
    1.115087052457f, -0.591271763114f, -0.057543526229f, 0.091271763114f,
};

// Reflects a position at the first and the last sample.
static uint mirror(int position, int length) {
    return min(abs(position), (uint)(2 * length - 2 - position));
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void wavelet97(global const float *in, global float *ll, global float *hl, global float *lh, global float *hh,
                      uint columns, uint rows, uint band_columns, uint band_rows) {
    local float low[SPAN], high[SPAN];
    int item = get_local_id(0), left = get_group_id(0) * ITEMS, y = get_global_id(1);
    int span = 2 * min(ITEMS, (int)band_columns - left) + 2 * REACH - 1;

    for (int x = item; x < span; x += ITEMS) {
        uint column = mirror(2 * left + x - REACH, columns);
        float2 sums = 0.0f;
        for (int tap = 0; tap < TAPS; tap++) {
            sums += (float2)(LOW_PASS[tap], HIGH_PASS[tap]) * in[mirror(2 * y + tap - REACH, rows) * columns + column];
        }
        low[x] = sums.x;
        high[x] = sums.y;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (left + item >= band_columns) return;
    float2 from_low = 0.0f, from_high = 0.0f;
    for (int tap = 0; tap < TAPS; tap++) {
        float2 weights = (float2)(LOW_PASS[tap], HIGH_PASS[tap]);
        from_low += weights * low[2 * item + tap];
        from_high += weights * high[2 * item + tap];
    }
    uint index = y * band_columns + left + item;
    ll[index] = from_low.x;
    hl[index] = from_low.y;
    lh[index] = from_high.x;
    hh[index] = from_high.y;
}
