// The kernels of compiled.py. Each takes two buffers of n * n floats between 0 and 1, and one for its results.
#define KERNEL(name) kernel void name(global const float *a, global const float *b, global float *out, int n)

KERNEL(saxpy) {
  size_t i = get_global_id(0);
  out[i] = 2.5f * a[i] + b[i];
}

KERNEL(saxpy4) {
  size_t i = get_global_id(0);
  ((global float4 *)out)[i] = 2.5f * ((global const float4 *)a)[i] + ((global const float4 *)b)[i];
}

KERNEL(blur) {
  int x = get_global_id(0), y = get_global_id(1);
  float sum = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      sum += a[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
  out[y * n + x] = sum / 9;
}

KERNEL(laplace) {
  int i = get_global_id(0), x = i % n, y = i / n;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
    out[y * n + x] = a[y * n + x - 1] + a[y * n + x + 1] + a[i - n] + a[i + n] - 4 * a[i];
}

KERNEL(transpose) {
  int x = get_global_id(0), y = get_global_id(1);
  out[x * n + y] = a[y * n + x];
}

KERNEL(gather) {
  uint i = get_global_id(0);
  out[i] = a[(uint)(b[i] * 4095)];
}

KERNEL(threshold) {
  int i = get_global_id(0);
  if (a[i] > 0.5f)
    out[i] = b[i];
}

KERNEL(matvec) {
  global const float *row = a + get_global_id(0) * n;
  float sum = 0;
  for (int k = 0; k < n; k++)
    sum += *row++ * b[k];
  out[get_global_id(0)] = sum;
}

KERNEL(matmul) {
  int x = get_global_id(0), y = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < n; k++)
    sum += a[y * n + k] * b[k * n + x];
  out[y * n + x] = sum;
}

KERNEL(tiled_matmul) {
  local float rows[16][16], columns[16][16];
  int x = get_global_id(0), y = get_global_id(1), i = get_local_id(0), j = get_local_id(1);
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    rows[j][i] = a[y * n + tile + i];
    columns[j][i] = b[(tile + j) * n + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; k++)
      sum += rows[j][k] * columns[k][i];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[y * n + x] = sum;
}

KERNEL(reduce) {
  local float sums[256];
  int i = get_local_id(0);
  sums[i] = a[get_global_id(0)];
  for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < step)
      sums[i] += sums[i + step];
  }
  if (i == 0)
    out[get_group_id(0)] = sums[0];
}

KERNEL(histogram) {
  local uint counts[256];
  int i = get_local_id(0);
  counts[i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_inc(counts + (int)(a[get_global_id(0)] * 255));
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_global_id(0)] = counts[i];
}

KERNEL(mandelbrot) {
  float2 c = (float2)(get_global_id(0), get_global_id(1)) * (2.5f / n) - (float2)(2, 1.25f), z = 0;
  int steps = 0;
  for (; steps < 200 && z.x * z.x + z.y * z.y < 4; steps++)
    z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
  out[get_global_id(1) * n + get_global_id(0)] = steps;
}

KERNEL(nbody) {
  int i = get_global_id(0);
  float pull = 0;
  for (int j = 0; j < get_global_size(0); j++) {
    float dx = a[j] - a[i], dy = b[j] - b[i];
    pull += fabs(dx) * rsqrt(dx * dx + dy * dy + 0.01f);
  }
  out[i] = pull;
}

KERNEL(functions) {
  int i = get_global_id(0);
  out[i] = exp(a[i]) + log(b[i] + 1) + sin(a[i] * 3);
}

KERNEL(hash) {
  uint h = as_uint(a[get_global_id(0)]);
  for (int round = 0; round < 16; round++)
    h = rotate(h * 0x9e3779b1u, 13u) ^ (h >> 15);
  out[get_global_id(0)] = h % 1000;
}
