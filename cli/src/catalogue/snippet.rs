//! Writes an example launch as a Python program and as a C program, which print the same numbers.
//!
//! Every variable for an argument has a suffix, since the argument's own name may be a keyword or one of
//! the program's other variables.

use almacl_kernels::{Access, Argument, Element, Extent, Kind, Shape, alias};

use super::example::{Example, Fill};

pub fn python(example: &Example) -> String {
    let kernel = example.kernel;
    let (sides, values): (Vec<_>, Vec<_>) =
        example.sides().into_iter().map(|(side, value)| (side, value.to_string())).unzip();
    let sizes = format!("{} = {}", sides.join(", "), values.join(", "));
    let global_size = format!("({}{})", sides.join(", "), if sides.len() == 1 { "," } else { "" });
    let items = sides.join(" * ");
    let mut setup = String::new();
    let mut output = String::new();
    for (index, argument) in kernel.arguments.iter().enumerate() {
        let name = &argument.name;
        let dtype = numpy_type(argument.element);
        let Some(access) = argument.access() else {
            let value = argument.element.format_value(example.scalars[index]);
            setup += &format!(
                "{name}_value = np.{dtype}({})\n",
                spell_special(value, "np.inf", "np.nan")
            );
            continue;
        };
        let length = example.lengths[index].map_or(items.clone(), |length| length.to_string());
        if is_filled(argument) {
            let data = match example.fill(index) {
                Fill::Noise { factor, offset } => format!(
                    "((np.arange({length}) ** 2 + 1) * {factor} % 127 {}).astype(np.{dtype})",
                    signed(offset)
                ),
                Fill::Cycle(numbers) => {
                    format!("np.resize(np.array({numbers:?}, np.{dtype}), {length})")
                }
                Fill::Text(text) => {
                    format!("np.resize(np.frombuffer(b\"{text}\", np.uint8), {length})")
                }
            };
            setup += &format!("{name}_data = {data}\n");
            setup += &format!(
                "{name}_buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf={name}_data)\n"
            );
        } else {
            let is_picture = kernel.shape == Shape::Picture && example.lengths[index].is_none();
            let shape = if is_picture { "(height, width)" } else { &length };
            setup += &format!("{name}_data = np.empty({shape}, np.{dtype})\n");
            setup += &format!(
                "{name}_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, {name}_data.nbytes)\n"
            );
        }
        if access.writes() {
            output += &format!("cl.enqueue_copy(queue, {name}_data, {name}_buffer)\n");
            output += &format!("print(\"{name}:\", {name}_data, sep=\"\\n\")\n");
        }
    }
    let name = &kernel.name;
    let alias = alias(name);
    let arguments = kernel.arguments.iter().map(variable).collect::<Vec<_>>().join(", ");
    format!(
        r#"import numpy as np
import pyopencl as cl

platform = next(p for p in cl.get_platforms() if p.name == "almacl")
context = cl.Context(platform.get_devices(cl.device_type.CUSTOM)[:1])
queue = cl.CommandQueue(context)
program = cl.create_program_with_built_in_kernels(context, context.devices, "{name}")
kernel = cl.Kernel(program, "{alias}")

{sizes}
{setup}
kernel(queue, {global_size}, None, {arguments})
{output}"#
    )
}

