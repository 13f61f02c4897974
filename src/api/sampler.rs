//! Making samplers, and what they say of themselves.

use almacl_device::SamplerSettings;
use opencl_sys as cl;

use super::entry::create;
use super::info::{self, Answer, boolean, list, uint, ulong};
use super::pointers;
use crate::runtime::handle::{self, Object, Raw};
use crate::runtime::{Error, Result, Sampler, ensure};

pub(super) unsafe extern "C" fn create_plain(
    context: Raw,
    is_normalized: cl::cl_bool,
    addressing_mode: cl::cl_addressing_mode,
    filter_mode: cl::cl_filter_mode,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    let has_normalized_coordinates = is_normalized != cl::CL_FALSE;
    let settings = SamplerSettings { has_normalized_coordinates, addressing_mode, filter_mode };
    let body = || Sampler::new(handle::find(context)?, settings, Vec::new()).map(handle::give);
    // SAFETY: the contract.
    unsafe { create("clCreateSampler", context, errcode_ret, body) }
}

pub(super) unsafe extern "C" fn create_with_properties(
    context: Raw,
    properties: *const cl::cl_sampler_properties,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    let properties = unsafe { pointers::properties(properties) };
    let body = || {
        Sampler::new(handle::find(context)?, settings_of(&properties)?, properties)
            .map(handle::give)
    };
    // SAFETY: the contract.
    unsafe { create("clCreateSamplerWithProperties", context, errcode_ret, body) }
}

fn settings_of(properties: &[cl::cl_sampler_properties]) -> Result<SamplerSettings> {
    let mut settings = SamplerSettings {
        has_normalized_coordinates: true,
        addressing_mode: cl::CL_ADDRESS_CLAMP,
        filter_mode: cl::CL_FILTER_NEAREST,
    };
    let pairs = properties.as_chunks().0;
    for (index, &[name, value]) in pairs.iter().enumerate() {
        let is_new = pairs[..index].iter().all(|[earlier, _]| *earlier != name);
        ensure!(is_new, cl::CL_INVALID_VALUE, "the property {name:#x} is given twice");
        match (u32::try_from(name), u32::try_from(value)) {
            (Ok(cl::CL_SAMPLER_NORMALIZED_COORDS), Ok(value @ (0 | 1))) => {
                settings.has_normalized_coordinates = value == 1;
            }
            (Ok(cl::CL_SAMPLER_ADDRESSING_MODE), Ok(mode)) => settings.addressing_mode = mode,
            (Ok(cl::CL_SAMPLER_FILTER_MODE), Ok(mode)) => settings.filter_mode = mode,
            _ => {
                let why = format!("the property {name:#x} = {value:#x} is not supported");
                return Err(Error::new(cl::CL_INVALID_VALUE, why));
            }
        }
    }
    Ok(settings)
}

info::query!(get_info, "clGetSamplerInfo", answer);

fn answer(sampler: Raw, query: u32) -> Result<Answer> {
    let sampler = handle::find::<Sampler>(sampler)?;
    Ok(match query {
        cl::CL_SAMPLER_REFERENCE_COUNT => uint(sampler.handle().references()),
        cl::CL_SAMPLER_CONTEXT => info::object(&sampler.context),
        cl::CL_SAMPLER_NORMALIZED_COORDS => boolean(sampler.settings.has_normalized_coordinates),
        cl::CL_SAMPLER_ADDRESSING_MODE => uint(sampler.settings.addressing_mode),
        cl::CL_SAMPLER_FILTER_MODE => uint(sampler.settings.filter_mode),
        cl::CL_SAMPLER_PROPERTIES => list(sampler.properties.iter().copied().map(ulong)),
        _ => return Err(info::unknown(query)),
    })
}
