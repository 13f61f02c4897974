/* A kernel of the program's own draws a disc, and the board finds its edges.
 * It needs another OpenCL driver, such as PoCL.
 *
 *     cc own_kernel.c -o own_kernel -lOpenCL && almacl run -- ./own_kernel
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>

#define CHECK(call) ((call) == CL_SUCCESS ? (void)0 : errx(1, "this has failed: %s", #call))

enum { WIDTH = 32, HEIGHT = 16 };

static const char *source =
    "kernel void draw(global uchar *picture) {\n"
    "    int column = get_global_id(0), row = get_global_id(1);\n"
    "    int x = column - 16, y = 2 * (row - 8);\n"
    "    picture[row * get_global_size(0) + column] = x * x + y * y < 130 ? 255 : 0;\n"
    "}\n";

int main(void) {
    cl_platform_id platform;
    cl_device_id devices[2], *companion = &devices[0], *board = &devices[1];
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, companion, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, board, NULL));
    cl_context context = clCreateContext(NULL, 2, devices, NULL, NULL, NULL);
    cl_command_queue on_companion = clCreateCommandQueueWithProperties(context, *companion, NULL, NULL);
    cl_command_queue on_board = clCreateCommandQueueWithProperties(context, *board, NULL, NULL);

    cl_program own = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(own, 1, companion, "", NULL, NULL));
    cl_kernel draw = clCreateKernel(own, "draw", NULL);
    cl_program built_ins = clCreateProgramWithBuiltInKernels(context, 1, board, "pocl.canny.u8", NULL);
    cl_kernel canny = clCreateKernel(built_ins, "pocl.canny.u8", NULL);

    cl_uchar edges[HEIGHT][WIDTH];
    cl_mem picture = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof edges, NULL, NULL);
    cl_mem result = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof edges, NULL, NULL);
    const cl_ushort lower = 120, upper = 300;
    CHECK(clSetKernelArg(draw, 0, sizeof picture, &picture));
    CHECK(clSetKernelArg(canny, 0, sizeof picture, &picture));
    CHECK(clSetKernelArg(canny, 1, sizeof result, &result));
    CHECK(clSetKernelArg(canny, 2, sizeof lower, &lower));
    CHECK(clSetKernelArg(canny, 3, sizeof upper, &upper));

    /* The event orders the two devices, and the driver moves the picture between them. */
    const size_t grid[] = {WIDTH, HEIGHT};
    cl_event drawn;
    CHECK(clEnqueueNDRangeKernel(on_companion, draw, 2, NULL, grid, NULL, 0, NULL, &drawn));
    CHECK(clEnqueueNDRangeKernel(on_board, canny, 2, NULL, grid, NULL, 1, &drawn, NULL));
    CHECK(clEnqueueReadBuffer(on_board, result, CL_TRUE, 0, sizeof edges, edges, 0, NULL, NULL));

    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            putchar(edges[y][x] ? '#' : '.');
        }
        putchar('\n');
    }
    return 0;
}
