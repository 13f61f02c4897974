//! Sampler objects. A sampler is only its settings, so no device knows of it before a launch.

use std::sync::Arc;

use almacl_device::{Result, SamplerSettings, ensure};
use opencl_sys as cl;

use super::context::Context;
use super::handle::{self, Handle};

pub struct Sampler {
    handle: Handle,
    pub context: Arc<Context>,
    pub settings: SamplerSettings,
    /// As given, with the terminating zero.
    pub properties: Vec<cl::cl_sampler_properties>,
}

impl Sampler {
    pub fn new(
        context: Arc<Context>,
        settings: SamplerSettings,
        properties: Vec<cl::cl_sampler_properties>,
    ) -> Result<Arc<Self>> {
        context.check_has_images()?;
        let SamplerSettings { addressing_mode, filter_mode, .. } = settings;
        ensure!(
            (cl::CL_ADDRESS_NONE..=cl::CL_ADDRESS_MIRRORED_REPEAT).contains(&addressing_mode),
            cl::CL_INVALID_VALUE,
            "{addressing_mode:#x} is not an addressing mode"
        );
        ensure!(
            matches!(filter_mode, cl::CL_FILTER_NEAREST | cl::CL_FILTER_LINEAR),
            cl::CL_INVALID_VALUE,
            "{filter_mode:#x} is not a filter mode"
        );
        Ok(Arc::new(Self { handle: Handle::default(), context, settings, properties }))
    }
}

handle::object!(Sampler, "sampler", cl::CL_INVALID_SAMPLER, |sampler| Some(
    &sampler.context.notifier
));
