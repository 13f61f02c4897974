// Makes a buffer of each size given, in MiB, and says whether it got it. Then it keeps checking the first.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **sizes) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        puts("no device");
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const cl_int pattern = getpid() * 1000 + 7;
    cl_mem first = NULL;
    for (int index = 1; index < count; index++) {
        size_t size = (size_t)atoi(sizes[index]) << 20;
        cl_mem buffer = clCreateBuffer(context, 0, size, NULL, NULL);
        cl_int error = clEnqueueFillBuffer(queue, buffer, &pattern, sizeof pattern, 0, size, 0, NULL, NULL);
        puts(error || clFinish(queue) ? "refused" : "granted");
        first = first ? first : buffer;
    }
    for (;;) {
        cl_int found = 0;
        if (clEnqueueReadBuffer(queue, first, CL_TRUE, 4096, sizeof found, &found, 0, NULL, NULL) || found != pattern) {
            puts("lost");
            return 1;
        }
        puts("kept");
        usleep(200000);
    }
}
