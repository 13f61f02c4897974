// The host program of sweep.py: one use of each feature, at a given size.
// Usage: sweep KERNELS_CL BYTES built-in|compiled [FEATURE]...
//
// It prints a line for each feature that the device has, with its name and the time of one use.
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "common.h"

// The commands in a feature that enqueues several before it waits.
enum { RUN = 50 };

static size_t size;
static uint8_t *bytes;
static cl_command_queue in_order, profiling, unordered;
static cl_mem outputs[RUN];
static void *shared;

static cl_mem new_buffer(cl_mem_flags flags, void *contents) {
  cl_int status;
  const cl_mem buffer = clCreateBuffer(context, flags, size, contents, &status);
  CHECK(status);
  return buffer;
}

static void pass(cl_uint index, cl_mem buffer) { CHECK(clSetKernelArg(kernel, index, sizeof buffer, &buffer)); }
static void finish(void) { CHECK(clFinish(queue)); }

static cl_event enqueue_after(cl_event awaited) {
  cl_event event;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, grid, NULL, !!awaited, awaited ? &awaited : NULL, &event));
  return event;
}

static void write_all(void) { CHECK(clEnqueueWriteBuffer(queue, buffers[0], CL_TRUE, 0, size, bytes, 0, NULL, NULL)); }
static void read_all(void) { CHECK(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, size, bytes, 0, NULL, NULL)); }

// Rows of 100 bytes, of every 128.
static void read_rows(void) {
  const size_t origin[3] = {0}, extent[] = {100, size / 128, 1};
  CHECK(clEnqueueReadBufferRect(queue, buffers[2], CL_TRUE, origin, origin, extent, 128, 0, 100, 0, bytes, 0, NULL, NULL));
}

static void write_rows(void) {
  const size_t origin[3] = {0}, extent[] = {100, size / 128, 1};
  CHECK(clEnqueueWriteBufferRect(queue, buffers[0], CL_TRUE, origin, origin, extent, 128, 0, 100, 0, bytes, 0, NULL, NULL));
}

static void copy(void) {
  CHECK(clEnqueueCopyBuffer(queue, buffers[0], buffers[2], 0, 0, size, 0, NULL, NULL));
  finish();
}

static void fill(void) {
  CHECK(clEnqueueFillBuffer(queue, buffers[2], &(uint32_t){0x01020304}, 4, 0, size, 0, NULL, NULL));
  finish();
}

static void frame(void) {
  CHECK(clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, size, bytes, 0, NULL, NULL));
  enqueue();
  read_all();
}

static void use_map(cl_mem buffer, cl_map_flags flags) {
  cl_int status;
  void *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, size, 0, NULL, NULL, &status);
  CHECK(status);
  flags == CL_MAP_READ ? memcpy(bytes, mapped, size) : memcpy(mapped, bytes, size);
  CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
}

static void mapped_frame(void) {
  use_map(buffers[0], CL_MAP_WRITE_INVALIDATE_REGION);
  enqueue();
  use_map(buffers[2], CL_MAP_READ);
  finish();
}

static void frame_on_new_buffers(cl_mem_flags flags) {
  const cl_mem input = new_buffer(flags, bytes), output = new_buffer(CL_MEM_WRITE_ONLY, NULL);
  pass(0, input);
  pass(2, output);
  enqueue();
  CHECK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, size, bytes + size, 0, NULL, NULL));
  CHECK(clReleaseMemObject(input) | clReleaseMemObject(output));
}

static void copied_frame(void) { frame_on_new_buffers(CL_MEM_COPY_HOST_PTR); }
static void borrowed_frame(void) { frame_on_new_buffers(CL_MEM_USE_HOST_PTR); }

static void shared_frame(void) {
  CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, shared, size, 0, NULL, NULL));
  memcpy(shared, bytes, size);
  CHECK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));
  CHECK(clSetKernelArgSVMPointer(kernel, 0, shared));
  enqueue();
  read_all();
}

static void run_of_launches(void) {
  for (int number = 0; number < RUN; number++) {
    pass(2, outputs[number]);
    enqueue();
  }
  finish();
}

