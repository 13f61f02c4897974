//! Coarse-grained shared virtual memory.

use std::ffi::c_void;
use std::sync::Arc;

use almacl_device::Placement;
use opencl_sys as cl;

use super::enqueue::Submission;
use super::entry::{self, create, status};
use super::pointers::{self, UserData, required};
use super::transfer::{host_block, pattern_of};
use crate::runtime::handle::{self, Raw};
use crate::runtime::{Block, Context, Error, Kernel, Queue, Result, Task, TaskBuilder, ensure};

type FreeCallback = Option<unsafe extern "C" fn(Raw, cl::cl_uint, *mut *mut c_void, *mut c_void)>;

pub(super) extern "C" fn allocate(
    context: Raw,
    flags: cl::cl_svm_mem_flags,
    size: usize,
    alignment: cl::cl_uint,
) -> *mut c_void {
    let body = || {
        let context = handle::find::<Context>(context)?;
        Ok(context.svm.allocate(flags, size as u64, alignment.into())?.cast())
    };
    // SAFETY: there is no place for the status.
    unsafe { create("clSVMAlloc", context, std::ptr::null_mut(), body) }
}

pub(super) extern "C" fn free(context: Raw, address: *mut c_void) {
    entry::count("clSVMFree", context, || {
        handle::find::<Context>(context)?.svm.free(address.addr())
    });
}

pub(super) extern "C" fn set_argument(
    kernel: Raw,
    index: cl::cl_uint,
    address: *const c_void,
) -> cl::cl_int {
    status("clSetKernelArgSVMPointer", kernel, || {
        handle::find::<Kernel>(kernel)?.set_pointer(index, address.addr())
    })
}

pub(super) unsafe extern "C" fn set_exec_info(
    kernel: Raw,
    name: cl::cl_kernel_exec_info,
    size: usize,
    value: *const c_void,
) -> cl::cl_int {
    // SAFETY: the contract.
    let value = unsafe { pointers::array(value.cast::<u8>(), size) };
    status("clSetKernelExecInfo", kernel, || {
        let kernel = handle::find::<Kernel>(kernel)?;
        kernel.program.context.svm.check_supported()?;
        let value = if size == 0 { &[] } else { required(value, "the value")? };
        match name {
            cl::CL_KERNEL_EXEC_INFO_SVM_PTRS => {
                let (addresses, rest) = value.as_chunks();
                ensure!(
                    rest.is_empty(),
                    cl::CL_INVALID_VALUE,
                    "{size} bytes are no list of pointers"
                );
                kernel.list_pointers(addresses.iter().copied().map(usize::from_ne_bytes))
            }
            cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => {
                ensure!(
                    size == size_of::<cl::cl_bool>(),
                    cl::CL_INVALID_VALUE,
                    "{size} bytes are no cl_bool"
                );
                ensure!(
                    value.iter().all(|&byte| byte == 0),
                    cl::CL_INVALID_OPERATION,
                    "shared virtual memory is only coarse-grained"
                );
                Ok(())
            }
            _ => Err(Error::new(
                cl::CL_INVALID_VALUE,
                format!("{name:#x} is not a kind of execution information"),
            )),
        }
    })
}

pub(super) unsafe extern "C" fn enqueue_free(
    queue: Raw,
    count: cl::cl_uint,
    addresses: *mut *mut c_void,
    callback: FreeCallback,
    user_data: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (submission, addresses) = unsafe {
        (
            Submission::new(queue, wait_count, wait_list, event),
            pointers::array(addresses, count as usize),
        )
    };
    submission.call("clEnqueueSVMFree", cl::CL_COMMAND_SVM_FREE, |_| {
        let queue = handle::find::<Queue>(queue)?;
        check_device(&queue)?;
        ensure!(
            addresses.is_some() == (count > 0),
            cl::CL_INVALID_VALUE,
            "the list must be null exactly when its count is 0, and the count is {count}"
        );
        let addresses =
            Vec::from_iter(addresses.unwrap_or_default().iter().map(|&it| UserData::new(it)));
        let Some(callback) = callback else { return free_task(queue.context.clone(), addresses) };
        let user_data = UserData::new(user_data);
        Task::on_host(move || {
            let mut addresses = Vec::from_iter(addresses.iter().map(|address| address.get()));
            // SAFETY: the contract.
            unsafe { callback(handle::of(&queue), count, addresses.as_mut_ptr(), user_data.get()) };
        })
    })
}

fn free_task(context: Arc<Context>, addresses: Vec<UserData>) -> Result<Arc<Task>> {
    addresses.iter().try_for_each(|address| context.svm.check_is_start(address.get().addr()))?;
    Task::on_host(move || {
        for address in &addresses {
            if let Err(error) = context.svm.free(address.get().addr()) {
                log::warn!("clEnqueueSVMFree: {}", error.message);
            }
        }
    })
}

pub(super) unsafe extern "C" fn copy(
    queue: Raw,
    blocking: cl::cl_bool,
    target: *mut c_void,
    source: *const c_void,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).blocking(blocking).call(
            "clEnqueueSVMMemcpy",
            cl::CL_COMMAND_SVM_MEMCPY,
            |queue| copy_task(queue, target, source, size),
        )
    }
}

