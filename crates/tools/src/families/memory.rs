//! Reading bytes.

use std::fmt;

use program::text::one_line;
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::{Context, Effect, Reader, Tool};

const MAX_BYTES: u64 = 1 << 20;
/// A dump of this much stays within a model's page.
const MAX_BYTES_FOR_MODEL: u64 = 6144;
const ROW: usize = 16;

pub fn tools() -> Vec<Tool> {
    let description =
        "Read bytes as they are once loaded, with relocations applied. It stops where mapped memory ends.";
    let examples = &["/bin/ls main 64", "/bin/ls file:0x318 0x20"];
    vec![Tool::new("read_memory", Effect::Read, read, description).command(
        "read",
        &["target", "size"],
        examples,
    )]
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    #[serde(flatten)]
    at: Target,
    /// How many bytes, up to 1048576.
    size: u64,
}

#[derive(Serialize)]
struct Bytes {
    address: Address,
    /// How many bytes were read, which may be fewer than were asked for.
    size: usize,
    hex: String,
    comment: Option<String>,
    #[serde(skip)]
    bytes: Vec<u8>,
    /// Why there are fewer.
    #[serde(skip)]
    shortfall: Option<&'static str>,
}

fn read(context: &Context, input: Read) -> Result<Bytes> {
    if !(1..=MAX_BYTES).contains(&input.size) {
        return Err(Error::invalid(format!("`size` must be from 1 to {MAX_BYTES}")));
    }
    let (view, address) = input.at.resolve(context)?;
    let size = if context.reader == Reader::Model { input.size.min(MAX_BYTES_FOR_MODEL) } else { input.size };
    let bytes = view.program().read(address, size as u32)?;
    let shortfall = match bytes.len() as u64 {
        count if count < size => Some("mapped memory ends at"),
        count if count < input.size => Some("for more, read from"),
        _ => None,
    };
    let comment = view.comment(address).map(str::to_owned);
    Ok(Bytes { address, size: bytes.len(), hex: hex::encode(&bytes), comment, bytes, shortfall })
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment =
            self.comment.iter().map(|comment| program::text::shorten(comment, super::SHOWN_CHARACTERS));
        comment.into_iter().try_for_each(|comment| writeln!(f, "; {}", one_line(&comment)))?;
        for (row, bytes) in self.bytes.chunks(ROW).enumerate() {
            let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let text: String = bytes
                .iter()
                .map(|&byte| if (0x20..0x7f).contains(&byte) { byte.into() } else { '.' })
                .collect();
            writeln!(f, "{}  {:47}  {text}", self.address + (row * ROW) as u64, digits.join(" "))?;
        }
        self.shortfall.iter().try_for_each(|why| write!(f, "({why} {})", self.address + self.size as u64))
    }
}
