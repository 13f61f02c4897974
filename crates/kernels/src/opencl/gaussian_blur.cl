// A separable Gaussian blur in fixed point. A work-group blurs one tile, first along its rows and then along
// its columns.

#pragma OPENCL FP_CONTRACT OFF

#define SIDE 16
#define TILE_WIDTH 128
#define MAX_SIZE 15

// exp(x * 2^24), for x from -1 to 0, with an error of up to 2e-7. It squares 1 + x 24 times, and keeps only the part after
// the 1. In hardware that loop takes one adder and one multiplier, where `exp` would be half of the whole kernel.
static float scaled_exp(float x) {
    for (int i = 0; i < 24; i++) x *= x + 2.0f;
    return x + 1.0f;
}

// Finds weights that add up to exactly 256, by rounding their running sum from the outermost inwards.
static void find_weights(local int *weights, local float *sums, int radius, float sigma) {
    float factor = -0x1p-25f / (sigma * sigma), tail = 0.0f;
    for (int tap = 0; tap < radius; tap++) {
        tail += scaled_exp((radius - tap) * (radius - tap) * factor);
        sums[tap] = tail;
    }
    float scale = 256.0f / (2.0f * tail + 1.0f);
    int before = 0;
    for (int tap = 0; tap < radius; tap++) {
        int rounded = (int)(sums[tap] * scale + 0.5f);
        weights[tap] = weights[2 * radius - tap] = rounded - before;
        before = rounded;
    }
    weights[radius] = 256 - 2 * before;
}

__attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
kernel void gaussian_blur(global const uchar *in, global uchar *out, uint size, float sigma, uint columns, uint rows) {
    local float sums[MAX_SIZE / 2];
    local int weights[MAX_SIZE];
    local ushort across[SIDE + MAX_SIZE - 1][TILE_WIDTH];
    int item_x = get_local_id(0), item_y = get_local_id(1), radius = size / 2;
    int left = get_group_id(0) * TILE_WIDTH, top = get_group_id(1) * SIDE;
    int tile_width = min(TILE_WIDTH, (int)columns - left), tile_height = min(SIDE, (int)rows - top);

    if (item_y == 0 && item_x == 0) find_weights(weights, sums, radius, sigma);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int y = item_y; y < tile_height + 2 * radius; y += SIDE) {
        uint row = clamp(top + y - radius, 0, (int)rows - 1) * columns;
        for (int x = item_x; x < tile_width; x += SIDE) {
            int sum = 0;
            for (int tap = 0; tap < size; tap++) {
                sum += (short)weights[tap] * in[row + clamp(left + x + tap - radius, 0, (int)columns - 1)];
            }
            across[y][x] = sum;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item_y >= tile_height) return;
    for (int x = item_x; x < tile_width; x += SIDE) {
        int sum = 1 << 15;
        for (int tap = 0; tap < size; tap++) sum += (short)weights[tap] * across[item_y + tap][x];
        out[(top + item_y) * columns + left + x] = sum >> 16;
    }
}
