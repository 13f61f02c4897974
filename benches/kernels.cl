// The built-in kernels of host.c in plain OpenCL C, a work-item for each item. The results are the same.
#pragma OPENCL FP_CONTRACT OFF

kernel void pocl_add_i32(global const uint *a, global const uint *b, global uint *sum) {
  const size_t i = get_global_id(0);
  sum[i] = a[i] + b[i];
}

kernel void almacl_fir_i32(global const uint *restrict in, global const uint *restrict taps,
                           global uint *restrict out, uint count) {
  const size_t i = get_global_id(0);
  uint sum = 0;
  for (uint k = 0; k < count && k <= i; k++) sum += taps[k] * in[i - k];
  out[i] = sum;
}

kernel void almacl_conv2d3x3_f32(global const float *restrict in, global const float *restrict weights,
                                 global float *restrict out) {
  const int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), height = get_global_size(1);
  float sum = 0;
  if (x > 0 && y > 0 && x < width - 1 && y < height - 1) {
    sum = -0.0f;
    for (int k = 0; k < 9; k++) sum += in[(y + k / 3 - 1) * width + x + k % 3 - 1] * weights[k];
  }
  out[y * width + x] = sum;
}

int2 inside(int2 at) { return clamp(at, (int2)(0), (int2)(get_global_size(0) - 1, get_global_size(1) - 1)); }

int pixel(global const uchar *in, int2 at, int dx, int dy) {
  at = inside(at + (int2)(dx, dy));
  return in[at.y * get_global_size(0) + at.x];
}

int2 gradient(global const uchar *in, int2 at) {
  const int a = pixel(in, at, -1, -1), b = pixel(in, at, 0, -1), c = pixel(in, at, 1, -1);
  const int g = pixel(in, at, -1, 1), h = pixel(in, at, 0, 1), i = pixel(in, at, 1, 1);
  return (int2)(c + 2 * pixel(in, at, 1, 0) + i - a - 2 * pixel(in, at, -1, 0) - g, g + 2 * h + i - a - 2 * b - c);
}

int magnitude(int2 gradient) { return abs(gradient.x) + abs(gradient.y); }

kernel void pocl_canny_u8(global const uchar *restrict in, global uchar *restrict out, ushort lower, ushort upper) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1)), own = gradient(in, at);
  const int strength = magnitude(own);
  uchar grade = 0;
  if (strength > lower) {
    const int angle = (int)floor(atan2((double)own.y, (double)own.x) * 127.5 / M_PI + 128) % 128;
    const int2 step = angle < 16 || angle >= 112 ? (int2)(1, 0) : (int2)(angle < 48 || angle > 80, angle > 80 ? -1 : 1);
    if (magnitude(gradient(in, inside(at + step))) <= strength && magnitude(gradient(in, inside(at - step))) <= strength) {
      grade = strength > upper ? 255 : 127;
    }
  }
  out[at.y * get_global_size(0) + at.x] = grade;
}

bool is_in_a_word(uchar byte) { return (uchar)((byte | 32) - 'a') < 26 || (uchar)(byte - '0') < 10; }

kernel void almacl_wordcount_u8(global const uchar *restrict text, global const uchar *restrict word, uint length,
                                global uint *count) {
  const size_t i = get_global_id(0), size = get_global_size(0);
  if (i + length > size) return;
  for (uint k = 0; k < length; k++) {
    if (text[i + k] != word[k]) return;
  }
  if ((i == 0 || !is_in_a_word(text[i - 1])) && (i + length == size || !is_in_a_word(text[i + length]))) atomic_inc(count);
}
