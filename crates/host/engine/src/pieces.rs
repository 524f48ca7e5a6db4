//! A function's C, cut at everything that a reader can follow.

use std::collections::{BTreeMap, BTreeSet};

use program::text::{one_line, words};
use program::{Address, Function, Referent, Result, Type};
use render::Mark;

use crate::source::spell;
use crate::{Source, View};

/// What a stretch of a line stands for.
pub enum Meaning {
    Place(Address),
    /// An index into the function's variables.
    Variable(u32),
    /// A member of the structure or union of this name.
    Member(String),
    /// The name of a structure, a union, an enum or a typedef of one.
    Type(String),
}

pub type Piece = (String, Option<Meaning>);

pub struct Pieces {
    pub lines: Vec<Vec<Piece>>,
    /// Every line that shows each instruction.
    pub shown: BTreeMap<Address, BTreeSet<usize>>,
}

impl View {
    /// As [`Self::decompile_checked`], with each line in pieces.
    pub fn decompile_in_pieces(&self, function: &Function) -> Result<(Source, Pieces)> {
        let (source, listing) = self.checked_source(function)?;
        let marks = source.tree.as_ref().map(|it| render::marks(it, &source.variables)).unwrap_or_default();
        let types =
            source.tree.iter().flat_map(|it| &it.types).chain(source.variables.iter().map(|it| &it.ty));
        let is_composed = |it: &&Type| matches!(it.layers().last(), Some(Type::Record(_) | Type::Enum(..)));
        let type_names = BTreeSet::from_iter(types.filter(is_composed).flat_map(Type::spelled_names));
        let meaning = |mark: Mark, text: &str| match mark {
            Mark::Place(address) => Some(Meaning::Place(address)),
            Mark::Type => words(text).find(|it| type_names.contains(it)).map(|it| Meaning::Type(it.into())),
            Mark::Member(owner) => match source.tree.as_ref()?.ty(owner).layers().last()? {
                Type::Record(name) => Some(Meaning::Member(name.clone())),
                _ => None,
            },
        };

        let numbers = Vec::from_iter(source.code_lines().map(|it| it.0));
        let mut lines = Vec::from_iter(source.lines.iter().map(|line| vec![(line.clone(), None)]));
        let mut stretches = marks.stretches.iter().peekable();
        for (index, (number, linked)) in (0..).zip(numbers.iter().zip(&listing.lines)) {
            let mut pieces = Vec::new();
            let mut push = |text: &str, meaning| {
                pieces.extend((!text.is_empty()).then(|| (one_line(text).into_owned(), meaning)));
            };
            let mut done = 0;
            for (text, referent) in linked.pieces() {
                let end = done + text.len();
                while let Some((_, bytes, mark)) = stretches.next_if(|it| it.0 == index && it.1.end <= end) {
                    let marked = &linked.text[bytes.clone()];
                    let Some(meaning) = meaning(*mark, marked) else { continue };
                    let (skipped, own) = match &meaning {
                        Meaning::Type(name) => (marked.rfind(name).unwrap_or_default(), name.clone()),
                        _ => (0, marked.into()),
                    };
                    push(&linked.text[done..bytes.start + skipped], None);
                    push(&own, Some(meaning));
                    done = bytes.start + skipped + own.len();
                }
                push(&linked.text[done..end], None);
                done = end;
                if let Some(referent) = referent {
                    let meaning = match referent {
                        Referent::Global(address) | Referent::Member(address) => Meaning::Place(address),
                        Referent::Variable(index) => Meaning::Variable(index),
                    };
                    push(&spell(referent, &source.variables, &|at| self.name(at)), Some(meaning));
                }
            }
            lines[*number] = pieces;
        }
        let mut shown = BTreeMap::<_, BTreeSet<_>>::new();
        for (address, line) in marks.shown {
            shown.entry(address).or_default().extend(numbers.get(line as usize));
        }
        Ok((source, Pieces { lines, shown }))
    }
}
