//! A kernel: its signature, its memory objects and its code.

use super::function::{Function, Location};
use super::ids::Object;
use super::op::Op;
use super::types::Type;
use serde::{Deserialize, Serialize};
use std::ops::Index;

/// A pointer holds its object's number from this bit on, so no object is larger than 2^48 bytes.
pub const ADDRESS_SHIFT: u32 = 48;

/// The size of the [`ObjectKind::Print`] object: an 8-byte count and 1 MiB of records.
pub const PRINT_BUFFER_SIZE: u64 = 8 + (1 << 20);

/// The pointer to the start of an object. It is never 0, which is the null pointer.
pub fn static_address(object: Object) -> u64 {
    (u64::from(object.0) + 1) << ADDRESS_SHIFT
}

/// One of OpenCL's address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Space {
    Global,
    Constant,
    Local,
    Private,
}

/// How an argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ParameterKind {
    /// A scalar, a vector or a struct of `size` bytes.
    Value { size: u32 },
    /// A buffer in global memory.
    Global,
    /// A buffer in constant memory. It differs from `Global` only in what `clGetKernelArgInfo` reports.
    Constant,
    /// Local memory, whose size is given at launch.
    Local,
}

/// The qualifiers that `clGetKernelArgInfo` reports. They say nothing about what the code does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Qualifiers {
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parameter {
    /// Any text, and empty if it is not known.
    pub name: String,
    /// The type as the source spells it, such as `float4*`, and empty if it is not known.
    pub type_name: String,
    pub qualifiers: Qualifiers,
    pub kind: ParameterKind,
}

/// Where an object's bytes are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    /// The buffer that is passed for a `Global` or `Constant` parameter. Buffers may overlap.
    Buffer { parameter: u32 },
    /// The local memory of a `Local` parameter. It starts as zeros for each work-group.
    LocalArgument { parameter: u32 },
    /// An array in local memory. It starts as zeros for each work-group.
    Local { size: u64 },
    /// An array in private memory. It starts as zeros for each work-item, and takes no atomic operations.
    Private { size: u64 },
    /// Data that is part of the program. It is only read.
    Constant { bytes: Vec<u8> },
    /// The buffer for `printf`, of [`PRINT_BUFFER_SIZE`] bytes in global memory, which the host supplies for each slice
    /// with its first 8 bytes zero. The kernel fills it with ordinary atomic operations and stores.
    Print,
}

/// A piece of memory that accesses are checked against.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectData {
    /// The name in the source: any text, and empty if it is not known.
    pub name: String,
    pub kind: ObjectKind,
}

impl ObjectKind {
    /// The size in bytes, unless it is given at launch.
    pub fn size(&self) -> Option<u64> {
        match self {
            ObjectKind::Buffer { .. } | ObjectKind::LocalArgument { .. } => None,
            ObjectKind::Local { size } | ObjectKind::Private { size } => Some(*size),
            ObjectKind::Constant { bytes } => Some(bytes.len() as u64),
            ObjectKind::Print => Some(PRINT_BUFFER_SIZE),
        }
    }

    /// What a load gives, if this is constant data and the access is not bad.
    pub fn read_constant(&self, offset: u64, ty: Type) -> Option<u64> {
        match self {
            ObjectKind::Constant { bytes } if offset.is_multiple_of(u64::from(ty.bytes())) => {
                ty.read(bytes.get(usize::try_from(offset).ok()?..)?)
            }
            _ => None,
        }
    }

    /// The index of the parameter that supplies the object, if one does.
    pub fn parameter(&self) -> Option<u32> {
        match self {
            ObjectKind::Buffer { parameter } | ObjectKind::LocalArgument { parameter } => {
                Some(*parameter)
            }
            _ => None,
        }
    }

