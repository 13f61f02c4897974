//! Groups compiled kernels into images, and generates each image's SystemVerilog.

use std::sync::Arc;

use almacl::cpu::program;
use almacl_compiler::abi::KernelKey;
use almacl_compiler::ir::Kernel;
use almacl_compiler::verilog::{self, Design, MAX_KERNELS, Report, Target};
use anyhow::{Context, Result, ensure};

use crate::sources::{self, Source};
use crate::verilator;

/// How kernels are grouped into images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// All are in one image, with fewer lanes if they would not fit otherwise.
    OneImage,
    /// Each has the lanes that it would have alone. Each joins the latest image in which it fits, since
    /// a program often alternates between neighbours.
    FullSpeed,
}

pub struct CompiledKernel {
    pub kernel: Kernel,
    pub key: KernelKey,
    pub report: Report,
    /// The registry's kernel whose code this is, if any.
    pub built_in: Option<Arc<almacl_kernels::Kernel>>,
}

pub struct CompiledBitstream {
    /// It depends only on the kernels' code, unless they are the registry's.
    pub name: String,
    pub kernels: Vec<CompiledKernel>,
    /// All the RTL, in the order for a tool to read it.
    pub sources: Vec<Source>,
    pub image_id: String,
}

impl CompiledBitstream {
    /// Kernels that differ only in their names get the same hardware, once.
    pub fn plan(kernels: &[Kernel], target: Target, packing: Packing) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        let mut designs = Vec::new();
        for kernel in kernels {
            let key = KernelKey::of(kernel);
            if !keys.contains(&key) {
                keys.push(key);
                designs.push(design(kernel, target)?);
            }
        }
        if packing == Packing::OneImage {
            shrink(&mut designs, target)?;
            return Ok(vec![Self::new(&designs)?]);
        }
        let mut groups: Vec<Vec<Design>> = Vec::new();
        for design in designs {
            let has_room = |group: &&mut Vec<Design>| {
                let joined: Vec<_> = group.iter().chain([&design]).collect();
                group.len() < MAX_KERNELS && target.check_room(&joined).is_ok()
            };
            match groups.iter_mut().rev().find(has_room) {
                Some(group) => group.push(design),
                None => groups.push(vec![design]),
            }
        }
        groups.iter().map(|group| Self::new(group)).collect()
    }

    /// One image of some of the registry's kernels that are written in OpenCL C.
    pub fn of_built_in(
        name: &str,
        kernels: &[Arc<almacl_kernels::Kernel>],
        target: Target,
    ) -> Result<Self> {
        let mut functions = Vec::new();
        for kernel in kernels {
            let code = kernel.program().context("it is not written in OpenCL C")?;
            functions.push((program::load(&code.code).map_err(anyhow::Error::msg)?, code.lanes));
        }
        let mut designs = Vec::new();
        for (function, lanes) in &functions {
            let wanted = lanes.map(|lanes| lanes.min(target.most_lanes));
            let halves = std::iter::successors(wanted, |lanes| (*lanes > 2).then_some(lanes / 2));
            let mut fitting = halves.filter_map(|lanes| {
                Design::new(function.kernel(), Target { lanes: Some(lanes), ..target }).ok()
            });
            designs.push(fitting.next().map_or_else(|| design(function.kernel(), target), Ok)?);
        }
        shrink(&mut designs, target)?;
        let mut image = Self { name: name.to_owned(), ..Self::new(&designs)? };
        for (compiled, kernel) in image.kernels.iter_mut().zip(kernels) {
            compiled.built_in = Some(kernel.clone());
        }
        Ok(image)
    }

    fn new(designs: &[Design]) -> Result<Self> {
        let mut kernels = Vec::new();
        let mut numbered = Vec::new();
        for design in designs {
            let key = KernelKey::of(design.kernel());
            numbered.push((key.id(), design));
            kernels.push(CompiledKernel {
                kernel: design.kernel().clone(),
                key,
                report: design.report(),
                built_in: None,
            });
        }
        let generate = |identity: u128| -> Result<Vec<Source>> {
            let mut all = ["cells", "template", "compiled"].map(sources::folder).concat();
            for file in verilog::region(&numbered, identity)? {
                all.push(Source::new(file.name, file.text));
            }
            Ok(sources::packages_first(all))
        };
        // The top module contains the id, so it is hashed with 0 in its place.
        let image_id = format!("{:.32}", verilator::digest(&generate(0)?));
        let names: Vec<String> = kernels.iter().map(|kernel| kernel.key.name()).collect();
        Ok(Self {
            name: format!("compiled-{:.16}", verilator::digest(&names)),
            kernels,
            sources: generate(u128::from_str_radix(&image_id, 16)?)?,
            image_id,
        })
    }
}

