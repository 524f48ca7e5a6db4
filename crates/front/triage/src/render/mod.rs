//! A report in its other forms. For people, [`outline`] decides what is shown; each format only decides how, and how
//! to keep a sample's text from being anything but text.

mod batch;
mod blocklist;
mod defang;
mod flow;
mod html;
mod markdown;
mod misp;
mod outline;
mod stix;
mod terminal;

pub use batch::{Row, cluster, csv};
pub use html::html;
pub use markdown::markdown;
pub use misp::misp;
pub use stix::{stix, stix_again};
pub use terminal::terminal;

use crate::report::Classification;

impl Classification {
    pub fn label(self) -> &'static str {
        match self {
            Self::NothingFound => "Nothing found",
            Self::Suspicious => "Suspicious",
            Self::Malicious => "Malicious",
            Self::Undetermined => "Undetermined",
        }
    }
}

const FOOTER: &str = "replays the evidence. That proves the quotes, not the reasoning.";
