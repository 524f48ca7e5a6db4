//! One search over everything, which stops at its deadline and says how to go on.

mod crypto;
mod notes;
mod scans;

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use engine::View;
use program::text::many_lines;
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, bare};
use crate::{Context, Effect, Reader, Tool, page};

/// Clients give up on a call after about thirty seconds.
const DEADLINE: Duration = Duration::from_secs(20);
const MAX_CONTEXT_LINES: usize = 50;

pub fn tools() -> Vec<Tool> {
    let description = "Search names, strings, notes, types, bytes, constants, instructions or decompiled code. Kind crypto \
        finds cryptographic constants. A long search returns what it has at its deadline, with a cursor.";
    let examples = &[
        "./server password",
        "./server '48 8d ?? 0?' --kind bytes",
        "./server 'memcpy(' --kind code",
        "./server --kind crypto",
    ];
    vec![Tool::new("search", Effect::Read, search, description).command("search", &["query"], examples)]
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Names,
    Strings,
    Comments,
    Tags,
    Bookmarks,
    Notes,
    Types,
    Bytes,
    Constants,
    Instructions,
    Code,
    Crypto,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    #[serde(flatten)]
    of: Binary,
    /// Text in any case, or /regex/; for bytes, hex with ? for any digit; for constants, a number. Empty finds all.
    query: Option<String>,
    /// The default is all of the first seven.
    kind: Option<Kind>,
    /// For code, how many lines to add before and after each hit.
    context: Option<usize>,
    /// The most items to return, up to 10000.
    limit: Option<usize>,
    /// The next_cursor of the previous page.
    cursor: Option<String>,
    /// How many seconds it may take.
    timeout_s: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    kind: Kind,
    address: Option<Address>,
    function: Option<String>,
    text: String,
    /// The lines around it, if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
    #[serde(skip)]
    indent: String,
}

impl Hit {
    fn at(view: &View, kind: Kind, address: Address, text: String) -> Self {
        Self {
            address: Some(address),
            function: view.function_name(address).map(Into::into),
            ..Self::new(kind, text)
        }
    }

    fn new(kind: Kind, text: String) -> Self {
        Self {
            kind,
            address: None,
            function: None,
            text,
            before: Vec::new(),
            after: Vec::new(),
            indent: String::new(),
        }
    }

