//! Searches what needs no look at the code: names, strings, notes and types.

use std::ops::Range;
use std::time::Instant;

use engine::View;
use program::Result;
use regex::Regex;

use super::{Hit, Kind, Scan};

const KINDS: [Kind; 7] =
    [Kind::Names, Kind::Strings, Kind::Comments, Kind::Tags, Kind::Bookmarks, Kind::Notes, Kind::Types];
const TYPES_AT_ONCE: usize = 2000;

pub struct Notes<'v> {
    pub view: &'v View,
    /// `None` for all.
    pub kind: Option<Kind>,
    pub pattern: Regex,
}

impl Scan for Notes<'_> {
    fn parts(&self) -> usize {
        KINDS.len()
    }

    fn run(&self, parts: Range<usize>, enough: usize, _: Option<Instant>) -> Result<Vec<Option<Vec<Hit>>>> {
        let (view, kind) = (self.view, KINDS[parts.start]);
        let given = |kind| {
            view.knowledge()
                .all(kind)
                .map(|(entity, value)| (view.image().address(entity.rva), entity.key.as_str(), value))
        };
        let mut found: Vec<_> = match kind {
            _ if self.kind.is_some_and(|only| only != kind) => Vec::new(),
            Kind::Types => return Ok(vec![Some(self.types(enough)?)]),
            Kind::Notes => {
                let texts = given(program::Kind::Note).map(|(_, title, text)| format!("{title}: {text}"));
                let hit = |text| Hit::new(kind, text);
                return Ok(vec![Some(
                    texts.filter(|it| self.pattern.is_match(it)).take(enough).map(hit).collect(),
                )]);
            }
            Kind::Names => {
                let stated = view.facts().names.iter().filter(|it| view.given_name(it.address).is_none());
                let given = given(program::Kind::Name)
                    .chain(given(program::Kind::VariableName))
                    .map(|it| (it.0, it.2));
                given.chain(stated.map(|it| (it.address, it.name.as_str()))).collect()
            }
            Kind::Strings => view.facts().strings.iter().map(|it| (it.address, it.text.as_str())).collect(),
            Kind::Tags => given(program::Kind::Tag).map(|it| (it.0, it.1)).collect(),
            Kind::Bookmarks => given(program::Kind::Bookmark).map(|it| (it.0, it.2)).collect(),
            _ => given(program::Kind::Comment).map(|it| (it.0, it.2)).collect(),
        };
        found.retain(|(_, text)| self.pattern.is_match(text));
        found.sort_unstable();
        found.dedup();
        Ok(vec![Some(
            found
                .into_iter()
                .take(enough)
                .map(|(address, text)| Hit::at(view, kind, address, text.into()))
                .collect(),
        )])
    }
}

impl Notes<'_> {
    /// Types whose names match, then those whose members do. A system type is found by its exact name.
    fn types(&self, enough: usize) -> Result<Vec<Hit>> {
        let mut names = self.view.type_names()?;
        let exact = self.pattern.as_str().trim_start_matches("(?i)");
        names.extend((!names.iter().any(|name| name == exact)).then(|| exact.to_owned()));
        names.sort_by_key(|name| (name != exact, !self.pattern.is_match(name)));
        let mut hits = Vec::new();
        for batch in names.chunks(TYPES_AT_ONCE) {
            let defined = self
                .view
                .definitions(batch.to_vec(), false)?
                .into_iter()
                .filter(|it| self.pattern.is_match(&it.text));
            let hit = |it: program::inspection::Defined| {
                Hit::new(Kind::Types, format!("{} // {} bytes", it.text, it.size))
            };
            hits.extend(defined.filter(|it| !it.text.is_empty()).map(hit));
            if hits.len() >= enough {
                break;
            }
        }
        Ok(hits)
    }
}
