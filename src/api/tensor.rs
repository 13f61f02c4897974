//! The structures of `cl_exp_tensor`, as PoCL's header has them.

use std::ffi::c_void;

use opencl_sys as cl;

use crate::runtime::tensor::{
    CL_INVALID_TENSOR_LAYOUT_EXP, CL_INVALID_TENSOR_PROPERTY_EXP, CL_INVALID_TENSOR_RANK_EXP,
    Layout, Tensor,
};
use crate::runtime::{Error, Result, ensure};

pub(super) const CL_MEM_TENSOR_EXP: u64 = 0x8000;
pub(super) const CL_BUFFER_CREATE_TYPE_TENSOR_VIEW_EXP: cl::cl_buffer_create_type = 0x1234_0001;

const MAX_RANK: usize = 20;
/// The properties 1 to 3 let a kernel's argument differ from its definition in shape, type and layout.
const LAST_PROPERTY: u64 = 3;
const LAYOUT_BLAS: u32 = 1;
const LAYOUT_BLAS_PITCHED: u32 = 2;
const LAYOUT_ML: u32 = 3;

/// For each `cl_tensor_layout_ml_type_exp` from 1 on, its name, and the axes in the order in which a shape has them.
const ML_LAYOUTS: [(&str, &str); 8] = [
    ("C", "C"),
    ("NC", "NC"),
    ("CN", "NC"),
    ("HW", "HW"),
    ("WH", "HW"),
    ("CHW", "CHW"),
    ("NCHW", "NCHW"),
    ("NHWC", "NCHW"),
];

/// `cl_tensor_desc_exp`
#[repr(C)]
pub(super) struct Description {
    rank: cl::cl_uint,
    data_type: cl::cl_uint,
    properties: [u64; 16],
    shape: [u64; MAX_RANK],
    layout: *const c_void,
    layout_type: cl::cl_uint,
}

/// `cl_tensor_layout_blas_pitched_exp`. A `cl_tensor_layout_blas_exp` is its first field.
#[repr(C)]
struct PitchedLayout {
    leading_axes: [cl::cl_uint; MAX_RANK],
    pitches: [u64; MAX_RANK],
}

/// `cl_tensor_view_exp`
#[repr(C)]
pub(super) struct View {
    pub origin: usize,
    pub description: *const Description,
}

impl Description {
    /// Whether it has one of the properties that make a tensor mutable.
    pub fn is_mutable(&self) -> bool {
        self.properties[0] != 0
    }

    /// # Safety
    /// `layout` is null, or points at the structure that `layout_type` names.
    pub unsafe fn read(&self) -> Result<Tensor> {
        let rank = self.rank as usize;
        ensure!(
            (1..=MAX_RANK).contains(&rank),
            CL_INVALID_TENSOR_RANK_EXP,
            "a tensor's rank is 1 to {MAX_RANK}, not {rank}"
        );
        for &property in self.properties.iter().take_while(|&&property| property != 0) {
            ensure!(
                property <= LAST_PROPERTY,
                CL_INVALID_TENSOR_PROPERTY_EXP,
                "{property:#x} is not a tensor's property"
            );
        }
        ensure!(
            !self.layout.is_null() && (LAYOUT_BLAS..=LAYOUT_ML).contains(&self.layout_type),
            CL_INVALID_TENSOR_LAYOUT_EXP,
            "a tensor needs a BLAS or an ML layout, but its layout has the type {} and the address {:p}",
            self.layout_type,
            self.layout
        );
        // SAFETY: the caller's promise, and each of the three structures starts with a `cl_uint` for each axis
        // that is read here.
        let first_words =
            |count| unsafe { std::slice::from_raw_parts(self.layout.cast::<cl::cl_uint>(), count) };
        let mut layout = Layout { leading_axes: Vec::new(), pitches: None };
        if self.layout_type == LAYOUT_ML {
            layout.leading_axes = leading_axes_of_ml(first_words(1)[0], rank)?;
        } else {
            layout.leading_axes.extend(first_words(rank - 1).iter().map(|&axis| axis as usize));
        }
        if self.layout_type == LAYOUT_BLAS_PITCHED {
            // SAFETY: the caller's promise, for this type.
            let pitched = unsafe { &*self.layout.cast::<PitchedLayout>() };
            layout.pitches = Some(pitched.pitches[..rank - 1].to_vec());
        }
        Tensor::new(self.data_type, &self.shape[..rank], &layout)
    }
}

/// An ML layout's name lists its axes from the outermost in memory to the innermost.
fn leading_axes_of_ml(ml_type: u32, rank: usize) -> Result<Vec<usize>> {
    match ML_LAYOUTS.get((ml_type as usize).wrapping_sub(1)) {
        Some((name, shape)) if name.len() == rank => {
            Ok(name.chars().rev().take(rank - 1).filter_map(|axis| shape.find(axis)).collect())
        }
        _ => Err(Error::new(
            CL_INVALID_TENSOR_LAYOUT_EXP,
            format!("{ml_type} is no ML layout for the rank {rank}"),
        )),
    }
}
