//! The traits through which the runtime sees any device, and the commands that it gives them.

mod block;
mod board_state;
mod built_in;
mod capabilities;
mod command;
mod command_id;
mod command_map;
mod completion;
mod device;
mod error;
mod fault;
mod free_space;
mod image;
mod kernel;
mod launch;
mod memory_id;
mod nd_range;
mod notice;
mod pending;
mod program;
mod share;
mod svm;
mod transfer;

pub use almacl_host::{ALIGNMENT, HostSpan};
pub use block::{Extent, Placement, copy_block};
pub use board_state::{BoardState, RegionState};
pub use built_in::BuiltInKernels;
pub use capabilities::{Capabilities, Language};
pub use command::{Command, CompletionSink, Outcome};
pub use command_id::CommandId;
pub use command_map::CommandMap;
pub use completion::{Completion, FailureReported};
pub use device::{Caller, Device, DeviceInfo, Lookahead, MAX_COPIED_AT_ONCE, copy_if_small};
pub use error::{Error, Result, ensure};
pub use fault::{Fault, FaultKind};
pub use free_space::FreeSpace;
pub use image::{
    DeviceImage, ImageDescription, ImageFill, ImageFormat, Images, PixelBox, SamplerSettings,
};
pub use kernel::{
    Argument, BufferAccess, BufferArgument, Declaration, Effect, Kernel, Parameter, ParameterKind,
    PreparedLaunch, WorkGroupInfo,
};
pub use launch::{Joiner, Launch, MAX_STEP_ITEMS};
pub use memory_id::MemoryId;
pub use nd_range::{NdRange, WorkGroupLimits};
pub use notice::{Notice, RanOn, StepCounts};
pub use pending::{Ended, Pending, PendingCommands};
pub use program::{BuildState, BuildTime, Compiler, Header, Linked, Program, downcast_all};
pub use share::{Priority, Share};
pub use svm::{SvmArguments, SvmPart, SvmPointer, SvmSupport};
pub use transfer::{Transfer, View};
