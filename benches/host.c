// The host program of runtime.py. Usage: host KERNELS_CL WORK [COUNT]
//
// It prints a figure, and a hash of the results.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

enum { ITEMS = 8 << 20, BYTES = 4 * ITEMS };

static uint32_t *arrays[3];

static void make_arrays(void) {
  uint32_t state = 1;
  for (size_t array = 0; array < LENGTH(arrays); array++) {
    arrays[array] = aligned_alloc(4096, BYTES);
    for (size_t at = 0; at < ITEMS; at++) arrays[array][at] = state = state * 1664525 + 1013904223;
  }
}

static void batch(void) {
  for (int count = 0; count < BATCH; count++) enqueue();
  CHECK(clFinish(queue));
}

// Each launch has other arguments than the one before.
static void varied_batch(void) {
  for (int count = 0; count < BATCH; count++) {
    CHECK(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[1 + count % 2]));
    enqueue();
  }
  CHECK(clFinish(queue));
}

// Each launch has a small buffer that is made for it.
static void fresh_batch(void) {
  for (uint32_t count = 0; count < BATCH; count++) {
    cl_mem term = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof count, &count, NULL);
    CHECK(clSetKernelArg(kernel, 1, sizeof term, &term));
    enqueue();
    CHECK(clReleaseMemObject(term));
  }
  CHECK(clFinish(queue));
}

static double count_with(void (*work)(void), int calls) {
  use_counter();
  const double time = median(work, calls);
  hash_buffer(buffers[0], 4);
  return time;
}

static double tiny(void) { return count_with(launch, 500); }
static double batches(void) { return count_with(batch, 5) / BATCH; }
static double varied(void) { return count_with(varied_batch, 5) / BATCH; }
static double fresh(void) { return count_with(fresh_batch, 1) / BATCH; }

static double first(void) {
  const double start = now();
  open_device();
  use_counter();
  enqueue();
  hash_buffer(buffers[0], 4);
  return now() - start;
}

// The time of a launch whose output is the argument `index`.
static double time_kernel(cl_uint index, size_t size) {
  const cl_mem output = pass_buffer(index, size, NULL);
  const double time = median(launch, 1);
  hash_buffer(output, size);
  return time;
}

static void use_sum(void) {
  make_arrays();
  use_kernel("pocl_add_i32", ITEMS, 1);
  for (cl_uint index = 0; index < 2; index++) buffers[index] = pass_buffer(index, BYTES, arrays[index]);
}

static double add(void) { return use_sum(), time_kernel(2, BYTES); }

static void transfer_all(void) {
  for (int index = 0; index < 2; index++) {
    CHECK(clEnqueueWriteBuffer(queue, buffers[index], CL_FALSE, 0, BYTES, arrays[index], 0, NULL, NULL));
  }
  CHECK(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, BYTES, arrays[2], 0, NULL, NULL));
}

static double transfers(void) {
  use_sum();
  buffers[2] = pass_buffer(2, BYTES, NULL);
  launch();
  const double time = median(transfer_all, 1);
  hash_bytes((uint8_t *)arrays[2], BYTES);
  return time;
}

static double fir(void) {
  make_arrays();
  use_kernel("almacl_fir_i32", ITEMS, 1);
  pass_buffer(0, BYTES, arrays[0]);
  pass_buffer(1, 11 * 4, arrays[1]);
  CHECK(clSetKernelArg(kernel, 3, 4, &(uint32_t){11}));
  return time_kernel(2, BYTES);
}

static double convolution(void) {
  enum { SIDE = 2048 };
  make_arrays();
  float *picture = malloc(4 * SIDE * SIDE);
  for (size_t at = 0; at < SIDE * SIDE; at++) picture[at] = arrays[0][at] / 65536.0f;
  use_kernel("almacl_conv2d3x3_f32", SIDE, SIDE);
  pass_buffer(0, 4 * SIDE * SIDE, picture);
  pass_buffer(1, 9 * 4, (float[]){0.1f, -0.7f, 0.3f, 1.9f, 0.2f, -1.1f, 0.6f, 0.4f, -0.9f});
  return time_kernel(2, 4 * SIDE * SIDE);
}

