//! What `identify` says about a managed program besides what it says about any file.

use program::makeup::{Inner, Makeup, Part};
use program::{FileRange, OpenOptions};
use unpack::android_zip::Package;

use crate::{Program, package};

const MAX_INFLATED: u64 = 256 << 20;

pub fn describe(file: &[u8], makeup: &mut Makeup) {
    if let Some(package) = Package::of(file) {
        (makeup.signers, makeup.packer) = (package::signers::read(file, &package), package::packer(&package));
    } else if makeup.format == "pe"
        && let Some(Ok(program)) = Program::load(file, &OpenOptions::default())
    {
        (makeup.compiler, makeup.packer) =
            (Some(".NET".into()), program.protector.clone().or(makeup.packer.take()));
        let mut room = MAX_INFLATED;
        for resource in &program.image.resources {
            let (Some(offset), bytes) =
                (program.image.file_offset(resource.span.start), program.space.slice(resource.span))
            else {
                continue;
            };
            let (range, name) =
                (FileRange { offset, size: bytes.len() as u64 }, format!("resource {}", resource.name));
            let is_program = |bytes: &[u8]| ["pe", "elf", "zip"].contains(&unpack::format(bytes));
            if is_program(bytes) {
                makeup.parts.retain(|it| !matches!(it.part, Part::Range(found) if found.offset == offset));
                makeup.parts.push(Inner::new(Part::Range(range), name, range.size));
                continue;
            }
            match unpack::inflate(bytes, room) {
                Ok(inflated) => {
                    room -= inflated.len() as u64;
                    makeup.parts.extend(is_program(&inflated).then_some(Inner::new(
                        Part::Deflated(range),
                        name,
                        inflated.len() as u64,
                    )));
                }
                Err(error) if error.code == program::ErrorCode::FileTooLarge => {
                    return makeup
                        .warnings
                        .push(format!("its resources inflate to more than {} MB", MAX_INFLATED >> 20));
                }
                Err(_) => {}
            }
        }
    }
}
