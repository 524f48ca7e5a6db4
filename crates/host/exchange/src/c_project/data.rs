//! `data.c`: the program's data, with its pointers as names.
//!
//! Code reaches from one object into the next, and nothing says where an object ends. So the sections that are used keep
//! their layout, each run of them as one structure, and every name is a place in one. Machine code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use engine::View;
use program::{Address, GapGuess, Import, ReferenceKind, Result, Section, Span};

use super::names::Names;
use super::survey::{Survey, Thing};

const ALIGNMENT: u64 = 64;
/// More zeros than this get a structure of their own, which takes no room in the file.
const MAX_JOINED_ZEROS: u64 = 1 << 20;
const BYTES_A_LINE: usize = 16;
/// The sections that list what runs before and after `main`.
const ENTRY_TABLES: [&str; 2] = [".init_array", ".fini_array"];
const PLACE: &str = r#"// Makes a name for a place in one of the structures below.
#define QUOTED(text) #text
#define SYMBOL(prefix, name) QUOTED(prefix) #name
#define PLACE(name, whole, offset)                                                                           \
  __asm__(".globl " SYMBOL(__USER_LABEL_PREFIX__, name) "\n.set " SYMBOL(__USER_LABEL_PREFIX__, name) ", "   \
          SYMBOL(__USER_LABEL_PREFIX__, whole) " + " #offset)
"#;

#[derive(Clone, Copy)]
enum Target<'d> {
    Function(Address),
    Import(&'d Import, i64),
    Data(Address),
    /// Such as a case of a switch, which the C has in another form.
    InsideCode,
}

struct Run {
    name: String,
    span: Span,
    is_writable: bool,
    /// Zeros follow.
    bytes: Vec<u8>,
}

pub struct Data<'d> {
    view: &'d View,
    names: &'d Names<'d>,
    runs: Vec<Run>,
    thread: Option<Run>,
    pointers: BTreeMap<Address, Target<'d>>,
    /// What the data points to.
    targets: BTreeSet<Address>,
    /// Where code or data says that something starts.
    starts: BTreeSet<Address>,
}

/// The first that has the address or, failing that, the nearest.
fn nearest<T>(all: &[T], address: Address, span: impl Fn(&T) -> Span) -> Option<usize> {
    let distance = |it: Span| {
        if it.contains(address) {
            0
        } else {
            1 + it.start.0.abs_diff(address.0).min(it.end.0.abs_diff(address.0))
        }
    };
    (0..all.len()).min_by_key(|index| distance(span(&all[*index])))
}

impl<'d> Data<'d> {
    pub fn gather(view: &'d View, names: &'d Names, survey: &Survey) -> Result<Self> {
        let image = view.image();
        let mut sections = image.layout();
        sections.retain(|it| image.is_mapped(it.span.start) && it.span.size() > 0 && it.name != ".tbss");
        sections.sort_by_key(|it| it.span.start);
        let own = |thing: &Thing| match *thing {
            Thing::At(address) if names.import(address).is_none() && !survey.own.contains(&address) => {
                Some(address)
            }
            Thing::Slot(address) => Some(address),
            _ => None,
        };
        let starts = survey.types.keys().filter_map(own).chain(survey.texts.keys().copied()).collect();
        let (runs, thread, pointers, targets) = Default::default();
        let mut data = Self { view, names, runs, thread, pointers, targets, starts };

        let mut pending = Vec::from_iter(data.starts.iter().copied());
        for table in sections.iter().filter(|it| ENTRY_TABLES.contains(&it.name.as_str())) {
            data.find_pointers(table.span, &data.read(table.span)?)?;
        }
        if let Some(storage) = &image.linkage.thread_storage {
            let (span, bytes) = (Span::new(storage.initial.start, storage.size), data.read(storage.initial)?);
            pending.extend(data.find_pointers(storage.initial, &bytes)?);
            data.thread = Some(Run { name: "thread_data".into(), span, is_writable: true, bytes });
        }
        let mut contents = vec![None; sections.len()];
        while let Some(address) = pending.pop() {
            let Some(index) = nearest(&sections, address, |it| it.span).filter(|it| contents[*it].is_none())
            else {
                continue;
            };
            let bytes = data.read(sections[index].span)?;
            pending.extend(data.find_pointers(sections[index].span, &bytes)?);
            contents[index] = Some(bytes);
        }
        data.starts.extend(&data.targets);
        data.join(&sections, contents);
        Ok(data)
    }

