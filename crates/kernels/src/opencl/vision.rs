//! Kernels for pictures and video.

use super::definition::{Definition, MAX_SIDE, counted_rules, picture_rules};
use crate::description::{Argument, Extent, Shape};
use crate::element::Element::{F32, I32, U8, U32};
use crate::program::Program;
use crate::rules::Rules;

pub(super) fn scale_nearest() -> Definition {
    let rules = Rules::default().derive("columns", "width").derive("planes", "depth");
    let program = Program::new(include_str!("scale_nearest.ir"));
    Definition {
        id: 21,
        name: "org.khronos.openvx.scale_image.nn.u8",
        summary: "scales a picture by taking the nearest pixel; the global size is the output's width, height and planes",
        keywords: &["resize", "resample", "zoom", "nearest neighbour", "OpenVX", "image"],
        shape: Shape::Volume,
        arguments: scale_arguments("the picture, with the planes of each pixel next to each other"),
        rules: with_scale_examples(rules.split("height", 1)),
        cpu: program.with_size(["width", "height", "1"]),
    }
}

pub(super) fn scale_bilinear() -> Definition {
    let rules = Rules::default().derive("columns", "width").derive("rows", "height");
    Definition {
        id: 22,
        name: "org.khronos.openvx.scale_image.bl.u8",
        summary: "scales a picture by bilinear interpolation; the global size is the output's width, height and planes",
        keywords: &["resize", "resample", "zoom", "interpolate", "OpenVX", "image"],
        shape: Shape::Volume,
        arguments: scale_arguments("the picture, with its planes one after another"),
        rules: with_scale_examples(rules.split("height * depth", 1)),
        cpu: Program::new(include_str!("scale_bilinear.ir")),
    }
}

fn scale_arguments(input: &str) -> Vec<Argument> {
    let side = |name, text| Argument::scalar(name, I32, 1..=MAX_SIDE).described(text);
    vec![
        Argument::input("input", U8, Extent::sized("input_width * input_height * depth"))
            .described(input),
        Argument::output("output", U8, Extent::PerItem)
            .described("the scaled picture, laid out as the input is"),
        any_float("width_scale", "the input's width divided by the output's"),
        any_float("height_scale", "the input's height divided by the output's"),
        side("input_width", "the width of the input"),
        side("input_height", "the height of the input"),
    ]
}

fn with_scale_examples(rules: Rules) -> Rules {
    rules
        .example([8, 6, 1], &[0.5, 0.5, 4.0, 3.0])
        .example([70, 5, 3], &[1.3, 1.8, 91.0, 9.0])
        .example([128, 32, 1], &[1.5, 1.5, 192.0, 48.0])
}

pub(super) fn convert_depth() -> Definition {
    Definition {
        id: 23,
        name: "org.khronos.openvx.tensor_convert_depth.wrap.u8.f32",
        summary: "converts bytes to floats, as (input - offset) / norm",
        keywords: &["normalise", "cast", "preprocess", "tensor", "OpenVX"],
        shape: Shape::ElementWise,
        arguments: vec![
            Argument::input("input", U8, Extent::PerItem).described("the bytes"),
            Argument::output("output", F32, Extent::PerItem).described("the floats"),
            any_float("norm", "the divisor"),
            any_float("offset", "what is subtracted before the division"),
        ],
        rules: counted_rules(&[255.0, 0.5]),
        cpu: Program::new(include_str!("convert_depth.ir")),
    }
}

pub(super) fn rgb_to_gray() -> Definition {
    Definition {
        id: 0x123,
        name: "almacl.color.rgb_to_gray.u8",
        summary: "converts RGB pixels to grey, with the weights of BT.601",
        keywords: &["colour conversion", "greyscale", "grayscale", "luma", "image"],
        shape: Shape::Sequence,
        arguments: vec![
            Argument::input("in", U8, Extent::per_index("3"))
                .described("the red, green and blue of each pixel"),
            Argument::output("out", U8, Extent::PerItem).described("the grey of each pixel"),
        ],
        rules: counted_rules(&[]),
        cpu: Program::new(include_str!("rgb_to_gray.ir")),
    }
}

