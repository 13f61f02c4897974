//! The parts that all pages of the catalogue share.

use std::path;

use bitstream_db::{Location, RootIndex};
use maud::{DOCTYPE, Markup, html};

const STYLE: &str = "catalogue.css";
const SCRIPT: &str = "catalogue.js";
/// The name and the text of each file that the pages load.
pub const ASSETS: [(&str, &str); 2] =
    [(STYLE, include_str!("catalogue.css")), (SCRIPT, include_str!("catalogue.js"))];
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

pub struct Frame<'a> {
    pub title: &'a str,
    pub root: &'a RootIndex,
    pub address: Address,
    /// Whether readers of the database need a token.
    pub private: bool,
}

/// Where users reach the database.
pub enum Address {
    /// A URL or an absolute path.
    Known(String),
    /// This many folders above the pages, wherever the browser finds those. The script fills it in.
    Above { levels: usize },
}

impl Address {
    pub fn of(location: &Location) -> Self {
        // A relative path would be right only in the folder where the pages were made.
        if let Location::Folder(folder) = location
            && let Ok(absolute) = path::absolute(folder)
        {
            return Self::Known(absolute.display().to_string());
        }
        Self::Known(location.to_string())
    }
}

impl Frame<'_> {
    /// A whole page. `subject` is what it is about, or `None` for the front page.
    ///
    /// A page may be read long after it was made, so it always holds the notice of expiry. The script
    /// shows that, and hides the parts of the class `until-expiry`, once the time has passed.
    pub fn page(&self, subject: Option<&str>, lead: Markup, body: Markup) -> Markup {
        let expiry = humantime::format_rfc3339_seconds(self.root.expiry()).to_string();
        let date = &expiry[..10];
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { @if let Some(subject) = subject { (subject) " – " } (self.title) }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href=(STYLE);
                    script src=(SCRIPT) defer {}
                }
                body {
                    header {
                        div .column {
                            @if let Some(subject) = subject {
                                nav { a href="index.html" { "← " (self.title) } }
                                h1 .name { (subject) }
                            } @else {
                                h1 { (self.title) }
                            }
                            p { (lead) }
                        }
                    }
                    main .column {
                        p #expired .notice role="alert" hidden[!self.root.has_expired()] {
                            "This database's index expired on " (date) ". Boards cannot download images from it over the network until its publisher runs "
                            code { "almacl db refresh" } "."
                        }
                        (body)
                    }
                    footer .column {
                        "Index " (self.root.sequence) ", valid until " time #expiry datetime=(expiry) { (date) } ". Made by almacl."
                    }
                }
            }
        }
    }

    /// The commands that point a machine at the database.
    pub fn setup(&self) -> Markup {
        let key = self.root.signer.map(|key| key.to_string()).unwrap_or_default();
        let address = html! {
            @match &self.address {
                Address::Known(text) => (shlex::try_quote(text).unwrap_or_default()),
                Address::Above { levels } => span .here data-path={ "./" ("../".repeat(*levels)) } { "URL" },
            }
        };
        html! {
            section #setup {
                h2 { "Use this database" }
                div .pair {
                    (listing("From now on", html! {
                        "almacl db add " (address) " --key " (key)
                        @if self.private { " --token-file FILE" }
                    }))
                    (listing("In one terminal", html! {
                        "export ALMACL_DB=" (address) "\nexport ALMACL_DB_KEY=" (key)
                        @if self.private { "\nexport ALMACL_DB_TOKEN=TOKEN" }
                    }))
                }
                p .aside { "The key decides what your FPGA may load. Compare it with one that the publisher gave you another way." }
            }
        }
    }
}

/// A block of code, with a button that copies it.
pub fn listing(caption: &str, text: Markup) -> Markup {
    html! {
        figure .listing {
            figcaption { span { (caption) } button type="button" hidden { "Copy" } }
            pre tabindex="0" { code { (text) } }
        }
    }
}
