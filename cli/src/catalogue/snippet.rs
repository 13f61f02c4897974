//! Host code that calls a kernel, made from its description.

use almacl_kernels::{Access, Argument, Description, Element, Extent, Kind, Shape, alias};

/// A whole program.
pub(super) fn python(kernel: &Description) -> String {
    let (name, alias) = (&kernel.name, alias(&kernel.name));
    let (sizes, global, items) = match kernel.shape {
        Shape::Picture => ("width, height = 256, 64", "(width, height)", "(height, width)"),
        _ => ("items = 1024", "(items,)", "items"),
    };
    let (mut making, mut passed, mut reading) = (Vec::new(), Vec::new(), Vec::new());
    for argument in &kernel.arguments {
        let (name, element) = (&argument.name, numpy_type(argument.element));
        let Kind::Buffer { access, extent } = &argument.kind else {
            making.push(format!("{name}_value = np.{element}({})", example(argument)));
            passed.push(variable(argument));
            continue;
        };
        let shape = match extent {
            Extent::PerItem => items.to_owned(),
            Extent::Fixed(count) => count.to_string(),
            Extent::CountedBy(index) => example(&kernel.arguments[*index]).to_string(),
        };
        let (fill, buffer) = match access {
            Access::Read => ("ones", format!("cl.mem_flags.COPY_HOST_PTR, hostbuf={name}_data")),
            Access::Write => ("empty", format!("cl.mem_flags.READ_WRITE, {name}_data.nbytes")),
        };
        making.push(format!("{name}_data = np.{fill}({shape}, np.{element})\n{name}_buffer = cl.Buffer(context, {buffer})"));
        passed.push(variable(argument));
        reading.extend((*access == Access::Write).then(|| {
            format!("cl.enqueue_copy(queue, {name}_data, {name}_buffer)\nprint({name}_data)")
        }));
    }
    let (making, passed, reading) = (making.join("\n"), passed.join(", "), reading.join("\n"));
    format!(
        r#"import numpy as np
import pyopencl as cl

platform = next(p for p in cl.get_platforms() if p.name == "almacl")
context = cl.Context(platform.get_devices(cl.device_type.CUSTOM)[:1])
queue = cl.CommandQueue(context)
program = cl.create_program_with_built_in_kernels(context, context.devices, "{name}")
kernel = cl.Kernel(program, "{alias}")

{sizes}
{making}

kernel(queue, {global}, None, {passed})
{reading}
"#
    )
}

/// A function that enqueues one launch.
pub(super) fn c(kernel: &Description) -> String {
    let (name, alias) = (&kernel.name, alias(&kernel.name));
    let sizes: &[_] =
        if kernel.shape == Shape::Picture { &["width", "height"] } else { &["items"] };
    let parameter = |argument: &Argument| match argument.access() {
        Some(_) => format!("cl_mem {}", variable(argument)),
        None => format!("cl_{} {}", argument.type_name(), variable(argument)),
    };
    let parameters: Vec<_> = sizes
        .iter()
        .map(|size| format!("size_t {size}"))
        .chain(kernel.arguments.iter().map(parameter))
        .collect();
    let set = |(index, argument): (usize, &Argument)| {
        let name = variable(argument);
        format!(
            "    if (!status) status = clSetKernelArg(kernel, {index}, sizeof {name}, &{name});\n"
        )
    };
    let setting: String = kernel.arguments.iter().enumerate().map(set).collect();
    let (parameters, dimensions, sizes) = (parameters.join(", "), sizes.len(), sizes.join(", "));
    format!(
        r#"#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

cl_int {alias}(cl_context context, cl_device_id device, cl_command_queue queue,
        {parameters}) {{
    const char *name = "{name}";
    const size_t global[] = {{{sizes}}};
    cl_int status;
    cl_program program = clCreateProgramWithBuiltInKernels(context, 1, &device, name, &status);
    if (status) return status;
    cl_kernel kernel = clCreateKernel(program, name, &status);
{setting}    if (!status) status = clEnqueueNDRangeKernel(queue, kernel, {dimensions}, NULL, global, NULL, 0, NULL, NULL);
    if (kernel) clReleaseKernel(kernel);
    clReleaseProgram(program);
    return status;
}}
"#
    )
}

/// An argument may be named as a keyword, or as one of the snippet's own variables.
fn variable(argument: &Argument) -> String {
    format!("{}_{}", argument.name, if argument.access().is_some() { "buffer" } else { "value" })
}

/// A small value that a scalar takes.
fn example(argument: &Argument) -> u64 {
    match &argument.kind {
        Kind::Scalar { range } => (range.end() / 16).min(120).max(*range.start()),
        Kind::Buffer { .. } => 1,
    }
}

fn numpy_type(element: Element) -> &'static str {
    match element {
        Element::I8 => "int8",
        Element::U8 => "uint8",
        Element::I16 => "int16",
        Element::U16 => "uint16",
        Element::I32 => "int32",
        Element::U32 => "uint32",
        Element::U64 => "uint64",
        Element::F32 => "float32",
    }
}
