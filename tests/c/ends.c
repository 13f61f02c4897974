/* Ends in an awkward way. Usage: ends WAY ROUND; the round varies how far the work has got. */
#include "session.h"
#include <sys/mman.h>
#include <sys/wait.h>

enum { SIZE = 1 << 16, DOUBLINGS = 5 };

static struct session session;
static cl_mem buffer;
static unsigned char *numbers;
static volatile int is_torn_down;

static void CL_CALLBACK use_state(cl_event event, cl_int status, void *data) {
    (void)event, (void)status, (void)data;
    CHECK(!is_torn_down);
}

/* Enqueues work that keeps writing to `numbers` and calling back. */
static void start_work(void) {
    session = open_session("pocl.add.i8");
    numbers = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(numbers, 1, SIZE);
    buffer = clCreateBuffer(session.context, CL_MEM_COPY_HOST_PTR, SIZE, numbers, NULL);
    for (cl_uint i = 0; i < 3; i++) {
        CHECK(clSetKernelArg(session.kernel, i, sizeof buffer, &buffer) == CL_SUCCESS);
    }
    for (int i = 0; i < DOUBLINGS; i++) {
        size_t size = SIZE;
        cl_event read;
        CHECK(!clEnqueueNDRangeKernel(session.queue, session.kernel, 1, NULL, &size, NULL, 0, NULL,
                                      NULL));
        CHECK(!clEnqueueReadBuffer(session.queue, buffer, CL_FALSE, 0, SIZE, numbers, 0, NULL,
                                   &read));
        CHECK(!clSetEventCallback(read, CL_COMPLETE, use_state, NULL) && !clReleaseEvent(read));
    }
}

static void release_all(void) {
    CHECK(!clReleaseContext(session.context) && !clReleaseCommandQueue(session.queue));
    CHECK(!clReleaseMemObject(buffer) && !clReleaseKernel(session.kernel));
}

static void finish_work(void) {
    CHECK(clFinish(session.queue) == CL_SUCCESS && numbers[SIZE - 1] == 1 << DOUBLINGS);
    release_all();
}

/* What the destructor of a global array would do. */
static void free_state(void) {
    is_torn_down = 1;
    CHECK(munmap(numbers, SIZE) == 0);
    usleep(2000);
}

static void await_success(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const char *way = argv[1];
    if (strcmp(way, "early-fork") == 0) {
        first_board();
        pid_t child = fork();
        if (child != 0) {
            await_success(child);
        }
        start_work();
        finish_work();
        return 0;
    }

    /* Registered before the driver is loaded, as a static object's destructor is. */
    if (strcmp(way, "pending") == 0) {
        atexit(free_state);
    } else if (strcmp(way, "destructor") == 0) {
        atexit(finish_work);
    }
    start_work();
    usleep(atoi(argv[2]) % 25 * 40);

    if (strcmp(way, "fork") == 0) {
        pid_t child = fork();
        if (child == 0) {
            CHECK(clFinish(session.queue) == CL_OUT_OF_RESOURCES);
            release_all();
            return 0;
        }
        await_success(child);
        finish_work();
    }
    return 0;
}
