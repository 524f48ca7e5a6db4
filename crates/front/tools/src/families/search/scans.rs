//! Searches that go through the bytes, the instructions or the C.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::time::{Duration, Instant};

use engine::View;
use program::inspection::Sought;
use program::text::parse_signed;
use program::{Endian, Error, ErrorCode, Result, Span};
use regex::Regex;

use super::{Hit, Kind, Scan, crypto};

const BYTES_AT_ONCE: u64 = 8 << 20;
const FUNCTIONS_AT_ONCE: usize = 128;
const DECOMPILED_AT_ONCE: usize = 48;
const MAX_PATTERN_BYTES: usize = 1024;
/// A smaller number is in the data by chance too often.
const SMALLEST_IN_DATA: u64 = 0x1000;

/// Looks in each function's instructions, then in the bytes.
pub struct Machine<'v> {
    view: &'v View,
    kind: Kind,
    in_code: Option<Sought>,
    /// A regular expression.
    in_bytes: Option<String>,
    /// What to call the numbers and the bytes that are found.
    numbers: BTreeMap<u64, &'static str>,
    tables: BTreeMap<Vec<u8>, &'static str>,
}

fn literal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

impl<'v> Machine<'v> {
    fn new(view: &'v View, kind: Kind, in_code: Option<Sought>, in_bytes: Option<String>) -> Self {
        Self {
            view,
            kind,
            in_code,
            in_bytes: in_bytes.map(|it| format!("(?s-u){it}")),
            numbers: BTreeMap::new(),
            tables: BTreeMap::new(),
        }
    }

    pub fn bytes(view: &'v View, query: &str) -> Result<Self> {
        let words = query
            .split([' ', ',', '\t', '\n', '\r'])
            .map(|word| if word == "?" { "??" } else { word.trim_start_matches("0x") });
        let digits: Vec<_> = words.flat_map(str::chars).collect();
        let wrong = |why: String| {
            Error::invalid(format!("the bytes cannot be read: {why}")).hint("write them as `48 8b ?? 0?`")
        };
        if let Some(c) = digits.iter().find(|c| !c.is_ascii_hexdigit() && **c != '?') {
            return Err(wrong(format!("{c:?} is no hex digit")));
        }
        if digits.len() % 2 == 1 || digits.len() > 2 * MAX_PATTERN_BYTES || digits.iter().all(|c| *c == '?') {
            return Err(wrong(format!(
                "give two digits for each of up to {MAX_PATTERN_BYTES} bytes, and not only `?`"
            )));
        }
        let class = |pair: &[char]| {
            let fits =
                |digit: char, value: u8| digit.to_digit(16).is_none_or(|digit| digit == u32::from(value));
            let bytes: Vec<_> =
                (0..=255).filter(|byte| fits(pair[0], byte >> 4) && fits(pair[1], byte & 15)).collect();
            if bytes.len() == 256 { ".".into() } else { format!("[{}]", literal(&bytes)) }
        };
        Ok(Self::new(view, Kind::Bytes, None, Some(digits.chunks(2).map(class).collect())))
    }

    pub fn constant(view: &'v View, query: &str) -> Result<Self> {
        let value = parse_signed(query).ok_or_else(|| {
            Error::invalid(format!("`{query}` is not a number")).hint("write 1234, -1 or 0x4d2")
        })?;
        let size = if u32::try_from(value).is_ok() { 4 } else { 8 };
        let mut bytes = value.to_le_bytes()[..size].to_vec();
        if view.image().arch.endian() == Endian::Big {
            bytes.reverse();
        }
        let in_data = (value.min(value.wrapping_neg()) >= SMALLEST_IN_DATA).then(|| literal(&bytes));
        Ok(Self::new(view, Kind::Constants, Some(Sought::Numbers(vec![value])), in_data))
    }

    pub fn instructions(view: &'v View, pattern: &Regex) -> Self {
        Self::new(view, Kind::Instructions, Some(Sought::Text(pattern.to_string())), None)
    }

    /// The constants of the algorithms whose names match.
    pub fn crypto(view: &'v View, pattern: &Regex) -> Self {
        let numbers: BTreeMap<_, _> = crypto::numbers().filter(|(_, name)| pattern.is_match(name)).collect();
        let tables: BTreeMap<_, _> = crypto::tables().filter(|(_, name)| pattern.is_match(name)).collect();
        let any = Vec::from_iter(tables.keys().map(|bytes| literal(bytes))).join("|");
        let in_code =
            Some(Sought::Numbers(numbers.keys().copied().collect())).filter(|_| !numbers.is_empty());
        Self {
            numbers,
            tables,
            ..Self::new(view, Kind::Crypto, in_code, Some(any).filter(|any| !any.is_empty()))
        }
    }

    fn functions(&self) -> &[program::Function] {
        if self.in_code.is_some() { &self.view.facts().functions } else { &[] }
    }

