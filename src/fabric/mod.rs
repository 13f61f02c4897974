//! One board as a device: its scheduler, its memory, its reconfiguration and its recovery from faults.
//!
//! 1. Each submitted command becomes a *job*. A launch that can start waits in a *run queue*, with the
//!    other launches that the same bitstreams can run (`sched`).
//! 2. If no region holds one of those bitstreams, one is fetched and loaded (`reconfig`).
//! 3. The launch's buffers are placed on the board (`memory`), and the launch is dispatched to an
//!    accelerator's *ring*, whole or in *slices*. Slices can also run on the CPU (`exec`).
//! 4. Every executor reports the same `Completion`, and `Engine::retire` acts on it. After a failure,
//!    a pure policy decides whether to reset, reload, quarantine, resubmit or give up (`recovery`).
//!
//! The folders are layers, and each imports only those before it: `kernel`, `memory`, `exec`, `sched`,
//! `recovery`, `reconfig`. `engine` owns them all. docs/architecture.md has diagrams and a glossary.

mod bitstream;
mod build_queue;
mod catalog;
mod context;
mod device;
mod engine;
mod engine_lock;
mod exec;
mod incidents;
mod kernel;
mod manager_queue;
mod memory;
mod message;
mod policy;
mod prepared;
mod programs;
mod reconfig;
mod recovery;
mod sched;
mod services;
mod status;
mod stopwatch;
mod supervisor;
mod synthesis;
mod tenants;
#[cfg(test)]
mod tests;

pub use build_queue::BuildQueue;
pub use catalog::Catalog;
pub use device::Fabric;
pub use programs::Tenant;
pub use synthesis::BuildLimits;
pub use tenants::TenantProgram;