pub fn c(example: &Example) -> String {
    let kernel = example.kernel;
    let (sides, sizes): (Vec<_>, Vec<_>) = example
        .sides()
        .into_iter()
        .map(|(side, value)| (side, format!("{side} = {value}")))
        .unzip();
    let (sizes, global_size, dimensions) = (sizes.join(", "), sides.join(", "), sides.len());
    let items = sides.join(" * ");
    let has_halves = kernel.arguments.iter().any(|argument| argument.element == Element::F16);
    let half_header = if has_halves { "#include <CL/cl_half.h>\n" } else { "" };
    let mut setup = String::new();
    let mut output = String::new();
    for (index, argument) in kernel.arguments.iter().enumerate() {
        let name = &argument.name;
        let c_type = format!("cl_{}", argument.element.c_name());
        if let Some(access) = argument.access() {
            let length = example.lengths[index].map_or(items.clone(), |it| it.to_string());
            setup += &format!("    static {c_type} {name}_data[{length}];\n");
            if is_filled(argument) {
                let value = match example.fill(index) {
                    Fill::Noise { factor, offset } => {
                        format!("(int)((i * i + 1) * {factor} % 127) {}", signed(offset))
                    }
                    Fill::Text(text) => format!("\"{text}\"[i % {}]", text.len()),
                    Fill::Cycle(numbers) => {
                        let list = Vec::from_iter(numbers.iter().map(u64::to_string)).join(", ");
                        format!("(int[]){{{list}}}[i % {}]", numbers.len())
                    }
                };
                let value = c_value(argument.element, value);
                setup += &format!(
                    "    for (size_t i = 0; i < {length}; i++) {name}_data[i] = {value};\n"
                );
            }
            if access.writes() {
                output += &c_output(argument, &length);
            }
            setup += &format!(
                "    cl_mem {name}_buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof {name}_data, {name}_data, &status);\n    check(status);\n"
            );
        } else {
            let value = argument.element.format_value(example.scalars[index]);
            let value = c_value(argument.element, spell_special(value, "CL_INFINITY", "CL_NAN"));
            let suffix = if argument.element == Element::U64 { "u" } else { "" };
            setup += &format!("    {c_type} {name}_value = {value}{suffix};\n");
        }
        let variable = variable(argument);
        setup += &format!(
            "    check(clSetKernelArg(kernel, {index}, sizeof {variable}, &{variable}));\n\n"
        );
    }
    let name = &kernel.name;
    format!(
        r#"#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
{half_header}#include <stdio.h>
#include <stdlib.h>

static void check(cl_int status) {{
    if (status != CL_SUCCESS) {{
        fprintf(stderr, "OpenCL error %d\n", status);
        exit(1);
    }}
}}

int main(void) {{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status);
    const char *name = "{name}";
    cl_program program = clCreateProgramWithBuiltInKernels(context, 1, &device, name, &status);
    check(status);
    cl_kernel kernel = clCreateKernel(program, name, &status);
    check(status);

    enum {{ {sizes} }};
{setup}    const size_t global[] = {{{global_size}}};
    check(clEnqueueNDRangeKernel(queue, kernel, {dimensions}, NULL, global, NULL, 0, NULL, NULL));
{output}    return 0;
}}
"#
    )
}

/// The C code that reads an output back and prints it.
fn c_output(argument: &Argument, length: &str) -> String {
    let name = &argument.name;
    let (format, cast) = match argument.element {
        Element::F16 => ("%g", "cl_half_to_float"),
        Element::F32 | Element::F64 => ("%g", "(double)"),
        Element::U64 => ("%llu", "(unsigned long long)"),
        _ => ("%lld", "(long long)"),
    };
    format!(
        r#"
    check(clEnqueueReadBuffer(queue, {name}_buffer, CL_TRUE, 0, sizeof {name}_data, {name}_data, 0, NULL, NULL));
    printf("{name}:");
    for (size_t i = 0; i < {length}; i++) printf(" {format}", {cast}({name}_data[i]));
    printf("\n");
"#
    )
}

/// Whether a buffer gets data before the launch. An output with a pitch does, since the launch may leave
/// some of it unwritten.
fn is_filled(argument: &Argument) -> bool {
    argument.access() != Some(Access::Write)
        || matches!(
            argument.kind,
            Kind::Buffer { extent: Extent::PerIndex { pitch: Some(_), .. }, .. }
        )
}

/// Converts a number to the element's type, if C does not do that by itself.
fn c_value(element: Element, number: String) -> String {
    if element == Element::F16 {
        format!("cl_half_from_float({number}, CL_HALF_RTE)")
    } else {
        number
    }
}

/// The variable that is passed to the kernel for this argument.
fn variable(argument: &Argument) -> String {
    format!("{}_{}", argument.name, if argument.access().is_some() { "buffer" } else { "value" })
}

/// Writes a number as a term of a sum, such as `+ 1` or `- 60`.
fn signed(term: i32) -> String {
    format!("{} {}", if term < 0 { '-' } else { '+' }, term.abs())
}

/// Replaces the floats that have no literal by the language's names for them.
fn spell_special(value: String, infinity: &str, nan: &str) -> String {
    value.replace("inf", infinity).replace("NaN", nan)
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
        Element::I64 => "int64",
        Element::F16 => "float16",
        Element::F32 => "float32",
        Element::F64 => "float64",
    }
}
