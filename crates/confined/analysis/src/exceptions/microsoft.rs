//! The tables of Microsoft's compilers: those of `__try`, and both forms of C++'s.
//!
//! The function that reads a table says which kind it is, but has no name in a stripped program. So the data decides.

use std::ops::RangeInclusive;

use program::{Address, Arch, ExceptionTable, ReferenceKind, Span};

use super::{Cursor, Handler, Kind, MAX_ENTRIES, Region, Table};
use crate::flow::{Body, Known};

const MAGICS: RangeInclusive<u64> = 0x1993_0520..=0x1993_0522;

/// The flags of the compact form.
const IS_SEPARATED: u64 = 2;
const HAS_BBT: u64 = 4;
const HAS_UNWIND_MAP: u64 = 8;
const HAS_TRY_MAP: u64 = 0x10;

/// A function is always in a numbered state, and a `try` covers some of those.
struct Try {
    states: RangeInclusive<i32>,
    handlers: std::ops::Range<usize>,
}

pub fn read(known: &Known, table: ExceptionTable) -> Option<Table> {
    let (memory, mut cursor) = (known.memory, Cursor { memory: known.memory, at: table.data });
    let first = cursor.number(4)?;
    let information = memory.image.base + first;
    let found = if first < MAX_ENTRIES {
        // With only a stack cookie to check, the data is that cookie's offset.
        scopes(known, cursor, first).unwrap_or_default()
    } else if known.is_code(information) || !memory.image.is_mapped(information) {
        Table::default()
    } else if MAGICS.contains(&(memory.number(information, 4)? & 0x1fff_ffff)) {
        plain(known, cursor.to(information + 4))?
    } else {
        compact(known, cursor.to(information), table.code)?
    };
    let code = || found.handlers.iter().map(|it| it.code).chain(found.clean_ups.iter().copied());
    code().all(|it| known.is_code(it)).then_some(())?;
    // A `catch` block is a function of its own, which can share its owner's table.
    let is_shared = code().any(|it| it == table.code);
    Some(if is_shared { Table::default() } else { found })
}

/// On x86 a function has no entry in any index. It pushes the address of its table, or that of a stub which loads it.
pub fn registered(known: &Known, body: &Body) -> Option<Table> {
    const MAX_STUB: usize = 64;
    (known.memory.image.arch == Arch::X86 && known.memory.image.format == program::Format::Pe)
        .then_some(())?;
    let (memory, mut taken) =
        (known.memory, body.mentions.iter().filter(|it| it.kind == ReferenceKind::Address));
    taken.find_map(|mention| {
        let cursor = Cursor { memory, at: mention.to };
        if !known.is_code(mention.to) {
            return [(16, -2), (0, -1)]
                .iter()
                .find_map(|it| levels(known, cursor.to(mention.to + it.0), it.1, body));
        }
        // `mov eax, information; jmp reader`
        let stub = memory
            .rest(mention.to)
            .windows(6)
            .take(MAX_STUB)
            .find(|it| matches!(it, [0xb8, .., 0xe9 | 0xff]))?;
        let information = Address(memory.image.arch.endian().number(&stub[1..5]));
        let is_near = mention.from - body.entry < MAX_STUB as u64;
        (is_near && MAGICS.contains(&memory.number(information, 4)?))
            .then(|| plain(known, cursor.to(information + 4)))?
    })
}

/// x86's rows have the number of the row around them, or `outermost`. Nothing says how many there are.
fn levels(known: &Known, mut cursor: Cursor, outermost: i32, body: &Body) -> Option<Table> {
    const REACH: u64 = 0x100;
    let near = Span { start: body.entry, end: body.chunks().last()?.end + REACH };
    let mut table = Table::default();
    for row in 0..MAX_ENTRIES as i32 {
        let (Some(outer), Some(filter), Some(Some(code))) =
            (cursor.state(), cursor.address(), cursor.address())
        else {
            break;
        };
        if !((0..row).contains(&outer) || outer == outermost)
            || !near.contains(code)
            || filter.is_some_and(|it| !known.is_code(it))
        {
            break;
        }
        match filter {
            Some(_) => table.handlers.push(Handler { code, kind: Kind::Except { filter } }),
            None => table.clean_ups.push(code),
        }
    }
    (table.handlers.len() + table.clean_ups.len() > 0).then_some(table)
}