    /// What the file has of it, with zeros for machine code.
    fn read(&self, span: Span) -> Result<Vec<u8>> {
        let backed = self.view.image().segment(span.start).and_then(|it| it.backed().overlap(span));
        let size = backed.map_or(0, |it| it.size().min(u32::MAX.into()) as u32);
        let mut bytes = self.view.program().read(span.start, size)?;
        let (facts, read) = (self.view.facts(), Span::new(span.start, bytes.len() as u64));
        let gaps = facts.gaps.iter().filter(|it| it.guess == GapGuess::Code).map(|it| &it.span);
        for code in
            facts.functions.iter().flat_map(|it| &it.chunks).chain(gaps).filter_map(|it| it.overlap(read))
        {
            bytes[(code.start - span.start) as usize..(code.end - span.start) as usize].fill(0);
        }
        Ok(bytes)
    }

    /// Returns the data that they point to.
    fn find_pointers(&mut self, span: Span, bytes: &[u8]) -> Result<Vec<Address>> {
        let (view, image) = (self.view, self.view.image());
        let mut places = view.relocated(span)?;
        if image.fixed_address {
            let found = view.program().references()?.iter().filter(|it| it.kind == ReferenceKind::Pointer);
            places.extend(found.map(|it| it.from));
        }
        let mut found = Vec::new();
        for place in places.into_iter().filter(|it| span.contains(*it)) {
            let word = bytes
                .get((place - span.start) as usize..)
                .and_then(|it| it.get(..image.arch.pointer_size().into()));
            let value = Address(word.map_or(0, |it| image.arch.endian().number(it)));
            let entry = view
                .facts()
                .function(Address(value.0 & !1))
                .filter(|it| it.thumb)
                .map_or(value, |it| it.entry);
            let target = match (image.import_at(place), self.names.import(entry)) {
                (Some(import), _) if import.copied => continue,
                (Some(import), _) => {
                    Target::Import(self.names.import(place).unwrap_or(import), import.addend)
                }
                _ if word.is_none() => continue,
                (_, Some(import)) if import.copied || image.import_at(entry).is_none() => {
                    Target::Import(import, 0)
                }
                _ if view.facts().function(entry).is_some() => Target::Function(entry),
                _ if view.program().function_around(entry).is_some() => Target::InsideCode,
                _ => Target::Data(value),
            };
            found.extend(matches!(target, Target::Data(_)).then_some(value));
            self.pointers.insert(place, target);
        }
        self.targets.extend(&found);
        Ok(found)
    }

    /// Makes a run of each row of sections that are used.
    fn join(&mut self, sections: &[Section], contents: Vec<Option<Vec<u8>>>) {
        let mut follows = false;
        for (Section { span, permissions, .. }, bytes) in sections.iter().zip(contents) {
            let can_join = std::mem::replace(&mut follows, bytes.is_some());
            let Some(bytes) = bytes else { continue };
            let joins = |run: &Run| {
                let zeros =
                    (span.end - run.span.start).saturating_sub((run.bytes.len() + bytes.len()) as u64);
                can_join
                    && run.span.end <= span.start
                    && zeros <= MAX_JOINED_ZEROS
                    && run.is_writable == permissions.write
            };
            if !self.runs.last().is_some_and(joins) {
                let start = Address(span.start.0 / ALIGNMENT * ALIGNMENT);
                let name = format!(
                    "{}_at_{:x}",
                    if permissions.write { "variables" } else { "constants" },
                    span.start.0
                );
                self.runs.push(Run {
                    name,
                    span: Span::new(start, 0),
                    is_writable: permissions.write,
                    bytes: Vec::new(),
                });
            }
            let Some(run) = self.runs.last_mut() else { continue };
            run.span.end = span.end;
            if !bytes.is_empty() {
                run.bytes.resize((span.start - run.span.start) as usize, 0);
                run.bytes.extend(bytes);
            }
        }
    }

    /// A run starts with padding, which may overlap the run before it.
    fn run_of(&self, address: Address) -> Option<&Run> {
        nearest(&self.runs, address, |it| it.span).map(|index| &self.runs[index])
    }

    /// Whether no data points to the text, and only zeros lie between its end and the next thing.
    pub fn is_lone_text(&self, address: Address, length: u64) -> bool {
        let Some(run) = self.run_of(address).filter(|it| it.span.contains(address)) else { return false };
        let end = address + length;
        let next = self.starts.range(end + 1..).next().map_or(run.span.end, |it| run.span.end.min(*it));
        let between = run.bytes.get((end - run.span.start) as usize..(next - run.span.start) as usize);
        !self.targets.contains(&address) && between.is_some_and(|it| it.iter().all(|byte| *byte == 0))
    }

