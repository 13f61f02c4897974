/* Exits while a companion has work queued. Usage: companion_ends pending|destructor */
#include "check.h"

enum { LAUNCHES = 2000 };

static cl_command_queue queue;
static cl_mem count;

/* Gives a thread that is still at work the time to trip over what has been destroyed. */
static void linger(void) { usleep(20000); }

static cl_int read_count(void) {
    cl_int value;
    CHECK(!clEnqueueReadBuffer(queue, count, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}

static void finish_work(void) { CHECK(read_count() == 1 + LAUNCHES); }

int main(int argc, char **argv) {
    CHECK(argc == 2);
    /* Registered before the companion is loaded, so it runs after that driver's destructors. */
    atexit(linger);
    cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_CPU, NULL, NULL, NULL);
    cl_device_id device;
    CHECK(!clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL));
    const char *source = "kernel void increment(global int *count) { ++*count; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "increment", NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    count = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(cl_int), &(cl_int){0}, NULL);
    CHECK(!clSetKernelArg(kernel, 0, sizeof count, &count));
    for (int i = 0; i <= LAUNCHES; i++) {
        CHECK(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
        /* PoCL compiles at the first launch, and on its own cannot take an exit during that. */
        CHECK(i > 0 || read_count() == 1);
    }
    if (strcmp(argv[1], "destructor") == 0) {
        atexit(finish_work);
    }
    return 0;
}
