/* Uses the driver, downloads and all, and checks that the process is still as the program set it. */
#include "session.h"
#include <fenv.h>
#include <signal.h>

static void record_handlers(void *handlers[NSIG]) {
    /* glibc keeps two real-time signals to itself, and refuses to show them. */
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action = {0};
        sigaction(signal, NULL, &action);
        handlers[signal] = action.sa_handler;
    }
}

/* 1 + 2^-30 is 1 when rounded to nearest, and more when rounded up. */
static void check_rounding(struct session session) {
    float planes[3][9] = {{1, 0x1p-30f}, {1, 1}, {0}};
    cl_mem buffer = NULL;
    for (cl_uint i = 0; i < 3; i++) {
        buffer = clCreateBuffer(session.context, CL_MEM_COPY_HOST_PTR, sizeof planes[i], planes[i],
                                NULL);
        CHECK(!clSetKernelArg(session.kernel, i, sizeof buffer, &buffer));
    }
    size_t size[] = {3, 3};
    CHECK(!clEnqueueNDRangeKernel(session.queue, session.kernel, 2, NULL, size, NULL, 0, NULL,
                                  NULL));
    CHECK(!clEnqueueReadBuffer(session.queue, buffer, CL_TRUE, 0, sizeof planes[2], planes[2], 0,
                               NULL, NULL));
    CHECK(planes[2][4] == 1 && fegetround() == FE_UPWARD);
}

/* If a thread of the driver's could take this signal, it would end the process. */
static void check_signal_waits_for_us(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    CHECK(!sigprocmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGUSR1));
    usleep(20000);
    CHECK(sigwaitinfo(&set, NULL) == SIGUSR1 && !sigprocmask(SIG_UNBLOCK, &set, NULL));
}

static void check_logging_to_a_closed_pipe(struct session session) {
    int ends[2], saved = dup(STDERR_FILENO);
    CHECK(!pipe(ends) && !close(ends[0]) && dup2(ends[1], STDERR_FILENO) >= 0);
    cl_mem buffer = clCreateBuffer(session.context, 0, 0, NULL, NULL);
    dup2(saved, STDERR_FILENO);
    CHECK(buffer == NULL);
}

int main(void) {
    void *before[NSIG] = {0}, *after[NSIG] = {0};
    sigset_t mask;
    sigemptyset(&mask);
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && !sigprocmask(SIG_SETMASK, &mask, NULL));
    CHECK(!fesetround(FE_UPWARD));
    record_handlers(before);

    struct session session = open_session("almacl.conv2d3x3.f32");
    check_rounding(session);
    check_signal_waits_for_us();
    check_logging_to_a_closed_pipe(session);

    record_handlers(after);
    CHECK(memcmp(before, after, sizeof before) == 0);
    CHECK(!sigprocmask(SIG_BLOCK, NULL, &mask) && sigisemptyset(&mask));
    return 0;
}
