// Canny's edge tracing, or hysteresis: keeps the strong pixels, and the weak ones that are connected to them.
//
// One work-group passes over the picture until a pass marks nothing. A work-item that finds a weak pixel next
// to a marked one follows that edge as far as its stack allows, and a later pass finds what it had to drop.
// Work-items race, but they only ever mark pixels that belong to the result, and the last pass writes nothing.
// So the result is always the same.

#define ITEMS 64
#define STACK 32
#define EDGE 255

// The neighbour with this number, from 0 to 8 in row-major order. One outside the picture is clamped.
static int2 neighbour(int2 pixel, int number, int2 size) {
    int row = (number >= 3) + (number >= 6);
    return clamp(pixel + (int2)(number - 3 * row - 1, row - 1), (int2)0, size - 1);
}

static uint index_of(int2 pixel, int2 size) {
    return (uint)pixel.y * size.x + pixel.x;
}

static bool touches_edge(global const uchar *out, int2 pixel, int2 size) {
    for (int number = 0; number < 9; number++) {
        if (out[index_of(neighbour(pixel, number, size), size)] == EDGE) return true;
    }
    return false;
}

// Marks the candidates around a pixel, itself included, and then those around each of them. When the stack is
// full, its oldest entry is overwritten.
static void follow(global const uchar *in, global uchar *out, local int2 *stack, int2 pixel, int2 size) {
    uint top = 0, count = 0;
    for (;;) {
        for (int number = 0; number < 9; number++) {
            int2 next = neighbour(pixel, number, size);
            uint index = index_of(next, size);
            if (in[index] != 0 && out[index] != EDGE) {
                out[index] = EDGE;
                stack[top++ % STACK] = next;
                count = min(count + 1, (uint)STACK);
            }
        }
        if (count == 0) return;
        count--;
        pixel = stack[--top % STACK];
    }
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void trace_edges(global const uchar *in, global uchar *out, uint columns, uint rows) {
    local int2 stacks[ITEMS][STACK];
    // The number of the last pass that marked a pixel. almacl clears local memory before a work-group starts.
    local uint last_change;
    uint item = get_local_id(0);
    int2 size = (int2)(columns, rows);

    for (uint i = item; i < columns * rows; i += ITEMS) out[i] = in[i] == EDGE ? EDGE : 0;
    for (uint pass = 1;; pass++) {
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        for (int y = 0; y < size.y; y++) {
            for (int x = item; x < size.x; x += ITEMS) {
                int2 pixel = (int2)(x, y);
                uint index = index_of(pixel, size);
                if (in[index] != 0 && out[index] != EDGE && touches_edge(out, pixel, size)) {
                    follow(in, out, stacks[item], pixel, size);
                    last_change = pass;
                }
            }
        }
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        if (last_change != pass) return;
    }
}
