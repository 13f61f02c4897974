// A finite impulse response filter in single precision.

#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void fir_f32(global const float *in, global const float *taps, global float *out, uint count, uint samples) {
    size_t i = get_global_id(0);
    if (i >= samples) return;
    float sum = 0.0f;
    for (uint tap = 0; tap < count; tap++) {
        float sample = 0.0f;
        if (tap <= i) sample = in[i - tap];
        sum += taps[tap] * sample;
    }
    out[i] = sum;
}
