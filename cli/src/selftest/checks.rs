//! The checks that go through OpenCL, as an ordinary program does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl::Catalog;
use almacl_hwgen::cases::{self, Case};
use almacl_kernels::Kernel;
use anyhow::{Context, Result};
use bitstream_db::{BitstreamEntry, Served};
use bytesize::ByteSize;
use fastrand::Rng;

use super::verdict::{Verdict, compare};
use crate::opencl::{Argument, Buffer, Session};

/// The transfer sizes to try. They lie around a word, a cache line, a page, and the sizes at which back
/// ends split a transfer.
const SIZES: [usize; 14] =
    [1, 2, 3, 5, 63, 64, 65, 1023, 1025, 4095, 4097, 65_537, 1_048_579, 5_000_011];
const OFFSETS: [usize; 4] = [0, 1, 62, 4093];
const SWAPS: usize = 10;
const BANDWIDTH_TIME: Duration = Duration::from_millis(500);

/// A kernel, with the image that the driver prefers for it.
pub(super) struct OfferedKernel {
    pub kernel: Arc<Kernel>,
    served: Served,
    image: BitstreamEntry,
}

/// Runs the checks on one board.
pub(super) struct Tester<'a> {
    pub session: Session<'a>,
    /// The size of the largest buffer that the board allows.
    pub largest: usize,
}

impl OfferedKernel {
    pub(super) fn all_in(catalog: &Catalog) -> Vec<Self> {
        let offer = |kernel: &Arc<Kernel>| {
            let (id, served) = catalog.serving(kernel).min_by_key(|(_, served)| served.inexact)?;
            Some(Self {
                kernel: kernel.clone(),
                served: served.clone(),
                image: catalog.images()[id].clone(),
            })
        };
        catalog.kernels().iter().filter_map(offer).collect()
    }

    fn cases(&self, tester: &Tester) -> Vec<Case> {
        cases::varied(
            &self.kernel.description,
            &self.served.limits,
            (tester.largest / 8).min(1 << 20) as u32,
        )
    }
}