fn scopes(known: &Known, mut cursor: Cursor, count: u64) -> Option<Table> {
    let mut table = Table::default();
    for _ in 0..count {
        let span = Span { start: cursor.address()??, end: cursor.address()?? };
        (span.start < span.end && known.is_code(span.start)).then_some(())?;
        let (filter, Some(code)) = (cursor.address()??, cursor.address()?) else {
            table.clean_ups.push(cursor.to(cursor.at.offset(-8)).address()??);
            continue;
        };
        table.regions.push(Region { span, handlers: vec![table.handlers.len()] });
        table.handlers.push(Handler {
            code,
            kind: Kind::Except { filter: Some(filter).filter(|it| known.is_code(*it)) },
        });
    }
    Some(table)
}

/// `changes` say from where on the function is in which state, by the addresses that its calls return to.
fn add_regions(known: &Known, table: &mut Table, tries: &[Try], changes: &[(Address, i32)]) -> Option<()> {
    (tries.len() * (changes.len() + table.handlers.len()) <= (MAX_ENTRIES * MAX_ENTRIES) as usize)
        .then_some(())?;
    let region = |span: Span, around: &[Try], state: i32| {
        let handlers =
            around.iter().filter(|it| it.states.contains(&state)).flat_map(|it| it.handlers.clone());
        Region { span, handlers: handlers.take(super::MAX_CLAUSES).collect() }
    };
    let is_handler = |at: Address| {
        known.extent(at).is_some_and(|own| table.handlers.iter().any(|it| it.code == own.span.start))
    };
    let mut regions = Vec::new();
    for (index, (start, state)) in changes.iter().enumerate().filter(|it| !is_handler(it.1.0)) {
        let last = known.extent(*start).map_or(*start, |it| it.span.end + 1);
        let end = changes.get(index + 1).map_or(last, |next| next.0.min(last));
        regions.push(region(Span { start: start.offset(-1), end: end.offset(-1) }, tries, *state));
    }
    // What a handler throws goes to those around its `try`, which are listed later.
    for (index, own) in tries.iter().enumerate() {
        let extents = table.handlers[own.handlers.clone()].iter().filter_map(|it| known.extent(it.code));
        regions.extend(extents.map(|it| region(it.span, &tries[index + 1..], *own.states.start())));
    }
    regions.retain(|it| !it.handlers.is_empty());
    table.regions = regions;
    Some(())
}

fn funclet(
    code: Address,
    descriptor: Option<Address>,
    variable: u64,
    continuations: Vec<Address>,
) -> Handler {
    Handler {
        code,
        kind: Kind::Funclet {
            descriptor,
            variable: (variable != 0).then_some(variable as i32),
            continuations,
        },
    }
}

/// What `__CxxFrameHandler3` reads.
fn plain(known: &Known, mut cursor: Cursor) -> Option<Table> {
    let (mut table, mut tries) = (Table::default(), Vec::new());
    for state in cursor.rows(8)? {
        table.clean_ups.extend(cursor.to(state + 4).address()?);
    }
    for block in cursor.rows(20)? {
        let (mut block, first) = (cursor.to(block), table.handlers.len());
        let (states, _) = (block.state()?..=block.state()?, block.state());
        for clause in block
            .rows(if known.abi.word == 8 { 20 } else { 16 })?
            .take((MAX_ENTRIES as usize).saturating_sub(first))
        {
            let mut clause = cursor.to(clause + 4);
            let (descriptor, variable) = (clause.address()?, clause.number(4)?);
            table.handlers.push(funclet(clause.address()??, descriptor, variable, Vec::new()));
        }
        tries.push(Try { states, handlers: first..table.handlers.len() });
    }
    if !tries.is_empty() {
        let change = |row: Address| Some((cursor.to(row).address()??, cursor.to(row + 4).state()?));
        let changes = cursor.to(cursor.at).rows(8)?.map(change).collect::<Option<Vec<_>>>()?;
        add_regions(known, &mut table, &tries, &changes)?;
    }
    Some(table)
}