// Tiles of flat grey under noise, so that some pixels are edges and most are not.
static double canny(void) {
  enum { WIDTH = 3840, HEIGHT = 2160 };
  make_arrays();
  uint8_t *picture = malloc(WIDTH * HEIGHT);
  for (size_t at = 0; at < WIDTH * HEIGHT; at++) {
    picture[at] = (arrays[0][at / WIDTH / 23 * WIDTH + at % WIDTH / 31] >> 24) * 7 / 8 + (arrays[1][at] >> 28);
  }
  use_kernel("pocl_canny_u8", WIDTH, HEIGHT);
  pass_buffer(0, WIDTH * HEIGHT, picture);
  CHECK(clSetKernelArg(kernel, 2, 2, &(uint16_t){120}));
  CHECK(clSetKernelArg(kernel, 3, 2, &(uint16_t){300}));
  return time_kernel(1, WIDTH * HEIGHT);
}

static double wordcount(void) {
  static const char *const words[] = {"the ", "of ", "and ", "to ", "then ", "board, ", "a ", "image. ",
                                      "in ", "that ", "other ", "is ", "kernel\n", "it ", "with ", "bathe "};
  make_arrays();
  char *text = malloc(BYTES + 16), *end = text;
  for (size_t at = 0; end < text + BYTES; at++) end = stpcpy(end, words[arrays[0][at % ITEMS] >> 28]);
  use_kernel("almacl_wordcount_u8", BYTES, 1);
  pass_buffer(0, BYTES, text);
  pass_buffer(1, 3, "the");
  CHECK(clSetKernelArg(kernel, 2, 4, &(uint32_t){3}));
  const cl_mem count = pass_buffer(3, 8, NULL);
  const double time = median(launch, 1);
  // A kernel in OpenCL C can only add to its count.
  CHECK(clEnqueueWriteBuffer(queue, count, CL_TRUE, 0, 8, &(uint64_t){0}, 0, NULL, NULL));
  launch();
  hash_buffer(count, 8);
  return time;
}

// The times that any thread but this one was switched out in a second of sleep.
static double idle(void) {
  use_counter();
  launch();
  usleep(200000);
  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  sleep(1);
  getrusage(RUSAGE_SELF, &after);
  return after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw - 1;
}

static long resident_bytes(void) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  long kibibytes = 0;
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kibibytes);
  fclose(status);
  return kibibytes * 1024;
}

// Prints the bytes for each command too. All are queued before the first may start.
static double queued(long count) {
  use_counter();
  launch();
  const cl_event gate = clCreateUserEvent(context, NULL);
  const long before = resident_bytes();
  const double start = now();
  CHECK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
  for (long left = count; left > 0; left--) enqueue();
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  CHECK(clFinish(queue));
  const double time = (now() - start) / count;
  printf("%ld ", (resident_bytes() - before) / count);
  hash_buffer(buffers[0], 4);
  return time;
}

// Prints the bytes for each buffer too. Each launch takes the next buffer.
static double live_buffers(long count) {
  enum { LAUNCHES = 200000 };
  use_counter();
  for (int round = 0; round < 5; round++) batch();
  cl_mem *all = malloc(count * sizeof *all);
  const long before = resident_bytes();
  for (long index = 0; index < count; index++) all[index] = pass_buffer(1, 4, &(uint32_t){index});
  printf("%ld ", (resident_bytes() - before) / count);
  const double start = now();
  for (long index = 0; index < LAUNCHES; index++) {
    CHECK(clSetKernelArg(kernel, 1, sizeof *all, &all[index % count]));
    index % BATCH == BATCH - 1 ? launch() : enqueue();
  }
  const double time = (now() - start) / LAUNCHES;
  hash_buffer(buffers[0], 4);
  return time;
}

// The rest is what the machine does with no driver.

static long cores;

static void *add_share(void *number) {
  const uint32_t *restrict a = arrays[0], *restrict b = arrays[1];
  uint32_t *restrict sum = arrays[2];
  const size_t share = (intptr_t)number, end = ITEMS * (share + 1) / cores;
  for (size_t at = ITEMS * share / cores; at < end; at++) sum[at] = a[at] + b[at];
  return NULL;
}

