//! What people and agents have told the analysis, where it would go wrong on its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::patch::{Kept, Patch};
use crate::text::parse_number;
use crate::{Address, Image, Kind, Knowledge, Reference, ReferenceKind, Rva, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Corrections {
    /// Whether a function starts there.
    pub functions: BTreeMap<Address, bool>,
    /// Where the function that starts there ends.
    pub ends: BTreeMap<Address, Address>,
    /// Both are merged.
    pub code: Vec<Span>,
    pub data: Vec<Span>,
    pub thumb: BTreeMap<Address, bool>,
    pub returns: BTreeMap<Address, bool>,
    pub jumps: BTreeMap<Address, Vec<Address>>,
    pub references: Vec<Reference>,
    pub kept: BTreeMap<Address, Kept>,
}

impl Corrections {
    pub fn of(knowledge: &Knowledge, image: &Image) -> Self {
        let knowledge = Patch::with_implied(knowledge);
        let all = |kind| knowledge.all(kind).map(|(entity, value)| (image.address(entity.rva), value));
        let flags = |kind, yes: &str| all(kind).map(|(at, value)| (at, value == yes)).collect();
        let spans = |kind| all(kind).filter_map(|(at, size)| Some(Span::new(at, parse_number(size)?)));
        let address = |text: &str| parse_number(text).map(|rva| image.address(Rva(rva)));
        let references = knowledge.all(Kind::Reference).filter_map(|(entity, kind)| {
            Some(Reference {
                from: image.address(entity.rva),
                to: address(&entity.key)?,
                kind: ReferenceKind::named(kind)?,
            })
        });
        Self {
            functions: flags(Kind::Function, "yes"),
            ends: spans(Kind::FunctionSize).map(|span| (span.start, span.end)).collect(),
            code: Span::merge(spans(Kind::Code).collect()),
            data: Span::merge(spans(Kind::Data).collect()),
            thumb: flags(Kind::Mode, "thumb"),
            returns: flags(Kind::Returns, "yes"),
            jumps: all(Kind::JumpTargets)
                .map(|(at, list)| (at, list.split(',').filter_map(address).collect()))
                .collect(),
            references: references.collect(),
            kept: Patch::all(&knowledge)
                .filter_map(|it| it.1.kept)
                .map(|it| (image.address(it.function), it))
                .collect(),
        }
    }

    /// The places where a function must start.
    pub fn entries(&self) -> impl Iterator<Item = Address> {
        let called = self.references.iter().filter(|it| it.kind == ReferenceKind::Call).map(|it| it.to);
        let implied = self.ends.keys().chain(self.thumb.keys()).chain(self.functions.keys()).copied();
        implied
            .chain(self.code.iter().map(|span| span.start))
            .chain(called)
            .filter(|entry| !self.forbids(*entry))
    }

    /// Whether no function may start there.
    pub fn forbids(&self, entry: Address) -> bool {
        let is_inside = || {
            self.ends
                .range(..entry)
                .next_back()
                .is_some_and(|(_, end)| entry < *end && !self.ends.contains_key(&entry))
        };
        self.functions.get(&entry).map_or_else(is_inside, |exists| !exists)
    }
}
