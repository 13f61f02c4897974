//! Shows the progress of image builds on standard error.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use almacl_hwgen::Progress;
use indicatif::{MultiProgress, ProgressBar};

use crate::text;

/// The least time between two lines on one step of an image, where there is no terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// A spinner for each image that is being built, and a line for each that has finished. Without a terminal,
/// each step gets a line instead of the spinner.
pub struct BuildProgress {
    image_count: usize,
    display: MultiProgress,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The spinners, by image name.
    spinners: HashMap<String, ProgressBar>,
    /// When each image's last line was printed.
    last_lines: HashMap<String, Instant>,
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
                spinner.enable_steady_tick(Duration::from_millis(200));
                state.spinners.insert(image.to_owned(), spinner);
                self.step(&mut state, image, "compiling".to_owned(), Duration::ZERO);
            }
            Progress::Checking { kernel } => {
                self.step(&mut state, image, format!("checking {kernel}"), Duration::ZERO);
            }
            Progress::Case { kernel, number, count } => {
                let message = format!("checking {kernel}, case {number} of {count}");
                self.step(&mut state, image, message, LINE_INTERVAL);
            }
            Progress::Timing { kernel } => {
                self.step(&mut state, image, format!("timing {kernel}"), LINE_INTERVAL);
            }
            Progress::ToolOutput(text) => self.print(text.trim_end()),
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

    /// Shows what an image's build is doing. A line is printed only if the last is at least `interval` old.
    fn step(&self, state: &mut State, image: &str, message: String, interval: Duration) {
        if !self.display.is_hidden() {
            if let Some(spinner) = state.spinners.get(image) {
                spinner.set_message(message);
            }
        } else if state.last_lines.get(image).is_none_or(|last| last.elapsed() >= interval) {
            state.last_lines.insert(image.to_owned(), Instant::now());
            self.print(&format!("{image}: {message}"));
        }
    }

    fn print(&self, line: &str) {
        self.display.suspend(|| eprintln!("{line}"));
    }
}
