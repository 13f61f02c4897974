//! Notices that loads take most of a program's time, and says once what would cure that.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::fabric::bitstream::Bitstream;

/// This many loads in a row must take most of the time, and repeat their bitstreams.
const LOADS: usize = 8;
/// Together they must also take this long, or they are not worth a word.
const LEAST_TIME: Duration = Duration::from_millis(750);

#[derive(Default)]
pub struct ThrashingWatch {
    /// The latest loads, oldest first.
    loads: VecDeque<(Arc<Bitstream>, Range<Instant>)>,
    has_spoken: bool,
}

impl ThrashingWatch {
    /// Returns the sentence for the user, if this load calls for it. `kernels` names those in recent use.
    pub fn note_load<'a>(
        &mut self,
        bitstream: &Arc<Bitstream>,
        span: Range<Instant>,
        kernels: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        if self.has_spoken {
            return None;
        }
        if self.loads.len() == LOADS {
            self.loads.pop_front();
        }
        self.loads.push_back((bitstream.clone(), span.clone()));
        let loading: Duration = self.loads.iter().map(|(_, span)| span.end - span.start).sum();
        let elapsed = span.end - self.loads.front()?.1.start;
        let names = BTreeSet::from_iter(self.loads.iter().map(|(bitstream, _)| bitstream.name()));
        // One bitstream that is loaded again and again has a fault, which is reported as such.
        let is_repeating = self.loads.len() == LOADS && (2..LOADS).contains(&names.len());
        if !is_repeating || loading < LEAST_TIME || 2 * loading < elapsed {
            return None;
        }
        let sentence = format!(
            "loads have taken {:.1} of the last {:.1} s, because the images {} keep replacing each \
             other. Put {} into one image, with `almacl build --bundle` or in one source file, or \
             run more launches of one kernel before the next",
            loading.as_secs_f64(),
            elapsed.as_secs_f64(),
            Vec::from_iter(names).join(", "),
            Vec::from_iter(BTreeSet::from_iter(kernels)).join(", "),
        );
        *self = Self { has_spoken: true, ..Self::default() };
        Some(sentence)
    }
}
