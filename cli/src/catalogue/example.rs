//! Chooses the launch that a kernel's snippets make: small enough to print, and within its images' limits.

use std::ops::RangeInclusive;

use almacl_kernels::{Argument, Description, Element, Extent, Kind, Shape};
use bitstream_db::Limits;

const PREFERRED_WIDTH: u64 = 12;
const PREFERRED_HEIGHT: u64 = 6;
/// The kernel whose inputs must be a text and a word, since it would find nothing in numbers.
const WORD_COUNT: &str = "almacl.wordcount.u8";

pub struct Example<'a> {
    pub kernel: &'a Description,
    /// For a kernel that does not work on a picture, this is the number of items.
    pub width: u64,
    pub height: u64,
    /// The bits of each argument that is a scalar, and 0 for each buffer.
    pub scalars: Vec<u64>,
    /// Whether the launch is within all the limits that it was chosen for. They may contradict each other.
    pub fits_all: bool,
}

/// What an input buffer holds.
pub enum Fill {
    /// Element `i` is `(i * i + 1) * factor % 127 + offset`, which looks like noise.
    Noise { factor: usize, offset: i32 },
    /// This text, repeated.
    Text(String),
}

impl<'a> Example<'a> {
    pub fn within(kernel: &'a Description, all_limits: &[&Limits]) -> Self {
        // Each image's limits are added to the others' unless that would leave no valid width.
        let mut fits_all = true;
        let mut widest = u64::from(u32::MAX);
        let mut multiple = 1;
        for limits in all_limits {
            let new_widest = widest.min(limits.max_width.unwrap_or(u64::MAX));
            let new_multiple = limits.width_step(multiple);
            if new_multiple <= new_widest {
                widest = new_widest;
                multiple = new_multiple;
            } else {
                fits_all = false;
            }
        }
        let width = PREFERRED_WIDTH.next_multiple_of(multiple).min(widest - widest % multiple);
        let height = match kernel.shape {
            Shape::Picture => {
                all_limits.iter().filter_map(|it| it.min_height).fold(PREFERRED_HEIGHT, u64::max)
            }
            _ => 1,
        };

        let mut scalars = Vec::new();
        let mut scalar_count = 0;
        for argument in &kernel.arguments {
            let Kind::Scalar { range } = &argument.kind else {
                scalars.push(0);
                continue;
            };
            let limits = all_limits.iter().filter_map(|it| it.max_arguments.get(&argument.name));
            let most = limits.copied().fold(*range.end(), u64::min);
            fits_all &= most >= *range.start();
            scalar_count += 1;
            scalars
                .push(preferred_value(argument, range, scalar_count).min(most).max(*range.start()));
        }
        Self { kernel, width, height, scalars, fits_all }
    }

    /// The number of elements in a buffer, or `None` if it has one for each item.
    pub fn length(&self, extent: Extent) -> Option<u64> {
        match extent {
            Extent::PerItem => None,
            Extent::Fixed(count) => Some(count),
            Extent::CountedBy(index) => Some(self.scalars[index]),
        }
    }

    /// The contents of the input with this index.
    pub fn fill(&self, index: usize) -> Fill {
        if self.kernel.name == WORD_COUNT {
            // The word is the start of the text, and its length is the only scalar.
            let length = self.scalars.iter().sum::<u64>() as usize;
            return Fill::Text("cat".chars().cycle().take(length).chain([' ']).collect());
        }
        let offset = match self.kernel.arguments[index].element {
            Element::U8 | Element::U16 | Element::U32 | Element::U64 => 1,
            Element::I8 | Element::I16 | Element::I32 | Element::F32 => -60,
        };
        Fill::Noise { factor: 37 + 2 * index, offset }
    }
}

/// The bits of a scalar that neither switches the kernel's effect off nor swamps its input. `place`
/// counts the scalars from 1. Later ones are larger, which suits a lower and an upper threshold.
fn preferred_value(argument: &Argument, range: &RangeInclusive<u64>, place: u64) -> u64 {
    if argument.element == Element::F32 {
        return (0.5 + place as f32).to_bits().into();
    }
    (range.end() / 16).clamp(3, 40) * place
}