static void add_on_threads(void) {
  pthread_t threads[cores];
  for (intptr_t share = 1; share < cores; share++) pthread_create(&threads[share], NULL, add_share, (void *)share);
  add_share(0);
  for (long share = 1; share < cores; share++) pthread_join(threads[share], NULL);
}

static double plain_add(void) {
  make_arrays();
  cores = sysconf(_SC_NPROCESSORS_ONLN);
  const double time = median(add_on_threads, 1);
  hash_bytes((uint8_t *)arrays[2], BYTES);
  return time;
}

static void *copies[3];

static void copy_all(void) {
  memcpy(copies[0], arrays[0], BYTES);
  memcpy(copies[1], arrays[1], BYTES);
  memcpy(arrays[2], copies[2], BYTES);
}

static double plain_copy(void) {
  plain_add();
  for (int index = 0; index < 3; index++) copies[index] = memcpy(aligned_alloc(4096, BYTES), arrays[2], BYTES);
  return median(copy_all, 1);
}

// AlmaIF's ring with nothing on either side: a header and a body for each packet, and beside it a cell
// with the completion word and the arguments.
enum { SLOTS = 63 };
static struct {
  _Alignas(64) _Atomic uint32_t header;
  uint32_t body[15];
} slots[SLOTS];
static struct {
  _Alignas(128) _Atomic uint32_t completion;
  uint32_t rest[13];
} cells[SLOTS];
static struct {
  _Alignas(64) _Atomic uint32_t written, read;
} indices;

static void *serve_ring(void *unused) {
  for (uint32_t index = 0;; index++) {
    while (!atomic_load_explicit(&slots[index % SLOTS].header, memory_order_acquire)) continue;
    hash += slots[index % SLOTS].body[2] + cells[index % SLOTS].rest[8];
    atomic_store_explicit(&slots[index % SLOTS].header, 0, memory_order_release);
    atomic_store_explicit(&indices.read, index + 1, memory_order_release);
    atomic_store_explicit(&cells[index % SLOTS].completion, 1, memory_order_release);
  }
  return unused;
}

// It ends as a driver's must, with the fence after which it can see whether the other side sleeps.
static void post_packet(void) {
  static uint32_t index;
  const uint32_t slot = index % SLOTS;
  while (index >= SLOTS && !atomic_load_explicit(&cells[slot].completion, memory_order_acquire)) continue;
  atomic_store_explicit(&cells[slot].completion, 0, memory_order_relaxed);
  memset(cells[slot].rest, 1, sizeof cells[slot].rest);
  memset(slots[slot].body, 1, sizeof slots[slot].body);
  atomic_store_explicit(&slots[slot].header, 1, memory_order_release);
  indices.written = ++index;
}

static double plain_ring(void) {
  pthread_t other;
  pthread_create(&other, NULL, serve_ring, NULL);
  return median(post_packet, 5000);
}

static void lock_once(void) {
  static _Atomic int lock;
  lock++;
  lock--;
}

static double plain_lock(void) { return median(lock_once, 5000); }

int main(int count, char **arguments) {
  static const struct {
    const char *name;
    double (*measure)(void);
  } works[] = {{"tiny", tiny}, {"batch", batches}, {"varied", varied}, {"first", first}, {"add", add},
               {"transfers", transfers}, {"fir", fir}, {"convolution", convolution}, {"canny", canny},
               {"wordcount", wordcount}, {"idle", idle}, {"plain-add", plain_add}, {"plain-copy", plain_copy},
               {"plain-ring", plain_ring}, {"plain-lock", plain_lock}, {"fresh", fresh}};
  CHECK(count < 3);
  source_path = arguments[1];
  const char *name = arguments[2];
  if (strcmp(name, "first") != 0 && strncmp(name, "plain", 5) != 0) open_device();
  double figure = -1;
  if (count > 3) figure = (strcmp(name, "queued") == 0 ? queued : live_buffers)(atol(arguments[3]));
  for (size_t work = 0; work < LENGTH(works); work++) {
    if (strcmp(name, works[work].name) == 0) figure = works[work].measure();
  }
  printf("%g %llx\n", figure, (unsigned long long)hash);
  return figure < 0;
}
