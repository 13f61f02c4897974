// One level of JPEG 2000's reversible 5/3 wavelet transform. A work-group makes part of one row of each band:
// it transforms the columns that it needs, and then the two rows that this gives.

#define ITEMS 64
#define REACH 2
#define SPAN (2 * ITEMS + 2 * REACH - 1)

// Reflects a position at the first and the last sample.
static uint mirror(int position, int length) {
    return min(abs(position), (uint)(2 * length - 2 - position));
}

// The low and the high coefficient from the five samples around an even position. Sums wrap.
static int2 lift(uint a, uint b, uint c, uint d, uint e) {
    uint before = b - ((int)(a + c) >> 1), after = d - ((int)(c + e) >> 1);
    return (int2)(c + ((int)(before + after + 2) >> 2), after);
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void wavelet53(global const int *in, global int *ll, global int *hl, global int *lh, global int *hh,
                      uint columns, uint rows, uint band_columns, uint band_rows) {
    local int low[SPAN], high[SPAN];
    int item = get_local_id(0), left = get_group_id(0) * ITEMS, y = get_global_id(1);
    int span = 2 * min(ITEMS, (int)band_columns - left) + 2 * REACH - 1;

    for (int x = item; x < span; x += ITEMS) {
        global const int *column = in + mirror(2 * left + x - REACH, columns);
        int2 pair = lift(column[mirror(2 * y - 2, rows) * columns], column[mirror(2 * y - 1, rows) * columns],
                         column[2 * y * columns], column[mirror(2 * y + 1, rows) * columns],
                         column[mirror(2 * y + 2, rows) * columns]);
        low[x] = pair.x;
        high[x] = pair.y;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (left + item >= band_columns) return;
    local const int *l = low + 2 * item, *h = high + 2 * item;
    int2 from_low = lift(l[0], l[1], l[2], l[3], l[4]), from_high = lift(h[0], h[1], h[2], h[3], h[4]);
    uint index = y * band_columns + left + item;
    ll[index] = from_low.x;
    hl[index] = from_low.y;
    lh[index] = from_high.x;
    hh[index] = from_high.y;
}
