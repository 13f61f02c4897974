//! What every page of the catalogue has.

use bitstream_db::{Location, RootIndex};
use maud::{DOCTYPE, Markup, html};

use super::Catalogue;

const STYLE: &str = "catalogue.css";
const SCRIPT: &str = "catalogue.js";
pub(super) const ASSETS: [(&str, &str); 2] =
    [(STYLE, include_str!("catalogue.css")), (SCRIPT, include_str!("catalogue.js"))];
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

pub(super) fn page(title: &str, root: &RootIndex, head: Markup, body: Markup) -> Markup {
    let expiry = humantime::format_rfc3339_seconds(root.expiry()).to_string();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href=(STYLE);
                script src=(SCRIPT) defer {}
            }
            body {
                header { div .column { (head) } }
                main .column { (body) }
                footer .column {
                    "Index " (root.sequence) ", valid until " time datetime=(expiry) { (expiry[..10]) } ". Made by almacl."
                }
            }
        }
    }
}

/// Text with a button that copies it.
pub(super) fn listing(caption: &str, text: Markup) -> Markup {
    html! {
        figure .listing {
            figcaption { span { (caption) } button type="button" hidden { "Copy" } }
            pre tabindex="0" { code { (text) } }
        }
    }
}

/// The lines that point a machine at the database.
pub(super) fn setup(catalogue: &Catalogue, root: &RootIndex) -> Markup {
    let key = root.signer.map(|key| key.to_string()).unwrap_or_default();
    let quoted = |location: &Location| {
        shlex::try_quote(&location.to_string()).unwrap_or_default().into_owned()
    };
    let url = html! {
        @if let Some(location) = &catalogue.url { (quoted(location)) } @else { span .here { "URL" } }
    };
    html! {
        section #setup {
            h2 { "Use this database" }
            div .pair {
                (listing("From now on", html! {
                    "almacl db add " (url) " --key " (key)
                    @if catalogue.private { " --token-file FILE" }
                }))
                (listing("In one terminal", html! {
                    "export ALMACL_DB=" (url) "\nexport ALMACL_DB_KEY=" (key)
                    @if catalogue.private { "\nexport ALMACL_DB_TOKEN=TOKEN" }
                }))
            }
            p .aside { "The key decides what your FPGA may load. Compare it with one that the publisher gave you another way." }
        }
    }
}
