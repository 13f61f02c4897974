//! A built-in kernel's arguments, and the launches made from them.

use std::sync::{Arc, Weak};

use almacl_device::{Launch, MemoryId};
use almacl_host::sync::Mutex;
use almacl_kernels::{self as kernels, Access, Argument, Binding, Description, Few, Operand, Plan};
use opencl_sys as cl;

use crate::runtime::residency::Holder;
use crate::runtime::task::Work;
use crate::runtime::task::{Effect, Use, UseList};
use crate::runtime::{Buffer, Error, Queue, Result, Task};

pub struct BuiltIn {
    /// The name that it was created by.
    name: String,
    built_in: Arc<kernels::Kernel>,
    state: Mutex<State>,
}

struct State {
    settings: Vec<Setting>,
    /// The last launch, until an argument changes.
    last: Option<Prepared>,
    /// Whether the devices have been told to get the kernel's image.
    is_expected: bool,
}

struct Prepared {
    device_index: usize,
    global: Few<u64>,
    offset: Few<u64>,
    launch: Arc<dyn Launch>,
    plan: Plan<MemoryId>,
    /// Alive while such a launch is pending.
    uses: Weak<UseList>,
}

#[derive(Clone)]
pub enum Setting {
    Unset,
    /// OpenCL forbids a kernel to keep its arguments alive.
    Buffer(Weak<Buffer>),
    Scalar(u64),
}

impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Buffer(ours), Self::Buffer(theirs)) => ours.ptr_eq(theirs),
            (Self::Scalar(ours), Self::Scalar(theirs)) => ours == theirs,
            (ours, theirs) => matches!((ours, theirs), (Self::Unset, Self::Unset)),
        }
    }
}

impl BuiltIn {
    pub(super) fn new(name: &str, built_in: Arc<kernels::Kernel>) -> Self {
        let settings = vec![Setting::Unset; built_in.description.arguments.len()];
        Self {
            name: name.to_owned(),
            built_in,
            state: Mutex::new(State { settings, last: None, is_expected: false }),
        }
    }

    pub(super) fn copy_settings(&self, original: &Self) {
        self.state.lock().settings.clone_from(&original.state.lock().settings);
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

    pub fn set(&self, kernel: &super::Kernel, index: u32, setting: Setting) -> Result<()> {
        let argument = self.argument(index)?;
        if let Setting::Scalar(value) = setting {
            argument.check_value(value).map_err(|refusal| Error::refused(&self.name, &refusal))?;
        }
        let mut state = self.state.lock();
        if state.settings[index as usize] != setting {
            (state.settings[index as usize], state.last) = (setting, None);
        }
        if !std::mem::replace(&mut state.is_expected, true) {
            drop(state);
            for device in &kernel.program.devices {
                if let Some(built_ins) = device.backend.built_in_kernels() {
                    built_ins.prefetch(&self.built_in);
                }
            }
        }
        Ok(())
    }

    /// A launch with the arguments as they are now. `offset` is empty or as long as `global`.
    pub(super) fn launch(&self, queue: &Queue, global: &[u64], offset: &[u64]) -> Result<Task> {
        // Declared first, so that no buffer's last reference is dropped under the lock.
        let (mut buffers, mut state) = (Few::new(), self.state.lock());
        let (State { settings, last, .. }, device_index) = (&mut *state, queue.device_index);
        last.take_if(|last| {
            last.device_index != device_index
                || !last.global.iter().eq(global)
                || !last.offset.iter().eq(offset)
        });
        if let Some(last) = last
            && let Some(uses) = last.uses.upgrade()
        {
            return Ok(Task { work: Some(Work::Launch(last.launch.clone())), uses });
        }
        self.hold_buffers(settings, &mut buffers)?;
        let last = match last {
            Some(last) => last,
            None if global.contains(&0) => return Ok(Task::default()),
            None => {
                let plan = self.plan(settings, &buffers, device_index, [global, offset])?;
                let launch =
                    queue.device().built_ins()?.admit(self.built_in.clone(), plan.clone())?;
                let (global, offset) = (Few::from_slice(global), Few::from_slice(offset));
                last.insert(Prepared {
                    device_index,
                    global,
                    offset,
                    launch,
                    plan,
                    uses: Weak::new(),
                })
            }
        };
        let (mut uses, mut buffers) = (UseList::new(), buffers.drain(..));
        for operand in &last.plan.operands {
            if let Operand::Bytes { range, access, .. } = operand
                && let Some(buffer) = buffers.next()
            {
                let effect = if *access == Access::Read { Effect::Read } else { Effect::Overwrite };
                uses.push(Use {
                    buffer,
                    holder: Holder::Device(device_index),
                    range: range.clone(),
                    effect,
                });
            }
        }
        let uses = Arc::new(uses);
        last.uses = Arc::downgrade(&uses);
        Ok(Task { work: Some(Work::Launch(last.launch.clone())), uses })
    }

    fn hold_buffers(&self, settings: &[Setting], buffers: &mut Few<Arc<Buffer>>) -> Result<()> {
        for (argument, setting) in self.description().arguments.iter().zip(settings) {
            let missing = |why| {
                Error::new(
                    cl::CL_INVALID_KERNEL_ARGS,
                    format!("the argument `{}` of {} {why}", argument.name, self.name),
                )
            };
            match setting {
                Setting::Unset => return Err(missing("is not set, or is a null buffer")),
                Setting::Scalar(_) => {}
                Setting::Buffer(buffer) => buffers.push(
                    buffer
                        .upgrade()
                        .ok_or_else(|| missing("is a buffer that has been released"))?,
                ),
            }
        }
        Ok(())
    }

    fn plan(
        &self,
        settings: &[Setting],
        buffers: &[Arc<Buffer>],
        device_index: usize,
        [global, offset]: [&[u64]; 2],
    ) -> Result<Plan<MemoryId>> {
        let (mut bindings, mut buffers) = (Few::new(), buffers.iter());
        for setting in settings {
            bindings.extend(match setting {
                Setting::Scalar(value) => Some(Binding::Scalar(*value)),
                _ => buffers.next().map(|buffer| Binding::Buffer {
                    storage: buffer.storage.on_device(device_index),
                    window: buffer.window.clone(),
                }),
            });
        }
        self.description()
            .plan(global, offset, &bindings)
            .map_err(|refusal| Error::refused(&self.name, &refusal))
    }
}
