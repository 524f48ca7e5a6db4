//! A running process, seen through what is known of its program. `debugger` has LLDB and its jail.

mod commands;
mod live;
mod observe;
mod recorder;
mod verdicts;

pub use commands::{Debugged, Script};
pub use live::Live;
pub use observe::{Observed, observe};
use program::{Error, Result};

/// Hex, as a user writes it.
pub fn bytes(text: &str) -> Result<Vec<u8>> {
    program::text::parse_hex(text).ok_or_else(|| {
        Error::invalid(format!("`{}` is not whole bytes of hex", program::text::shorten(text, 60)))
    })
}
