/* For each empty line of its input, adds two arrays on the first board, and prints "right", "wrong" or "failed".
 * Anything else ends it. One array is in read-only memory, and signals keep arriving. */
#include "session.h"

#include <signal.h>
#include <sys/time.h>

/* Enough for each transfer to use three DMA channels. */
enum { COUNT = 300000 };

static const cl_int constant[COUNT] = {[0] = 5, [COUNT / 2] = 6, [COUNT - 1] = 7};
static cl_int items[COUNT], sums[COUNT];

static void ignore(int signal) { (void)signal; }

static const char *add(struct session session, cl_int round) {
    cl_mem buffers[3];
    cl_int error = CL_SUCCESS;
    for (cl_uint index = 0; index < 3; index++) {
        buffers[index] = clCreateBuffer(session.context, 0, sizeof items, NULL, NULL);
        CHECK(clSetKernelArg(session.kernel, index, sizeof(cl_mem), &buffers[index]) == CL_SUCCESS);
    }
    for (cl_int index = 0; index < COUNT; index++) items[index] = 3 * index + round;

    /* The first launch moves the buffers to the board, so that the writes go straight there. */
    const size_t one = 1, all = COUNT;
    cl_command_queue queue = session.queue;
    error |= clEnqueueNDRangeKernel(queue, session.kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
    error |= clFinish(queue);
    error |= clEnqueueWriteBuffer(queue, buffers[0], CL_TRUE, 0, sizeof items, constant, 0, NULL, NULL);
    error |= clEnqueueWriteBuffer(queue, buffers[1], CL_TRUE, 0, sizeof items, items, 0, NULL, NULL);
    error |= clEnqueueNDRangeKernel(queue, session.kernel, 1, NULL, &all, NULL, 0, NULL, NULL);
    error |= clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL);
    for (int index = 0; index < 3; index++) clReleaseMemObject(buffers[index]);
    if (error != CL_SUCCESS) return "failed";
    for (int index = 0; index < COUNT; index++) {
        if (sums[index] != constant[index] + items[index]) return "wrong";
    }
    return "right";
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const struct itimerval often = {{0, 4000}, {0, 4000}};
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL) == 0);
    const struct session session = open_session("pocl.add.i32");
    CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    for (int round = 0; getchar() == '\n'; round++) puts(add(session, round));
}