    fn stretches(&self) -> impl Iterator<Item = Span> {
        let backed = self
            .view
            .image()
            .segments
            .iter()
            .map(program::Segment::backed)
            .filter(|_| self.in_bytes.is_some());
        backed.flat_map(|all| {
            let starts = (0..all.size()).step_by(BYTES_AT_ONCE as usize);
            starts.map(move |offset| Span::new(all.start + offset, BYTES_AT_ONCE.min(all.size() - offset)))
        })
    }
}

impl Scan for Machine<'_> {
    fn parts(&self) -> usize {
        self.functions().len() + self.stretches().count()
    }

    fn run(&self, parts: Range<usize>, enough: usize, _: Option<Instant>) -> Result<Vec<Option<Vec<Hit>>>> {
        let (view, functions) = (self.view, self.functions());
        if let Some((sought, batch)) = self
            .in_code
            .as_ref()
            .zip(functions.get(parts.start..).and_then(|rest| rest.chunks(FUNCTIONS_AT_ONCE).next()))
        {
            let hit = |it: program::inspection::Sighting| {
                let name = it.number.and_then(|number| self.numbers.get(&number));
                Hit::at(
                    view,
                    self.kind,
                    it.address,
                    name.into_iter().fold(it.text, |text, name| format!("{name} ({text})")),
                )
            };
            let found = view
                .find_in_code(batch, sought)?
                .into_iter()
                .map(|all| Some(all.into_iter().map(hit).collect()));
            return Ok(found.chain(std::iter::repeat_with(|| None)).take(batch.len()).collect());
        }
        let Some((pattern, span)) =
            self.in_bytes.as_ref().zip(self.stretches().nth(parts.start - functions.len()))
        else {
            return Ok(vec![None]);
        };
        // What the instructions hold has been found already, so those hits do not count.
        let limit = if self.in_code.is_some() { u32::MAX } else { enough.try_into().unwrap_or(u32::MAX) };
        let found = view.find_bytes(pattern, span, limit)?.into_iter();
        let found = found.filter(|(address, _)| {
            self.in_code.is_none() || view.program().function_around(*address).is_none()
        });
        let text = |bytes: &Vec<u8>| {
            self.tables.get(bytes).map_or_else(|| hex::encode(bytes), |name| (*name).into())
        };
        Ok(vec![Some(
            found.map(|(address, bytes)| Hit::at(view, self.kind, address, text(&bytes))).collect(),
        )])
    }
}

pub struct Code<'v> {
    pub view: &'v View,
    pub pattern: Regex,
    /// How many lines around a hit are given.
    pub reach: usize,
}

impl Scan for Code<'_> {
    fn parts(&self) -> usize {
        self.view.facts().functions.len()
    }

    /// A function that the deadline cuts short is tried again by the next call, where it comes first.
    fn run(&self, parts: Range<usize>, _: usize, deadline: Option<Instant>) -> Result<Vec<Option<Vec<Hit>>>> {
        let batch: Vec<_> = self.view.facts().functions[parts].iter().take(DECOMPILED_AT_ONCE).collect();
        let began = Instant::now();
        let search = |function: &program::Function| {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let is_first = function.entry == batch[0].entry;
            if !is_first && left == Some(Duration::ZERO) {
                return Err(());
            }
            if function.thunk_to.is_some() {
                return Ok(Some(Vec::new()));
            }
            let whole = deadline
                .map(|deadline| deadline.saturating_duration_since(began).max(Duration::from_secs(1)));
            match self.view.decompile(function, if is_first { whole } else { left }) {
                Ok(source) => {
                    let address = |number| {
                        source
                            .anchors
                            .iter()
                            .find(|anchor| anchor.1 as usize == number)
                            .map_or(source.entry, |it| it.0)
                    };
                    let lines =
                        source.lines.iter().enumerate().filter(|(_, line)| self.pattern.is_match(line));
                    let hit = |(number, line): (usize, &String)| Hit {
                        function: Some(source.name.clone()),
                        indent: line[..line.len() - line.trim_start().len()].into(),
                        before: source.lines[number.saturating_sub(self.reach)..number].into(),
                        after: source.lines[number + 1..].iter().take(self.reach).cloned().collect(),
                        ..Hit::at(self.view, Kind::Code, address(number), line.trim().into())
                    };
                    Ok(Some(lines.map(hit).collect()))
                }
                Err(error) if error.code == ErrorCode::Timeout && !is_first && deadline.is_some() => Err(()),
                Err(_) => Ok(None),
            }
        };
        let mut found = Vec::new();
        let Ok(()) = self.view.for_each_function::<_, Infallible>(
            &batch,
            search,
            || {},
            |_, hits| {
                found.push(hits);
                Ok(())
            },
        );
        Ok(found.into_iter().map_while(std::result::Result::ok).collect())
    }
}
