//! A kernel of the other driver's. Its arguments are kept here, since a launch may go long after its call.

use std::ffi::CStr;
use std::ptr::{from_ref, null, null_mut};
use std::sync::Arc;

use almacl_device::{Command, Fault, Launch, MemoryId};
use almaif::wire::bits;
use opencl_sys as cl;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::driver::{
    OwnEvent, OwnKernel, OwnMemory, OwnQueue, Refusal, Result, check, create, query,
};
use super::engine::{Engine, Work};
use super::{Companion, Program};

pub struct Kernel {
    companion: Arc<Companion>,
    /// Held from setting the arguments until the launch has taken them.
    own: Mutex<OwnKernel>,
    pub parameters: Vec<Parameter>,
    most_items: u64,
    most_sides: Vec<u64>,
    /// Zeros if it takes any.
    required_sides: Vec<u64>,
    needs_whole_groups: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Buffer {
        is_constant: bool,
    },
    Other,
    /// The driver does not say, as some do not for a binary.
    Unknown,
}

#[derive(Clone)]
pub enum Argument {
    /// A memory, and the part of it if it is not all.
    Buffer(MemoryId, Option<std::ops::Range<u64>>),
    Bytes(SmallVec<[u8; 16]>),
    /// Local memory of this size, or a null buffer.
    Room(usize),
}

/// A launch's sizes. `offset` and `local` are empty, or as long as `global`.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub offset: &'a [u64],
    pub global: &'a [u64],
    pub local: &'a [u64],
}

pub(super) struct Run {
    kernel: Arc<Kernel>,
    arguments: Vec<Argument>,
    sizes: [SmallVec<[usize; 3]>; 3],
    /// Its sub-buffers, which not every driver keeps for a launch.
    parts: Mutex<Vec<OwnMemory>>,
}

fn sizes_in(answer: Result<Vec<u8>>) -> Result<Vec<u64>> {
    Ok(answer?.chunks(size_of::<usize>()).map(bits).collect())
}

impl Kernel {
    pub fn new(program: &Program, name: &CStr) -> Result<Arc<Self>> {
        let (companion, driver) = (program.companion.clone(), &program.own.0);
        // SAFETY: the program is alive, and the name is a string.
        let own = OwnKernel(driver.clone(), unsafe {
            create!(driver, clCreateKernel(program.own.1, name.as_ptr()))
        }?);
        let (parameters, most_items, required_sides) = Default::default();
        let mut kernel = Self {
            most_sides: sizes_in(companion.query(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES))?,
            needs_whole_groups: program.is_in_opencl_c_1()
                || (driver.version[0] != 2
                    && companion.number(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) == 0),
            own: Mutex::new(own),
            companion,
            parameters,
            most_items,
            required_sides,
        };
        kernel.most_items = bits(&kernel.query_group(cl::CL_KERNEL_WORK_GROUP_SIZE)?);
        kernel.required_sides =
            sizes_in(kernel.query_group(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE))?;
        kernel.parameters = (0..bits(&kernel.query(cl::CL_KERNEL_NUM_ARGS)?) as u32)
            .map(|index| kernel.parameter(index))
            .collect();
        Ok(kernel.into())
    }

