//! The ICD dispatch table, and the three symbols by which a loader finds it.
//!
//! The table holds no exported function. The loader exports the same names, and a call through one
//! of them could end up back in the loader.

use std::ffi::{c_char, c_void};

use opencl_sys as cl;
use opencl_sys::cl_icd::cl_icd_dispatch;

use super::unsupported::{Absent, refuse, refuse_outright, refuse_to_create};
use super::{
    buffer, command_buffer, context, device, enqueue, entry, event, image, image_transfer, kernel,
    kernel_info, launch, platform, pointers, program, program_info, queue, sampler, svm, transfer,
};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Buffer, Context, Device, Event, Kernel, Platform, Program, Queue, Sampler};

#[unsafe(no_mangle)]
unsafe extern "C" fn clIcdGetPlatformIDsKHR(
    room: cl::cl_uint,
    platforms: *mut Raw,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe { get_platform_ids(room, platforms, count) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetPlatformInfo(
    platform: Raw,
    query: u32,
    room: usize,
    value: *mut c_void,
    size: *mut usize,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe { platform::get_info(platform, query, room, value, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the contract.
    unsafe { extension_address(name) }
}

/// Returns the dispatch table, for a program that has the driver linked in and so needs no loader.
pub fn dispatch_table() -> &'static cl_icd_dispatch {
    &DISPATCH
}

/// Lists the platform. This call makes the first handle, so it first tells the handles where the dispatch
/// table is.
unsafe extern "C" fn get_platform_ids(
    room: cl::cl_uint,
    platforms: *mut Raw,
    count: *mut cl::cl_uint,
) -> cl::cl_int {
    handle::set_dispatch((&raw const DISPATCH).expose_provenance());
    // SAFETY: the contract.
    unsafe { platform::get_ids(room, platforms, count) }
}

unsafe extern "C" fn extension_address(name: *const c_char) -> *mut c_void {
    // SAFETY: the contract.
    match unsafe { pointers::text(name) }.unwrap_or_default().to_bytes() {
        b"clIcdGetPlatformIDsKHR" => get_platform_ids as *mut c_void,
        // ocl-icd also looks `clGetPlatformInfo` up as an extension function.
        b"clGetPlatformInfo" => platform::get_info as *mut c_void,
        name if name == crate::companion::MARK.to_bytes() => {
            platform::unload_compiler as *mut c_void
        }
        name => command_buffer::address_of(name)
            .or_else(|| super::defined_kernels::address_of(name))
            .unwrap_or_default(),
    }
}

unsafe extern "C" fn extension_address_for_platform(
    _platform: Raw,
    name: *const c_char,
) -> *mut c_void {
    // SAFETY: the contract.
    unsafe { extension_address(name) }
}

macro_rules! counting {
    ($operation:ident, $kind:ty, $name:ident) => {{
        extern "C" fn entry(raw: Raw) -> cl::cl_int {
            entry::$operation::<$kind>(stringify!($name), raw)
        }
        Some(entry)
    }};
}

const PIPES: Absent = Absent("pipes", cl::CL_INVALID_OPERATION);
const NOT_A_PIPE: Absent = Absent("pipes", cl::CL_INVALID_MEM_OBJECT);
const OPENGL: Absent = Absent("sharing with OpenGL", cl::CL_INVALID_CONTEXT);
const NOT_FROM_GL: Absent = Absent("sharing with OpenGL", cl::CL_INVALID_GL_OBJECT);
const SHARING: Absent = Absent("sharing with graphics APIs", cl::CL_INVALID_OPERATION);
const SUB_DEVICES: Absent = Absent("sub-devices", cl::CL_INVALID_VALUE);
const SUB_GROUPS: Absent = Absent("sub-groups", cl::CL_INVALID_OPERATION);
const NATIVE_KERNELS: Absent = Absent("native kernels", cl::CL_INVALID_OPERATION);
const DEVICE_QUEUES: Absent = Absent("queues on the device", cl::CL_INVALID_OPERATION);
const PROGRAM_DESTRUCTORS: Absent = Absent("program destructors", cl::CL_INVALID_OPERATION);
const CHANGING_QUEUES: Absent = Absent("changing a queue's properties", cl::CL_INVALID_OPERATION);
const SUGGESTED_SIZES: Absent = Absent("suggesting a local size", cl::CL_INVALID_OPERATION);

#[rustfmt::skip]
static DISPATCH: cl_icd_dispatch = cl_icd_dispatch {
    clGetPlatformIDs: Some(get_platform_ids),
    clGetPlatformInfo: Some(platform::get_info),
    clGetDeviceIDs: Some(platform::get_device_ids),
    clGetDeviceInfo: Some(device::get_info),
    clCreateContext: Some(context::create_with_devices),
    clCreateContextFromType: Some(context::create_from_type),
    clRetainContext: counting!(retain, Context, clRetainContext),
    clReleaseContext: counting!(release, Context, clReleaseContext),
    clGetContextInfo: Some(context::get_info),
    clCreateCommandQueue: Some(queue::create_with_flags),
    clRetainCommandQueue: counting!(retain, Queue, clRetainCommandQueue),
    clReleaseCommandQueue: counting!(release, Queue, clReleaseCommandQueue),
    clGetCommandQueueInfo: Some(queue::get_info),
    clCreateBuffer: Some(buffer::create_plain),
    clRetainMemObject: counting!(retain, Buffer, clRetainMemObject),
    clReleaseMemObject: counting!(release, Buffer, clReleaseMemObject),
    clGetSupportedImageFormats: Some(image::get_formats),
    clGetMemObjectInfo: Some(buffer::get_info),
    clCreateProgramWithSource: Some(program::create_with_source),
    clCreateProgramWithBinary: Some(program::create_with_binary),
    clRetainProgram: counting!(retain, Program, clRetainProgram),
    clReleaseProgram: counting!(release, Program, clReleaseProgram),
    clBuildProgram: Some(program::build),
    clUnloadCompiler: Some(platform::unload_compiler),
    clGetProgramInfo: Some(program_info::get_info),
    clGetProgramBuildInfo: Some(program_info::get_build_info),
    clCreateKernel: Some(kernel::create_by_name),
    clCreateKernelsInProgram: Some(kernel::create_all),
    clRetainKernel: counting!(retain, Kernel, clRetainKernel),
    clReleaseKernel: counting!(release, Kernel, clReleaseKernel),
    clSetKernelArg: Some(kernel::set_argument),
    clGetKernelInfo: Some(kernel_info::get_info),
    clGetKernelWorkGroupInfo: Some(kernel_info::get_work_group_info),
    clWaitForEvents: Some(event::wait_for_events),
    clGetEventInfo: Some(event::get_info),
    clRetainEvent: counting!(retain, Event, clRetainEvent),
    clReleaseEvent: counting!(release, Event, clReleaseEvent),
    clGetEventProfilingInfo: Some(event::get_profiling_info),
    clFlush: Some(queue::flush),
    clFinish: Some(queue::finish),
    clEnqueueReadBuffer: Some(transfer::read),
    clEnqueueWriteBuffer: Some(transfer::write),
    clEnqueueCopyBuffer: Some(transfer::copy),
    clEnqueueMapBuffer: Some(transfer::map),
    clEnqueueUnmapMemObject: Some(transfer::unmap),
    clEnqueueNDRangeKernel: Some(launch::enqueue_range),
    clEnqueueTask: Some(launch::enqueue_task),
    clEnqueueMarker: Some(enqueue::marker),
    clEnqueueWaitForEvents: Some(enqueue::wait_for_events),
    clEnqueueBarrier: Some(enqueue::barrier),
    clGetExtensionFunctionAddress: Some(extension_address),
    clSetEventCallback: Some(event::set_callback),
    clCreateSubBuffer: Some(buffer::create_sub_buffer),
    clSetMemObjectDestructorCallback: Some(buffer::set_destructor),
    clCreateUserEvent: Some(event::create_user_event),
    clSetUserEventStatus: Some(event::set_user_event_status),
    clEnqueueReadBufferRect: Some(transfer::read_rect),
    clEnqueueWriteBufferRect: Some(transfer::write_rect),
    clEnqueueCopyBufferRect: Some(transfer::copy_rect),
    clRetainDeviceEXT: Some(device::retain_or_release),
    clReleaseDeviceEXT: Some(device::retain_or_release),
    clRetainDevice: Some(device::retain_or_release),
    clReleaseDevice: Some(device::retain_or_release),
    clCreateProgramWithBuiltInKernels: Some(program::create_with_built_ins),
    clCompileProgram: Some(program::compile),
    clUnloadPlatformCompiler: Some(platform::unload_platform_compiler),
    clGetKernelArgInfo: Some(kernel_info::get_argument_info),
    clEnqueueFillBuffer: Some(transfer::fill),
    clEnqueueMigrateMemObjects: Some(transfer::migrate),
    clEnqueueMarkerWithWaitList: Some(enqueue::marker_with_wait_list),
    clEnqueueBarrierWithWaitList: Some(enqueue::barrier_with_wait_list),
    clGetExtensionFunctionAddressForPlatform: Some(extension_address_for_platform),
    clCreateCommandQueueWithProperties: Some(queue::create_with_properties),
    clSVMAlloc: Some(svm::allocate),
    clSVMFree: Some(svm::free),
    clEnqueueSVMFree: Some(svm::enqueue_free),
    clEnqueueSVMMemcpy: Some(svm::copy),
    clEnqueueSVMMemFill: Some(svm::fill),
    clEnqueueSVMMap: Some(svm::map),
    clEnqueueSVMUnmap: Some(svm::unmap),
    clEnqueueSVMMigrateMem: Some(svm::migrate),
    clSetKernelArgSVMPointer: Some(svm::set_argument),
    clSetKernelExecInfo: Some(svm::set_exec_info),
    clCloneKernel: Some(kernel::clone),
    clGetDeviceAndHostTimer: Some(device::get_both_timers),
    clGetHostTimer: Some(device::get_host_timer),
    clCreateBufferWithProperties: Some(buffer::create_with_properties),
    clLinkProgram: Some(program::link),
    clCreateProgramWithIL: Some(program::create_with_il),
    clGetKernelSubGroupInfo: Some(kernel_info::get_sub_group_info),
    clSetProgramSpecializationConstant: Some(program::specialize),
    clSetContextDestructorCallback: Some(context::set_destructor),

    clCreateImage: Some(image::create_plain),
    clCreateImageWithProperties: Some(image::create_with_properties),
    clCreateImage2D: Some(image::create_2d),
    clCreateImage3D: Some(image::create_3d),
    clGetImageInfo: Some(image::get_info),
    clEnqueueReadImage: Some(image_transfer::read),
    clEnqueueWriteImage: Some(image_transfer::write),
    clEnqueueCopyImage: Some(image_transfer::copy),
    clEnqueueCopyImageToBuffer: Some(image_transfer::copy_to_buffer),
    clEnqueueCopyBufferToImage: Some(image_transfer::copy_from_buffer),
    clEnqueueFillImage: Some(image_transfer::fill),
    clEnqueueMapImage: Some(image_transfer::map),
    clCreateSampler: Some(sampler::create_plain),
    clCreateSamplerWithProperties: Some(sampler::create_with_properties),
    clRetainSampler: counting!(retain, Sampler, clRetainSampler),
    clReleaseSampler: counting!(release, Sampler, clReleaseSampler),
    clGetSamplerInfo: Some(sampler::get_info),

    clSetCommandQueueProperty: refuse!(clSetCommandQueueProperty(Queue, A, B, C), CHANGING_QUEUES),
    clEnqueueNativeKernel: refuse!(clEnqueueNativeKernel(Queue, A, B, C, D, E, F, G, H, I), NATIVE_KERNELS),
    clCreateFromGLBuffer: refuse_to_create!(clCreateFromGLBuffer(Context, A, B), OPENGL),
    clCreateFromGLTexture2D: refuse_to_create!(clCreateFromGLTexture2D(Context, A, B, C, D), OPENGL),
    clCreateFromGLTexture3D: refuse_to_create!(clCreateFromGLTexture3D(Context, A, B, C, D), OPENGL),
    clCreateFromGLRenderbuffer: refuse_to_create!(clCreateFromGLRenderbuffer(Context, A, B), OPENGL),
    clGetGLObjectInfo: refuse!(clGetGLObjectInfo(Buffer, A, B), NOT_FROM_GL),
    clGetGLTextureInfo: refuse!(clGetGLTextureInfo(Buffer, A, B, C, D), NOT_FROM_GL),
    clEnqueueAcquireGLObjects: refuse!(clEnqueueAcquireGLObjects(Queue, A, B, C, D, E), OPENGL),
    clEnqueueReleaseGLObjects: refuse!(clEnqueueReleaseGLObjects(Queue, A, B, C, D, E), OPENGL),
    clGetGLContextInfoKHR: refuse_outright!(clGetGLContextInfoKHR(A, B, C, D, E), SHARING),
    clGetDeviceIDsFromD3D10KHR: refuse!(clGetDeviceIDsFromD3D10KHR(Platform, A, B, C, D, E, F), SHARING),
    clCreateFromD3D10BufferKHR: refuse_to_create!(clCreateFromD3D10BufferKHR(Context, A, B), SHARING),
    clCreateFromD3D10Texture2DKHR: refuse_to_create!(clCreateFromD3D10Texture2DKHR(Context, A, B, C), SHARING),
    clCreateFromD3D10Texture3DKHR: refuse_to_create!(clCreateFromD3D10Texture3DKHR(Context, A, B, C), SHARING),
    clEnqueueAcquireD3D10ObjectsKHR: refuse!(clEnqueueAcquireD3D10ObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clEnqueueReleaseD3D10ObjectsKHR: refuse!(clEnqueueReleaseD3D10ObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clCreateSubDevicesEXT: refuse!(clCreateSubDevicesEXT(Device, A, B, C, D), SUB_DEVICES),
    clCreateEventFromGLsyncKHR: refuse_to_create!(clCreateEventFromGLsyncKHR(Context, A), OPENGL),
    clCreateSubDevices: refuse!(clCreateSubDevices(Device, A, B, C, D), SUB_DEVICES),
    clCreateFromGLTexture: refuse_to_create!(clCreateFromGLTexture(Context, A, B, C, D), OPENGL),
    clGetDeviceIDsFromD3D11KHR: refuse!(clGetDeviceIDsFromD3D11KHR(Platform, A, B, C, D, E, F), SHARING),
    clCreateFromD3D11BufferKHR: refuse_to_create!(clCreateFromD3D11BufferKHR(Context, A, B), SHARING),
    clCreateFromD3D11Texture2DKHR: refuse_to_create!(clCreateFromD3D11Texture2DKHR(Context, A, B, C), SHARING),
    clCreateFromD3D11Texture3DKHR: refuse_to_create!(clCreateFromD3D11Texture3DKHR(Context, A, B, C), SHARING),
    clCreateFromDX9MediaSurfaceKHR: refuse_to_create!(clCreateFromDX9MediaSurfaceKHR(Context, A, B, C, D), SHARING),
    clEnqueueAcquireD3D11ObjectsKHR: refuse!(clEnqueueAcquireD3D11ObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clEnqueueReleaseD3D11ObjectsKHR: refuse!(clEnqueueReleaseD3D11ObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clGetDeviceIDsFromDX9MediaAdapterKHR: refuse!(clGetDeviceIDsFromDX9MediaAdapterKHR(Platform, A, B, C, D, E, F, G), SHARING),
    clEnqueueAcquireDX9MediaSurfacesKHR: refuse!(clEnqueueAcquireDX9MediaSurfacesKHR(Queue, A, B, C, D, E), SHARING),
    clEnqueueReleaseDX9MediaSurfacesKHR: refuse!(clEnqueueReleaseDX9MediaSurfacesKHR(Queue, A, B, C, D, E), SHARING),
    clCreateFromEGLImageKHR: refuse_to_create!(clCreateFromEGLImageKHR(Context, A, B, C, D), SHARING),
    clEnqueueAcquireEGLObjectsKHR: refuse!(clEnqueueAcquireEGLObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clEnqueueReleaseEGLObjectsKHR: refuse!(clEnqueueReleaseEGLObjectsKHR(Queue, A, B, C, D, E), SHARING),
    clCreateEventFromEGLSyncKHR: refuse_to_create!(clCreateEventFromEGLSyncKHR(Context, A, B), SHARING),
    clCreatePipe: refuse_to_create!(clCreatePipe(Context, A, B, C, D), PIPES),
    clGetPipeInfo: refuse!(clGetPipeInfo(Buffer, A, B, C, D), NOT_A_PIPE),
    clGetKernelSubGroupInfoKHR: refuse!(clGetKernelSubGroupInfoKHR(Kernel, A, B, C, D, E, F, G), SUB_GROUPS),
    clSetDefaultDeviceCommandQueue: refuse!(clSetDefaultDeviceCommandQueue(Context, A, B), DEVICE_QUEUES),
    clSetProgramReleaseCallback: refuse!(clSetProgramReleaseCallback(Program, A, B), PROGRAM_DESTRUCTORS),
    clGetKernelSuggestedLocalWorkSize: refuse!(clGetKernelSuggestedLocalWorkSize(Queue, A, B, C, D, E), SUGGESTED_SIZES),
};
