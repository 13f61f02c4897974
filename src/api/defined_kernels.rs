//! `cl_exp_defined_builtin_kernels`, with the numbers and structures of PoCL's header.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use opencl_sys as cl;

use super::entry::create;
use super::pointers::{self, Out, objects, required};
use super::tensor::Description;
use crate::runtime::handle::{self, Raw};
use crate::runtime::operation::{
    CL_DBK_INVALID_ATTRIBUTE_EXP, CL_DBK_INVALID_ID_EXP, CL_DBK_UNSUPPORTED_EXP, Operation, Product,
};
use crate::runtime::{Definition, Error, Program, Result, ensure};

const CL_DBK_GEMM_EXP: cl::cl_uint = 38;
const CL_DBK_MATMUL_EXP: cl::cl_uint = 39;
const CL_DBK_IMG_COLOR_CONVERT_EXP: cl::cl_uint = 43;
const LAST_ID: cl::cl_uint = 46;

const MAX_RELATIVE_ERROR: u64 = 1;
const LAST_PROPERTY: u64 = 3;

const FORMAT_RGB: cl::cl_int = 0;
const FORMAT_NV12: cl::cl_int = 1;
const COLOR_SPACE_BT709: cl::cl_int = 1;
const RANGE_FULL: cl::cl_int = 0;

/// `cl_dbk_attributes_gemm_exp`
#[repr(C)]
struct GemmAttributes {
    tensors: [Description; 4],
    transposed: [cl::cl_bool; 2],
    /// As in PoCL, the factors that count are the kernel's arguments.
    _alpha_and_beta: [u64; 2],
    properties: [u64; 16],
}

/// `cl_dbk_attributes_matmul_exp`
#[repr(C)]
struct MatmulAttributes {
    tensors: [Description; 3],
    transposed: [cl::cl_bool; 2],
    properties: [u64; 16],
}

/// `pocl_image_attr_t`. A `cl_dbk_attributes_img_color_convert_exp` has the input's and the output's.
#[repr(C)]
struct ImageAttributes {
    size: [cl::cl_uint; 2],
    color_space: cl::cl_int,
    range: cl::cl_int,
    format: cl::cl_int,
}

pub(super) fn address_of(name: &[u8]) -> Option<*mut c_void> {
    (name == b"clCreateProgramWithDefinedBuiltInKernelsEXP").then_some(create_program as _)
}

unsafe extern "C" fn create_program(
    context: Raw,
    device_count: cl::cl_uint,
    devices: *const Raw,
    count: cl::cl_uint,
    ids: *const cl::cl_uint,
    names: *const *const c_char,
    attributes: *const *const c_void,
    device_support: *mut cl::cl_int,
    errcode_ret: *mut cl::cl_int,
) -> Raw {
    // SAFETY: the contract.
    unsafe {
        create("clCreateProgramWithDefinedBuiltInKernelsEXP", context, errcode_ret, || {
            let (context, count) = (handle::find(context)?, count as usize);
            let devices = objects(pointers::array(devices, device_count as usize))?;
            ensure!(count > 0, cl::CL_INVALID_VALUE, "the list of kernels is empty");
            let definitions = read_definitions(
                required(pointers::array(ids, count), "the list of ids")?,
                required(pointers::array(names, count), "the list of names")?,
                required(pointers::array(attributes, count), "the list of attributes")?,
            );
            let mut support = vec![CL_DBK_UNSUPPORTED_EXP; devices.len()];
            let program = definitions
                .and_then(|it| Program::with_definitions(context, devices, it, &mut support));
            Out::new(device_support).set_all(support);
            program.map(handle::give)
        })
    }
}

/// # Safety
/// Each name is null or a C string, and each pointer to attributes is as [`read_operation`] requires.
unsafe fn read_definitions(
    ids: &[cl::cl_uint],
    names: &[*const c_char],
    attributes: &[*const c_void],
) -> Result<Vec<Definition>> {
    let mut definitions: Vec<Definition> = Vec::new();
    for ((&id, &name), &attributes) in ids.iter().zip(names).zip(attributes) {
        // SAFETY: the caller's promise.
        let name = required(unsafe { pointers::text(name) }, "a kernel's name")?.to_string_lossy();
        ensure!(
            !name.is_empty() && !name.contains(';'),
            cl::CL_INVALID_VALUE,
            "{name:?} cannot be a kernel's name"
        );
        ensure!(
            definitions.iter().all(|it| it.name != name),
            cl::CL_INVALID_VALUE,
            "two kernels have the name {name:?}"
        );
        // SAFETY: the caller's promise.
        let operation = unsafe { read_operation(id, attributes) }
            .map_err(|error| Error::new(error.code, format!("{name}: {}", error.message)))?;
        definitions.push(Definition { name: name.into_owned(), operation: Arc::new(operation) });
    }
    Ok(definitions)
}

