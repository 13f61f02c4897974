//! The arguments of a kernel that companions have compiled, and the launches made from them.

use std::ffi::CString;
use std::sync::{Arc, Weak};

use almaif::wire::bits;
use opencl_sys as cl;
use parking_lot::Mutex;

use crate::companion::{self, Argument, Parameter, Range};
use crate::runtime::handle;
use crate::runtime::residency::Holder;
use crate::runtime::task::{Effect, Use, UseList};
use crate::runtime::{Buffer, Context, Error, Program, Queue, Result, Task, ensure};

pub struct Compiled {
    /// For each of its program's devices. At least one has it.
    copies: Vec<Option<Arc<companion::Kernel>>>,
    first: Arc<companion::Kernel>,
    settings: Mutex<Vec<Option<Setting>>>,
}

#[derive(Clone)]
enum Setting {
    /// OpenCL forbids a kernel to keep its arguments alive.
    Buffer(Weak<Buffer>),
    Plain(Argument),
}

impl Compiled {
    pub(super) fn new(program: &Program, name: &str) -> Result<Self> {
        let name = CString::new(name).unwrap_or_default();
        let make = |own: Option<&companion::Program>| {
            own.map(|own| companion::Kernel::new(own, &name)).transpose()
        };
        let copies = program.executables().map(make).collect::<companion::Result<Vec<_>>>()?;
        let first = copies.iter().flatten().next().cloned().ok_or_else(|| program.not_built())?;
        Ok(Self { settings: Mutex::new(vec![None; first.parameters.len()]), copies, first })
    }

    pub(super) fn copy_settings(&self, original: &Self) -> Result<()> {
        let settings = original.settings.lock().clone();
        for (setting, index) in settings.iter().zip(0..) {
            if let Some(Setting::Plain(argument)) = setting {
                self.check(index, argument)?;
            }
        }
        *self.settings.lock() = settings;
        Ok(())
    }

    /// For the queries whose answer is the same on every device.
    pub fn first(&self) -> &companion::Kernel {
        &self.first
    }

    /// By the device's index in the program.
    pub fn on(&self, device: usize) -> Result<&Arc<companion::Kernel>> {
        let unbuilt = || {
            Error::new(
                cl::CL_INVALID_PROGRAM_EXECUTABLE,
                "the kernel's program has not been built for that device; a board runs only built-in kernels",
            )
        };
        self.copies[device].as_ref().ok_or_else(unbuilt)
    }

    /// `value` is `None` for a null pointer.
    pub fn set(
        &self,
        context: &Arc<Context>,
        index: u32,
        size: usize,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let (count, is_a_pointer) = (self.first.parameters.len(), size == size_of::<handle::Raw>());
        ensure!(
            (index as usize) < count,
            cl::CL_INVALID_ARG_INDEX,
            "the kernel has {count} arguments, so there is none with index {index}"
        );
        let named = || {
            handle::find::<Buffer>(std::ptr::without_provenance_mut(value.map_or(0, bits) as usize))
        };
        let buffer = match self.first.parameters[index as usize] {
            Parameter::Buffer { .. }
                if is_a_pointer && value.is_some_and(|value| bits(value) != 0) =>
            {
                Some(named()?)
            }
            // No number that a program computes is the address of a live buffer's handle.
            Parameter::Unknown if is_a_pointer => named().ok(),
            _ => None,
        };
        let setting = match buffer {
            Some(buffer) => {
                ensure!(
                    Arc::ptr_eq(&buffer.context, context),
                    cl::CL_INVALID_MEM_OBJECT,
                    "the buffer belongs to another context"
                );
                Setting::Buffer(Arc::downgrade(&buffer))
            }
            None => {
                let argument =
                    value.map_or(Argument::Room(size), |value| Argument::Bytes(value.into()));
                self.check(index, &argument)?;
                Setting::Plain(argument)
            }
        };
        self.settings.lock()[index as usize] = Some(setting);
        Ok(())
    }

    pub(super) fn launch(
        &self,
        queue: &Queue,
        (name, device): (&str, usize),
        range: Range,
    ) -> Result<Task> {
        let (kernel, mut uses, mut arguments) = (self.on(device)?, UseList::new(), Vec::new());
        for (index, setting) in self.settings.lock().iter().enumerate() {
            let missing = |why| {
                Error::new(cl::CL_INVALID_KERNEL_ARGS, format!("argument {index} of {name} {why}"))
            };
            let buffer = match setting.as_ref().ok_or_else(|| missing("is not set"))? {
                Setting::Buffer(buffer) => {
                    buffer.upgrade().ok_or_else(|| missing("is a buffer that has been released"))?
                }
                Setting::Plain(argument) => {
                    arguments.push(argument.clone());
                    continue;
                }
            };
            let is_only_read = buffer.flags & cl::CL_MEM_READ_ONLY != 0
                || kernel.parameters[index] == Parameter::Buffer { is_constant: true };
            let (range, effect) =
                (buffer.window.clone(), if is_only_read { Effect::Read } else { Effect::Modify });
            arguments.push(Argument::Buffer(
                buffer.storage.on_device(queue.device_index),
                buffer.parent.as_ref().map(|_| range.clone()),
            ));
            uses.push(Use { buffer, holder: Holder::Device(queue.device_index), range, effect });
        }
        if range.global.contains(&0) {
            return Ok(Task::default());
        }
        Ok(Task {
            work: Some(crate::runtime::task::Work::Launch(kernel.launch(arguments, range)?)),
            uses: uses.into(),
        })
    }

    fn check(&self, index: u32, argument: &Argument) -> Result<()> {
        Ok(self.copies.iter().flatten().try_for_each(|copy| copy.check(index, argument))?)
    }
}
