//! Chooses the launch that a kernel's snippets make: small enough to print, and within its images' limits.

use std::ops::RangeInclusive;

use almacl_hwgen::cases;
use almacl_kernels::{Argument, Description, Extent, Kind, Shape};
use bitstream_db::Limits;

const PREFERRED_WIDTH: u64 = 12;
const PREFERRED_HEIGHT: u64 = 6;
/// The kernel whose inputs must be a text and a word, since it would find nothing in numbers.
const WORD_COUNT: &str = "almacl.wordcount.u8";
/// These two would find no strong edge in noise, and no matrix that is positive definite.
const EDGE_TRACING: &str = "almacl.canny.trace.u8";
const CHOLESKY: &str = "almacl.cholesky.f32";

pub struct Example<'a> {
    pub kernel: &'a Description,
    /// The global size. For a kernel of one dimension, the first side is the number of items.
    pub size: [u64; 3],
    /// The elements in each argument that is a buffer, unless it has one for each item.
    pub lengths: Vec<Option<u64>>,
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
    /// These numbers, repeated.
    Cycle(Vec<u64>),
}

impl<'a> Example<'a> {
    pub fn within(kernel: &'a Description, all_limits: &[&Limits]) -> Self {
        if let Some(example) = Self::from_description(kernel, all_limits) {
            return example;
        }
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
            Shape::Volume => PREFERRED_HEIGHT,
            Shape::ElementWise | Shape::Sequence => 1,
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
        let length = |argument: &Argument| match argument.kind {
            Kind::Buffer { extent: Extent::Fixed(count), .. } => Some(count),
            Kind::Buffer { extent: Extent::CountedBy(index), .. } => Some(scalars[index]),
            _ => None,
        };
        let lengths = kernel.arguments.iter().map(length).collect();
        Self { kernel, size: [width, height, 1], lengths, scalars, fits_all }
    }

    /// The first of the kernel's own examples that is within the limits, or else its first.
    fn from_description(kernel: &'a Description, all_limits: &[&Limits]) -> Option<Self> {
        let mut examples =
            kernel.rules.examples.iter().filter_map(|it| kernel.geometry_of(it).ok());
        let fitting = examples.clone().find(|geometry| {
            all_limits.iter().all(|limits| cases::is_within(kernel, geometry, limits, u64::MAX))
        });
        let fits_all = fitting.is_some();
        let geometry = fitting.or_else(|| examples.next())?;
        let (mut values, mut spans) = (geometry.scalars.iter(), geometry.buffers.iter());
        let (mut scalars, mut lengths) = (Vec::new(), Vec::new());
        for argument in &kernel.arguments {
            let (scalar, length) = match &argument.kind {
                Kind::Scalar { .. } => (*values.next()?, None),
                Kind::Buffer { extent, .. } => {
                    let length = spans.next()?.size / argument.element.size() as u64;
                    (0, (*extent != Extent::PerItem).then_some(length))
                }
            };
            scalars.push(scalar);
            lengths.push(length);
        }
        let size = geometry.grid.sides().map(u64::from);
        Some(Self { kernel, size, lengths, scalars, fits_all })
    }

    /// The name and the length of each side of the global size that the kernel tells apart.
    pub fn sides(&self) -> Vec<(&'static str, u64)> {
        match self.kernel.shape.dimensions() {
            1 => vec![("items", self.size[0])],
            count => ["width", "height", "depth"].into_iter().zip(self.size).take(count).collect(),
        }
    }

    /// The contents of the input with this index.
    pub fn fill(&self, index: usize) -> Fill {
        if self.kernel.name == WORD_COUNT {
            // The word is the start of the text, and its length is the only scalar.
            let length = self.scalars.iter().sum::<u64>() as usize;
            return Fill::Text("cat".chars().cycle().take(length).chain([' ']).collect());
        }
        if self.kernel.name == EDGE_TRACING {
            return Fill::Cycle(vec![255, 127, 127, 0, 0, 0, 0, 0, 0, 127, 0, 0, 0, 0, 0, 0, 0]);
        }
        if self.kernel.name == CHOLESKY {
            // A cycle that is one longer than a row puts its first number on the diagonal.
            let order = self.size[0];
            return Fill::Cycle([order].into_iter().chain((0..order).map(|_| 1)).collect());
        }
        let offset = if self.kernel.arguments[index].element.is_unsigned() { 1 } else { -60 };
        Fill::Noise { factor: 37 + 2 * index, offset }
    }
}

/// The bits of a scalar that neither switches the kernel's effect off nor swamps its input. `place`
/// counts the scalars from 1. Later ones are larger, which suits a lower and an upper threshold.
fn preferred_value(argument: &Argument, range: &RangeInclusive<u64>, place: u64) -> u64 {
    let float = argument.element.bits_of_float(0.5 + place as f64);
    float.unwrap_or((range.end() / 16).clamp(3, 40) * place)
}
