//! The shells for which `almacl build` can make images.

use almacl::boards::rtl::image as rtl;
use almacl::boards::virtual_board::image as virtual_board;
use almacl_hwgen::Flow;

pub fn names() -> Vec<&'static str> {
    let mut names = vec![virtual_board::SHELL, rtl::SHELL];
    names.extend(Flow::all().iter().map(|flow| flow.region.shell));
    names
}