impl Tester<'_> {
    /// Writes ranges of odd sizes at odd offsets, from misaligned host addresses. It reads each back
    /// together with the bytes around it, which must not have changed.
    pub(super) fn transfers(&self, offered: &[OfferedKernel]) -> Result<Verdict> {
        let size = self.largest.min(5 << 20);
        let (buffer, mut expected_bytes) = self.resident_buffer(offered, size)?;
        let mut rng = Rng::with_seed(2);
        let mut count = 0;
        let spans = SIZES.iter().flat_map(|size| OFFSETS.map(|offset| offset..offset + size));
        for span in spans.filter(|span| span.end <= size) {
            let misalignment = count % 7;
            let around = span.start.saturating_sub(70)..size.min(span.end + 70);
            let fresh = random_bytes(&mut rng, misalignment + span.len());
            let mut found = vec![0; misalignment + around.len()];
            self.session.write(&buffer, span.start, &fresh[misalignment..])?;
            expected_bytes[span.clone()].copy_from_slice(&fresh[misalignment..]);
            self.session.read(&buffer, around.start, &mut found[misalignment..])?;
            compare(&expected_bytes[around.clone()], &found[misalignment..])
                .with_context(|| format!("in bytes {around:?}, after a write to {span:?}"))?;
            count += 1;
        }
        Ok(Verdict::Passed(format!("{count} sizes and offsets")))
    }

    /// Loads two images in turn, and checks that a buffer in board memory survives each load.
    pub(super) fn swaps(&self, offered: &[OfferedKernel]) -> Result<Verdict> {
        let mut checkable =
            offered.iter().filter(|it| it.kernel.cpu.is_some() && !it.served.inexact);
        let skipped = Verdict::Skipped("it takes two images with exact kernels".to_owned());
        let Some(first) = checkable.next() else { return Ok(skipped) };
        let Some(second) = checkable.find(|it| it.image.bitstream != first.image.bitstream) else {
            return Ok(skipped);
        };
        let (buffer, expected_bytes) = self.resident_buffer(offered, self.largest.min(1 << 20))?;
        for (round, kernel) in [second, first].into_iter().cycle().take(SWAPS).enumerate() {
            let case = kernel.cases(self).pop().context("no launch fits")?;
            let mut found = vec![0; expected_bytes.len()];
            let mut check = || {
                self.compare_with_cpu(kernel, &case)?;
                self.session.read(&buffer, 0, &mut found)?;
                compare(&expected_bytes, &found).context("in a buffer that no launch names")
            };
            check().with_context(|| format!("in round {round}, with {}", kernel.image.name))?;
        }
        Ok(Verdict::Passed(format!(
            "{SWAPS} turns of {} and {}",
            first.image.name, second.image.name
        )))
    }

    /// Compares a kernel's results with the CPU's. One that has no exact CPU version only has to run.
    pub(super) fn kernel(&self, offered: &OfferedKernel) -> Result<Verdict> {
        let cases = offered.cases(self);
        let image = format!("{} {}", offered.image.name, offered.image.version);
        if offered.kernel.cpu.is_none() || offered.served.inexact {
            for case in &cases {
                self.launch(&offered.kernel, case)?;
            }
            return Ok(Verdict::Skipped(format!(
                "it runs on {image}, but has no exact twin on the CPU"
            )));
        }
        for case in &cases {
            self.compare_with_cpu(offered, case).with_context(|| format!("on {image}"))?;
        }
        Ok(Verdict::Passed(format!("{} launches on {image} equal the CPU's", cases.len())))
    }

    pub(super) fn bandwidth(&self, offered: &[OfferedKernel]) -> Result<Verdict> {
        let (buffer, expected_bytes) = self.resident_buffer(offered, self.largest.min(16 << 20))?;
        let rate = |transfer: &mut dyn FnMut() -> Result<()>| {
            let (start, mut bytes) = (Instant::now(), 0);
            while start.elapsed() < BANDWIDTH_TIME {
                transfer()?;
                bytes += expected_bytes.len();
            }
            anyhow::Ok(ByteSize((bytes as f64 / start.elapsed().as_secs_f64()) as u64))
        };
        let mut found = vec![0; expected_bytes.len()];
        let to_board = rate(&mut || self.session.write(&buffer, 0, &expected_bytes))?;
        let from_board = rate(&mut || self.session.read(&buffer, 0, &mut found))?;
        compare(&expected_bytes, &found)?;
        Ok(Verdict::Passed(format!("{to_board}/s to the board and {from_board}/s from it")))
    }

    /// Makes a buffer of random bytes in board memory, and returns it with those bytes. The driver
    /// moves a buffer to the board only when a launch uses it, so this makes one.
    fn resident_buffer(
        &self,
        offered: &[OfferedKernel],
        size: usize,
    ) -> Result<(Buffer<'_>, Vec<u8>)> {
        let any = offered.first().context("no kernel is on offer")?;
        let case = any.cases(self).into_iter().next().context("no launch fits")?;
        let (buffer, expected_bytes) =
            (self.session.buffer(size)?, random_bytes(&mut Rng::with_seed(3), size));
        let mut arguments = self.arguments(&any.kernel, &case)?;
        let first = arguments
            .iter_mut()
            .find(|it| matches!(it, Argument::Buffer(_)))
            .context("it takes no buffer")?;
        *first = Argument::Buffer(buffer.clone());
        self.session.launch(&any.kernel.description.name, case.size(), &arguments)?;
        self.session.write(&buffer, 0, &expected_bytes)?;
        Ok((buffer, expected_bytes))
    }

    fn compare_with_cpu(&self, offered: &OfferedKernel, case: &Case) -> Result<()> {
        let kernel = &offered.kernel;
        let (found, expected) =
            (self.launch(kernel, case)?, case.on_cpu(kernel)?.unwrap_or_default());
        for ((argument, found), expected) in
            kernel.description.arguments.iter().zip(found).zip(expected)
        {
            let sides = case.size().map(|side| side.to_string());
            let size = sides[..kernel.description.shape.dimensions()].join("x");
            compare(&expected, &found)
                .with_context(|| format!("in `{}`, at the size {size}", argument.name))?;
        }
        Ok(())
    }

    /// Runs a case on the board, and returns each argument's bytes afterwards.
    fn launch(&self, kernel: &Kernel, case: &Case) -> Result<Vec<Vec<u8>>> {
        let (arguments, mut after) = (self.arguments(kernel, case)?, case.arguments.clone());
        self.session.launch(&kernel.description.name, case.size(), &arguments)?;
        for (argument, bytes) in arguments.iter().zip(&mut after) {
            if let Argument::Buffer(buffer) = argument {
                self.session.read(buffer, 0, bytes)?;
            }
        }
        Ok(after)
    }

    fn arguments(&self, kernel: &Kernel, case: &Case) -> Result<Vec<Argument<'_>>> {
        let mut arguments = Vec::new();
        for (argument, bytes) in kernel.description.arguments.iter().zip(&case.arguments) {
            if argument.access().is_some() {
                let buffer = self.session.buffer(bytes.len().max(1))?;
                self.session.write(&buffer, 0, bytes)?;
                arguments.push(Argument::Buffer(buffer));
            } else {
                arguments.push(Argument::Scalar(bytes.clone()));
            }
        }
        Ok(arguments)
    }
}

fn random_bytes(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    bytes
}
