// The host program of patterns.py: ordinary ways to write a program, which a driver can make very slow.
// Usage: patterns KERNELS_CL WORK [COUNT] [compiled]
//
// It prints a time, and a hash of the results.
#include "common.h"

enum { MIB = 1 << 20 };

static long count;

static cl_mem new_buffer(cl_mem_flags flags, size_t size, void *bytes) {
  cl_int status;
  const cl_mem buffer = clCreateBuffer(context, flags, size, bytes, &status);
  CHECK(status);
  return buffer;
}

static void pass(cl_uint index, cl_mem buffer) { CHECK(clSetKernelArg(kernel, index, sizeof buffer, &buffer)); }

// The time for `count` frames, each of which is written, goes through two kernels, and is read.
static double run_frames(const cl_kernel stages[2], cl_mem input, cl_mem output, size_t size) {
  uint8_t *frame = malloc(size), *result = malloc(size);
  for (size_t at = 0; at < size; at++) frame[at] = at % 1920 / 37 * 71 + at / 1920 / 29 * 113;
  const double start = now();
  for (long number = 0; number < count; number++) {
    frame[number] = number;
    CHECK(clEnqueueWriteBuffer(queue, input, CL_FALSE, 0, size, frame, 0, NULL, NULL));
    for (int stage = 0; stage < 2; stage++) {
      kernel = stages[stage];
      enqueue();
    }
    CHECK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, size, result, 0, NULL, NULL));
  }
  const double time = now() - start;
  hash_bytes(result, size);
  return time;
}

static double blur_and_canny(void) {
  enum { WIDTH = 1920, HEIGHT = 1080, SIZE = WIDTH * HEIGHT };
  use_kernel("almacl_gaussian3x3_u8", WIDTH, HEIGHT);
  const cl_kernel blur = kernel;
  const cl_mem input = pass_buffer(0, SIZE, NULL), blurred = pass_buffer(1, SIZE, NULL);
  use_kernel("pocl_canny_u8", WIDTH, HEIGHT);
  pass(0, blurred);
  CHECK(clSetKernelArg(kernel, 2, 2, &(uint16_t){120}));
  CHECK(clSetKernelArg(kernel, 3, 2, &(uint16_t){300}));
  return run_frames((cl_kernel[]){blur, kernel}, input, pass_buffer(1, SIZE, NULL), SIZE);
}

// No bundle has these two kernels.
static double square_and_add(void) {
  enum { SIZE = 1920 * 1080 };
  use_kernel("pocl_mul_i8", SIZE, 1);
  const cl_kernel square = kernel;
  const cl_mem input = pass_buffer(0, SIZE, NULL), squares = pass_buffer(2, SIZE, NULL);
  pass(1, input);
  use_kernel("pocl_add_i8", SIZE, 1);
  pass(0, input);
  pass(1, squares);
  return run_frames((cl_kernel[]){square, kernel}, input, pass_buffer(2, SIZE, NULL), SIZE);
}

static void launch_on_new_buffer(void) {
  const cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, count * MIB, NULL);
  for (cl_uint index = 0; index < 3; index++) pass(index, buffer);
  launch();
  CHECK(clReleaseMemObject(buffer));
}

// A launch of 32 items on a new buffer of `count` MiB.
static double corner(void) {
  use_kernel("pocl_add_i32", 32, 1);
  return median(launch_on_new_buffer, 5);
}

// The same for ever, beside another program.
static double churn(void) {
  use_kernel("pocl_add_i32", 32, 1);
  for (;;) launch_on_new_buffer();
  return 0;
}

static double tiny(void) {
  use_counter();
  return median(launch, 500);
}

static double first_with_large_buffers(void) {
  const double start = now();
  open_device();
  use_kernel("pocl_add_i32", 16, 1);
  uint32_t terms[16] = {1, 2, 3};
  for (cl_uint index = 0; index < 3; index++) {
    buffers[index] = new_buffer(CL_MEM_READ_WRITE, 32 * MIB, NULL);
    CHECK(clEnqueueWriteBuffer(queue, buffers[index], CL_FALSE, 0, sizeof terms, terms, 0, NULL, NULL));
    pass(index, buffers[index]);
  }
  enqueue();
  hash_buffer(buffers[2], sizeof terms);
  return now() - start;
}

