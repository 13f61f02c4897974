//! The checks that an ordinary OpenCL program can make.

use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl::fabric::Catalog;
use almacl_hwgen::cases::{self, Case};
use almacl_kernels::{Access, Kernel, Shape};
use anyhow::{Context, Result, bail};
use bitstream_db::{Image, Served};
use bytesize::ByteSize;
use fastrand::Rng;

use super::Verdict;
use crate::opencl::{Argument, Buffer, Session};

/// Around a word, a cache line, a page, and the sizes at which back ends split a transfer.
const SIZES: [usize; 14] =
    [1, 2, 3, 5, 63, 64, 65, 1023, 1025, 4095, 4097, 65_537, 1_048_579, 5_000_011];
const OFFSETS: [usize; 4] = [0, 1, 62, 4093];
const SWAPS: usize = 10;
const BANDWIDTH_TIME: Duration = Duration::from_millis(500);

/// A kernel, with the image that the driver prefers for it.
pub(super) struct OfferedKernel {
    pub kernel: Arc<Kernel>,
    served: Served,
    image: Image,
}

pub(super) struct Tester<'a> {
    pub session: Session<'a>,
    /// The size of the largest buffer.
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
    /// Writes at odd places, each from an odd address, and reads each back with its neighbours.
    pub(super) fn transfers(&self, offered: &[OfferedKernel]) -> Result<Verdict> {
        let size = self.largest.min(5 << 20);
        let (buffer, mut expected_bytes) = self.resident_buffer(offered, size)?;
        let (mut rng, mut count) = (Rng::with_seed(2), 0);
        let spans = SIZES.iter().flat_map(|size| OFFSETS.map(|offset| offset..offset + size));
        for span in spans.filter(|span| span.end <= size) {
            let (misalignment, around) =
                (count % 7, span.start.saturating_sub(70)..size.min(span.end + 70));
            let (fresh, mut found) = (
                random_bytes(&mut rng, misalignment + span.len()),
                vec![0; misalignment + around.len()],
            );
            self.session.write(&buffer, span.start, &fresh[misalignment..])?;
            expected_bytes[span.clone()].copy_from_slice(&fresh[misalignment..]);
            self.session.read(&buffer, around.start, &mut found[misalignment..])?;
            compare(&expected_bytes[around.clone()], &found[misalignment..])
                .with_context(|| format!("in bytes {around:?}, after a write to {span:?}"))?;
            count += 1;
        }
        Ok(Verdict::Passed(format!("{count} sizes and offsets")))
    }

    /// Alternates two images while a buffer lives on.
    pub(super) fn swaps(&self, offered: &[OfferedKernel]) -> Result<Verdict> {
        let mut checkable =
            offered.iter().filter(|it| it.kernel.cpu.is_some() && !it.served.inexact);
        let first = checkable.next();
        let Some((first, second)) = first.zip(
            checkable.find(|it| Some(&it.image.bitstream) != first.map(|it| &it.image.bitstream)),
        ) else {
            return Ok(Verdict::Skipped("it takes two images with exact kernels".to_owned()));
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

    pub(super) fn kernel(&self, offered: &OfferedKernel) -> Result<Verdict> {
        let (cases, image) =
            (offered.cases(self), format!("{} {}", offered.image.name, offered.image.version));
        if offered.kernel.cpu.is_none() || offered.served.inexact {
            cases.iter().try_for_each(|case| self.launch(&offered.kernel, case).map(drop))?;
            return Ok(Verdict::Skipped(format!(
                "it runs on {image}, but has no exact twin on the CPU"
            )));
        }
        cases
            .iter()
            .try_for_each(|case| self.compare_with_cpu(offered, case))
            .with_context(|| format!("on {image}"))?;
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

    /// A buffer of noise that is in board memory. Only a launch makes sure of that.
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
            (self.launch(kernel, case)?, case.on_cpu(kernel).unwrap_or_default());
        for ((argument, found), expected) in
            kernel.description.arguments.iter().zip(found).zip(expected)
        {
            let [width, height] = case.size();
            let size = if kernel.description.shape == Shape::Picture {
                format!("{width}x{height}")
            } else {
                width.to_string()
            };
            compare(&expected, &found)
                .with_context(|| format!("in `{}`, at the size {size}", argument.name))?;
        }
        Ok(())
    }

    /// The case's arguments afterwards.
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
        let pass = |(access, bytes): (Option<Access>, &Vec<u8>)| {
            if access.is_none() {
                return Ok(Argument::Scalar(bytes.clone()));
            }
            let buffer = self.session.buffer(bytes.len().max(1))?;
            self.session.write(&buffer, 0, bytes).map(|()| Argument::Buffer(buffer))
        };
        kernel
            .description
            .arguments
            .iter()
            .map(|it| it.access())
            .zip(&case.arguments)
            .map(pass)
            .collect()
    }
}

fn random_bytes(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    bytes
}

pub(super) fn compare(expected: &[u8], found: &[u8]) -> Result<()> {
    let mut wrong =
        expected.iter().zip(found).enumerate().filter(|(_, (expected, found))| expected != found);
    let Some((at, (expected, found))) = wrong.next() else { return Ok(()) };
    bail!(
        "expected {expected:#04x} at byte {at} but found {found:#04x}, and {} more differ",
        wrong.count()
    )
}
