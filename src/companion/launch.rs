//! A launch in the other driver's calls.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use almacl_device::{Argument, Fault, HostSpan, NdRange, SvmArguments};
use opencl_sys as cl;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::driver::{OwnEvent, OwnKernel, OwnMemory, OwnQueue, Raw, Result, check};
use super::memories::Memories;

/// A kernel of the other driver's. The lock is held from setting its arguments until a launch has taken them.
pub(super) type SharedKernel = Arc<Mutex<KernelState>>;

pub(super) struct KernelState {
    pub own: OwnKernel,
    /// What each argument is set to, if another launch in the queue at `queue` can use that as it is.
    reusable: Vec<Option<Argument>>,
    queue: usize,
}

/// A launch keeps its own arguments, since it may reach the other driver long after it was enqueued.
pub(super) struct Launch {
    pub kernel: SharedKernel,
    pub range: NdRange,
    pub arguments: SmallVec<[Argument; 4]>,
    pub svm: Option<SvmLaunch>,
}

pub(super) struct SvmLaunch {
    pub arguments: Arc<SvmArguments>,
    /// The allocations that the other driver's kernel was last told of. Not every driver can be told to forget
    /// them, so they stay alive until the next list.
    pub last_listed: Arc<Mutex<Vec<HostSpan>>>,
}

impl KernelState {
    pub(super) fn new(own: OwnKernel, parameter_count: usize) -> Self {
        Self { own, reusable: vec![None; parameter_count], queue: 0 }
    }

    /// `bytes` is `None` for a null pointer, and otherwise has `size` bytes.
    pub(super) fn set_value(
        &mut self,
        index: usize,
        size: usize,
        bytes: Option<&[u8]>,
    ) -> Result<()> {
        self.reusable[index] = None;
        let OwnKernel(driver, kernel) = &self.own;
        let value = bytes.map_or(null(), |bytes| bytes.as_ptr().cast());
        let size = bytes.map_or(size, <[u8]>::len);
        // SAFETY: the kernel is alive, and the value is null or has that size.
        unsafe { check!(driver, clSetKernelArg(*kernel, index as u32, size, value)) }
    }

    fn set_handle(&mut self, index: usize, object: Raw) -> Result<()> {
        let handle = object.expose_provenance().to_ne_bytes();
        self.set_value(index, handle.len(), Some(&handle))
    }

    /// Sets the arguments that differ from the last launch's.
    fn set_arguments(
        &mut self,
        arguments: &[Argument],
        memories: &Memories,
        queue: &OwnQueue,
        temporaries: &mut Vec<OwnMemory>,
    ) -> std::result::Result<(), Fault> {
        // Another queue may have to wait for a memory to be cleared.
        if std::mem::replace(&mut self.queue, queue.1.addr()) != queue.1.addr() {
            self.reusable.fill(None);
        }
        for (index, argument) in arguments.iter().enumerate() {
            if self.reusable[index].as_ref() == Some(argument) {
                continue;
            }
            let temporaries_before = temporaries.len();
            match argument {
                Argument::Bytes(bytes) => self.set_value(index, bytes.len(), Some(bytes))?,
                Argument::Null { size } => self.set_value(index, *size, None)?,
                Argument::Buffer(buffer) => {
                    let memory = memories.get(buffer.memory, queue)?;
                    self.set_handle(index, memory.window(buffer.window.clone(), temporaries)?)?;
                }
                Argument::Image(image) => {
                    self.set_handle(index, memories.image(image, queue, temporaries)?)?;
                }
                Argument::Sampler(settings) => {
                    self.set_handle(index, memories.sampler(settings)?)?
                }
            }
            // A null pointer may stand for one into shared virtual memory, which is set afterwards.
            if temporaries.len() == temporaries_before && !matches!(argument, Argument::Null { .. })
            {
                self.reusable[index] = Some(argument.clone());
            }
        }
        Ok(())
    }
}

impl Launch {
    /// Returns the launch's event, if it `wants_event`. The objects that are made for its arguments are added to `temporaries`.
    pub(super) fn enqueue(
        &self,
        memories: &Memories,
        queue: &OwnQueue,
        temporaries: &mut Vec<OwnMemory>,
        wants_event: bool,
    ) -> std::result::Result<Option<OwnEvent>, Fault> {
        let mut state = self.kernel.lock();
        state.set_arguments(&self.arguments, memories, queue, temporaries)?;
        let kernel = &state.own;
        if let Some(svm) = &self.svm {
            svm.set_on(kernel)?;
        }
        let narrow = |sizes: [u64; 3]| sizes.map(|size| size as usize);
        let (offset, global) = (narrow(self.range.offset), narrow(self.range.global));
        let local = self.range.local.map(narrow);
        // SAFETY: the objects are alive, and each list is null or has three sizes.
        let call = |event| unsafe {
            check!(
                queue.0,
                clEnqueueNDRangeKernel(
                    queue.1,
                    kernel.1,
                    self.range.dimensions as u32,
                    offset.as_ptr(),
                    global.as_ptr(),
                    local.as_ref().map_or(null(), |local| local.as_ptr()),
                    0,
                    null(),
                    event
                )
            )
        };
        Ok(if wants_event {
            Some(queue.enqueue(call)?)
        } else {
            call(null_mut()).map(|()| None)?
        })
    }
}

impl SvmLaunch {
    fn set_on(&self, OwnKernel(driver, kernel): &OwnKernel) -> Result<()> {
        driver.require([2, 0], "clSetKernelArgSVMPointer")?;
        for pointer in &self.arguments.pointers {
            let address = std::ptr::with_exposed_provenance(pointer.address as usize);
            // SAFETY: the table has the entry, the kernel is alive, and the pointer is into this driver's memory.
            unsafe {
                check!(driver, clSetKernelArgSVMPointer(*kernel, pointer.argument as u32, address))
            }?;
        }
        let listed = &self.arguments.listed;
        if !listed.is_empty() {
            let starts = Vec::from_iter(listed.iter().map(|span| span.address(0)));
            let (name, size) = (cl::CL_KERNEL_EXEC_INFO_SVM_PTRS, size_of_val(&starts[..]));
            // SAFETY: as above, and the list has that size.
            unsafe {
                check!(driver, clSetKernelExecInfo(*kernel, name, size, starts.as_ptr().cast()))
            }?;
            self.last_listed.lock().clone_from(listed);
        }
        Ok(())
    }
}