/// What `__CxxFrameHandler4` reads.
fn compact(known: &Known, mut header: Cursor, function: Address) -> Option<Table> {
    let (flags, mut table, mut tries) = (header.number(1)?, Table::default(), Vec::new());
    header.packed_if(flags & HAS_BBT != 0)?;
    if flags & HAS_UNWIND_MAP != 0 {
        let mut map = header.follow()?;
        for _ in 0..map.count()? {
            // It calls nothing, a destructor for an object or through a pointer, or code of the function's own.
            let kind = map.packed()? & 3;
            table.clean_ups.extend(if kind == 0 { None } else { map.address()? });
            map.packed_if(matches!(kind, 1 | 2))?;
        }
    }
    if flags & HAS_TRY_MAP == 0 {
        return Some(table);
    }
    let mut map = header.follow()?;
    for _ in 0..map.count()? {
        let (states, _) = (map.packed()? as i32..=map.packed()? as i32, map.packed());
        let (mut clauses, first) = (map.follow()?, table.handlers.len());
        for _ in 0..clauses.count()?.min(MAX_ENTRIES.saturating_sub(first as u64)) {
            table.handlers.push(compact_clause(&mut clauses, function)?);
        }
        tries.push(Try { states, handlers: first..table.handlers.len() });
    }
    if flags & IS_SEPARATED == 0 {
        let (mut map, mut at) = (header.follow()?, function);
        let count = map.count()?;
        let change = |_| {
            at = at + map.packed()?;
            Some((at, (map.packed()? as i32).wrapping_sub(1)))
        };
        add_regions(known, &mut table, &tries, &(0..count).map(change).collect::<Option<Vec<_>>>()?)?;
    }
    Some(table)
}

/// Its first byte says which of these it has: qualifiers, a type, a variable, and where the code goes on.
fn compact_clause(cursor: &mut Cursor, function: Address) -> Option<Handler> {
    let flags = cursor.number(1)?;
    cursor.packed_if(flags & 1 != 0)?;
    let descriptor = if flags & 2 != 0 { cursor.address()? } else { None };
    let (variable, code) = (cursor.packed_if(flags & 4 != 0)?, cursor.address()??);
    let continuation = |_| if flags & 8 != 0 { cursor.address()? } else { Some(function + cursor.packed()?) };
    Some(funclet(code, descriptor, variable, (0..flags >> 4 & 3).map(continuation).collect::<Option<_>>()?))
}

impl Cursor<'_> {
    fn to(&self, at: Address) -> Self {
        Self { at, ..*self }
    }

    fn state(&mut self) -> Option<i32> {
        self.number(4).map(|it| it as i32)
    }

    /// One that counts from the image's base in a 64-bit program, and is `None` inside if it is null.
    fn address(&mut self) -> Option<Option<Address>> {
        let image = self.memory.image;
        let base = if image.arch.pointer_size() == 8 { image.base } else { Address(0) };
        self.number(4).map(|it| (it != 0).then(|| base + it))
    }

    fn follow(&mut self) -> Option<Self> {
        self.address()?.map(|it| self.to(it))
    }

    /// Reads a count and an array's address.
    fn rows(&mut self, size: u64) -> Option<impl Iterator<Item = Address> + use<>> {
        let (count, start) =
            (self.number(4).filter(|it| *it <= MAX_ENTRIES)?, self.address()?.unwrap_or_default());
        Some((0..count).map(move |it| start + it * size))
    }

    /// Its lowest bits have a one for each byte after the first.
    fn packed(&mut self) -> Option<u64> {
        let length = self.memory.number(self.at, 1)?.trailing_ones().min(4) as u8 + 1;
        self.number(length).map(|it| it >> if length == 5 { 8 } else { length })
    }

    fn count(&mut self) -> Option<u64> {
        self.packed().filter(|it| *it <= MAX_ENTRIES)
    }

    fn packed_if(&mut self, is_there: bool) -> Option<u64> {
        if is_there { self.packed() } else { Some(0) }
    }
}
