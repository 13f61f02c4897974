/* cl_khr_command_buffer, through the prototypes of Khronos's header. Usage: command_buffer STEP */
#include "session.h"

#include <CL/cl_ext.h>

#define CALL(name, ...) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))(__VA_ARGS__)
#define OK(call) CHECK((call) == CL_SUCCESS)

static cl_platform_id platform;
static struct session session;
static const size_t count = 4;

static cl_command_buffer_khr start_recording(cl_command_buffer_flags_khr flags) {
    const cl_command_buffer_properties_khr properties[] = {CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0};
    cl_command_buffer_khr recording = CALL(clCreateCommandBufferKHR, 1, &session.queue, properties, NULL);
    CHECK(recording);
    return recording;
}

static cl_mem numbers(cl_int *contents) {
    return clCreateBuffer(session.context, CL_MEM_COPY_HOST_PTR, count * sizeof *contents, contents, NULL);
}

static cl_int record_launch(cl_command_buffer_khr recording, const char *name, cl_mem a, cl_mem b, cl_mem out) {
    cl_device_id device = first_board();
    cl_program program = clCreateProgramWithBuiltInKernels(session.context, 1, &device, name, NULL);
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    const cl_mem buffers[] = {a, b, out};
    for (cl_uint index = 0; index < 3; index++) {
        OK(clSetKernelArg(kernel, index, sizeof(cl_mem), &buffers[index]));
    }
    cl_int status = CALL(clCommandNDRangeKernelKHR, recording, NULL, NULL, kernel, 1, NULL, &count, NULL, 0, NULL, NULL, NULL);
    /* The recording needs neither. */
    OK(clReleaseKernel(kernel) | clReleaseProgram(program));
    return status;
}

static cl_int replay(cl_command_buffer_khr recording, cl_event after, cl_event *event) {
    return CALL(clEnqueueCommandBufferKHR, 0, NULL, recording, after != NULL, after ? &after : NULL, event);
}

static cl_uint state_of(cl_command_buffer_khr recording) {
    cl_command_buffer_state_khr state;
    OK(CALL(clGetCommandBufferInfoKHR, recording, CL_COMMAND_BUFFER_STATE_KHR, sizeof state, &state, NULL));
    return state;
}

static void expect(cl_mem buffer, const cl_int *expected) {
    cl_int found[4];
    OK(clEnqueueReadBuffer(session.queue, buffer, CL_TRUE, 0, sizeof found, found, 0, NULL, NULL));
    CHECK(memcmp(found, expected, sizeof found) == 0);
}

/* x becomes 3 * (x + 1). */
static cl_command_buffer_khr record_pipeline(cl_mem x, cl_command_buffer_flags_khr flags) {
    cl_command_buffer_khr recording = start_recording(flags);
    cl_mem ones = numbers((cl_int[4]){0}), threes = numbers((cl_int[]){3, 3, 3, 3}), work = numbers((cl_int[4]){0});
    cl_sync_point_khr filled;
    OK(CALL(clCommandFillBufferKHR, recording, NULL, ones, &(cl_int){1}, 4, 0, 16, 0, NULL, &filled, NULL));
    OK(CALL(clCommandBarrierWithWaitListKHR, recording, NULL, 1, &filled, NULL, NULL));
    OK(record_launch(recording, "pocl.add.i32", x, ones, work));
    OK(record_launch(recording, "pocl.mul.i32", work, threes, work));
    OK(CALL(clCommandCopyBufferKHR, recording, NULL, work, x, 0, 0, 8, 0, NULL, NULL, NULL));
    const size_t origin[] = {0, 2, 0}, region[] = {4, 2, 1};
    OK(CALL(clCommandCopyBufferRectKHR, recording, NULL, work, x, origin, origin, region, 4, 0, 4, 0, 0, NULL, NULL, NULL));
    OK(clReleaseMemObject(ones) | clReleaseMemObject(threes) | clReleaseMemObject(work));
    OK(CALL(clFinalizeCommandBufferKHR, recording));
    return recording;
}

static void replays(cl_mem x) {
    cl_command_buffer_khr recording = record_pipeline(x, CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR);
    expect(x, (cl_int[]){0, 1, 2, -1});
    cl_event gate = clCreateUserEvent(session.context, NULL), last;
    OK(replay(recording, gate, NULL) | replay(recording, NULL, &last));
    OK(CALL(clReleaseCommandBufferKHR, recording));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    expect(x, (cl_int[]){12, 21, 30, 3});
    cl_command_type type;
    OK(clGetEventInfo(last, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CHECK(type == CL_COMMAND_COMMAND_BUFFER_KHR);
}

static void refusals(cl_mem x) {
    cl_command_buffer_khr recording = start_recording(0);
    CHECK(state_of(recording) == CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
    CHECK(replay(recording, NULL, NULL) == CL_INVALID_OPERATION);
    CHECK(CALL(clCommandBarrierWithWaitListKHR, recording, NULL, 1, &(cl_sync_point_khr){7}, NULL, NULL) == CL_INVALID_SYNC_POINT_WAIT_LIST_KHR);
    CHECK(CALL(clCommandCopyBufferKHR, recording, NULL, x, x, 0, 4, 8, 0, NULL, NULL, NULL) == CL_MEM_COPY_OVERLAP);
    CHECK(CALL(clFinalizeCommandBufferKHR, (cl_command_buffer_khr)x) == CL_INVALID_COMMAND_BUFFER_KHR);
    OK(record_launch(recording, "pocl.add.i32", x, x, x) | CALL(clFinalizeCommandBufferKHR, recording));
    CHECK(record_launch(recording, "pocl.add.i32", x, x, x) == CL_INVALID_OPERATION);

    cl_event gate = clCreateUserEvent(session.context, NULL), doomed;
    OK(replay(recording, gate, &doomed));
    CHECK(state_of(recording) == CL_COMMAND_BUFFER_STATE_PENDING_KHR);
    CHECK(replay(recording, NULL, NULL) == CL_INVALID_OPERATION);
    OK(clSetUserEventStatus(gate, -1));
    CHECK(clWaitForEvents(1, &doomed) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    CHECK(state_of(recording) == CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
    OK(replay(recording, NULL, NULL));
    expect(x, (cl_int[]){0, 2, 4, -2});
}

/* Nothing is replayed. It ends when the test makes a file. */
static void foresight(cl_mem x) {
    record_pipeline(x, 0);
    while (access("done", F_OK) != 0) {
        usleep(1000);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    OK(clGetPlatformIDs(1, &platform, NULL));
    session = open_session("pocl.add.i32");
    void (*step)(cl_mem) = !strcmp(argv[1], "replays") ? replays : !strcmp(argv[1], "refusals") ? refusals : foresight;
    step(numbers((cl_int[]){0, 1, 2, -1}));
    return 0;
}
