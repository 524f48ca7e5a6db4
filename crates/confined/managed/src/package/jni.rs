//! Finds the functions in a package's native libraries that implement its native methods.

use object::{Object, ObjectSegment, ObjectSymbol};
use program::managed::{Declaration, DeclarationKind, UNLINKED, jni_escaped, jni_name};
use program::{Endian, Resource};
use rustc_hash::FxHashMap;

use crate::module::{Body, Method, Module};
use crate::reader::Reader;
use crate::space::Space;

const MAX_LIBRARIES: usize = 64;
const MAX_NAME_BYTES: usize = 1024;

/// The address of each function that is exported under JNI's names.
fn exported(file: &object::File) -> FxHashMap<Vec<u8>, u64> {
    let symbols = file
        .dynamic_symbols()
        .filter(|it| !it.is_undefined())
        .filter_map(|it| Some((it.name_bytes().ok()?.to_vec(), it.address())));
    let exports = file.exports().into_iter().flatten().filter_map(Result::ok);
    let others = exports.filter_map(|it| {
        let object::ExportTarget::Address { address } = it.target() else { return None };
        // Mach-O and 32-bit Windows decorate names.
        let name = it.name().into_name()?;
        Some((name.strip_prefix(b"_").unwrap_or(name).split(|it| *it == b'@').next()?.to_vec(), address))
    });
    symbols.chain(others).filter(|it| it.0.starts_with(b"Java_")).collect()
}

/// The tables that `RegisterNatives` takes have a name, a descriptor and a function in each row.
fn registered<'f>(file: &object::File<'f>) -> FxHashMap<(&'f [u8], &'f [u8]), u64> {
    let segments =
        Vec::from_iter(file.segments().take(16).filter_map(|it| Some((it.address(), it.data().ok()?))));
    let text = |address: u64| {
        let rest = segments
            .iter()
            .find_map(|(start, bytes)| bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..))?;
        Reader::new(&rest[..rest.len().min(MAX_NAME_BYTES)]).terminated()
    };
    let relocations =
        file.dynamic_relocations().into_iter().flatten().filter(|it| !it.1.has_implicit_addend());
    let (addends, size) = (
        FxHashMap::from_iter(relocations.map(|(at, it)| (at, it.addend() as u64))),
        if file.is_64() { 8 } else { 4 },
    );
    let mut found = FxHashMap::default();
    // Such a table is relocated, so it is not in the segment of the headers.
    for (start, bytes) in segments.iter().skip(1) {
        let aligned = bytes
            .get((start.wrapping_neg() % size) as usize..)
            .unwrap_or_default()
            .chunks_exact(size as usize);
        let word = |(bytes, index): (&[u8], u64)| {
            addends
                .get(&start.div_ceil(size).wrapping_add(index).wrapping_mul(size))
                .copied()
                .unwrap_or(Endian::Little.number(bytes))
        };
        for row in Vec::from_iter(aligned.zip(0..).map(word)).windows(3) {
            let descriptor = text(row[1]).filter(|it| it.starts_with(b"("));
            found.extend(descriptor.and_then(|it| Some(((text(row[0])?, it), row[2]))));
        }
    }
    found
}

/// One for each library that implements a method, and one for each method that none does.
pub fn link(module: &Module, space: &Space, resources: &[Resource]) -> Vec<Declaration> {
    let natives = Vec::from_iter(module.methods.iter().filter(|it| matches!(it.body, Body::Jni)));
    let short = |it: &Method| {
        jni_name(module[it.owner].spelling.get(1..).unwrap_or_default().trim_end_matches(';'), &it.name)
    };
    let declare = |it: &Method, value| Declaration {
        address: Some(it.address),
        ..Declaration::new(DeclarationKind::Native, module.method_name(it.target), value)
    };
    let (mut found, mut is_linked) = (Vec::new(), vec![false; natives.len()]);
    let libraries = resources
        .iter()
        .filter(|it| ["elf", "pe", "macho"].contains(&it.kind.as_str()) && !natives.is_empty())
        .take(MAX_LIBRARIES);
    for (library, file) in
        libraries.filter_map(|it| Some((&it.name, object::File::parse(space.slice(it.span)).ok()?)))
    {
        let (exported, registered) = (exported(&file), registered(&file));
        for (method, is_linked) in natives.iter().zip(&mut is_linked) {
            let descriptor = module.descriptor(method.signature);
            let long = format!(
                "{}__{}",
                short(method),
                jni_escaped(descriptor[1..].split(')').next().unwrap_or_default())
            );
            let named =
                [short(method), long].into_iter().find_map(|it| Some((*exported.get(it.as_bytes())?, it)));
            let listed = || {
                Some((
                    *registered.get(&(method.name.as_bytes(), descriptor.as_bytes()))?,
                    "registered".into(),
                ))
            };
            if let Some((address, name)) = named.or_else(listed) {
                let address =
                    if file.architecture() == object::Architecture::Arm { address & !1 } else { address };
                found.push(declare(method, format!("{name} at {address:#x} in {library}")));
                *is_linked = true;
            }
        }
    }
    let unlinked = natives.iter().zip(is_linked).filter(|it| !it.1);
    found.extend(unlinked.map(|(method, _)| declare(method, short(method) + UNLINKED)));
    found.sort_by_key(|it| it.address);
    found
}
