//! The arguments that say which kernels an image serves, within what limits and how fast.

use std::path::PathBuf;

use almacl::cpu::program;
use almacl_hwgen::{described, registry};
use almacl_kernels::{Description, Kernel, Shape};
use anyhow::{Context, Error, Result, bail, ensure};
use bitstream_db::Served;
use clap::Args;

#[derive(Args)]
pub struct Offer {
    /// The registry's kernels that the image runs
    #[arg(
        long = "kernel",
        value_name = "KERNEL",
        required_unless_present = "manifest",
        value_delimiter = ','
    )]
    kernels: Vec<String>,
    /// A manifest, or a folder with an image.toml, that lists the image's kernels and describes the new ones
    #[arg(long, value_name = "PATH")]
    manifest: Option<PathBuf>,
    /// The image is the hardware that `almacl build --emit` generates from its kernels' OpenCL C
    #[arg(long)]
    compiled: bool,
    /// A limit on launches: max-width, width-multiple, min-height, buffer-alignment, max-buffer-bytes, or
    /// max-ARGUMENT for a scalar
    #[arg(long = "limit", value_name = "[KERNEL:]NAME=N")]
    limits: Vec<String>,
    /// Work-items a second, such as 1.2e9
    #[arg(long = "speed", value_name = "[KERNEL:]N")]
    speeds: Vec<String>,
    /// Kernels whose results may differ from the registry's
    #[arg(long, value_name = "KERNEL", value_delimiter = ',')]
    inexact: Vec<String>,
}

type Kernels = Vec<(Description, Served)>;

impl Offer {
    pub fn served(&self) -> Result<Vec<Served>> {
        let mut kernels = Kernels::new();
        if let Some(path) = &self.manifest {
            for described in described::read(path)?.kernels {
                let served = self.add(&mut kernels, &described.kernel)?;
                served.limits = described.limits()?;
                served.description =
                    described.is_new.then(|| described.kernel.to_entry(self.compiled));
            }
        }
        for name in &self.kernels {
            if kernels.iter().all(|(known, _)| !known.answers_to(name.trim())) {
                let kernel = registry::kernel(name).context("a new kernel needs --manifest")?;
                self.add(&mut kernels, kernel)?;
            }
        }
        for name in &self.inexact {
            for (_, served) in chosen(&mut kernels, Some(name)).context("--inexact")? {
                served.inexact = true;
            }
        }
        for text in &self.speeds {
            set_speed(&mut kernels, text).with_context(|| format!("--speed {text}"))?;
        }
        for text in &self.limits {
            set_limit(&mut kernels, text).with_context(|| format!("--limit {text}"))?;
        }
        Ok(kernels.into_iter().map(|(_, served)| served).collect())
    }

    fn add<'a>(&self, kernels: &'a mut Kernels, kernel: &Kernel) -> Result<&'a mut Served> {
        let Description { name, id, .. } = &kernel.description;
        let is_unique = kernels.iter().all(|(known, _)| known.id != *id && known.name != *name);
        ensure!(is_unique, "the name or the id of {name} is there twice");
        let mut served = Served::new(name);
        if self.compiled {
            let program = kernel
                .program()
                .with_context(|| format!("--compiled: {name} is not written in OpenCL C"))?;
            served.compiled_as =
                Some(program::load(&program.code).map_err(Error::msg)?.key().name());
        }
        Ok(&mut kernels.push_mut((kernel.description.clone(), served)).1)
    }
}

/// Splits `NAME=N`.
pub fn named_number(text: &str) -> Result<(&str, u64)> {
    let (name, number) = text.split_once('=').context("expected NAME=N")?;
    Ok((
        name.trim(),
        number.trim().parse().ok().with_context(|| format!("{number:?} is not a whole number"))?,
    ))
}

fn set_speed(kernels: &mut Kernels, text: &str) -> Result<()> {
    let (kernel, number) = split_kernel(text);
    let speed = number.trim().parse::<f64>().ok().filter(|speed| (1.0..1e18).contains(speed));
    let speed = speed.context("expected work-items a second, such as 1200000000 or 1.2e9")?;
    for (_, served) in chosen(kernels, kernel)? {
        served.items_per_second = Some(speed as u64);
    }
    Ok(())
}

/// Without a kernel's name, a limit goes to those that it means something for: the ones on a picture's
/// size to picture kernels, and the one on an argument to kernels that have it.
fn set_limit(kernels: &mut Kernels, text: &str) -> Result<()> {
    let (kernel, limit) = split_kernel(text);
    let (name, number) = named_number(limit)?;
    ensure!(number > 0, "a limit is at least 1");
    let has_pictures = kernel.is_none()
        && kernels.iter().any(|(description, _)| description.shape == Shape::Picture);
    let mut is_used = false;
    for (description, Served { limits, .. }) in chosen(kernels, kernel)? {
        let is_picture = description.shape == Shape::Picture;
        let scalar = description.arguments.iter().find(|argument| {
            argument.access().is_none() && name.strip_prefix("max-") == Some(&argument.name)
        });
        match (name, scalar) {
            ("max-width", _) if is_picture || !has_pictures => limits.max_width = Some(number),
            ("width-multiple", _) if is_picture || !has_pictures => {
                limits.width_multiple = Some(number)
            }
            ("min-height", _) if is_picture => limits.min_height = Some(number),
            ("buffer-alignment", _) => limits.buffer_alignment = Some(number),
            ("max-buffer-bytes", _) => limits.max_buffer_bytes = Some(number),
            (_, Some(scalar)) => {
                limits.max_arguments.insert(scalar.name.clone(), number);
            }
            _ => continue,
        }
        is_used = true;
    }
    if !is_used {
        bail!(
            "it limits none of these kernels; the limits are max-width, width-multiple, min-height for pictures, buffer-alignment, max-buffer-bytes, and max-ARGUMENT for a scalar"
        );
    }
    Ok(())
}

fn split_kernel(text: &str) -> (Option<&str>, &str) {
    text.split_once(':').map_or((None, text), |(kernel, rest)| (Some(kernel), rest))
}

/// The kernel with this name, or all of them if there is no name.
fn chosen<'a>(
    kernels: &'a mut Kernels,
    name: Option<&'a str>,
) -> Result<impl Iterator<Item = &'a mut (Description, Served)>> {
    let is_chosen = move |description: &Description| {
        name.is_none_or(|name| description.answers_to(name.trim()))
    };
    ensure!(
        kernels.iter().any(|(description, _)| is_chosen(description)),
        "{:?} is not given with --kernel",
        name.unwrap_or_default()
    );
    Ok(kernels.iter_mut().filter(move |(description, _)| is_chosen(description)))
}
