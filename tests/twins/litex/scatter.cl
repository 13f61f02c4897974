kernel void scatter(global const uchar *in, global uchar *out) {
  size_t index = get_global_id(0);
  out[3 * index] = ~in[index];
}
