// The assignment step of k-means: finds each point's nearest centre.

#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void kmeans_assign(global const float *points, global const float *centres, global uint *labels,
                          uint features, uint clusters, uint count) {
    uint point = get_global_id(0);
    if (point >= count) return;
    float least = INFINITY;
    uint label = 0;
    for (uint cluster = 0; cluster < clusters; cluster++) {
        float distance = 0.0f;
        for (uint feature = 0; feature < features; feature++) {
            float difference = points[point * features + feature] - centres[cluster * features + feature];
            distance += difference * difference;
        }
        if (distance < least) {
            least = distance;
            label = cluster;
        }
    }
    labels[point] = label;
}
