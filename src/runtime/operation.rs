//! The operations of `cl_exp_defined_builtin_kernels`, and the launch of a built-in kernel that does each.

use almacl_device::{Argument, Result, ensure};
use opencl_sys as cl;

use super::tensor::{Axis, CL_INVALID_TENSOR_RANK_EXP, CL_INVALID_TENSOR_SHAPE_EXP, Tensor};

pub const CL_DBK_INVALID_ID_EXP: cl::cl_int = -2306;
pub const CL_DBK_INVALID_ATTRIBUTE_EXP: cl::cl_int = -2307;
pub const CL_DBK_UNSUPPORTED_EXP: cl::cl_int = -2308;

const PACKED_GEMM: &str = "pocl.sgemm.local.f32";
const STRIDED_GEMM: &str = "almacl.gemm.strided.f32";
const NV12_TO_RGB: &str = "almacl.color.nv12_to_rgb.u8";

/// Each operation's name in `CL_DEVICE_BUILT_IN_KERNELS`, and the kernel with which a device offers it.
pub const OPERATIONS: [(&str, &str); 3] = [
    ("gemm_exp", STRIDED_GEMM),
    ("matmul_exp", PACKED_GEMM),
    ("img_color_convert_exp", NV12_TO_RGB),
];

pub enum Operation {
    Product(Box<Product>),
    Nv12ToRgb { width: u32, height: u32 },
}

/// A matrix multiplication, or a GEMM if there is an addend.
pub struct Product {
    /// Those of the arguments: A, B, any addend, and the result.
    tensors: Vec<Tensor>,
    a: Matrices,
    b: Matrices,
    addend: Option<Matrices>,
    result: Matrices,
}

/// A tensor as a batch of matrices.
#[derive(Clone, Copy)]
struct Matrices {
    batch: Axis,
    rows: Axis,
    columns: Axis,
}

/// A parameter of an operation's kernel.
pub(super) struct Signature {
    pub name: &'static str,
    pub type_name: &'static str,
    pub is_written: bool,
}

pub(super) struct Call {
    pub kernel: &'static str,
    pub size: [u64; 3],
    pub operands: Vec<Operand>,
}

pub(super) enum Operand {
    /// The operation's argument with this index.
    Given(usize),
    /// A buffer that the kernel has no use for in this launch. It gets the operation's first argument.
    Unused,
    Word(u32),
}

impl Operation {
    pub(super) fn signature(&self) -> Vec<Signature> {
        let input = |name, type_name| Signature { name, type_name, is_written: false };
        let output = |name, type_name| Signature { name, type_name, is_written: true };
        match self {
            Self::Nv12ToRgb { .. } => vec![input("input", "uchar*"), output("output", "uchar*")],
            Self::Product(product) if product.addend.is_none() => {
                vec![input("a", "float*"), input("b", "float*"), output("c", "float*")]
            }
            Self::Product(_) => vec![
                input("a", "float*"),
                input("b", "float*"),
                input("c_in", "float*"),
                output("c_out", "float*"),
                input("alpha", "float"),
                input("beta", "float"),
            ],
        }
    }

    /// The tensor that an argument must be, if it must be one.
    pub(super) fn tensor(&self, index: usize) -> Option<&Tensor> {
        match self {
            Self::Product(product) => product.tensors.get(index),
            Self::Nv12ToRgb { .. } => None,
        }
    }

    /// The built-in kernels that a call can name.
    pub(super) fn kernels(&self) -> &'static [&'static str] {
        match self {
            Self::Nv12ToRgb { .. } => &[NV12_TO_RGB],
            Self::Product(product) => match (product.packed_call(), product.addend) {
                (None, _) => &[STRIDED_GEMM],
                (Some(_), None) => &[PACKED_GEMM],
                (Some(_), Some(_)) => &[PACKED_GEMM, STRIDED_GEMM],
            },
        }
    }

    /// There is an argument of the right kind for each parameter.
    pub(super) fn call(&self, arguments: &[Argument]) -> Call {
        match self {
            &Self::Nv12ToRgb { width, height } => Call {
                kernel: NV12_TO_RGB,
                size: [width.into(), height.into(), 1],
                operands: vec![Operand::Given(0), Operand::Given(1)],
            },
            Self::Product(product) => product.call(arguments),
        }
    }
}

