//! SPIR-V's types, laid out in memory by the rules of OpenCL C.

use super::error::{Error, Result};
use super::instruction::Id;
use crate::ir::{ADDRESS_SHIFT, Space, Type};
use crate::limits::MAX_NESTING;
use std::rc::Rc;

/// The most scalars in a value that is loaded, stored or passed whole.
pub const MAX_PARTS: u64 = 1 << 16;

#[derive(Debug)]
pub enum Shape {
    Void,
    Scalar(Type),
    /// A 16-bit float, which is only stored and converted. It is held as an `I16`.
    Half,
    /// `space` is `None` for the generic address space.
    Pointer {
        space: Option<Space>,
        pointee: Id,
    },
    Vector {
        element: Rc<Layout>,
        count: u64,
    },
    Array {
        element: Rc<Layout>,
        count: u64,
    },
    /// Each member, with its offset.
    Struct(Vec<(u64, Rc<Layout>)>),
    /// The name of a feature that this compiler lacks. A module may declare such a type, but no kernel may use it.
    Unsupported(String),
}

#[derive(Debug)]
pub struct Layout {
    pub shape: Shape,
    pub size: u64,
    pub alignment: u64,
    /// The number of scalars in a value.
    pub parts: u64,
    pub has_pointers: bool,
    depth: usize,
}

/// One scalar of a value.
#[derive(Clone, Copy)]
pub struct Part {
    pub offset: u64,
    pub ty: Type,
}

impl Layout {
    /// The layout of any shape but a struct.
    pub fn new(shape: Shape) -> Result<Layout> {
        let size = match &shape {
            Shape::Vector { element, count } | Shape::Array { element, count } => {
                let is_vector = matches!(shape, Shape::Vector { .. });
                if is_vector && (element.depth > 0 || !matches!(count, 1..=4 | 8 | 16)) {
                    return Err(Error::invalid("a vector has a wrong length or element type"));
                }
                let size = element.size.saturating_mul(if is_vector {
                    count.next_power_of_two()
                } else {
                    *count
                });
                let alignment = if is_vector { size.max(1) } else { element.alignment };
                let parts = element.parts.saturating_mul(*count);
                let (has_pointers, depth) = (element.has_pointers, element.depth + 1);
                return Layout { shape, size, alignment, parts, has_pointers, depth }.checked();
            }
            Shape::Scalar(ty) => u64::from(ty.bytes()),
            Shape::Half => 2,
            Shape::Pointer { .. } | Shape::Unsupported(_) => 8,
            Shape::Void | Shape::Struct(_) => 0,
        };
        let has_pointers = matches!(shape, Shape::Pointer { .. });
        Ok(Layout {
            shape,
            size,
            alignment: size.max(1),
            parts: size.min(1),
            has_pointers,
            depth: 0,
        })
    }

    pub fn of_struct(members: Vec<Rc<Layout>>, packed: bool) -> Result<Layout> {
        let mut layout = Layout::new(Shape::Void)?;
        let mut placed = Vec::new();
        for member in members {
            let alignment = if packed { 1 } else { member.alignment };
            let offset = layout.size.next_multiple_of(alignment);
            layout.size = offset + member.size;
            layout.alignment = layout.alignment.max(alignment);
            layout.parts += member.parts;
            layout.has_pointers |= member.has_pointers;
            layout.depth = layout.depth.max(member.depth + 1);
            layout = layout.checked()?;
            placed.push((offset, member));
        }
        layout.size = layout.size.next_multiple_of(layout.alignment);
        layout.shape = Shape::Struct(placed);
        Ok(layout)
    }

    fn checked(self) -> Result<Layout> {
        if self.size >= 1 << (ADDRESS_SHIFT - 1) {
            Err(Error::new(format!("a type has 2^{} bytes or more", ADDRESS_SHIFT - 1)))
        } else if self.depth > MAX_NESTING {
            Err(Error::new(format!("a type is nested more than {MAX_NESTING} deep")))
        } else {
            Ok(self)
        }
    }

    /// The element of a vector, or the type itself.
    pub fn component(&self) -> &Layout {
        if let Shape::Vector { element, .. } = &self.shape { element } else { self }
    }

    /// The type that holds a scalar or each component of a vector.
    pub fn scalar(&self) -> Result<Type> {
        match &self.component().shape {
            Shape::Scalar(ty) => Ok(*ty),
            Shape::Half => Ok(Type::I16),
            Shape::Pointer { .. } => Ok(Type::I64),
            Shape::Unsupported(feature) => Err(Error::unsupported(feature)),
            _ => Err(Error::invalid("an instruction needs a scalar or a vector")),
        }
    }

    pub fn is_half(&self) -> bool {
        matches!(self.component().shape, Shape::Half)
    }

    /// The offset and the type of a member or an element.
    pub fn member(&self, index: u64) -> Result<(u64, &Rc<Layout>)> {
        match &self.shape {
            Shape::Vector { element, count } | Shape::Array { element, count }
                if index < *count =>
            {
                Ok((index * element.size, element))
            }
            Shape::Struct(members) if index < members.len() as u64 => {
                Ok((members[index as usize].0, &members[index as usize].1))
            }
            _ => Err(Error::invalid(format_args!("a type has no member {index}"))),
        }
    }

    /// The scalars of a value, in order.
    pub fn flatten(&self) -> Result<Vec<Part>> {
        if self.parts > MAX_PARTS {
            return Err(Error::new(format!(
                "a value has {} scalars, and the limit is {MAX_PARTS}",
                self.parts
            )));
        }
        let mut parts = Vec::new();
        self.collect(0, &mut parts)?;
        Ok(parts)
    }

    fn collect(&self, offset: u64, parts: &mut Vec<Part>) -> Result {
        match &self.shape {
            _ if self.parts == 0 => {}
            Shape::Vector { element, count } | Shape::Array { element, count } => {
                let start = parts.len();
                element.collect(offset, parts)?;
                let first = parts[start..].to_vec();
                for index in 1..*count {
                    parts.extend(
                        first.iter().map(|part| Part {
                            offset: part.offset + index * element.size,
                            ..*part
                        }),
                    );
                }
            }
            Shape::Struct(members) => {
                for (start, member) in members {
                    member.collect(offset + start, parts)?;
                }
            }
            _ => parts.push(Part { offset, ty: self.scalar()? }),
        }
        Ok(())
    }
}
