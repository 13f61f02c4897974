//! The executors: accelerators, the CPU, transfers and checkpoints. Each ends in a `Completion`, and none
//! knows about jobs or decides what a failure leads to.

pub mod background;
pub mod checkpoint;
pub mod completion;
pub mod cpu;
pub mod damage;
pub mod dispatch;
mod operands;
pub mod record;
pub mod regions;
pub mod ring;
pub mod slice;
pub mod transfer;
mod watchdog;
pub mod workers;