    /// Where the bytes live. Every buffer is in global memory, even one for a `__constant` parameter.
    pub fn space(&self) -> Space {
        match self {
            ObjectKind::Buffer { .. } | ObjectKind::Print => Space::Global,
            ObjectKind::LocalArgument { .. } | ObjectKind::Local { .. } => Space::Local,
            ObjectKind::Private { .. } => Space::Private,
            ObjectKind::Constant { .. } => Space::Constant,
        }
    }
}

/// The type of one argument of a `printf` call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrintArgument {
    pub ty: Type,
    /// 1 for a scalar, or the length of a vector.
    pub components: u8,
}

/// One call of `printf`. Its record in the print buffer is a series of 8-byte words: the index of the format plus
/// one, and then each component of each argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrintFormat {
    pub format: Vec<u8>,
    pub arguments: Vec<PrintArgument>,
}

/// The attributes that the source gives a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attributes {
    pub required_work_group_size: Option<[u32; 3]>,
    pub work_group_size_hint: Option<[u32; 3]>,
    /// The name of a type, such as `float4`.
    pub vector_type_hint: Option<String>,
}

impl std::fmt::Display for Attributes {
    /// Writes the attributes as `CL_KERNEL_ATTRIBUTES` reports them.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut words = Vec::new();
        for (name, size) in [
            ("reqd_work_group_size", self.required_work_group_size),
            ("work_group_size_hint", self.work_group_size_hint),
        ] {
            words.extend(size.map(|[x, y, z]| format!("{name}({x},{y},{z})")));
        }
        words.extend(self.vector_type_hint.iter().map(|name| format!("vec_type_hint({name})")));
        f.write_str(&words.join(" "))
    }
}

/// A kernel. Index it with an [`Object`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// Any text.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub attributes: Attributes,
    /// Whether a write that is out of bounds or misaligned is only reported, as such a read is. An atomic operation
    /// then gives zero.
    pub ignores_bad_writes: bool,
    /// Each pointer parameter has exactly one object, even if the code does not use it.
    pub objects: Vec<ObjectData>,
    pub formats: Vec<PrintFormat>,
    /// The names of the source files that locations refer to: any text.
    pub files: Vec<String>,
    pub function: Function,
}

impl Kernel {
    pub fn object_ids(&self) -> impl DoubleEndedIterator<Item = Object> + use<> {
        (0..self.objects.len()).map(Object::new)
    }

    pub fn add_object(&mut self, name: &str, kind: ObjectKind) -> Object {
        self.objects.push(ObjectData { name: name.to_owned(), kind });
        Object::new(self.objects.len() - 1)
    }

    /// The object of a pointer parameter.
    pub fn parameter_object(&self, parameter: usize) -> Option<Object> {
        self.object_ids().find(|&object| self[object].kind.parameter() == Some(parameter as u32))
    }

    /// The operations of a finished kernel that access an object.
    pub fn accesses(&self, object: Object) -> impl Iterator<Item = &Op> {
        let ops = self.function.values.iter().map(|instruction| &instruction.op);
        ops.filter(move |op| op.access().is_some_and(|access| access.object == object))
    }

    /// Whether an access ends the launch if it is out of bounds or misaligned.
    pub fn fails_if_bad(&self, op: &Op) -> bool {
        op.writes_memory() && !self.ignores_bad_writes
    }

    /// The bytes that the kernel's own arrays take in an address space, without those of its arguments.
    pub fn static_memory(&self, space: Space) -> u64 {
        let objects = self.objects.iter().filter(|object| object.kind.space() == space);
        objects.filter_map(|object| object.kind.size()).fold(0, u64::saturating_add)
    }

    /// A location as `file:line`, if it is known.
    pub fn describe_location(&self, location: Location) -> Option<String> {
        let file = self.files.get(location.file as usize)?;
        (location.line != 0).then(|| format!("{file}:{}", location.line))
    }
}

impl Index<Object> for Kernel {
    type Output = ObjectData;

    fn index(&self, object: Object) -> &ObjectData {
        &self.objects[object.index()]
    }
}