    /// `is_mixed` says that there are hits of other kinds too.
    fn lines(&self, is_mixed: bool) -> String {
        let Self { kind, address, function, text, before, after, indent } = self;
        let Some(address) = address else {
            return many_lines(&program::text::shorten(text, program::text::SHOWN_CHARACTERS * 8)).into();
        };
        let label = if is_mixed {
            format!("{} ", super::spelling(kind).trim_end_matches('s'))
        } else {
            String::new()
        };
        let place = function
            .as_ref()
            .filter(|name| *name != text)
            .map(|name| format!("in {name}: "))
            .unwrap_or_default();
        let text = if *kind == Kind::Strings { super::quote(text) } else { bare(text) };
        let [before, after] =
            [before, after].map(|all| String::from_iter(all.iter().map(|it| format!("\n  {}", bare(it)))));
        match before.is_empty() && after.is_empty() {
            true => format!("{address} {label}{place}{text}"),
            false => format!("{address} {}{before}\n> {indent}{text}{after}", place.trim_end()),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Hits {
    items: Vec<Hit>,
    /// Null unless one call searched everything.
    total: Option<usize>,
    next_cursor: Option<String>,
    timed_out: bool,
    /// The functions that could not be searched.
    skipped: Vec<Address>,
    #[serde(skip)]
    is_mixed: bool,
    /// How many have been shown already.
    #[serde(skip)]
    printed: usize,
}

/// A search in parts, such as one for each function, after any of which it can stop.
trait Scan {
    fn parts(&self) -> usize;

    /// The hits in one or more parts from the first of these on; `None` for one that cannot be
    /// searched. A part need give no more than `enough`.
    fn run(
        &self,
        parts: Range<usize>,
        enough: usize,
        deadline: Option<Instant>,
    ) -> Result<Vec<Option<Vec<Hit>>>>;
}

fn search(context: &Context, input: Search) -> Result<Hits> {
    let (view, query) = (context.view(&input.of.binary)?, input.query.as_deref().unwrap_or_default());
    let patience = page::seconds(input.timeout_s)?.or((context.reader != Reader::Person).then_some(DEADLINE));
    let deadline = patience.map(|patience| Instant::now() + patience);
    if input.context.is_some_and(|it| it > MAX_CONTEXT_LINES) {
        return Err(Error::invalid(format!("`context` may be {MAX_CONTEXT_LINES} at most"))
            .hint("`decompile` has `around`"));
    }
    let scan: Box<dyn Scan> = match input.kind {
        Some(Kind::Bytes) => Box::new(scans::Machine::bytes(&view, query)?),
        Some(Kind::Constants) => Box::new(scans::Machine::constant(&view, query)?),
        Some(Kind::Instructions) => Box::new(scans::Machine::instructions(&view, &page::pattern(query)?)),
        Some(Kind::Crypto) => Box::new(scans::Machine::crypto(&view, &page::pattern(query)?)),
        Some(Kind::Code) => Box::new(scans::Code {
            view: &view,
            pattern: page::pattern(query)?,
            reach: input.context.unwrap_or(0),
        }),
        kind => Box::new(notes::Notes { view: &view, kind, pattern: page::pattern(query)? }),
    };
    let start = position(input.cursor.as_deref())?;
    let limit = input.limit.map_or(context.reader.items(), |limit| limit.clamp(1, page::MAX_LIMIT));
    let mut room = if input.limit.is_some() { usize::MAX } else { context.reader.characters() };
    let mut hits = Hits {
        items: Vec::new(),
        total: None,
        next_cursor: None,
        timed_out: false,
        skipped: Vec::new(),
        is_mixed: input.kind.is_none(),
        printed: 0,
    };
    let (mut part, mut seen) = start;
    while part < scan.parts() && !hits.timed_out {
        for found in scan.run(part..scan.parts(), limit.saturating_add(seen + 1), deadline)? {
            hits.skipped
                .extend(view.facts().functions.get(part).filter(|_| found.is_none()).map(|it| it.entry));
            for hit in found.into_iter().flatten().skip(seen) {
                let length = hit.text.len().min(program::text::SHOWN_CHARACTERS * 8)
                    + hit.function.as_ref().map_or(0, String::len)
                    + hit.before.iter().chain(&hit.after).map(|it| it.len() + 3).sum::<usize>()
                    + 32;
                if hits.items.len() >= limit || (length > room && !hits.items.is_empty()) {
                    return Ok(Hits { next_cursor: Some(format!("s{part}.{seen}")), ..hits });
                }
                (room, seen) = (room.saturating_sub(length), seen + 1);
                if let Some(print) = context.print_early {
                    print(&hit.lines(hits.is_mixed));
                    hits.printed += 1;
                }
                hits.items.push(hit);
            }
            (part, seen) = (part + 1, 0);
        }
        hits.timed_out = part < scan.parts() && deadline.is_some_and(|deadline| Instant::now() >= deadline);
    }
    let total = (start == (0, 0) && !hits.timed_out).then_some(hits.items.len());
    Ok(Hits { total, next_cursor: hits.timed_out.then(|| format!("s{part}.0")), ..hits })
}

/// The part to go on from, and how many of its hits have been returned.
fn position(cursor: Option<&str>) -> Result<(usize, usize)> {
    let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) else { return Ok((0, 0)) };
    let parsed = cursor.strip_prefix('s').and_then(|rest| rest.split_once('.'));
    let parsed =
        parsed.and_then(|(part, seen)| Some((part.parse().ok()?, seen.parse::<u32>().ok()? as usize)));
    parsed.ok_or_else(|| {
        Error::invalid(format!("`{cursor}` is not a cursor"))
            .hint("pass the `next_cursor` of the previous result")
    })
}

impl fmt::Display for Hits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items[self.printed..].iter().try_for_each(|hit| writeln!(f, "{}", hit.lines(self.is_mixed)))?;
        if self.items.is_empty() && self.next_cursor.is_none() {
            writeln!(f, "(none)")?;
        }
        if let Some(first) = self.skipped.first() {
            writeln!(
                f,
                "({} functions could not be decompiled in time, such as {first})",
                self.skipped.len()
            )?;
        }
        let why = if self.timed_out { "time ran out; " } else { "" };
        self.next_cursor.iter().try_for_each(|next| write!(f, "({why}for more, pass cursor \"{next}\")"))
    }
}
