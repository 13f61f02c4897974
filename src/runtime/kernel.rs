//! Kernel objects: a built-in kernel, its arguments, and the launches made from them.

use std::sync::{Arc, Weak};

use opencl_sys as cl;
use parking_lot::Mutex;

use super::handle::{self, Handle};
use super::task::Effect;
use super::{Buffer, Error, Program, Queue, Result, Task, ensure};
use crate::device::{Launch, Work};
use crate::kernels::{self, Access, Argument, Binding, Description, Operand, Plan};

pub struct Kernel {
    handle: Handle,
    pub program: Arc<Program>,
    /// The name that it was created by.
    pub name: String,
    built_in: Arc<kernels::Kernel>,
    settings: Mutex<Vec<Setting>>,
}

#[derive(Clone)]
pub enum Setting {
    Unset,
    /// OpenCL forbids a kernel to keep its arguments alive.
    Buffer(Weak<Buffer>),
    Scalar(u64),
}

/// Equal to any other buffer with the same storage, which is what overlap depends on.
#[derive(Clone)]
struct SameStorage(Arc<Buffer>);

impl PartialEq for SameStorage {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.storage, &other.0.storage)
    }
}

impl Kernel {
    pub fn new(program: Arc<Program>, name: &str) -> Result<Arc<Self>> {
        let built_in = program.built_in(name)?;
        let settings = Mutex::new(vec![Setting::Unset; built_in.description.arguments.len()]);
        Ok(Arc::new(Self {
            handle: Handle::default(),
            program,
            name: name.to_owned(),
            built_in,
            settings,
        }))
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let copy = Self::new(self.program.clone(), &self.name)?;
        *copy.settings.lock() = self.settings.lock().clone();
        Ok(copy)
    }

    pub fn description(&self) -> &Description {
        &self.built_in.description
    }

    pub fn argument(&self, index: u32) -> Result<&Argument> {
        let arguments = &self.description().arguments;
        arguments.get(index as usize).ok_or_else(|| {
            let message = format!(
                "{} has {} arguments, so there is none with index {index}",
                self.name,
                arguments.len()
            );
            Error::new(cl::CL_INVALID_ARG_INDEX, message)
        })
    }

    pub fn set(&self, index: u32, setting: Setting) -> Result<()> {
        let argument = self.argument(index)?;
        if let Setting::Scalar(value) = setting {
            argument.check_value(value).map_err(|refusal| Error::refused(&self.name, &refusal))?;
        }
        self.settings.lock()[index as usize] = setting;
        Ok(())
    }

    /// A launch with the arguments as they are now. `offset` is empty or as long as `global`.
    pub fn launch(&self, queue: &Queue, global: &[u64], offset: &[u64]) -> Result<Task> {
        queue.context.check_same(&self.program.context, "the kernel")?;
        let is_for_device = self.program.index_of(queue.device()).is_ok();
        ensure!(
            is_for_device,
            cl::CL_INVALID_PROGRAM_EXECUTABLE,
            "the kernel's program was not created for the queue's device"
        );
        let bindings = self.bindings()?;
        let mut task = Task::default();
        if global.contains(&0) {
            return Ok(task);
        }
        let Plan { grid, operands } = self
            .description()
            .plan(global, offset, &bindings)
            .map_err(|refusal| Error::refused(&self.name, &refusal))?;
        let on_device = |operand| match operand {
            Operand::Value(value) => Ok(Operand::Value(value)),
            Operand::Bytes { storage: SameStorage(buffer), range, access } => {
                let effect = if access == Access::Read { Effect::Read } else { Effect::Overwrite };
                Ok(Operand::Bytes {
                    storage: task.use_on_device(queue, buffer, range.clone(), effect)?,
                    range,
                    access,
                })
            }
        };
        let operands = operands.into_iter().map(on_device).collect::<Result<_>>()?;
        let launch = Launch { kernel: self.built_in.clone(), plan: Plan { grid, operands } };
        queue.device().backend.admit(&launch)?;
        task.work = Some(Work::Launch(launch));
        Ok(task)
    }

    fn bindings(&self) -> Result<Vec<Binding<SameStorage>>> {
        let settings = self.settings.lock().clone();
        let bind = |(argument, setting): (&Argument, Setting)| {
            let missing = |why| {
                Error::new(
                    cl::CL_INVALID_KERNEL_ARGS,
                    format!("the argument `{}` of {} {why}", argument.name, self.name),
                )
            };
            match setting {
                Setting::Unset => Err(missing("is not set, or is a null buffer")),
                Setting::Scalar(value) => Ok(Binding::Scalar(value)),
                Setting::Buffer(buffer) => {
                    let buffer = buffer
                        .upgrade()
                        .ok_or_else(|| missing("is a buffer that has been released"))?;
                    Ok(Binding::Buffer {
                        window: buffer.window.clone(),
                        storage: SameStorage(buffer),
                    })
                }
            }
        };
        self.description().arguments.iter().zip(settings).map(bind).collect()
    }
}

handle::object!(Kernel, "kernel", cl::CL_INVALID_KERNEL, |it| Some(it.program.context.clone()));
