//! What a loader would set up: the images, their imports, a stack and a thread.

mod thread;
pub mod windows;

use std::rc::Rc;

use program::calling::Shape;
use program::{Address, Arch, FileKind, Platform, Span, SymbolKind};

use crate::machine::{Hook, Machine};
use crate::memory::{PAGE, Region, pages_of};
use crate::models::{self, Model};
use crate::{Flow, Halt};

/// Each import has a stub, which is an address that nothing else has. This leaves room for a variable's fields.
pub const STUB_BYTES: u64 = 0x100;
const MAX_STUBS: u64 = 1 << 17;
const STACK_BYTES: u64 = 8 << 20;
/// Where the things that we make start, unless an image is there.
const FIRST_FREE: u64 = 0x5000_0000;

#[derive(Clone, Copy)]
pub enum Binding {
    /// With the size of its characters.
    Model(Model, u64),
    Library(u64),
    /// It is not run, and returns this.
    Result(u64),
    /// Its value is not known, so its stub is not mapped.
    Variable,
}

#[derive(Clone)]
pub struct Import {
    pub name: Rc<str>,
    pub stub: u64,
    pub shape: Rc<Shape>,
    pub binding: Binding,
}

impl<'a> Machine<'a> {
    /// The program first.
    fn modules(&self) -> impl Iterator<Item = (&'a str, program::Memory<'a>)> + use<'a> {
        [("image", self.subject.memory)].into_iter().chain(self.subject.libraries.iter().copied())
    }

    pub fn load(&mut self) -> Flow<()> {
        let image = self.subject.memory.image;
        self.modules().for_each(|(name, module)| self.map_image(name, module));
        let guards_null = image.base.0 == 0
            && matches!(image.kind, FileKind::Executable | FileKind::Library)
            && !self.arch.is_small();
        self.memory.null_end = if guards_null { crate::memory::NULL_BYTES } else { 0 };
        for (address, values) in &self.setup.memory {
            let size =
                values.iter().map(|it| self.bytes_of(it).map(|it| it.len() as u64)).sum::<Flow<u64>>()?;
            self.map_missing(pages_of(address.0, size), "given");
        }
        let size = if self.word() == 2 { PAGE } else { STACK_BYTES };
        self.stack = Span::new(Address(self.reserve("stack", size)?), size);
        self.stubs = self.room_for_stubs().ok_or_else(|| self.memory.exhausted())?;
        self.hooks.insert(self.stubs, Hook::Return);
        self.start_thread()?;
        self.modules().try_for_each(|(_, module)| self.bind(module))?;
        if image.platform == Platform::Windows {
            self.start_windows()?;
        }
        for (address, values) in &self.setup.memory {
            let bytes = values.iter().map(|it| self.bytes_of(it)).collect::<Flow<Vec<_>>>()?.concat();
            self.memory.force(address.0, &bytes)?;
        }
        for stand_in in &self.setup.stand_ins {
            let Some(address) = stand_in.address else { continue };
            let (shape, binding) = (self.subject.shapes.at(address), Binding::Result(stand_in.result));
            self.add_import(&stand_in.name, Shape { returns: true, ..shape }, binding, Some(address.0))?;
        }
        self.hooks.extend(self.setup.until.iter().map(|it| (it.0, Hook::Until)));
        Ok(())
    }

    /// Far from the rest, so that what is reserved later does not come between. A small processor has no imports, and
    /// only the last place that it can return to.
    fn room_for_stubs(&self) -> Option<u64> {
        if self.arch.is_small() {
            return Some(self.arch.code_address(0xfffe));
        }
        let find = |from| self.memory.find_room(from, MAX_STUBS * STUB_BYTES, 0x1_0000, self.top());
        find(0x6800_0000).or_else(|| find(0x1_0000))
    }

    fn top(&self) -> u64 {
        match self.word() {
            2 => 0x1_0000,
            4 => 0xffff_0000,
            _ => 1 << 47,
        }
    }

    /// How much of the stack to leave for callers that are not there, where a large processor leaves `usual`.
    pub fn stack_room(&self, usual: u64) -> u64 {
        if self.word() == 2 { 0x80 } else { usual }
    }

    /// Segments that share a page share the wider permissions.
    fn map_image(&mut self, name: &str, module: program::Memory<'a>) {
        let is_linked = module.image.kind != FileKind::Firmware && !self.arch.is_small();
        for is_writable in [false, true] {
            for segment in
                module.image.segments.iter().filter(|it| (it.permissions.write || !is_linked) == is_writable)
            {
                self.memory.map(Region {
                    span: pages_of(segment.span.start.0, segment.span.size()),
                    name: name.into(),
                    is_writable,
                    source: Some(module),
                });
            }
        }
    }

    pub fn map_missing(&mut self, span: Span, name: &str) {
        for span in
            Span::subtract(&[span], &Span::merge(self.memory.regions().iter().map(|it| it.span).collect()))
        {
            self.memory.map(Region { span, name: name.into(), is_writable: true, source: None });
        }
    }

    /// Maps zeros somewhere, with nothing mapped just after them.
    pub fn reserve(&mut self, name: &str, size: u64) -> Flow<u64> {
        let (size, stubs) =
            (pages_of(0, size.max(1)).size(), self.stubs..self.stubs + MAX_STUBS * STUB_BYTES);
        let find = |from| {
            self.memory
                .find_room(from, size, 0x1_0000, self.top())
                .filter(|it| self.stubs == 0 || *it >= stubs.end || it + size + PAGE <= stubs.start)
        };
        let first = if self.word() == 2 {
            self.memory.find_room(PAGE, size, PAGE, self.top())
        } else {
            find(FIRST_FREE)
        };
        let start = first
            .or_else(|| find(stubs.end))
            .or_else(|| find(0x1_0000))
            .ok_or_else(|| self.memory.exhausted())?;
        self.memory.map(Region {
            span: Span::new(Address(start), size),
            name: name.into(),
            is_writable: true,
            source: None,
        });
        Ok(start)
    }

    /// Returns the address at which it is called: `at`, or else a new stub.
    fn add_import(&mut self, name: &str, mut shape: Shape, binding: Binding, at: Option<u64>) -> Flow<u64> {
        let stub = at.unwrap_or(self.stubs + STUB_BYTES * (self.imports.len() as u64 + 1));
        if self.imports.len() as u64 + 1 >= MAX_STUBS {
            return Err(Halt(
                program::emulation::Stop::MemoryLimit,
                format!("it has more than {MAX_STUBS} imports"),
            ));
        }
        let chosen = self.setup.stand_ins.iter().find(|it| it.name == name);
        // Only 32-bit Windows has functions that take their arguments off the stack.
        let is_plain = (self.arch, self.subject.memory.image.platform) != (Arch::X86, Platform::Windows);
        shape.pops = chosen.and_then(|it| it.pops).or(shape.pops).or(is_plain.then_some(0));
        shape.returns |= chosen.is_some();
        self.hooks.insert(stub, Hook::Import(self.imports.len()));
        self.imports.push(Import {
            name: name.into(),
            stub,
            shape: shape.into(),
            binding: chosen.map_or(binding, |it| Binding::Result(it.result)),
        });
        Ok(stub)
    }

    /// Adds a function: a model comes before a library, which comes before doing nothing.
    pub fn add_function(
        &mut self,
        name: &str,
        library: Option<&str>,
        shape: Option<Shape>,
        at: Option<u64>,
    ) -> Flow<u64> {
        let mut shape = shape.unwrap_or_else(|| self.subject.shapes.named(name));
        let binding =
            match (models::find(name, self.subject.memory.image.platform), self.exported(name, library)) {
                (Some((model, width)), _) => Binding::Model(model, width),
                (None, Some(address)) => Binding::Library(address),
                (None, None) => Binding::Result(self.setup.default_result),
            };
        let is_c_library = library.is_some_and(|it| {
            ["crt", "msvcr", "vcruntime"].iter().any(|part| it.to_lowercase().contains(part))
        });
        shape.pops = shape.pops.or(is_c_library.then_some(0));
        self.add_import(name, shape, binding, at)
    }

    /// With its Thumb bit. A function that is chosen at run time gets a stub that has it chosen.
    fn exported(&mut self, name: &str, library: Option<&str>) -> Option<u64> {
        let ordinal = name.rsplit_once("_ordinal_").and_then(|(_, number)| number.parse().ok());
        let is_own = |own: &str| library.is_some_and(|it| it.eq_ignore_ascii_case(own));
        let modules = self
            .modules()
            .filter(|it| is_own(it.0))
            .chain(self.modules().filter(|_| self.subject.memory.image.platform != Platform::Windows));
        let find = |(_, module): (_, program::Memory<'a>)| {
            let is_it = |it: &&program::Export| {
                it.forwarded_to.is_none() && (it.name == name || (ordinal.is_some() && it.ordinal == ordinal))
            };
            let export = module
                .image
                .exports
                .iter()
                .find(is_it)
                .filter(|it| module.image.import_at(it.address).is_none())?;
            Some((export.address, &module.image.linkage))
        };
        let (address, linkage) = modules.into_iter().find_map(find)?;
        let target = address.0 | u64::from(linkage.thumb_exports.contains(&address));
        if linkage.indirect_exports.contains(&address) {
            self.add_indirect(target).ok()
        } else {
            Some(target)
        }
    }

    fn add_indirect(&mut self, resolver: u64) -> Flow<u64> {
        let stub = self.add_import("", Shape::default(), Binding::Result(0), None)?;
        self.hooks.insert(stub, Hook::Indirect(resolver));
        Ok(stub)
    }

    fn bind(&mut self, module: program::Memory<'a>) -> Flow<()> {
        let (is_own, mut known) =
            (std::ptr::eq(module.image, self.subject.memory.image), rustc_hash::FxHashMap::default());
        let is_code = |slot| {
            let is_executable = module.image.segment(slot).is_some_and(|it| it.permissions.execute);
            module.image.linkage.calls_slots && (is_executable || module.image.kind.is_unlinked())
        };
        for import in &module.image.imports {
            let (name, library) = (import.name.as_str(), import.library.as_deref());
            let address = match known.get(&(name, library)) {
                Some(address) => *address,
                None if import.copied || import.kind == SymbolKind::Data => {
                    self.variable(name, library, import.copied.then_some(import.slot))?
                }
                None => {
                    let (shape, at) = (
                        is_own.then(|| self.subject.shapes.at(import.slot)),
                        self.windows_export(name, library)?,
                    );
                    self.add_function(name, library, shape, at)?
                }
            };
            known.insert((name, library), address);
            match self.hooks.get(&address).copied() {
                // SPARC's loader rewrites the code of a stub, where others fill a slot.
                Some(hook) if is_code(import.slot) => drop(self.hooks.insert(import.slot.0, hook)),
                _ if import.copied => {}
                _ => self.put_words(import.slot.0, &[address.wrapping_add_signed(import.addend)])?,
            }
        }
        // Some stubs need registers that only a call from the program itself has set.
        for function in self.subject.facts.functions.iter().filter(|_| is_own) {
            let import = function.thunk_to.and_then(|slot| module.image.import_at(slot));
            let hook = import
                .and_then(|it| self.hooks.get(known.get(&(it.name.as_str(), it.library.as_deref()))?))
                .copied();
            self.hooks.extend(hook.map(|hook| (function.entry.0, hook)));
        }
        // A C library that is linked in has not been started, so its functions are modelled where they have names.
        let (facts, is_static) = (
            self.subject.facts,
            is_own && module.image.imports.is_empty() && !module.image.linkage.indirect_slots.is_empty(),
        );
        for name in facts.names.iter().filter(|_| is_own) {
            let is_library = facts.function(name.address).is_some_and(|it| {
                (is_static && it.library.is_none()) || it.library.as_ref().is_some_and(|it| !it.is_doubtful)
            });
            if is_library && models::find(&name.name, module.image.platform).is_some() {
                self.add_function(&name.name, None, None, Some(name.address.0))?;
            }
        }
        for (slot, resolver) in &module.image.linkage.indirect_slots {
            let named = Some(resolver.0 & !self.arch.mode_bit()).filter(|it| self.hooks.contains_key(it));
            let stub = named.map_or_else(|| self.add_indirect(resolver.0), Ok)?;
            match is_code(*slot) {
                true => drop(self.hooks.insert(slot.0, self.hooks[&stub])),
                false => self.put_words(slot.0, &[stub])?,
            }
        }
        self.link_thread_storage(module)
    }

    /// Returns its address. `copy` is where the program keeps its own copy of it.
    fn variable(&mut self, name: &str, library: Option<&str>, copy: Option<Address>) -> Flow<u64> {
        let value = match name.trim_start_matches('_') {
            "stack_chk_guard" => Some(thread::CANARY),
            "stdin" | "stdout" | "stderr" | "stdinp" | "stdoutp" | "stderrp" => Some(self.allocate(0x100)?),
            _ => None,
        };
        match (value, self.exported(name, library), copy) {
            (Some(value), ..) => {
                let address = copy.map_or_else(|| self.allocate(8), |it| Ok(it.0))?;
                self.put_words(address, &[value]).map(|()| address)
            }
            (None, Some(source), Some(copy)) => {
                let bytes = self.memory.bytes(
                    source,
                    self.subject.facts.name_at(copy).map_or(0, |it| it.size).max(self.word()),
                )?;
                self.memory.force(copy.0, &bytes).map(|()| copy.0)
            }
            (None, source, copy) => source
                .or(copy.map(|it| it.0))
                .map_or_else(|| self.add_import(name, Shape::default(), Binding::Variable, None), Ok),
        }
    }
}
