// Each kernel runs with 16 work-items in groups of 8, on a buffer that holds 0 to 15 at first.

kernel void loops(global int *data) {
    int i = get_global_id(0), sum = 0;
    for (int a = 0; a < data[i]; a++) {
        if (a % 3 == 1) continue;
        int b = 0;
        do {
            if (a * b > 40) goto done;
            sum += a ^ b;
        } while (++b < a && b != 6);
    }
done:
    data[i] = sum;
}

// The cases enter the loop in its middle, so the control flow is irreducible.
kernel void duff(global int *data) {
    int i = get_global_id(0), count = data[i] + 1, rounds = (count + 3) / 4, x = 1;
    switch (count % 4) {
    case 0: do { x = x * 3 + 1;
    case 3:      x = x * 3 + 1;
    case 2:      x = x * 3 + 1;
    case 1:      x = x * 3 + 1;
            } while (--rounds > 0);
    }
    data[i] = x;
}

typedef struct { char tag; int values[3]; float2 point; } Record;

__attribute__((noinline)) Record changed(Record record, int index) {
    record.values[index] += 100;
    record.point = record.point.yx;
    return record;
}

inline int total(const Record *record) {
    return record->tag + record->values[0] + 2 * record->values[1] + 3 * record->values[2] + (int)record->point.x;
}

kernel void structs(global int *data) {
    int i = get_global_id(0);
    Record before = {-1, {i, 2, 3}, (float2)(10, 20)};
    Record after = changed(before, i % 3);
    data[i] = 1000 * total(&after) + total(&before);
}

typedef struct __attribute__((packed)) { uchar a; uint b; ushort c; ulong d; } Packed;
typedef union { float f; uint u; uchar bytes[4]; } Bits;

kernel void layouts(global int *data) {
    int i = get_global_id(0);
    Packed packed[2] = {{1, 0x11223344, 5, 0x0102030405060708}, {2, 0x55667788, 6, 9}};
    Bits bits = {.f = 1.0f};
    bits.bytes[1] = i;
    Bits copy = bits;
    data[i] = copy.u + ((uchar *)packed)[i] + packed[i & 1].b + sizeof(Packed) + sizeof(Record) + sizeof(int3);
}

kernel void vectors(global int *data) {
    int i = get_global_id(0);
    int4 v = (int4)(i, 1, 2, 3).wzyx * 2;
    v.odd += (int2)(10, 20);
    v[i % 4] = -5;
    int4 chosen = select(v, (int4)7, v < 0);
    uchar4 bytes = as_uchar4(0x04030201);
    int2 shuffled = shuffle2(chosen, convert_int4(bytes), (uint2)(i, i + 3));
    data[i] = 100 * shuffled.x + shuffled.y + 10000 * all(v != 4);
}

constant int primes[] = {2, 3, 5, 7};
constant int squares[] = {1, 4, 9, 16};
constant int *constant tables[] = {primes, squares + 1};
typedef struct Node { int value; constant struct Node *next; } Node;
constant Node last = {20, 0}, middle = {30, &last}, head = {10, &middle};

kernel void constants(global int *data) {
    int i = get_global_id(0);
    constant Node *node = &head;
    for (int step = 0; step < i % 3; step++) node = node->next;
    data[i] = 100 * tables[i & 1][i % 3] + node->value + "text"[i % 5];
}

void swap(local int **a, local int **b) {
    local int *t = *a;
    *a = *b;
    *b = t;
}

// The two pointers change places, so neither can be traced to one array.
kernel void scan(global int *data) {
    local int first[8], second[8];
    local int *from = first, *to = second;
    int l = get_local_id(0);
    from[l] = data[get_global_id(0)];
    for (int distance = 1; distance < get_local_size(0); distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        to[l] = from[l] + (l >= distance ? from[l - distance] : 0);
        swap(&from, &to);
    }
    data[get_global_id(0)] = from[l];
}

kernel void pointers(global int *data) {
    int i = get_global_id(0), a[4] = {1, 2, 3, 4}, b[2] = {50, 60}, sum = 0;
    int *choices[3] = {a, b, 0};
    int *p = choices[i % 3];
    if (p) p[1] += i;
    for (int *q = a + 3; q >= a; q--) sum = sum * 10 + *q + (q - a);
    global int *aligned = (global int *)(((size_t)(data + i) + 3) & ~(size_t)3);
    *aligned = sum + b[1];
}

kernel void atomics(global int *data) {
    local int sum, largest;
    local long wide;
    int i = get_global_id(0);
    if (get_local_id(0) == 0) sum = largest = wide = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&sum, i);
    atomic_dec(&sum);
    atomic_max(&largest, -i + 9);
    atom_add(&wide, 1L << 32);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_cmpxchg(data + i, i | 1, 1000);
    atomic_sub(data + i, sum + 100 * largest + (int)(wide >> 32));
}

kernel void copies(global int *data) {
    local int tile[8];
    global int *start = data + 8 * get_group_id(0);
    event_t event = async_work_group_strided_copy(tile, start, 4, 2, 0);
    event = async_work_group_strided_copy(tile + 4, start + 1, 4, 2, event);
    wait_group_events(1, &event);
    event = async_work_group_copy(start, tile, 8, 0);
    wait_group_events(1, &event);
}

kernel void halves(global int *data) {
    int i = get_global_id(0);
    ushort stored[8] = {0};
    vstorea_half3((float3)(0.5f, i, 2049.0f), 1, (half *)stored);
    vstore_half_rtp(2049.0f, 0, (half *)stored);
    float2 loaded = vload_half2(2, (half *)stored);
    float whole, fraction = modf(loaded.x + loaded.y, &whole);
    data[i] = stored[6] + (int)vload_half(0, (half *)stored) + 10 * (int)whole + (int)(4 * fraction);
}

kernel void widths(global int *data) {
    int i = get_global_id(0);
    char c = (char)(i * 37) / (char)-3;
    ushort s = (ushort)(i * 9000) >> 3;
    long l = ((long)i - 8) * 0x123456789L % 1000;
    data[i] = c + s + l + (i - 8) / 4 + (i - 8) % 4 + (int)((double)i / 3 * 30) + convert_uchar_sat(i * 40 - 100);
}

kernel void large_copies(global int *data) {
    struct { int numbers[300]; } a = {0}, b;
    int i = get_global_id(0);
    a.numbers[299 - i] = 5;
    b = a;
    data[i] = b.numbers[299 - data[i]] + b.numbers[i] + 10 * b.numbers[299];
}
