//! An assembly's resources, and the entries of those that are `.resources` files.

use program::{Address, Resource, Span};

use super::tables::{Metadata, RESOURCE, split};
use crate::module::Module;
use crate::reader::{Reader, utf16};

const MAGIC: u32 = 0xbeef_cace;
const STRING: u32 = 1;
const BYTES: u32 = 0x20;
const STREAM: u32 = 0x21;
const MAX_RESOURCES: usize = 20_000;

fn resource(name: String, address: Address, bytes: &[u8]) -> Resource {
    Resource {
        kind: unpack::format(bytes).into(),
        name,
        language: 0,
        span: Span::new(address, bytes.len() as u64),
    }
}

pub fn list(module: &mut Module, metadata: &Metadata, start: u32) -> Vec<Resource> {
    let (mut all, mut room) = (Vec::new(), 2 * metadata.image.len());
    // The rest are in other files.
    for row in metadata.rows(RESOURCE).filter(|it| split(it.get(3)).1 == 0).take(MAX_RESOURCES) {
        let mut from = Reader::at(metadata.image, u64::from(start) + u64::from(row.get(0)));
        let address = metadata.base + from.at as u64 + 4;
        let Some(bytes) = from.u32().and_then(|size| from.take(size)) else {
            module.warn(row.span().start, "this resource is not inside the file");
            continue;
        };
        let (whole, name) = (all.len(), row.text(2));
        all.push(resource(name.to_string(), address, bytes));
        if Reader::new(bytes).u32() == Some(MAGIC) {
            all[whole].kind = "resources".into();
            entries(module, &mut all, (&name, address, bytes), &mut room);
        }
    }
    all
}

/// Strings go to the module. Objects that only a deserialiser could read are left out.
fn entries(
    module: &mut Module,
    all: &mut Vec<Resource>,
    (file, address, bytes): (&str, Address, &[u8]),
    room: &mut usize,
) -> Option<()> {
    let mut from = Reader::at(bytes, 8);
    let skipped = from.u32()?;
    let (_, count) = (from.skip(skipped)?.u32().filter(|version| *version == 2)?, from.u32()?);
    for _ in 0..from.u32()? {
        from.leb().and_then(|size| from.take(size))?;
    }
    from.align(8);
    let data = u64::from(from.skip(8 * u64::from(count))?.u32()?);
    for _ in 0..count {
        let name = from.leb().and_then(|size| from.take(size))?;
        let mut value = Reader::at(bytes, data + u64::from(from.u32()?));
        let kind = value.leb()?;
        let size = match kind {
            STRING => value.leb()?,
            BYTES | STREAM => value.u32()?,
            _ => continue,
        };
        let (address, content) = (address + value.at as u64, value.take(size)?);
        *room = room.checked_sub(content.len() + name.len())?;
        if kind == STRING {
            module.add_text(crate::texts::narrow(address, content));
        } else if all.len() < MAX_RESOURCES {
            all.push(resource(format!("{file}/{}", utf16(name)), address, content));
        }
    }
    Some(())
}