// The time of one of `count` unordered launches, each on its own part of one buffer.
static double sub_buffers(void) {
  enum { PART = 128 };
  queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  use_kernel("pocl_add_i32", PART / 4, 1);
  const cl_mem whole = new_buffer(CL_MEM_COPY_HOST_PTR, count * PART, memset(malloc(count * PART), 1, count * PART));
  const double start = now();
  for (long number = 0; number < count; number++) {
    const cl_buffer_region region = {number * PART, PART};
    const cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    for (cl_uint index = 0; index < 3; index++) pass(index, part);
    enqueue();
    CHECK(clReleaseMemObject(part));
  }
  CHECK(clFinish(queue));
  return (now() - start) / count;
}

// Distributions' headers are older than cl_khr_command_buffer's present prototypes.
static void *recorded;

static void *extension(const char *name) {
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
  CHECK(function == NULL);
  return function;
}

static void record(long launches) {
  void *(*create)(cl_uint, const cl_command_queue *, const void *, cl_int *) = extension("clCreateCommandBufferKHR");
  cl_int (*add)(void *, void *, const void *, cl_kernel, cl_uint, const size_t *, const size_t *, const size_t *, cl_uint,
                const void *, void *, void *) = extension("clCommandNDRangeKernelKHR");
  cl_int (*finalize)(void *) = extension("clFinalizeCommandBufferKHR");
  recorded = create(1, &queue, NULL, NULL);
  for (long left = launches; left > 0; left--) {
    pass(1, buffers[1 + left % 2]);
    CHECK(add(recorded, NULL, NULL, kernel, 1, NULL, grid, NULL, 0, NULL, NULL, NULL));
  }
  CHECK(finalize(recorded));
}

static void enqueue_recorded(void) {
  static cl_int (*function)(cl_uint, void *, void *, cl_uint, const cl_event *, cl_event *);
  if (function == NULL) function = extension("clEnqueueCommandBufferKHR");
  CHECK(function(0, NULL, recorded, 0, NULL, NULL));
}

static void replay_once(void) {
  enqueue_recorded();
  CHECK(clFinish(queue));
}

static double replay(void) {
  use_counter();
  record(BATCH);
  return median(replay_once, 5) / BATCH;
}

static void batch_once(void) {
  for (int left = BATCH; left > 0; left--) enqueue();
  CHECK(clFinish(queue));
}

static double batch(void) {
  use_counter();
  return median(batch_once, 5) / BATCH;
}

// The time of `count` launches, each with something that might make a remote board's driver wait.
static double chain(const char *pattern) {
  use_counter();
  record(1);
  replay_once();
  cl_event previous = NULL;
  const double start = now();
  for (uint32_t number = 0; number < count; number++) {
    if (strcmp(pattern, "replay") == 0) {
      enqueue_recorded();
    } else if (strcmp(pattern, "event") == 0) {
      const cl_event awaited = previous;
      CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, grid, NULL, !!awaited, awaited ? &awaited : NULL, &previous));
    } else if (strcmp(pattern, "marker") == 0) {
      enqueue();
      CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    } else {
      const cl_mem term = new_buffer(CL_MEM_COPY_HOST_PTR, sizeof number, &number);
      if (strcmp(pattern, "migration") == 0) CHECK(clEnqueueMigrateMemObjects(queue, 1, &term, 0, 0, NULL, NULL));
      pass(1, term);
      enqueue();
      CHECK(clReleaseMemObject(term));
    }
  }
  CHECK(clFinish(queue));
  return now() - start;
}

int main(int argument_count, char **arguments) {
  static const struct {
    const char *name;
    double (*measure)(void);
  } works[] = {{"blur-canny", blur_and_canny}, {"square-add", square_and_add}, {"corner", corner},
               {"churn", churn}, {"tiny", tiny}, {"first", first_with_large_buffers},
               {"sub-buffers", sub_buffers}, {"replay", replay}, {"batch", batch}};
  CHECK(argument_count < 3);
  source_path = arguments[1];
  const char *name = arguments[2];
  count = argument_count > 3 ? atol(arguments[3]) : 0;
  always_compiles = argument_count > 4;
  if (strcmp(name, "first") != 0) open_device();
  double time = strncmp(name, "chain-", 6) == 0 ? chain(name + 6) : -1;
  for (size_t work = 0; work < LENGTH(works); work++) {
    if (strcmp(name, works[work].name) == 0) time = works[work].measure();
  }
  printf("%g %llx\n", time, (unsigned long long)hash);
  return time < 0;
}
