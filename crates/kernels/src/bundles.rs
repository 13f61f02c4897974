//! The bundles: images for the usual pipelines, which then need no load between their stages.

use std::sync::LazyLock;

use crate::kernel::Family;
use crate::registry::by_name;

const BUNDLES: &[(&str, &[&str])] = &[
    ("blur-canny", &["almacl.gaussian3x3.u8", "pocl.canny.u8"]),
    (
        "edges",
        &[
            "pocl.sobel3x3.u8",
            "pocl.phase.u8",
            "pocl.magnitude.u16",
            "pocl.oriented.nonmaxsuppression.u16",
        ],
    ),
];

pub fn bundles() -> &'static [Family] {
    static FOUND: LazyLock<Vec<Family>> = LazyLock::new(|| {
        let find =
            |name: &&str| by_name(name).expect("a bundle has the registry's kernels").clone();
        (BUNDLES.iter())
            .map(|&(name, kernels)| Family { name, kernels: kernels.iter().map(find).collect() })
            .collect()
    });
    &FOUND
}
