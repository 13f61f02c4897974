// Kernels that each need a different part of the generator. They use integers, which keeps their hardware small.

// Consecutive, uniform and strided accesses, with a guard. The index wraps when `shift` is extreme.
kernel void stream(global const uint *a, global const uint *b, global uint *c, int shift, int count) {
  int i = get_global_id(0);
  if (i < count) c[i] = a[i + shift] + 3 * b[(uint)(i - 1)] + b[0] + a[2 * i];
}

// Each work-item function, in three dimensions.
kernel void ids(global uint4 *out) {
  size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
  size_t z = get_global_id(2) - get_global_offset(2);
  out[x + get_global_size(0) * (y + get_global_size(1) * z)] = (uint4)(
      get_global_id(0) ^ get_global_id(0) >> 32 ^ get_global_id(1) << 10 ^ get_global_id(2) << 20,
      get_local_id(0) | get_local_id(1) << 8 | get_local_id(2) << 16 | get_work_dim() << 24,
      get_group_id(0) | get_group_id(1) << 8 | get_group_id(2) << 16,
      get_num_groups(0) | get_num_groups(2) << 8 | get_local_size(1) << 16);
}

// Loops that lanes leave at different times and by different exits, with accesses of several widths.
kernel void branches(global const uchar *text, global ushort *lengths, global long *sums, int limit) {
  int i = get_global_id(0), steps = 0;
  long sum = -i;
  for (int round = 0; round < limit; round++) {
    for (uint n = text[i] + round; n > 1; steps++) {
      if (n == 22) goto done;
      if (n % 2 == 0) {
        n /= 2;
        continue;
      }
      n = 3 * n + 1;
      sum -= (char)text[n % 64] << round;
      if (steps > 40) break;
    }
    if (i % 7 == round) return;
  }
  sum = ~sum;
done:
  lengths[i] = steps + clz(steps) + popcount(i);
  sums[i] = sum;
}

// A store in a loop, which later loads must see even through another argument.
kernel void aliases(global uint *a, global uint *b, global const uint *c, int stride, int count) {
  int i = get_global_id(0) * stride;
  for (int k = 0; k < count; k++) {
    a[i] += c[i] + 1;
    b[i] ^= a[i] << 1;
  }
}

// Each work-item walks along its own row. The loop has two accumulators, a store that moves, and an exit between them.
kernel void rows(global const uint *matrix, global uint *sums, global uint *scans, global uint *peaks, int width) {
  int i = get_global_id(0), k = 0;
  for (; k < width; k++) {
    uint value = matrix[i * (width + 1) + k];
    sums[i] += value;
    if (value == 7) break;
    scans[i * (width + 1) + k] = sums[i];
    peaks[i] = max(peaks[i], value) + k;
  }
  peaks[i] ^= k << 20;
}

// Values from before a nest of loops, and from its outer loop, are needed only here and there in it, or after it.
// Work-items leave each loop at different times, and so overtake each other.
kernel void nest(global const uint *data, global uint *out, int rounds) {
  uint i = get_global_id(0), early = data[i], late = data[i + 1] * 3, after = data[i + 2] ^ i, sum = 0;
  for (uint round = 0; round < rounds + early % 4; round++) {
    uint start = data[(early + round) % 64], own = start * late;
    for (uint k = 0; k < start % 4; k++) sum += data[data[(start + k) % 64] % 64] + late;
    sum = sum * 5 + data[sum % 64] + own;
  }
  out[i] = sum + after;
}

// Each conversion has an operand with fewer bits than its type.
kernel void conversions(global const uint *data, global float4 *floats, global double *doubles) {
  uint i = get_global_id(0), x = data[i];
  floats[i] = (float4)((float)(uchar)x, (float)(char)x, (float)(int)(x >> 16), (float)(short)x);
  doubles[i] = (double)(long)(int)x;
}

// Barriers in a loop that some work-items have left, in local and in global memory.
kernel void reduce(global uint *data, global uint *sums, local uint *partial, int count) {
  int id = get_local_id(0), i = get_global_id(0);
  if (i >= count) return;
  partial[id] += data[i];
  data[i] = id * 3;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  for (int half_size = get_local_size(0) / 2; half_size > 0; half_size /= 2) {
    if (id < half_size) partial[id] += partial[id + half_size];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (id == 0) sums[get_group_id(0)] = partial[0] + data[min(i + (int)get_local_size(0), count) - 1];
}

// Local and global atomic operations, and a loop around a compare-and-exchange.
kernel void atomics(global const uint *data, global uint *bins, global int *extremes) {
  local uint counts[16];
  uint value = data[get_global_id(0)];
  atomic_inc(&counts[value % 16]);
  atomic_min(&extremes[value % 3], (int)value - 500);
  atomic_add(&extremes[3 + value % 2], value);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = get_local_id(0); bin < 16; bin += get_local_size(0)) {
    uint seen = 0, expected;
    do {
      expected = seen;
      seen = atomic_cmpxchg(&bins[bin], expected, expected + counts[bin]);
    } while (seen != expected);
  }
}

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

// Atomic operations of 64 bits, among ones of 32 bits on the same bytes, loads and stores.
kernel void wide_atomics(global const long *data, global long *totals) {
  int i = get_global_id(0);
  long value = data[i];
  atom_min(&totals[i & 1], value);
  atom_max((global ulong *)&totals[2], (ulong)value);
  atom_max(&totals[3], 7L << 32 | (uint)value);
  atom_xor(&totals[4], value);
  atomic_xor((global int *)&totals[4] + (i & 1), (int)(value >> 7));

  global long *own = &totals[5 + i];
  *own = value;
  atom_cmpxchg(own, i & 64 ? value : value ^ (1L << i), 5L);
  *own += 1;
}

constant short table[11] = {3, -1, 4, -1, 5, -9, 2, 6, -5, 3, 5};

// Private and constant arrays with indices that are not known, a gather and a scatter, and printf.
kernel void arrays(global const uint *places, global int *out, int count) {
  int i = get_global_id(0), own[9];
  for (int k = 0; k < count; k++) own[k] = table[(i + k) & 15] * i;
  own[places[i] & 7] += places[places[i]];
  out[i * 37 % 1024] = own[count - 1] + own[i & 7];
  if (i % 50 == 0) printf("%d has %d\n", i, own[0]);
}

// It never ends if `flag[0]` is 0.
kernel void spin(volatile global int *flag) {
  while (flag[0] == 0) flag[1 + get_global_id(0)]++;
}
