/* Adds two arrays with a built-in kernel.
 *
 *     cc add.c -o add -lOpenCL && almacl run -- ./add
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cl_int status, const char *step) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "cannot %s: OpenCL error %d\n", step, status);
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    enum { COUNT = 4 };
    cl_int arrays[3][COUNT] = {{1, 2, 3, 4}, {10, 20, 30, 40}, {0}};
    cl_int status;

    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL), "find a board");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "create a queue");

    cl_program program =
        clCreateProgramWithBuiltInKernels(context, 1, &device, "pocl.add.i32", &status);
    check(status, "create a program");
    cl_kernel kernel = clCreateKernel(program, "pocl.add.i32", &status);
    check(status, "create the kernel");

    cl_mem buffers[3];
    for (cl_uint i = 0; i < 3; i++) {
        buffers[i] =
            clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof arrays[i], arrays[i], &status);
        check(status, "create a buffer");
        check(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]), "set an argument");
    }

    /* The driver fetches and loads the kernel's image on the way. */
    size_t count = COUNT;
    cl_int *sums = arrays[2];
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL), "launch");
    check(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof arrays[2], sums, 0, NULL, NULL),
          "read the sums");
    printf("%d %d %d %d\n", sums[0], sums[1], sums[2], sums[3]);

    for (int i = 0; i < 3; i++) {
        clReleaseMemObject(buffers[i]);
    }
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
