//! What a run has come to.

use program::calling::Scalar;
use program::emulation::{Bytes, Run, Setup, Stop};
use program::processor::Registers;
use program::{Address, Span};

use crate::Halt;
use crate::machine::{Hook, Machine};
use crate::process::Binding;

const MAX_BUFFER_BYTES: u64 = 1 << 20;
const MAX_CHANGES: usize = 200;
const MAX_CHANGE_BYTES: u64 = 4096;
/// Changes that are closer than this are listed as one.
const GAP: u64 = 16;
const SHORTEST_TEXT: usize = 6;

impl Machine<'_> {
    pub fn report(&mut self, halt: Option<Halt>, buffers: Vec<(usize, Span)>) -> Run {
        let Halt(stop, detail) = halt.unwrap_or(Halt(Stop::Returned, String::new()));
        let is_in_code = self.memory.region(self.pc).is_some()
            && self.hooks.get(&self.pc).is_none_or(|it| matches!(it, Hook::Until));
        let address = if is_in_code { self.pc } else { self.came_from };
        let scalar = self
            .setup
            .result
            .or(self.shape.result.as_ref().map(|it| it.scalar))
            .unwrap_or(Scalar::integer(self.convention.word));
        let value = (stop == Stop::Returned)
            .then(|| self.fetch(&self.convention.result(scalar), scalar).ok())
            .flatten();
        let float_result = value.filter(|_| scalar.is_float).map(f64::from_bits);
        let mut run = Run {
            stop,
            address: Address(address),
            detail: self.explain(stop, detail, address),
            steps: self.steps as u64,
            result: float_result
                .filter(|_| scalar.size == 4)
                .map(|it| (it as f32).to_bits().into())
                .or(value),
            float_result,
            text_result: None,
            buffers: Vec::new(),
            changes: Vec::new(),
            change_count: 0,
            calls: std::mem::take(&mut self.state.calls),
            call_count: self.state.call_count,
            assumed: Vec::from_iter(self.state.skipped.iter().filter_map(|index| {
                match self.imports[*index].binding {
                    crate::process::Binding::Result(result) => {
                        Some((self.imports[*index].name.to_string(), result))
                    }
                    _ => None,
                }
            })),
            callees: Vec::new(),
            printed: std::mem::take(&mut self.state.printed),
            registers: Vec::new(),
            saved: None,
        };
        if self.setup.is_brief {
            return run;
        }
        // One letter is a text by chance too often, except in a buffer that was given.
        let is_in_buffer =
            value.is_some_and(|value| buffers.iter().any(|it| it.1.contains(program::Address(value))));
        let text = value.filter(|_| !scalar.is_float).and_then(|it| self.readable(it, 1));
        let is_at_end = is_in_buffer && value.is_some_and(|it| self.number(it, 1).is_ok_and(|it| it == 0));
        run.text_result = text.filter(|it| it.len() > 1 || is_in_buffer).or(is_at_end.then(String::new));
        let is_outside =
            |it: &Span| buffers.iter().all(|buffer| it.start < buffer.1.start || it.end > buffer.1.end);
        let (stack, mut changes): (Vec<_>, Vec<_>) = self
            .memory
            .changes(GAP)
            .into_iter()
            .filter(is_outside)
            .partition(|it| self.stack.contains(it.start));
        changes.extend(
            stack
                .into_iter()
                .flat_map(|it| texts(&self.excerpt(Span::new(it.start, it.size() + 1), MAX_BUFFER_BYTES))),
        );
        run.change_count = changes.len();
        run.changes =
            changes.into_iter().take(MAX_CHANGES).map(|it| self.excerpt(it, MAX_CHANGE_BYTES)).collect();
        run.buffers = buffers
            .into_iter()
            .map(|(number, span)| (number, self.excerpt(span, MAX_BUFFER_BYTES)))
            .collect();
        run.callees = self
            .state
            .callees
            .iter()
            .map(|(at, count)| (Address(*at), *count))
            .filter(|it| self.subject.memory.image.is_mapped(it.0))
            .collect();
        run.registers = Registers::of(self.arch)
            .general()
            .map(String::from)
            .map(|name| (name.to_lowercase(), self.register(&name)))
            .collect();
        run.saved = self
            .setup
            .save
            .and_then(|it| self.save(if it == Setup::WHERE_IT_STOPS { self.pc } else { it.0 }));
        run
    }

    /// Adds the instruction, or the imported variable, that it is about.
    fn explain(&mut self, stop: Stop, detail: String, address: u64) -> String {
        let touched =
            detail.split([' ', ',']).find_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        let variable = self.imports.iter().find(|it| {
            matches!(it.binding, Binding::Variable)
                && touched.is_some_and(|at| at.wrapping_sub(it.stub) < crate::process::STUB_BYTES)
        });
        if let Some(variable) = variable {
            return format!(
                "{detail}: that is the imported variable {}, which `memory` can give a value there",
                variable.name
            );
        }
        if !detail.is_empty() || ![Stop::Unsupported, Stop::SystemCall].contains(&stop) {
            return detail;
        }
        let (mut bytes, thumb) = ([0; 40], self.slots.values[usize::from(self.mode)] != 0);
        self.memory.read(address, &mut bytes).ok();
        format!("`{}` is not modelled", (self.lift_exactly)(address, &bytes, thumb).text)
    }

    fn excerpt(&mut self, span: Span, most: u64) -> Bytes {
        let place = self.memory.region(span.start.0).map(|it| it.name.clone()).unwrap_or_default();
        Bytes {
            place,
            address: span.start,
            size: span.size(),
            bytes: self.memory.bytes(span.start.0, span.size().min(most)).unwrap_or_default(),
        }
    }

    /// The allocation or the image that holds an address. An image has its import slots as the file has them.
    pub fn save(&mut self, address: u64) -> Option<Bytes> {
        let (region, own) = (self.memory.region(address)?.clone(), self.subject.memory);
        if !own.image.is_mapped(Address(address)) {
            let block = self.state.heap.block_around(address).unwrap_or(region.span);
            return Some(self.excerpt(block, self.setup.max_memory));
        }
        let span = Span {
            start: own.image.base.min(own.image.segments.first()?.span.start),
            end: own.image.segments.last()?.span.end,
        };
        let mut bytes = vec![0; self.memory.check_size(span.size()).ok()?];
        own.image
            .segments
            .iter()
            .for_each(|it| _ = own.read(it.span.start, &mut bytes[(it.span.start - span.start) as usize..]));
        for change in self.memory.changes(1).into_iter().filter(|it| span.contains(it.start)) {
            self.memory
                .read(
                    change.start.0,
                    &mut bytes[(change.start - span.start) as usize
                        ..(change.end.min(span.end) - span.start) as usize],
                )
                .ok();
        }
        Some(Bytes { place: region.name, address: span.start, size: span.size(), bytes })
    }
}

/// The narrow and the wide strings in some memory. Of the stack only those are of interest: they may have been hidden.
fn texts(memory: &Bytes) -> Vec<Span> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < memory.bytes.len() {
        let length = |width| {
            width
                * memory.bytes[start..]
                    .chunks_exact(width)
                    .take_while(|it| (b' '..=b'~').contains(&it[0]) && it[1..].iter().all(|it| *it == 0))
                    .count()
        };
        let size = [1, 2]
            .into_iter()
            .map(length)
            .zip([1, 2])
            .find(|(size, width)| *size >= SHORTEST_TEXT * width)
            .map(|it| it.0);
        found.extend(size.map(|size| Span::new(memory.address + start as u64, size as u64)));
        start += size.unwrap_or(1);
    }
    found
}