/// Either end may be ordinary host memory.
///
/// # Safety
/// Such an end is null, or has `size` bytes that are the command's until it ends.
pub(super) unsafe fn copy_task(
    queue: &Queue,
    target: *mut c_void,
    source: *const c_void,
    size: usize,
) -> Result<Arc<Task>> {
    check_device(queue)?;
    let extent = [size as u64, 1, 1];
    let shared = |address| Some(Block::of_shared(queue.context.svm.try_find(address)?, queue));
    // SAFETY: the caller's promise. The source is only read.
    let on_host =
        |start: *const c_void| unsafe { host_block(start.cast_mut(), Placement::at(0), extent) };
    let builder = TaskBuilder::new(queue);
    match (shared(source.addr()), shared(target.addr())) {
        (Some(from), Some(to)) => builder.copy(from, to, extent),
        (Some(from), None) => builder.read(from, on_host(target)?, extent),
        (None, Some(to)) => builder.write(on_host(source)?, to, extent),
        (None, None) => {
            let ((from, _), (to, _)) = (on_host(source)?, on_host(target)?);
            ensure!(
                source.addr().abs_diff(target.addr()) >= size,
                cl::CL_MEM_COPY_OVERLAP,
                "the source and the destination overlap"
            );
            Task::on_host(move || to.view_mut(0..to.size()).copy_from(from.view(0..from.size())))
        }
    }
}

pub(super) unsafe extern "C" fn fill(
    queue: Raw,
    address: *mut c_void,
    pattern: *const c_void,
    pattern_size: usize,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    unsafe {
        Submission::new(queue, wait_count, wait_list, event).call(
            "clEnqueueSVMMemFill",
            cl::CL_COMMAND_SVM_MEMFILL,
            |queue| fill_task(queue, address, (pattern, pattern_size), size),
        )
    }
}

/// # Safety
/// The pattern is null or has its size.
pub(super) unsafe fn fill_task(
    queue: &Queue,
    address: *mut c_void,
    pattern: (*const c_void, usize),
    size: usize,
) -> Result<Arc<Task>> {
    check_device(queue)?;
    let Block { buffer, placement } =
        Block::of_shared(queue.context.svm.find(address.addr())?, queue);
    // SAFETY: the caller's promise.
    let pattern = unsafe { pattern_of(pattern) }?;
    TaskBuilder::new(queue).fill(buffer, placement.offset, size as u64, pattern)
}

pub(super) unsafe extern "C" fn map(
    queue: Raw,
    blocking: cl::cl_bool,
    flags: cl::cl_map_flags,
    address: *mut c_void,
    size: usize,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission =
        unsafe { Submission::new(queue, wait_count, wait_list, event) }.blocking(blocking);
    status("clEnqueueSVMMap", queue, || {
        let mut mapped = None;
        let outcome = submission.submit(cl::CL_COMMAND_SVM_MAP, |queue| {
            check_device(queue)?;
            let pointer = queue.context.svm.find(address.addr())?;
            let task = TaskBuilder::new(queue).map_shared(&pointer, flags, size as u64)?;
            mapped = Some(pointer);
            Ok(task)
        });
        // The application will not unmap what it has failed to map.
        if let (Err(_), Some(pointer)) = (&outcome, mapped) {
            pointer.remove_map()?;
        }
        outcome
    })
}

pub(super) unsafe extern "C" fn unmap(
    queue: Raw,
    address: *mut c_void,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let submission = unsafe { Submission::new(queue, wait_count, wait_list, event) };
    submission.call("clEnqueueSVMUnmap", cl::CL_COMMAND_SVM_UNMAP, |queue| {
        check_device(queue)?;
        TaskBuilder::new(queue).unmap_shared(queue.context.svm.find(address.addr())?)
    })
}

pub(super) unsafe extern "C" fn migrate(
    queue: Raw,
    count: cl::cl_uint,
    addresses: *mut *const c_void,
    sizes: *const usize,
    flags: cl::cl_mem_migration_flags,
    wait_count: cl::cl_uint,
    wait_list: *const Raw,
    event: *mut Raw,
) -> cl::cl_int {
    // SAFETY: the contract.
    let (submission, addresses, sizes) = unsafe {
        (
            Submission::new(queue, wait_count, wait_list, event),
            pointers::array(addresses, count as usize).unwrap_or_default(),
            pointers::array(sizes, count as usize),
        )
    };
    submission.call("clEnqueueSVMMigrateMem", cl::CL_COMMAND_SVM_MIGRATE_MEM, |queue| {
        check_device(queue)?;
        ensure!(
            !addresses.is_empty(),
            cl::CL_INVALID_VALUE,
            "the list of pointers is empty or null"
        );
        let mut ranges = Vec::new();
        for (index, address) in addresses.iter().enumerate() {
            let size = sizes.map_or(0, |sizes| sizes[index]);
            ranges.push((queue.context.svm.find(address.addr())?, size as u64));
        }
        TaskBuilder::new(queue).migrate_shared(ranges, flags)
    })
}

fn check_device(queue: &Queue) -> Result<()> {
    ensure!(
        queue.device().backend.svm_support().is_some(),
        cl::CL_INVALID_OPERATION,
        "the queue's device has no shared virtual memory"
    );
    Ok(())
}