static void unordered_launches(void) {
  queue = unordered;
  run_of_launches();
}

static void launches_and_writes(void) {
  for (int number = 0; number < RUN; number++) {
    CHECK(clEnqueueWriteBuffer(queue, buffers[1], CL_FALSE, 0, 4, bytes, 0, NULL, NULL));
    enqueue();
  }
  finish();
}

static void chain_of_events(void) {
  queue = unordered;
  cl_event last = enqueue_after(NULL);
  for (int number = 1; number < RUN; number++) {
    const cl_event next = enqueue_after(last);
    CHECK(clReleaseEvent(last));
    last = next;
  }
  CHECK(clWaitForEvents(1, &last) | clReleaseEvent(last));
}

static void profiled_launch(void) {
  queue = profiling;
  const cl_event event = enqueue_after(NULL);
  cl_ulong end;
  CHECK(clWaitForEvents(1, &event));
  CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) | clReleaseEvent(event));
}

static void CL_CALLBACK set_user_event(cl_event event, cl_int status, void *user_event) {
  CHECK(clSetUserEventStatus(user_event, status) | clReleaseEvent(user_event) | clReleaseEvent(event));
}

static void callback(void) {
  const cl_event event = enqueue_after(NULL), called = clCreateUserEvent(context, NULL);
  CHECK(clRetainEvent(called) | clSetEventCallback(event, CL_COMPLETE, set_user_event, called));
  CHECK(clFlush(queue) | clWaitForEvents(1, &called) | clReleaseEvent(called));
}

static void polled_launch(void) {
  const cl_event event = enqueue_after(NULL);
  CHECK(clFlush(queue));
  for (cl_int state = CL_QUEUED; state > CL_COMPLETE;) {
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
  }
  CHECK(clReleaseEvent(event));
}

// The median of the uses that fit in 40 ms, and of at least five, after one to warm up.
static double time_of(void (*use)(void)) {
  double samples[2000];
  size_t count = 0;
  queue = in_order;
  for (cl_uint index = 0; index < 3; index++) pass(index, buffers[index]);
  use();
  for (const double end = now() + 0.04; count < 5 || (now() < end && count < LENGTH(samples)); count++) {
    const double start = now();
    use();
    samples[count] = now() - start;
  }
  qsort(samples, count, sizeof *samples, ascending);
  return samples[count / 2];
}

int main(int count, char **arguments) {
  static const struct {
    const char *name;
    void (*use)(void);
  } features[] = {{"write", write_all}, {"read", read_all}, {"write-rows", write_rows}, {"read-rows", read_rows},
                  {"copy", copy}, {"fill", fill}, {"launch", launch}, {"frame", frame}, {"mapped-frame", mapped_frame},
                  {"copied-frame", copied_frame}, {"borrowed-frame", borrowed_frame}, {"shared-frame", shared_frame},
                  {"launches", run_of_launches}, {"unordered", unordered_launches}, {"with-writes", launches_and_writes},
                  {"events", chain_of_events}, {"profiled", profiled_launch}, {"callback", callback},
                  {"polled", polled_launch}};
  CHECK(count < 4);
  source_path = arguments[1];
  size = atol(arguments[2]);
  always_compiles = strcmp(arguments[3], "compiled") == 0;
  open_device();
  in_order = queue;
  profiling = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  unordered = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
  bytes = memset(malloc(2 * size), 1, 2 * size);
  use_kernel("pocl_add_i32", size / 4, 1);
  for (cl_uint index = 0; index < 3; index++) buffers[index] = pass_buffer(index, size, bytes);
  for (int number = 0; number < RUN; number++) outputs[number] = new_buffer(CL_MEM_READ_WRITE, NULL);
  cl_device_svm_capabilities svm = 0;
  clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
  if (svm) shared = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);

  for (size_t feature = 0; feature < LENGTH(features); feature++) {
    bool is_wanted = count == 4;
    for (int index = 4; index < count; index++) is_wanted |= strcmp(arguments[index], features[feature].name) == 0;
    if (is_wanted && (shared || features[feature].use != shared_frame)) {
      printf("%s %g\n", features[feature].name, time_of(features[feature].use));
    }
  }
}
