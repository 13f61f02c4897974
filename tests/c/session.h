/* A queue and one built-in kernel on the first board, through the loader. */
#include "check.h"

struct session {
    cl_context context;
    cl_command_queue queue;
    cl_kernel kernel;
};

static cl_device_id first_board(void) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL) == CL_SUCCESS);
    return device;
}

static struct session open_session(const char *kernel) {
    cl_device_id device = first_board();
    struct session session = {.context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)};
    session.queue = clCreateCommandQueueWithProperties(session.context, device, NULL, NULL);
    cl_program program =
        clCreateProgramWithBuiltInKernels(session.context, 1, &device, kernel, NULL);
    session.kernel = clCreateKernel(program, kernel, NULL);
    CHECK(session.queue && session.kernel && clReleaseProgram(program) == CL_SUCCESS);
    return session;
}
