// Plain kernels, with one work-item for each element, whose speed the tests hold.

kernel void add(global const int *a, global const int *b, global int *c) {
  int i = get_global_id(0);
  c[i] = a[i] + b[i];
}

kernel void add_floats(global const float *a, global const float *b, global float *c, int n) {
  int i = get_global_id(0);
  if (i < n) c[i] = a[i] + b[i];
}

kernel void fir(global const int *samples, global const int *taps, global int *out, int count) {
  int i = get_global_id(0), sum = 0;
  for (int k = 0; k < count; k++) sum += taps[k] * samples[i + k];
  out[i] = sum;
}

kernel void convolution(global const float *in, global float *out, int rows, int columns) {
  int x = get_global_id(0), y = get_global_id(1);
  if (y > 0 && x > 0 && y < rows - 1 && x < columns - 1) {
    out[y * columns + x] =
        0.2f * in[(y - 1) * columns + (x - 1)] + 0.5f * in[(y - 1) * columns + x] - 0.8f * in[(y - 1) * columns + (x + 1)]
        - 0.3f * in[y * columns + (x - 1)] + 0.6f * in[y * columns + x] - 0.9f * in[y * columns + (x + 1)]
        + 0.4f * in[(y + 1) * columns + (x - 1)] + 0.7f * in[(y + 1) * columns + x] + 0.1f * in[(y + 1) * columns + (x + 1)];
  }
}

kernel void gemm(global float *a, global float *b, global float *c, float alpha, float beta, int n) {
  int column = get_global_id(0), row = get_global_id(1);
  if (row < n && column < n) {
    c[row * n + column] *= beta;
    for (int k = 0; k < n; k++) c[row * n + column] += alpha * a[row * n + k] * b[k * n + column];
  }
}

kernel void reduction(global const int *data, global int *sums, local int *partial) {
  int id = get_local_id(0);
  partial[id] = data[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int stride = get_local_size(0) / 2; stride > 0; stride >>= 1) {
    if (id < stride) partial[id] += partial[id + stride];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (id == 0) sums[get_group_id(0)] = partial[0];
}

kernel void histogram(global const uint *data, global uint *bins) {
  local uint counts[256];
  for (int bin = get_local_id(0); bin < 256; bin += get_local_size(0)) counts[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_inc(&counts[data[get_global_id(0)] & 255]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = get_local_id(0); bin < 256; bin += get_local_size(0)) atomic_add(&bins[bin], counts[bin]);
}

kernel void gather(global const uint *places, global const uint *table, global uint *out) {
  int i = get_global_id(0);
  out[i] = table[places[i]];
}

kernel void transposition(global const float *in, global float *out, int rows, int columns) {
  int x = get_global_id(0), y = get_global_id(1);
  out[x * rows + y] = in[y * columns + x];
}

kernel void product_by_rows(global const float *matrix, global const float *x, global float *y, int n) {
  int i = get_global_id(0);
  for (int k = 0; k < n; k++) y[i] += matrix[i * n + k] * x[k];
}

kernel void product_by_columns(global const float *matrix, global const float *x, global float *y, int n) {
  int i = get_global_id(0);
  float sum = 0;
  for (int k = 0; k < n; k++) sum += matrix[k * n + i] * x[k];
  y[i] = sum;
}

kernel void stencil(global const int *in, global int *out, int rows, int columns) {
  int x = get_global_id(0), y = get_global_id(1);
  int left = max(x - 1, 0), right = min(x + 1, columns - 1), up = max(y - 1, 0), down = min(y + 1, rows - 1);
  out[y * columns + x] = in[y * columns + left] + in[y * columns + right] + in[up * columns + x]
      + in[down * columns + x] - 4 * in[y * columns + x];
}

kernel void bodies(global const float4 *bodies, global float4 *forces, int count) {
  float4 own = bodies[get_global_id(0)];
  float3 sum = 0;
  for (int k = 0; k < count; k++) {
    float3 distance = bodies[k].xyz - own.xyz;
    float inverse = rsqrt(dot(distance, distance) + 0.01f);
    sum += distance * (bodies[k].w * inverse * inverse * inverse);
  }
  forces[get_global_id(0)] = (float4)(sum, 0);
}

kernel void collatz(global uint *out) {
  uint steps = 0;
  for (ulong n = get_global_id(0) + 1; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  out[get_global_id(0)] = steps;
}

kernel void atomic_sum(global const int *data, global int *total) {
  atomic_add(total, data[get_global_id(0)]);
}
