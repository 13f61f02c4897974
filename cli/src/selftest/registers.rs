//! Checks the host's access to an accelerator's registers and memory, without going through OpenCL.

use std::time::Instant;

use almacl::Fabric;
use anyhow::{Context, Result, ensure};

use super::verdict::{Verdict, compare};

const MOST_BYTES: u64 = 8192;

/// Loads an image, which also checks its identity, and then writes and reads patterns in its data memory.
pub(super) fn check(fabric: &Fabric) -> Result<Verdict> {
    let catalog = fabric.catalog()?;
    let image = catalog.images().first().context("no image fits this board")?;
    let accelerator = fabric.load_alone(0)?;
    let spare = accelerator.spare_data();
    let size = (spare.end - spare.start).min(MOST_BYTES) as usize;
    let mut rng = fastrand::Rng::with_seed(1);
    let walking = (0..size / 4).flat_map(|word| (1_u32 << (word % 32)).to_le_bytes()).collect();
    let mut seconds = 0.0;
    for pattern in
        [walking, vec![0xFF; size], vec![0; size], Vec::from_iter((0..size).map(|_| rng.u8(..)))]
    {
        let mut found = vec![0x5A; size];
        accelerator.write_local(spare.start, &pattern)?;
        let start = Instant::now();
        accelerator.read_local(spare.start, &mut found)?;
        seconds = start.elapsed().as_secs_f64();
        compare(&pattern, &found).context("in the accelerator's data memory")?;
    }
    ensure!(accelerator.is_sealed()?, "the patterns reached a word that they were not written to");
    accelerator.reset()?;
    let (words, name) = (size / 4, &image.name);
    Ok(match words {
        0 => Verdict::Skipped(format!("{name} starts, and has no memory to spare for patterns")),
        _ => Verdict::Passed(format!(
            "4 patterns in {words} words of {name}; {:.2} µs a read",
            seconds * 1e6 / words as f64
        )),
    })
}