fn design(kernel: &Kernel, target: Target) -> Result<Design<'_>> {
    Design::new(kernel, target).with_context(|| {
        format!("the kernel {} cannot become hardware", kernel.name.escape_debug())
    })
}

/// Halves the hardware of the largest kernel until all fit in one region.
fn shrink(designs: &mut [Design], target: Target) -> Result<()> {
    while let Err(refusal) = target.check_room(&Vec::from_iter(&*designs)) {
        let wide = designs.iter_mut().filter(|design| design.halved(target).is_some());
        let largest = wide.max_by_key(|design| design.luts()).with_context(|| {
            format!("the image is too large with one lane for each kernel: {refusal}")
        })?;
        *largest = design(largest.kernel(), largest.halved(target).unwrap_or(target))?;
    }
    ensure!(!designs.is_empty(), "the program has no kernels");
    Ok(())
}

#[cfg(test)]
mod tests {
    use almacl_compiler::Compiler;

    use super::*;

    #[test]
    fn lanes_are_limited_by_multipliers_and_by_block_ram() {
        let source = almacl_compiler::Source::new(
            "kernel void square(global int *n) { n[get_global_id(0)] *= n[get_global_id(0)]; }",
        );
        let kernels = Compiler::default().build(source, "").unwrap().program.into_kernels();
        let lanes = |target| design(&kernels[0], target).map(|design| design.lanes());
        assert_eq!(lanes(Target::default()).unwrap(), 16);
        // A product of 32 bits has three parts, and the work-item's id takes two more multipliers.
        assert_eq!(lanes(Target { dsps: 3 * 4 + 2, ..Target::default() }).unwrap(), 4);
        let refusal = lanes(Target { block_rams: 12, ..Target::default() }).unwrap_err();
        assert!(
            format!("{refusal:#}").contains("block RAMs, and the region has 12"),
            "{refusal:#}"
        );
    }

    #[test]
    fn small_kernels_share_an_image_though_a_large_one_comes_between_them() {
        let source = almacl_compiler::Source::new(
            "kernel void first(global int *n) { *n += 1; }
             kernel void large(global float *x) { *x = pow(x[1], x[2]) / tan(x[3]); }
             kernel void last(global int *n) { *n += 2; }",
        );
        let kernels = Compiler::default().build(source, "").unwrap().program.into_kernels();
        let narrow = Target { lanes: Some(1), ..Target::default() };
        let names_with = |luts| -> Vec<Vec<String>> {
            let target = Target { luts, ..narrow };
            let images = CompiledBitstream::plan(&kernels, target, Packing::FullSpeed).unwrap();
            let names =
                |image: CompiledBitstream| image.kernels.into_iter().map(|it| it.kernel.name);
            images.into_iter().map(|image| names(image).collect()).collect()
        };
        assert_eq!(names_with(narrow.luts), [["first", "large", "last"]]);
        let large = design(&kernels[1], narrow).unwrap().luts();
        assert_eq!(names_with(large), [vec!["first", "last"], vec!["large"]]);
    }
}