    fn parameter(&self, index: u32) -> Parameter {
        let number = |query| self.query_argument(index, query).map(|answer| bits(&answer));
        let is_constant = number(cl::CL_KERNEL_ARG_TYPE_QUALIFIER)
            .is_ok_and(|bits| bits & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) != 0);
        match number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER).map(|space| space as u32) {
            Ok(cl::CL_KERNEL_ARG_ADDRESS_GLOBAL) => Parameter::Buffer { is_constant },
            Ok(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT) => Parameter::Buffer { is_constant: true },
            Ok(_) => Parameter::Other,
            Err(_) => Parameter::Unknown,
        }
    }

    pub fn query(&self, query: u32) -> Result<Vec<u8>> {
        let own = self.own.lock();
        // SAFETY: the kernel is alive.
        unsafe { query!(own.0, clGetKernelInfo(own.1, query)) }
    }

    pub fn query_argument(&self, index: u32, query: u32) -> Result<Vec<u8>> {
        let own = self.own.lock();
        // SAFETY: the kernel is alive.
        unsafe { query!(own.0, clGetKernelArgInfo(own.1, index, query)) }
    }

    pub fn query_group(&self, query: u32) -> Result<Vec<u8>> {
        let own = self.own.lock();
        // SAFETY: the kernel is alive, and is the device's.
        unsafe { query!(own.0, clGetKernelWorkGroupInfo(own.1, self.companion.raw(), query)) }
    }

    /// The answer's size depends on the `room` for it.
    pub fn query_sub_group(&self, query: u32, input: &[u8], room: usize) -> Result<Vec<u8>> {
        let (own, mut answer, mut size) = (self.own.lock(), vec![0_u8; room], 0);
        own.0.require([2, 1], "clGetKernelSubGroupInfo")?;
        let (given, value) = (
            if input.is_empty() { null() } else { input.as_ptr().cast() },
            answer.as_mut_ptr().cast(),
        );
        // SAFETY: the table has the entry, and both pointers come with their slices' lengths.
        unsafe {
            check!(
                own.0,
                clGetKernelSubGroupInfo(
                    own.1,
                    self.companion.raw(),
                    query,
                    input.len(),
                    given,
                    room,
                    value,
                    &raw mut size
                )
            )
        }?;
        answer.truncate(size);
        Ok(answer)
    }

    /// Lets the driver refuse an argument now, as it would without us. A buffer is checked at its launch.
    pub fn check(&self, index: u32, argument: &Argument) -> Result<()> {
        match argument {
            Argument::Buffer(..) => Ok(()),
            _ => set(&self.own.lock(), index, argument, None),
        }
    }

    /// The refusals are those that the driver would give, were the launch to go at once.
    pub fn launch(
        self: &Arc<Self>,
        arguments: Vec<Argument>,
        range: Range,
    ) -> Result<Arc<dyn Launch>> {
        let (Range { offset, global, local }, refuse) =
            (range, |code| Err(Refusal { call: "clEnqueueNDRangeKernel", code }));
        let padded = local.iter().copied().chain([1; 3]);
        let is_as_required = self.required_sides[0] == 0
            || local.is_empty()
            || self.required_sides.iter().zip(padded).all(|(&wanted, side)| wanted == side);
        let is_whole = global.iter().zip(local).all(|(&all, &side)| {
            side > 0 && (!self.needs_whole_groups || all.is_multiple_of(side))
        });
        if local.iter().zip(&self.most_sides).any(|(side, most)| side > most) {
            return refuse(cl::CL_INVALID_WORK_ITEM_SIZE);
        } else if local.iter().product::<u64>() > self.most_items || !is_as_required || !is_whole {
            return refuse(cl::CL_INVALID_WORK_GROUP_SIZE);
        } else if global
            .iter()
            .zip(offset)
            .any(|(&all, &first)| (all as usize).checked_add(first as usize).is_none())
        {
            return refuse(cl::CL_INVALID_GLOBAL_OFFSET);
        }
        let sizes =
            [offset, global, local].map(|sizes| sizes.iter().map(|&size| size as usize).collect());
        Ok(Arc::new(Prepared(
            self.companion.engine()?.clone(),
            Arc::new(Run { kernel: self.clone(), arguments, sizes, parts: Mutex::default() }),
        )))
    }
}

struct Prepared(Arc<Engine>, Arc<Run>);

impl Launch for Prepared {
    fn submit(&self, command: Command<()>) {
        self.0.post(command.map_work(|()| Work::Launch(self.1.clone())));
    }
}

fn set(
    kernel: &OwnKernel,
    index: u32,
    argument: &Argument,
    memory: Option<&OwnMemory>,
) -> Result<()> {
    let (size, value) = match (argument, memory) {
        (Argument::Bytes(bytes), _) => (bytes.len(), bytes.as_ptr().cast()),
        (Argument::Room(size), _) => (*size, null()),
        (Argument::Buffer(..), memory) => {
            (size_of::<cl::cl_mem>(), memory.map_or(null(), |memory| from_ref(&memory.1).cast()))
        }
    };
    // SAFETY: the kernel is alive, and the value is null or has that size.
    unsafe { check!(kernel.0, clSetKernelArg(kernel.1, index, size, value)) }
}

impl Run {
    pub(super) fn issue(
        &self,
        engine: &Engine,
        OwnQueue(driver, queue): &OwnQueue,
    ) -> std::result::Result<OwnEvent, Fault> {
        let (kernel, mut parts) = (self.kernel.own.lock(), Vec::new());
        for (argument, index) in self.arguments.iter().zip(0..) {
            let Argument::Buffer(id, part) = argument else {
                set(&kernel, index, argument, None)?;
                continue;
            };
            let (whole, _) = engine.memory(*id)?;
            let memory = match part {
                None => &*whole,
                Some(part) => {
                    let region = cl::cl_buffer_region {
                        origin: part.start as usize,
                        size: (part.end - part.start) as usize,
                    };
                    // SAFETY: the buffer is alive, and the pointer is to a region.
                    let raw = unsafe {
                        create!(
                            driver,
                            clCreateSubBuffer(
                                whole.1,
                                0,
                                cl::CL_BUFFER_CREATE_TYPE_REGION,
                                from_ref(&region).cast()
                            )
                        )
                    }?;
                    parts.push_mut(OwnMemory(driver.clone(), raw))
                }
            };
            set(&kernel, index, argument, Some(memory))?;
        }
        let [offset, global, local] = self
            .sizes
            .each_ref()
            .map(|sizes| if sizes.is_empty() { null() } else { sizes.as_ptr() });
        let (dimensions, mut event) = (self.sizes[1].len() as u32, null_mut());
        // SAFETY: the objects are alive, and each list is null or has that many sizes.
        unsafe {
            check!(
                driver,
                clEnqueueNDRangeKernel(
                    *queue,
                    kernel.1,
                    dimensions,
                    offset,
                    global,
                    local,
                    0,
                    null(),
                    &raw mut event
                )
            )
        }?;
        *self.parts.lock() = parts;
        Ok(OwnEvent(driver.clone(), event))
    }
}
