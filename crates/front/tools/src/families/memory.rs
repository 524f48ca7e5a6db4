//! Reading bytes.

use std::fmt;

use program::text::{one_line, parse_number};
use program::{Address, Error, FileOffset, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Target;
use super::values::{self, Object};
use crate::{Context, Effect, Reader, Tool};

const MAX_BYTES: u64 = 1 << 20;
/// A dump of this much stays within a model's page.
const MAX_BYTES_FOR_MODEL: u64 = 6144;
const ROW: usize = 16;

pub fn tools() -> Vec<Tool> {
    let description = "Read bytes as they are once loaded, with relocations applied. Without a size, it reads the whole object there, and gives its value by its type. It stops where mapped memory ends. A \
        file: target also reaches what is not loaded, such as an overlay.";
    let examples = &["/bin/ls main 64", "/bin/ls file:0x318 0x20", "./server suffixes --type 'char *[7]'"];
    vec![
        Tool::new("read_memory", Effect::Read, read, description)
            .command("read", &["target", "size"], examples)
            .for_several(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    #[serde(flatten)]
    at: Target,
    /// How many bytes, up to 1048576.
    size: Option<u64>,
    /// A C type to read it as, such as `char *[7]`. With a size, it reads an array of those.
    #[serde(rename = "type")]
    ty: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Bytes {
    /// Null for bytes that are only in the file.
    address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_offset: Option<FileOffset>,
    /// How many bytes were read, which may be fewer than were asked for.
    size: usize,
    hex: String,
    /// If a type was given, or no size was and the data has a type. A pointer is a name, or a string in its quotes.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<serde_json::Value>,
    comment: Option<String>,
    #[serde(skip)]
    bytes: Vec<u8>,
    /// Why there are fewer.
    #[serde(skip)]
    shortfall: Option<&'static str>,
}

fn read(context: &Context, input: Read) -> Result<Bytes> {
    if input.size.is_some_and(|it| !(1..=MAX_BYTES).contains(&it)) {
        return Err(Error::invalid(format!("`size` must be from 1 to {MAX_BYTES}")));
    }
    let view = context.view(&input.at.of.binary)?;
    let offset = input.at.target.trim().strip_prefix("file:").and_then(parse_number).map(FileOffset);
    let is_unmapped =
        |it: &FileOffset| it.0 < view.program().file_size() && view.image().address_of(*it).is_none();
    let file_offset = offset.filter(is_unmapped);
    let address = file_offset.is_none().then(|| view.resolve(&input.at.target)).transpose()?;
    let object = match &input.ty {
        Some(ty) => Some(Object::of_type(&view, ty, input.size)?),
        None => address.filter(|_| input.size.is_none()).map(|it| Object::at(&view, it)).transpose()?,
    };
    let wanted = input.size.or(object.as_ref().map(|it| it.size));
    let wanted = wanted.ok_or_else(|| Error::invalid("bytes that are only in the file need a `size`"))?;
    let size = wanted.min(if context.reader == Reader::Model { MAX_BYTES_FOR_MODEL } else { MAX_BYTES });
    let bytes = match address {
        Some(address) => view.program().read(address, size as u32)?,
        None => view.program().read_file(file_offset.unwrap_or_default(), size as u32)?,
    };
    let shortfall = match bytes.len() as u64 {
        count if count < size => {
            Some(if address.is_some() { "mapped memory ends at" } else { "the file ends at" })
        }
        count if count < wanted => Some("for more, read from"),
        _ => None,
    };
    let comment = address.and_then(|address| view.comment(address)).map(str::to_owned);
    let value = object.map(|it| it.value(&view, &bytes)).transpose()?.flatten();
    Ok(Bytes {
        value,
        address,
        file_offset,
        size: bytes.len(),
        hex: hex::encode(&bytes),
        comment,
        bytes,
        shortfall,
    })
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comment = self
            .comment
            .iter()
            .map(|comment| program::text::shorten(comment, program::text::SHOWN_CHARACTERS));
        comment.into_iter().try_for_each(|comment| writeln!(f, "; {}", one_line(&comment)))?;
        let place = |distance: usize| match self.address {
            Some(address) => (address + distance as u64).to_string(),
            None => format!("file:{:#x}", self.file_offset.unwrap_or_default().0 + distance as u64),
        };
        self.value.iter().flat_map(values::rows).try_for_each(|row| writeln!(f, "{row}"))?;
        for (row, bytes) in self.bytes.chunks(ROW).enumerate().filter(|_| self.value.is_none()) {
            let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let text: String = bytes
                .iter()
                .map(|&byte| if (0x20..0x7f).contains(&byte) { byte.into() } else { '.' })
                .collect();
            writeln!(f, "{}  {:47}  {text}", place(row * ROW), digits.join(" "))?;
        }
        self.shortfall.iter().try_for_each(|why| write!(f, "({why} {})", place(self.size)))
    }
}
