//! Decides the structure of a kernel's hardware: its steps, ports and memories, and what they cost.

pub mod area;
pub mod circuit;
pub mod live_values;
pub mod memories;
pub mod ports;
pub mod speed;
pub mod steps;
mod strides;
