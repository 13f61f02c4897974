/* Opens the driver as an ICD loader does. Usage: loader DRIVER unconfigured|slots|dlclose */
#include "check.h"
#include <CL/cl_icd.h>
#include <dirent.h>
#include <dlfcn.h>

static int count_entries(const char *folder) {
    struct dirent **entries;
    return scandir(folder, &entries, NULL, NULL);
}

/* Each slot must be code of the driver's that the loader's symbols cannot have replaced. */
static void check_slots(const cl_icd_dispatch *table, const char *driver) {
    void *const *slots = (void *const *)table;
    for (size_t i = 0; i < sizeof *table / sizeof *slots; i++) {
        Dl_info place;
        CHECK(slots[i] && dladdr(slots[i], &place));
        CHECK(strcmp(place.dli_fname, driver) == 0 && place.dli_saddr != slots[i]);
    }
}

static void start_work(const cl_icd_dispatch *cl, cl_platform_id platform) {
    cl_device_id device;
    size_t size = 1 << 16;
    CHECK(!cl->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = cl->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = cl->clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = cl->clCreateBuffer(context, 0, size, NULL, NULL);
    cl_kernel kernel = cl->clCreateKernel(
        cl->clCreateProgramWithBuiltInKernels(context, 1, &device, "pocl.copy.i8", NULL),
        "pocl.copy.i8", NULL);
    CHECK(!cl->clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(!cl->clSetKernelArg(kernel, 1, sizeof buffer, &buffer));
    for (int i = 0; i < 50; i++) {
        CHECK(!cl->clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL));
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    /* As in a real program, the loader's symbols come first. */
    CHECK(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL));
    int threads = count_entries("/proc/self/task"), files = count_entries("/proc/self/fd");
    void *driver = dlopen(argv[1], RTLD_NOW);
    CHECK(driver);
    void *(*look_up)(const char *) = dlsym(driver, "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn get_platforms = look_up("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    cl_uint count = 9;
    cl_int status = get_platforms(1, &platform, &count);

    CHECK(count_entries("/proc/self/task") == threads);
    if (strcmp(argv[2], "unconfigured") == 0) {
        CHECK(status == CL_PLATFORM_NOT_FOUND_KHR && count == 0);
        CHECK(count_entries("/proc/self/fd") == files);
        return 0;
    }
    CHECK(status == CL_SUCCESS && count == 1);
    const cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    if (strcmp(argv[2], "slots") == 0) {
        check_slots(table, argv[1]);
    } else {
        start_work(table, platform);
        CHECK(dlclose(driver) == 0);
        usleep(2000);
    }
    return 0;
}
