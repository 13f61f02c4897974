// Counts how often each byte occurs. One work-group does it all, so the bins can be in local memory.

#define BINS 256

__attribute__((reqd_work_group_size(BINS, 1, 1)))
kernel void histogram(global const uchar *in, global uint *bins, uint count) {
    // almacl clears local memory before a work-group starts.
    local uint counts[BINS];
    uint item = get_local_id(0);
    for (uint i = item; i < count; i += BINS) atomic_inc(&counts[in[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    bins[item] = counts[item];
}
