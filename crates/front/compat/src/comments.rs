//! Other tools have several comments at an address, and we have one. It holds the usual one as it is, and each other
//! after a line start such as `[repeatable] `.

use engine::View;
use program::Address;
use serde_json::Value;

use crate::call::edit;

pub const KINDS: [&str; 5] = ["plate", "pre", "eol", "post", "repeatable"];

pub struct Comments {
    address: Address,
    /// The kind that has no mark.
    usual: usize,
    texts: [String; KINDS.len()],
}

impl Comments {
    /// `usual` is one of [`KINDS`].
    pub fn at(view: &View, address: Address, usual: &str) -> Self {
        let usual = KINDS.iter().position(|it| *it == usual).unwrap_or(0);
        let (mut texts, mut kind) = (<[String; KINDS.len()]>::default(), usual);
        for mut line in view.comment(address).unwrap_or_default().split_inclusive('\n') {
            let marked = line.strip_prefix('[').and_then(|it| it.split_once("] "));
            if let Some(found) =
                marked.and_then(|(name, rest)| Some((KINDS.iter().position(|it| *it == name)?, rest)))
            {
                (kind, line) = found;
            }
            texts[kind] += line;
        }
        Self { address, usual, texts: texts.map(|it| it.trim_end().into()) }
    }

    pub fn get(&self, kind: &str) -> &str {
        KINDS.iter().position(|it| *it == kind).map_or("", |it| &self.texts[it])
    }

    #[must_use]
    pub fn with(mut self, kind: &str, text: &str) -> Self {
        KINDS
            .iter()
            .position(|it| *it == kind)
            .into_iter()
            .for_each(|it| self.texts[it] = text.trim().into());
        self
    }

    pub fn edit(&self) -> Value {
        let others = (0..KINDS.len()).filter(|it| *it != self.usual && !self.texts[*it].is_empty());
        let others = others.map(|it| format!("\n[{}] {}", KINDS[it], self.texts[it]));
        edit("comment", self.address, (self.texts[self.usual].clone() + &String::from_iter(others)).trim())
    }
}
