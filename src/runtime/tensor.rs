//! The tensors of `cl_exp_tensor`: a type, a shape and a layout, which give a buffer's bytes their meaning.

use std::fmt;

use almacl_device::{Error, Result, ensure};
use opencl_sys as cl;

pub const CL_INVALID_TENSOR_LAYOUT_EXP: cl::cl_int = -2309;
pub const CL_INVALID_TENSOR_RANK_EXP: cl::cl_int = -2310;
pub const CL_INVALID_TENSOR_SHAPE_EXP: cl::cl_int = -2311;
pub const CL_INVALID_TENSOR_DATATYPE_EXP: cl::cl_int = -2312;
pub const CL_INVALID_TENSOR_PROPERTY_EXP: cl::cl_int = -2313;

/// The name and the bits of each `cl_tensor_datatype_exp`, from 1 on.
const DATA_TYPES: [(&str, u64); 18] = [
    ("uint4", 4),
    ("uint8", 8),
    ("uint16", 16),
    ("uint32", 32),
    ("uint64", 64),
    ("int4", 4),
    ("int8", 8),
    ("int16", 16),
    ("int32", 32),
    ("int64", 64),
    ("fp8e4m3", 8),
    ("fp8e5m2", 8),
    ("fp16", 16),
    ("fp32", 32),
    ("fp64", 64),
    ("bfloat16", 16),
    ("complex64", 64),
    ("complex128", 128),
];

/// Two tensors are equal if their elements are in the same places, however their layouts were given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub data_type: &'static str,
    /// Outermost first.
    pub axes: Vec<Axis>,
    /// The bytes from the first element to the end of the last.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: u64,
    /// The elements from one index to the next, or 0 if there is only one.
    pub stride: u64,
}

/// How a tensor's elements are laid out.
pub struct Layout {
    /// All the axes but one, from that whose elements are adjacent outwards.
    pub leading_axes: Vec<usize>,
    /// For each of those, the elements that it and the axes before it take, with padding. `None` for no padding.
    pub pitches: Option<Vec<u64>>,
}

impl Tensor {
    pub fn new(data_type: u32, shape: &[u64], layout: &Layout) -> Result<Self> {
        let Some(&(name, bits)) = DATA_TYPES.get((data_type as usize).wrapping_sub(1)) else {
            return Err(Error::new(
                CL_INVALID_TENSOR_DATATYPE_EXP,
                format!("{data_type} is not a tensor's data type"),
            ));
        };
        ensure!(
            !shape.contains(&0),
            CL_INVALID_TENSOR_SHAPE_EXP,
            "the tensor's shape {shape:?} has a 0"
        );
        let mut order = layout.leading_axes.clone();
        order.extend((0..shape.len()).filter(|axis| !layout.leading_axes.contains(axis)));
        // Any axis that is repeated or out of range leaves another one unnamed.
        ensure!(
            order.len() == shape.len(),
            CL_INVALID_TENSOR_LAYOUT_EXP,
            "the leading dimensions {:?} are not different dimensions of the shape {shape:?}",
            layout.leading_axes
        );
        let mut axes: Vec<_> = shape.iter().map(|&length| Axis { length, stride: 0 }).collect();
        let (mut stride, mut elements) = (1_u64, 1_u64);
        for (place, axis) in order.into_iter().enumerate() {
            let length = shape[axis];
            axes[axis].stride = if length == 1 { 0 } else { stride };
            elements = elements.saturating_add(stride.saturating_mul(length - 1));
            let packed = stride.saturating_mul(length);
            stride =
                layout.pitches.as_ref().and_then(|it| it.get(place)).map_or(packed, |&pitch| pitch);
            ensure!(
                stride >= packed,
                CL_INVALID_TENSOR_LAYOUT_EXP,
                "leading stride {place} is {stride}, but its dimensions have {packed} elements"
            );
        }
        let Some(all_bits) = elements.checked_mul(bits) else {
            return Err(Error::new(
                CL_INVALID_TENSOR_SHAPE_EXP,
                format!("a tensor of {shape:?} is too large"),
            ));
        };
        Ok(Self { data_type: name, axes, size: all_bits.div_ceil(8) })
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (shape, strides): (Vec<_>, Vec<_>) =
            self.axes.iter().map(|axis| (axis.length, axis.stride)).unzip();
        write!(f, "{} of the shape {shape:?} and the strides {strides:?}", self.data_type)
    }
}
