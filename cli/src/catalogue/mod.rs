//! A database's catalogue: static pages, for `almacl db serve` or any other web server.
//!
//! `inventory` works out what boards get from the database, by calling the driver's own selection. The
//! pages show that, inside the `frame` that they share.
//!
//! Publishers' text reaches a page only through maud, which escapes it. As a second defence, each page
//! forbids inline scripts.

mod compiled;
mod example;
mod facts;
mod frame;
mod front_page;
mod inventory;
mod kernel_page;
mod render;
mod shell_page;
mod snippet;

pub use render::Catalogue;
