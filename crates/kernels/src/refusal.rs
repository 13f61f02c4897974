//! Why a launch is refused.

/// Each message continues a sentence that starts with the kernel's name.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("takes a 2-D global size, width by height, but was given {0:?}")]
    Dimensions(Vec<u64>),
    #[error("takes at most {max} work-items, but was given {0:?}", max = u32::MAX)]
    TooManyItems(Vec<u64>),
    #[error("cannot take the global offset {0:?}: only element-wise kernels take one, in 1-D")]
    Offset(Vec<u64>),
    #[error("needs {needed} bytes of `{argument}`, whose buffer has {size}")]
    PastEnd { argument: String, needed: u128, size: u64 },
    #[error("cannot write `{output}` where it overlaps `{other}`")]
    Overlap { output: String, other: String },
    #[error("takes {range} for `{argument}`, but was given {value}")]
    Value { argument: String, value: String, range: String },
    #[error("was given the wrong kind of value for `{0}`")]
    Kind(String),
    /// The launch does not meet a `condition`. `values` gives the names in it, and `names_the_size` says
    /// whether one of them is a side of the global size.
    #[error("needs {condition}, but {values}")]
    Rule { condition: String, values: String, names_the_size: bool },
}