    pub fn imports(&self) -> impl Iterator<Item = &'d Import> {
        self.pointers
            .values()
            .filter_map(|it| if let Target::Import(import, _) = it { Some(*import) } else { None })
    }

    pub fn text(&self, survey: &Survey) -> String {
        let mut text = format!("// {}.\n#include \"program.h\"\n\n{PLACE}\n", crate::MARK);
        let all = Vec::from_iter(self.runs.iter().chain(&self.thread).map(|run| (run, self.members(run))));
        for (run, members) in &all {
            writeln!(text, "struct __attribute__((packed, aligned({ALIGNMENT}))) {} {{", run.name).ok();
            for member in members {
                match self.pointer_in(run, *member) {
                    Some(_) => writeln!(text, "  const void *at_{:x};", member.start.0),
                    None => writeln!(text, "  uint8_t at_{:x}[{}];", member.start.0, member.size()),
                }
                .ok();
            }
            writeln!(text, "}};\nextern {};\n", self.declaration(run)).ok();
        }
        for (run, members) in &all {
            let values = members
                .iter()
                .filter_map(|it| Some(format!("  .at_{:x} = {},\n", it.start.0, self.value(run, *it)?)));
            writeln!(text, "{} = {{\n{}}};\n", self.declaration(run), String::from_iter(values)).ok();
        }
        for table in self.view.image().sections.iter().filter(|it| ENTRY_TABLES.contains(&it.name.as_str())) {
            let entries = Vec::from_iter(
                self.pointers.range(table.span.start..table.span.end).map(|it| self.pointer(*it.1)),
            );
            let (section, entries) = (&table.name, entries.join(", "));
            let attributes =
                format!("__attribute__((section(\"{section}\"), aligned(sizeof(void *)), used))");
            writeln!(text, "static const void *{}[] {attributes} = {{{entries}}};", &section[1..]).ok();
        }
        for thing in survey.types.keys() {
            let place = match *thing {
                Thing::At(at) if self.names.import(at).is_some() || survey.own.contains(&at) => None,
                Thing::At(at) | Thing::Slot(at) => {
                    self.run_of(at).map(|run| (run, (at - run.span.start) as i64))
                }
                Thing::ThreadLocal(offset, _) => self.thread.as_ref().map(|run| (run, offset.into())),
            };
            if let Some((run, offset)) = place {
                writeln!(text, "PLACE({}, {}, {});", survey.name(thing), run.name, cdecl::number(offset))
                    .ok();
            }
        }
        text
    }

    fn word(&self) -> u64 {
        self.view.image().arch.pointer_size().into()
    }

    fn declaration(&self, run: &Run) -> String {
        let is_thread = self.thread.as_ref().is_some_and(|it| it.name == run.name);
        let storage = if is_thread {
            "__thread "
        } else if run.is_writable {
            ""
        } else {
            "const "
        };
        format!("{storage}struct {0} {0}", run.name)
    }

    /// Each pointer is one, and another starts wherever something is known to.
    fn members(&self, run: &Run) -> Vec<Span> {
        let (mut members, mut start) = (Vec::new(), run.span.start);
        while start < run.span.end {
            let later = start + 1..;
            let next =
                [self.starts.range(later.clone()).next(), self.pointers.range(later).next().map(|it| it.0)];
            let end = match self.pointers.contains_key(&start) {
                true => start + self.word(),
                false => next.into_iter().flatten().copied().min().unwrap_or(run.span.end),
            };
            members.push(Span { start, end: end.min(run.span.end) });
            start = end;
        }
        members
    }

    fn pointer_in(&self, run: &Run, member: Span) -> Option<Target<'d>> {
        let is_stored = member.size() == self.word() && member.end - run.span.start <= run.bytes.len() as u64;
        self.pointers.get(&member.start).copied().filter(|_| is_stored)
    }

    fn pointer(&self, target: Target) -> String {
        let moved = |name: &str, bytes: i64| format!("(const uint8_t *)&{name} + {}", cdecl::number(bytes));
        match target {
            Target::Function(entry) => self.names.of(entry).into_owned(),
            Target::Import(import, 0) => format!("&{}", self.names.of(import.slot)),
            Target::Import(import, addend) => moved(&self.names.of(import.slot), addend),
            Target::Data(at) if let Some(run) = self.run_of(at) => {
                moved(&run.name, (at - run.span.start) as i64)
            }
            _ => "NULL".into(),
        }
    }

    /// There is none for zeros.
    fn value(&self, run: &Run, member: Span) -> Option<String> {
        if let Some(target) = self.pointer_in(run, member) {
            return Some(self.pointer(target));
        }
        let rest = run.bytes.get((member.start - run.span.start) as usize..)?;
        let bytes = &rest[..rest.len().min(member.size() as usize)];
        let bytes = &bytes[..=bytes.iter().rposition(|byte| *byte != 0)?];
        let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        if bytes.len() > 1 && bytes.iter().all(is_text) {
            return Some(render::literals::text(&String::from_utf8_lossy(bytes), false, false));
        }
        let line = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| format!("{byte:#04x}"))).join(", ");
        Some(format!("{{{}}}", Vec::from_iter(bytes.chunks(BYTES_A_LINE).map(line)).join(",\n    ")))
    }
}
