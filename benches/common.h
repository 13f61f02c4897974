// What the benchmarks' host programs share. They are the same for every driver. A device with built-in
// kernels runs those, and any other compiles kernels.cl.
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) check(call, #call)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { BATCH = 1000 };

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static const char *source_path;
static bool always_compiles;
static size_t grid[2];
static cl_mem buffers[3];
static uint64_t hash;

static void check(cl_int status, const char *what) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median time of a call, over samples of `calls` calls, after as many again to warm up.
static inline double median(void (*work)(void), int calls) {
  double samples[21];
  for (size_t sample = 0; sample < 2 * LENGTH(samples); sample++) {
    const double start = now();
    for (int call = 0; call < calls; call++) work();
    samples[sample % LENGTH(samples)] = (now() - start) / calls;
  }
  qsort(samples, LENGTH(samples), sizeof *samples, ascending);
  return samples[LENGTH(samples) / 2];
}

static void open_device(void) {
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_int status;
  queue = clCreateCommandQueue(context, device, 0, &status);
  CHECK(status);
}

static void use_kernel(const char *name, size_t width, size_t height) {
  cl_device_type type;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
  cl_program program;
  if (!always_compiles && type & (CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM)) {
    program = clCreateProgramWithBuiltInKernels(context, 1, &device, name, NULL);
  } else {
    static char text[1 << 14];
    const char *source = text;
    FILE *file = fopen(source_path, "r");
    CHECK(!file || !fread(text, 1, sizeof text - 1, file));
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  }
  CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  kernel = clCreateKernel(program, name, NULL);
  grid[0] = width, grid[1] = height;
}

// Without `bytes` it starts as zeros.
static cl_mem pass_buffer(cl_uint index, size_t size, const void *bytes) {
  void *zeros = calloc(size, 1);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
  CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, bytes ? bytes : zeros, 0, NULL, NULL));
  CHECK(clSetKernelArg(kernel, index, sizeof buffer, &buffer));
  free(zeros);
  return buffer;
}

static void hash_bytes(const uint8_t *bytes, size_t size) {
  for (size_t at = 0; at < size; at++) hash = hash * 1099511628211u + bytes[at] + 1;
}

static inline void hash_buffer(cl_mem buffer, size_t size) {
  uint8_t *bytes = malloc(size);
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
  hash_bytes(bytes, size);
  free(bytes);
}

static void enqueue(void) { CHECK(clEnqueueNDRangeKernel(queue, kernel, grid[1] > 1 ? 2 : 1, NULL, grid, NULL, 0, NULL, NULL)); }

static void launch(void) {
  enqueue();
  CHECK(clFinish(queue));
}

// Each launch adds to a counter, so that none can be left out.
static inline void use_counter(void) {
  use_kernel("pocl_add_i32", 1, 1);
  buffers[0] = pass_buffer(0, 4, NULL);
  buffers[2] = pass_buffer(1, 4, &(uint32_t){5});
  buffers[1] = pass_buffer(1, 4, &(uint32_t){3});
  CHECK(clSetKernelArg(kernel, 2, sizeof(cl_mem), &buffers[0]));
}
