// The same blur, with the two dimensions of the range exchanged.
kernel void blur(global const int *in, global int *out, int width) {
  int x = get_global_id(1), y = get_global_id(0);
  int here = y * width + x;
  if (x > 0 && x < width - 1) {
    out[here] = (in[here - 1] + 2 * in[here] + in[here + 1]) / 4;
  }
}
