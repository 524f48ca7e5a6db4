//! The tables of Microsoft's 64-bit compilers: those of `__try`, and both forms of C++'s.
//!
//! The function that reads a table says which kind it is, but has no name in a stripped program. So the data decides.

use program::{Address, ExceptionTable, Span};

use super::{Action, Cursor, Handler, MAX_ENTRIES};
use crate::flow::Known;

const MAGICS: std::ops::RangeInclusive<u64> = 0x1993_0520..=0x1993_0522;

/// The flags of the compact form.
const HAS_BBT: u64 = 4;
const HAS_UNWIND_MAP: u64 = 8;
const HAS_TRY_MAP: u64 = 0x10;

pub fn handlers(known: &Known, table: ExceptionTable) -> Option<Vec<Handler>> {
    let (memory, mut cursor) = (known.memory, Cursor { memory: known.memory, at: table.data });
    let first = cursor.number(4)?;
    let information = memory.image.base + first;
    let found = if first < MAX_ENTRIES {
        // With only a stack cookie to check, the data is that cookie's offset.
        scopes(known, cursor, first).unwrap_or_default()
    } else if known.is_code(information) || !memory.image.is_mapped(information) {
        Vec::new()
    } else if MAGICS.contains(&(memory.number(information, 4)? & 0x1fff_ffff)) {
        plain(known, Cursor { memory, at: information + 4 })?
    } else {
        compact(known, Cursor { memory, at: information })?
    };
    // A `catch` block is a function of its own, which can share its owner's table.
    let is_shared = found.iter().any(|it| it.code == table.code);
    found.iter().all(|it| known.is_code(it.code)).then_some(())?;
    Some(if is_shared { Vec::new() } else { found })
}

fn scopes(known: &Known, mut cursor: Cursor, count: u64) -> Option<Vec<Handler>> {
    let scope = |_| {
        let guards = Span { start: cursor.address()??, end: cursor.address()?? };
        (guards.start < guards.end && known.is_code(guards.start)).then_some(())?;
        let (code, action) = match (cursor.address()??, cursor.address()?) {
            (finally, None) => (finally, Action::CleansUp),
            (filter, Some(code)) => (code, Action::Filters(Some(filter).filter(|it| known.is_code(*it)))),
        };
        Some(Handler { code, action, guards: Some(guards) })
    };
    (0..count).map(scope).collect()
}

fn clean_up(code: Address) -> Handler {
    Handler { code, action: Action::CleansUp, guards: None }
}

fn catch(known: &Known, code: Address, descriptor: Option<Address>) -> Handler {
    let name = |it| crate::classes::msvc_name(known, it).unwrap_or_else(|| format!("the type at {it}"));
    Handler { code, action: Action::Catches(vec![descriptor.map_or("...".into(), name)]), guards: None }
}

/// What `__CxxFrameHandler3` reads.
fn plain(known: &Known, mut cursor: Cursor) -> Option<Vec<Handler>> {
    let mut handlers = Vec::new();
    for state in cursor.rows(8)? {
        handlers.extend(cursor.to(state + 4).address()?.map(clean_up));
    }
    for block in cursor.rows(20)? {
        for clause in
            cursor.to(block + 12).rows(20)?.take((MAX_ENTRIES as usize).saturating_sub(handlers.len()))
        {
            handlers.push(catch(known, cursor.to(clause + 12).address()??, cursor.to(clause + 4).address()?));
        }
    }
    Some(handlers)
}

/// What `__CxxFrameHandler4` reads.
fn compact(known: &Known, mut header: Cursor) -> Option<Vec<Handler>> {
    let (flags, mut handlers) = (header.number(1)?, Vec::new());
    header.skip_packed(flags & HAS_BBT != 0)?;
    if flags & HAS_UNWIND_MAP != 0 {
        let mut map = header.follow()?;
        for _ in 0..map.count()? {
            // It calls nothing, a destructor for an object or through a pointer, or code of the function's own.
            let kind = map.packed()? & 3;
            handlers.extend(if kind == 0 { None } else { map.address()?.map(clean_up) });
            map.skip_packed(matches!(kind, 1 | 2))?;
        }
    }
    if flags & HAS_TRY_MAP != 0 {
        let mut map = header.follow()?;
        for _ in 0..map.count()? {
            (0..3).try_for_each(|_| map.skip_packed(true))?;
            let mut clauses = map.follow()?;
            for _ in 0..clauses.count()?.min(MAX_ENTRIES.saturating_sub(handlers.len() as u64)) {
                handlers.push(compact_clause(known, &mut clauses)?);
            }
        }
    }
    Some(handlers)
}

/// Its first byte says which of these it has: qualifiers, a type, a variable, and where the code goes on.
fn compact_clause(known: &Known, cursor: &mut Cursor) -> Option<Handler> {
    let flags = cursor.number(1)?;
    cursor.skip_packed(flags & 1 != 0)?;
    let descriptor = if flags & 2 != 0 { cursor.address()? } else { None };
    cursor.skip_packed(flags & 4 != 0)?;
    let code = cursor.address()??;
    for _ in 0..flags >> 4 & 3 {
        if flags & 8 != 0 { cursor.number(4) } else { cursor.packed() }?;
    }
    Some(catch(known, code, descriptor))
}

impl Cursor<'_> {
    fn to(&self, at: Address) -> Self {
        Self { at, ..*self }
    }

    /// One that counts from the image's base, and is `None` inside if it is null.
    fn address(&mut self) -> Option<Option<Address>> {
        self.number(4).map(|it| (it != 0).then(|| self.memory.image.base + it))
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

    fn skip_packed(&mut self, is_there: bool) -> Option<()> {
        if is_there { self.packed().map(drop) } else { Some(()) }
    }
}
