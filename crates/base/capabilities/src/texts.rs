//! Finds the substrings and regular expressions that a string matches. There are thousands, so an expression is compiled only
//! once a string has a text that it needs.

use std::cell::OnceCell;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use fancy_regex::Regex;
use regex_syntax::hir::{Hir, HirKind};

use crate::Feature;

/// Texts of which each match has one.
fn needed(hir: &Hir) -> Option<Vec<String>> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            str::from_utf8(&literal.0).ok().filter(|it| it.is_ascii()).map(|it| vec![it.into()])
        }
        HirKind::Capture(group) => needed(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => needed(&repeated.sub),
        HirKind::Concat(all) => {
            all.iter().filter_map(needed).max_by_key(|it| it.iter().map(String::len).min())
        }
        HirKind::Alternation(all) => Some(all.iter().map(needed).collect::<Option<Vec<_>>>()?.concat()),
        _ => None,
    }
}

/// Python has no classes inside classes, takes `\<` and `\>` for themselves, and ends the text at `\Z`.
fn from_python(pattern: &str) -> String {
    let (mut ours, mut rest, mut class_start) = (String::new(), pattern.chars().peekable(), None);
    while let Some(c) = rest.next() {
        match (c, class_start) {
            ('\\', _) => match rest.next() {
                Some(sign @ ('<' | '>')) => ours.push(sign),
                Some('Z') => ours += r"\z",
                next => ours.extend(['\\'].into_iter().chain(next)),
            },
            ('[', None) => {
                ours.extend(['['].into_iter().chain(rest.next_if_eq(&'^')));
                class_start = Some(ours.len());
            }
            (']', Some(start)) if start < ours.len() => {
                ours.push(c);
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => ours.extend(['\\', c]),
            ('{', None) if rest.peek() == Some(&',') => ours += "{0",
            ('{', None) if !rest.peek().is_some_and(char::is_ascii_digit) => ours += r"\{",
            _ => ours.push(c),
        }
    }
    ours
}

pub fn expression(pattern: &str, flags: &str) -> Result<Feature, String> {
    let plain = from_python(pattern);
    let whole = format!("(?s{flags}){plain}");
    let needed = match regex_syntax::parse(&plain) {
        Ok(hir) => needed(&hir).unwrap_or_default(),
        // It may look around, or refer back.
        Err(_) => Regex::new(&whole)
            .map(|_| Vec::new())
            .map_err(|error| format!("/{pattern}/ is not valid: {error}"))?,
    };
    Ok(Feature::Expression(whole, needed))
}

pub struct Texts<'r> {
    features: &'r [Feature],
    finder: Option<AhoCorasick>,
    /// The feature of each of its patterns.
    owners: Vec<u32>,
    /// The expressions that need no text.
    others: Vec<u32>,
    compiled: Vec<OnceCell<Option<Box<Regex>>>>,
}

impl<'r> Texts<'r> {
    pub fn new(features: &'r [Feature], is_wanted: impl Fn(u32) -> bool) -> Self {
        let (mut patterns, mut owners, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for (id, feature) in (0..).zip(features).filter(|it| is_wanted(it.0)) {
            match feature {
                Feature::Substring(text) => patterns.push(text),
                Feature::Expression(_, needed) if needed.is_empty() => others.push(id),
                Feature::Expression(_, needed) => patterns.extend(needed),
                _ => {}
            }
            owners.resize(patterns.len(), id);
        }
        let mut builder = AhoCorasick::builder();
        let finder = builder
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(patterns)
            .ok();
        Self {
            features,
            finder,
            owners,
            others,
            compiled: features.iter().map(|_| OnceCell::new()).collect(),
        }
    }

    pub fn matching(&self, text: &str) -> Vec<u32> {
        let hits = self.finder.iter().flat_map(|it| it.find_overlapping_iter(text));
        let ids = hits.map(|it| self.owners[it.pattern().as_usize()]).chain(self.others.iter().copied());
        let mut ids = Vec::from_iter(std::collections::BTreeSet::from_iter(ids));
        ids.retain(|id| match &self.features[*id as usize] {
            Feature::Expression(pattern, _) => {
                let compiled =
                    self.compiled[*id as usize].get_or_init(|| Regex::new(pattern).ok().map(Box::new));
                compiled.as_ref().is_some_and(|it| it.is_match(text).unwrap_or(false))
            }
            Feature::Substring(part) => text.contains(part),
            _ => false,
        });
        ids
    }
}