/// # Safety
/// `attributes` is null, or points at the structure for `id`, with valid pointers to its tensors' layouts.
unsafe fn read_operation(id: cl::cl_uint, attributes: *const c_void) -> Result<Operation> {
    ensure!(
        (CL_DBK_GEMM_EXP..=LAST_ID).contains(&id),
        CL_DBK_INVALID_ID_EXP,
        "{id} is not the id of a defined built-in kernel"
    );
    ensure!(!attributes.is_null(), CL_DBK_INVALID_ATTRIBUTE_EXP, "its attributes are null");
    // SAFETY: the caller's promise.
    unsafe {
        match id {
            CL_DBK_GEMM_EXP => {
                let gemm = &*attributes.cast::<GemmAttributes>();
                read_product(&gemm.tensors, gemm.transposed, &gemm.properties)
            }
            CL_DBK_MATMUL_EXP => {
                let matmul = &*attributes.cast::<MatmulAttributes>();
                read_product(&matmul.tensors, matmul.transposed, &matmul.properties)
            }
            CL_DBK_IMG_COLOR_CONVERT_EXP => read_conversion(&*attributes.cast()),
            _ => Err(Error::new(
                CL_DBK_UNSUPPORTED_EXP,
                format!("the id {id} is not that of gemm_exp, matmul_exp or img_color_convert_exp"),
            )),
        }
    }
}

/// # Safety
/// Each description is as [`Description::read`] requires.
unsafe fn read_product(
    descriptions: &[Description],
    transposed: [cl::cl_bool; 2],
    properties: &[u64],
) -> Result<Operation> {
    // The other two properties only allow something.
    for &property in properties.iter().take_while(|&&property| property != 0) {
        ensure!(
            property != MAX_RELATIVE_ERROR,
            CL_DBK_UNSUPPORTED_EXP,
            "a sum of products has no largest relative error"
        );
        ensure!(
            property <= LAST_PROPERTY,
            CL_DBK_INVALID_ATTRIBUTE_EXP,
            "{property:#x} is not a kernel's property"
        );
    }
    let mut tensors = Vec::new();
    for description in descriptions {
        // SAFETY: the caller's promise.
        tensors.push(unsafe { description.read() }?);
        ensure!(!description.is_mutable(), CL_DBK_UNSUPPORTED_EXP, "its tensors cannot be mutable");
    }
    let product = Product::new(tensors, transposed.map(|flag| flag != cl::CL_FALSE))?;
    Ok(Operation::Product(Box::new(product)))
}

fn read_conversion([input, output]: &[ImageAttributes; 2]) -> Result<Operation> {
    let is_bt709 = |image: &ImageAttributes| {
        image.color_space == COLOR_SPACE_BT709 && image.range == RANGE_FULL
    };
    ensure!(
        input.format == FORMAT_NV12
            && output.format == FORMAT_RGB
            && is_bt709(input)
            && is_bt709(output),
        CL_DBK_UNSUPPORTED_EXP,
        "the only conversion is from NV12 to RGB, both in BT.709 with the full range"
    );
    // One of the two may leave its size out.
    let [width, height] = if input.size.contains(&0) { output.size } else { input.size };
    ensure!(
        width > 0 && height > 0 && (output.size.contains(&0) || output.size == [width, height]),
        CL_DBK_INVALID_ATTRIBUTE_EXP,
        "the images need one size, but the input has {:?} and the output {:?}",
        input.size,
        output.size
    );
    ensure!(
        width.is_multiple_of(2) && height.is_multiple_of(2),
        CL_DBK_UNSUPPORTED_EXP,
        "an NV12 image needs an even width and height, not {width} x {height}"
    );
    Ok(Operation::Nv12ToRgb { width, height })
}