pub(super) fn nv12_to_rgb() -> Definition {
    let rules = picture_rules().require("width % 2 == 0 && height % 2 == 0");
    Definition {
        id: 0x124,
        name: "almacl.color.nv12_to_rgb.u8",
        summary: "converts a video frame from NV12 to RGB, with the weights of BT.709 and the full range",
        keywords: &["colour conversion", "YUV", "YCbCr", "video", "camera", "image"],
        shape: Shape::Picture,
        arguments: vec![
            Argument::input("in", U8, Extent::sized("items * 3 / 2"))
                .described("the Y of each pixel, and then the U and V of each 2x2 block"),
            Argument::output("out", U8, Extent::per_index("3 * width"))
                .described("the red, green and blue of each pixel"),
        ],
        rules: rules.example([4, 2, 1], &[]).example([70, 6, 1], &[]).example([128, 32, 1], &[]),
        cpu: Program::new(include_str!("nv12_to_rgb.ir")),
    }
}

pub(super) fn threshold() -> Definition {
    Definition {
        id: 0x125,
        name: "almacl.threshold.u8",
        summary: "sets the bytes above a threshold to one value, and the others to 0",
        keywords: &["binarise", "mask", "segmentation", "image"],
        shape: Shape::ElementWise,
        arguments: vec![
            Argument::input("in", U8, Extent::PerItem).described("the bytes"),
            Argument::output("out", U8, Extent::PerItem).described("`high` or 0 for each"),
            Argument::scalar("threshold", U8, 0..=255).described("the largest byte that gives 0"),
            Argument::scalar("high", U8, 0..=255).described("what every larger byte gives"),
        ],
        rules: counted_rules(&[60.0, 255.0]),
        cpu: Program::new(include_str!("threshold.ir")),
    }
}

pub(super) fn histogram() -> Definition {
    Definition {
        id: 0x126,
        name: "almacl.histogram.u8",
        summary: "counts how often each byte occurs",
        keywords: &["frequency", "distribution", "equalise", "Otsu", "image"],
        shape: Shape::Sequence,
        arguments: vec![
            Argument::input("in", U8, Extent::PerItem).described("the bytes"),
            Argument::output("bins", U32, Extent::Fixed(256)).described("the count of each value"),
        ],
        rules: counted_rules(&[]),
        cpu: Program::new(include_str!("histogram.ir")).with_size(["256", "1", "1"]),
    }
}

pub(super) fn gaussian_blur() -> Definition {
    let sigmas = 0.01_f32.to_bits().into()..=1000_f32.to_bits().into();
    let rules = picture_rules()
        .require("size % 2 == 1")
        .work("items * size")
        .example([12, 6, 1], &[5.0, 1.5])
        .example([131, 18, 1], &[1.0, 0.5])
        .example([9, 35, 1], &[15.0, 3.0])
        .example([128, 64, 1], &[7.0, 1.5]);
    let program = Program::new(include_str!("gaussian_blur.ir")).with_lanes(16);
    Definition {
        id: 0x127,
        name: "almacl.gaussian.u8",
        summary: "blurs a picture with a Gaussian of up to 15x15 pixels",
        keywords: &["smooth", "denoise", "low-pass filter", "separable", "image"],
        shape: Shape::Picture,
        arguments: vec![
            Argument::input("in", U8, Extent::PerItem).described("the picture"),
            Argument::output("out", U8, Extent::PerItem).described("the blurred picture"),
            Argument::scalar("size", U32, 1..=15).described("the side of the window, which is odd"),
            Argument::scalar("sigma", F32, sigmas).described("the standard deviation, in pixels"),
        ],
        rules,
        // Each work-item makes eight pixels of a row.
        cpu: program.with_size(["ceil_div(width, 8)", "height", "1"]),
    }
}

pub(super) fn trace_edges() -> Definition {
    let rules = picture_rules().split("1", 1);
    Definition {
        id: 0x128,
        name: "almacl.canny.trace.u8",
        summary: "keeps the strong edges that Canny has found, and the weak ones that are connected to them",
        keywords: &["hysteresis", "edge tracking", "edge linking", "edge detection", "image"],
        shape: Shape::Picture,
        arguments: vec![
            Argument::input("in", U8, Extent::PerItem)
                .described("255 for a strong edge, 0 for none, and anything else for a weak one"),
            Argument::output("out", U8, Extent::PerItem)
                .described("255 for an edge, and 0 for none"),
        ],
        rules: rules.example([12, 6, 1], &[]).example([70, 8, 1], &[]),
        cpu: Program::new(include_str!("trace_edges.ir")).with_size(["64", "1", "1"]),
    }
}

fn any_float(name: &str, text: &str) -> Argument {
    Argument::scalar(name, F32, 0..=F32.all_bits()).described(text)
}