impl Product {
    /// `tensors` are A, B, for a GEMM its addend, and the result. `transposed` is about A and B.
    pub fn new(tensors: Vec<Tensor>, transposed: [bool; 2]) -> Result<Self> {
        let mut all = Vec::new();
        for (index, tensor) in tensors.iter().enumerate() {
            let rank = tensor.axes.len();
            ensure!(
                matches!(rank, 2 | 3) && rank == tensors[0].axes.len(),
                CL_INVALID_TENSOR_RANK_EXP,
                "the tensors must all have the rank 2 or all the rank 3, but tensor {index} has {rank}"
            );
            let batch = if rank == 3 { tensor.axes[0] } else { Axis { length: 1, stride: 0 } };
            let matrices =
                Matrices { batch, rows: tensor.axes[rank - 2], columns: tensor.axes[rank - 1] };
            all.push(if transposed.get(index) == Some(&true) {
                matrices.transposed()
            } else {
                matrices
            });
        }
        let (a, b, result) = (all[0], all[1], all[all.len() - 1]);
        let addend = (all.len() == 4).then(|| all[2]);
        let ([batch, m, n], k) = (result.shape(), a.columns.length);
        ensure!(
            a.shape() == [batch, m, k]
                && b.shape() == [batch, k, n]
                && addend.is_none_or(|it| it.shape() == result.shape()),
            CL_INVALID_TENSOR_SHAPE_EXP,
            "the shapes do not fit a product; as batch, rows and columns, after transposing, they are {:?}",
            Vec::from_iter(all.iter().map(Matrices::shape))
        );
        for tensor in &tensors {
            ensure!(
                tensor.data_type == "fp32" && tensor.size / 4 <= u32::MAX.into(),
                CL_DBK_UNSUPPORTED_EXP,
                "a product takes tensors of fewer than 2^32 fp32 elements, not {tensor}"
            );
        }
        Ok(Self { tensors, a, b, addend, result })
    }

    fn call(&self, arguments: &[Argument]) -> Call {
        let factor = |index: usize| match arguments.get(index) {
            Some(Argument::Bytes(bytes)) => bytes.as_array().copied().map(f32::from_ne_bytes),
            _ => None,
        };
        let (alpha, beta) = (factor(4).unwrap_or(1.0), factor(5).unwrap_or(0.0));
        if let Some(call) = self.packed_call().filter(|_| alpha == 1.0 && beta == 0.0) {
            return call;
        }
        let addend = self.addend.filter(|_| beta != 0.0);
        let is_in_place =
            addend.is_some() && arguments[2] == arguments[3] && self.tensors[2] == self.tensors[3];
        let addend = addend.filter(|_| !is_in_place);
        let mut operands = vec![
            Operand::Given(0),
            Operand::Given(1),
            if addend.is_some() { Operand::Given(2) } else { Operand::Unused },
            Operand::Given(self.tensors.len() - 1),
        ];
        let mut words =
            vec![self.a.columns.length as u32, alpha.to_bits(), beta.to_bits(), is_in_place.into()];
        for matrices in [Some(self.a), Some(self.b), addend, Some(self.result)] {
            words.extend(matrices.map_or([0; 3], |it| {
                [it.batch, it.rows, it.columns].map(|axis| axis.stride as u32)
            }));
        }
        operands.extend(words.into_iter().map(Operand::Word));
        let [batch, m, n] = self.result.shape();
        Call { kernel: STRIDED_GEMM, size: [n, m, batch], operands }
    }

    /// The launch of the fast kernel for A times B, if it can take these layouts.
    fn packed_call(&self) -> Option<Call> {
        let ([_, m, n], k) = (self.result.shape(), self.a.columns.length);
        let all = [self.a, self.b, self.result];
        // In column-major order, the bytes of A * B are those of the row-major product of the transposes of B and A.
        let (first, second, m, n) = if all.iter().all(Matrices::is_one_packed_matrix) {
            (0, 1, m, n)
        } else if all.iter().all(|it| it.transposed().is_one_packed_matrix()) {
            (1, 0, n, m)
        } else {
            return None;
        };
        let mut operands = Vec::from([first, second, self.tensors.len() - 1].map(Operand::Given));
        operands.extend([m, n, k].map(|size| Operand::Word(size as u32)));
        Some(Call { kernel: PACKED_GEMM, size: [n, m, 1], operands })
    }
}

impl Matrices {
    fn shape(&self) -> [u64; 3] {
        [self.batch.length, self.rows.length, self.columns.length]
    }

    fn transposed(self) -> Self {
        Self { batch: self.batch, rows: self.columns, columns: self.rows }
    }

    fn is_one_packed_matrix(&self) -> bool {
        let Self { batch, rows, columns } = self;
        batch.length == 1
            && columns.stride <= 1
            && (rows.length == 1 || rows.stride == columns.length)
    }
}
