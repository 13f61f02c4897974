//! Shows the progress of image builds on standard error.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use almacl_hwgen::Progress;
use indicatif::{MultiProgress, ProgressBar};

use crate::text;

/// A spinner for each image that is being built, and a line for each that has finished.
pub struct BuildProgress {
    image_count: usize,
    display: MultiProgress,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The spinners, by image name.
    spinners: HashMap<String, ProgressBar>,
    finished_count: usize,
}

impl BuildProgress {
    pub fn new(image_count: usize) -> Self {
        Self { image_count, display: MultiProgress::new(), state: Mutex::default() }
    }

    pub fn show(&self, image: &str, progress: Progress) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        match progress {
            Progress::Compiling => {
                let style = "{spinner} {prefix}: {msg} {elapsed}";
                let spinner = self.display.add(text::progress(ProgressBar::no_length(), style));
                spinner.set_prefix(image.to_owned());
                spinner.set_message("compiling");
                spinner.enable_steady_tick(Duration::from_millis(200));
                state.spinners.insert(image.to_owned(), spinner);
            }
            Progress::Checking { kernel } => {
                if let Some(spinner) = state.spinners.get(image) {
                    spinner.set_message(format!("checking {kernel}"));
                }
            }
            Progress::ModelOutput(text) => self.print(text.trim_end()),
            Progress::Simulated { passed } => {
                let spinner = state.spinners.remove(image);
                let seconds = spinner.map_or(0.0, |spinner| spinner.elapsed().as_secs_f64());
                state.finished_count += 1;
                let outcome = if passed { "passed" } else { "FAILED" };
                self.print(&format!(
                    "[{}/{}] {image} {outcome} in {seconds:.0} s",
                    state.finished_count, self.image_count
                ));
            }
            Progress::RunningVendorTools { log } => self.print(&format!(
                "{image}: running the vendor's tools; {} shows how far",
                log.display()
            )),
        }
    }

    fn print(&self, line: &str) {
        self.display.suspend(|| eprintln!("{line}"));
    }
}
