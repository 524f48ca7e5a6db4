//! Rules of behaviour: their format, and reading them. `docs/triage.md` describes it for those who write one.

mod matching;
mod pattern;

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::Capa;
use program::{Error, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use self::pattern::Pattern;
use crate::attack;
use crate::report::Severity;

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../data/rules/", $name, ".toml")))),*] };
}

const OWN: [(&str, &str); 13] = files!("names" "common" "ordinary" "unix-evasion" "unix-network" "unix-system" "windows-code" "windows-evasion" "windows-spying" "windows-system" "dotnet" "java" "android");
const MAX_DEPTH: u8 = 3;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum System {
    Windows,
    /// Apple's too.
    Unix,
    Dotnet,
    /// Android's too.
    Java,
    Android,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    platform: Option<System>,
    /// Lists of functions that `@NAME` stands for, here and in later files.
    #[serde(default)]
    names: BTreeMap<String, String>,
    #[serde(default)]
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub claim: String,
    pub severity: Severity,
    #[serde(default)]
    pub attack: Vec<String>,
    #[serde(default)]
    all: Vec<Term>,
    /// Each must match something in the manifest.
    #[serde(default)]
    declares: Vec<Pattern>,
    /// How many levels of callees count as part of a function.
    #[serde(default = "two")]
    depth: u8,
    /// Within a function, the terms must be met in the order of their addresses.
    #[serde(default)]
    in_order: bool,
    /// Code that it matches. Only its test reads this.
    #[serde(default, rename = "example")]
    _example: String,
    #[serde(skip)]
    platform: Option<System>,
}

fn two() -> u8 {
    2
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Term {
    call: String,
    /// From 1. Without it, the next four look at every argument.
    argument: Option<usize>,
    text: Vec<Pattern>,
    is: Vec<i64>,
    bits: Option<i64>,
    /// What has opened the handle, if emulation has shown that.
    from: Vec<Pattern>,
    string: Vec<Pattern>,
    constant: Vec<i64>,
    bytes: Vec<String>,
    com: Vec<Pattern>,
    instruction: Vec<Pattern>,
    unpacking: Vec<Pattern>,
    any: Vec<Term>,
    /// How many different things must match it.
    count: Option<usize>,
}

pub struct Rules {
    rules: Vec<Rule>,
    pub capa: Option<Arc<Capa>>,
    pub sha256: String,
}

impl Rules {
    /// Ours, and then those in the files that are given by name and text. A rule replaces an earlier one of its id.
    pub fn load(users: &[(String, String)]) -> Result<Self> {
        let (mut rules, mut names, mut hash) = (Vec::<Rule>::new(), BTreeMap::new(), Sha256::new());
        let capa = Capa::read(users)?;
        capa.iter().for_each(|it| hash.update(&it.sha256));
        let users = users
            .iter()
            .filter(|it| !Capa::is_for(&it.0))
            .map(|(name, text)| (name.as_str(), text.as_str(), true));
        for (name, text, is_users) in OWN.into_iter().map(|(name, text)| (name, text, false)).chain(users) {
            hash.update(text);
            let mut file: RuleFile = toml::from_str(text).map_err(|error| {
                let line = error.span().map_or(0, |it| text[..it.start].matches('\n').count()) + 1;
                Error::invalid(format!("line {line}: {}", error.message())).about(name)
            })?;
            if file.rule.is_empty() && file.names.is_empty() {
                return Err(Error::invalid("it has no rule").about(name));
            }
            names.append(&mut file.names);
            for mut rule in file.rule {
                rule.prepare(&names, is_users)
                    .map_err(|why| Error::invalid(format!("rule `{}`: {why}", rule.id)).about(name))?;
                rules.retain(|it| it.id != rule.id);
                rules.push(Rule { platform: file.platform, ..rule });
            }
        }
        Ok(Self { rules, capa, sha256: hex::encode(hash.finalize()) })
    }
}

type Checked = std::result::Result<(), String>;

impl Rule {
    /// Our own expressions are compiled only when they are needed, since their tests have shown them to be valid.
    fn prepare(&mut self, names: &BTreeMap<String, String>, compiles: bool) -> Checked {
        match self.attack.iter().find(|it| !attack::is_id(it)) {
            Some(id) => Err(format!("`{id}` is not a technique's id, such as T1055.012")),
            None if self.claim.trim().is_empty() => Err("`claim` is empty".into()),
            None if self.all.is_empty() && self.declares.is_empty() => Err("`all` is empty".into()),
            None if self.depth > MAX_DEPTH => Err(format!("`depth` may be {MAX_DEPTH} at most")),
            None => {
                self.declares.iter().filter(|_| compiles).try_for_each(Pattern::check)?;
                self.all.iter_mut().try_for_each(|it| it.prepare(names, compiles))
            }
        }
    }
}

impl Term {
    fn prepare(&mut self, names: &BTreeMap<String, String>, compiles: bool) -> Checked {
        let lacks = [
            self.call.trim().is_empty(),
            self.string.is_empty(),
            self.constant.is_empty(),
            self.instruction.is_empty(),
            self.unpacking.is_empty(),
            self.bytes.is_empty(),
            self.com.is_empty(),
            self.any.is_empty(),
        ];
        if lacks.iter().filter(|it| !**it).count() != 1 {
            return Err(
                "a term needs one of `call`, `string`, `constant`, `bytes`, `com`, `instruction`, `unpacking` and `any`"
                    .into(),
            );
        }
        if lacks[0]
            && (self.argument.is_some()
                || self.bits.is_some()
                || !self.text.is_empty()
                || !self.from.is_empty()
                || !self.is.is_empty())
        {
            return Err("`argument`, `text`, `is`, `bits` and `from` go with `call`".into());
        }
        if self.argument == Some(0) || self.count == Some(0) {
            return Err("`argument` and `count` start at 1".into());
        }
        for bytes in &mut self.bytes {
            *bytes = bytes.replace(' ', "").to_lowercase();
            let is_hex = bytes.chars().all(|it| it.is_ascii_hexdigit() || it == '?');
            if !is_hex || bytes.len() % 2 == 1 || !(8..=32).contains(&bytes.len()) {
                return Err("`bytes` takes 4 to 16 bytes in hex, with `??` for any".into());
            }
        }
        let expand = |word| {
            str::strip_prefix(word, '@').map_or(Ok(word), |it| {
                names.get(it).map(String::as_str).ok_or(format!("there is no list `{word}`"))
            })
        };
        self.call =
            self.call.split_whitespace().map(expand).collect::<std::result::Result<Vec<_>, _>>()?.join(" ");
        let patterns = [&self.text, &self.from, &self.com, &self.string, &self.instruction, &self.unpacking]
            .into_iter()
            .flatten();
        patterns.filter(|_| compiles).try_for_each(Pattern::check)?;
        self.any.iter_mut().try_for_each(|it| it.prepare(names, compiles))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_rules_are_valid_and_name_known_techniques() {
        let rules = Rules::load(&OWN.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap().rules;
        assert_eq!(
            rules.len(),
            OWN.iter().map(|it| it.1.matches("[[rule]]").count()).sum::<usize>(),
            "an id is used twice"
        );
        assert!(rules.len() >= 100);
        for id in rules.iter().flat_map(|it| &it.attack) {
            assert!(attack::describe(id).is_some() && attack::current(id) == id, "{id}");
        }
    }
}
