//! The child's answer to a request to emulate.

use analysis::Inspector;
use emulator::{Shapes, Subject};
use ghidra::lifter::Lifter;
use program::calling::Shape;
use program::emulation::{Run, Setup, Value};
use program::{Address, Error, Facts, Memory, OpenOptions, Result, Span};

use crate::Side;

/// Where libraries are loaded from, and on what boundaries.
const FIRST_LIBRARY: u64 = 0x2000_0000;
const ALIGNMENT: u64 = 0x10_0000;

pub struct Known<'k, 'a>(pub &'k Inspector<'a>, pub &'k program::Image);

impl Shapes for Known<'_, '_> {
    fn at(&self, address: Address) -> Shape {
        self.0.shape(address)
    }

    fn named(&self, name: &str) -> Shape {
        self.0.system_shape(name)
    }

    fn system_call(&self, number: u64) -> Option<&'static str> {
        analysis::system_call(self.1, number)
    }
}

pub fn run(
    (memory, facts, inspector): (Memory, &Facts, &Inspector),
    lifter: &mut Lifter,
    (setup, inputs): (&Setup, &[Vec<Value>]),
    libraries: &[Side],
) -> Result<Vec<Run>> {
    let (mut next, mut loaded) = (FIRST_LIBRARY, Vec::new());
    let extent = |image: &program::Image| Span {
        start: image.base,
        end: image.segments.last().map_or(image.base, |it| it.span.end),
    };
    for library in libraries {
        let load = |base| {
            let mut bytes = library.bytes.to_vec();
            let loaded = loader::load(
                &mut bytes,
                &OpenOptions { base: Some(Address(base)), ..OpenOptions::default() },
            );
            loaded
                .map(|it| (it.image, it.rewritten.unwrap_or(bytes)))
                .map_err(|error: Error| error.about(library.name))
        };
        let (mut found, own) = (load(next)?, extent(memory.image));
        if extent(&found.0).start < own.end && own.start < extent(&found.0).end {
            found = load(own.end.0.saturating_add(ALIGNMENT) / ALIGNMENT * ALIGNMENT)?;
        }
        next = extent(&found.0).end.0.saturating_add(2 * ALIGNMENT) / ALIGNMENT * ALIGNMENT;
        loaded.push((library.name, found));
    }
    let libraries = loaded.iter().map(|(name, (image, bytes))| (*name, Memory { image, bytes })).collect();
    emulator::emulate(
        &Subject { memory, facts, libraries, shapes: &Known(inspector, memory.image) },
        lifter,
        setup,
        inputs,
    )
}

/// Sorted.
pub fn system_names() -> Vec<String> {
    let all = std::collections::BTreeSet::from_iter(
        analysis::system_functions().map(String::from).chain(emulator::common_names()),
    );
    all.into_iter().collect()
}
