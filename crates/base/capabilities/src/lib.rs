//! Rules in the format of Mandiant's capa, for static analysis. [`Rules`] are read once, outside the worker. Inside it, whatever
//! knows a kind of code shows its features to a [`Matcher`].

mod document;
mod file;
mod matcher;
mod reading;
mod texts;

use std::fmt;

use program::Address;
use serde::{Deserialize, Serialize};

pub use self::matcher::Matcher;

/// From the smallest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    Instruction,
    Block,
    Function,
    File,
}

/// The features that are matched by their whole text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Api,
    String,
    Mnemonic,
    Characteristic,
    Import,
    Export,
    Section,
    FunctionName,
    Class,
    Namespace,
    Property,
    PropertyRead,
    PropertyWrite,
    /// By its GUID's name, such as `CLSID_ShellLink`.
    Com,
    Os,
    Arch,
    Format,
    /// A rule's name, or a namespace of rules.
    Match,
    Blocks,
}

const KEYS: [(&str, Kind); 19] = [
    ("api", Kind::Api),
    ("string", Kind::String),
    ("mnemonic", Kind::Mnemonic),
    ("characteristic", Kind::Characteristic),
    ("import", Kind::Import),
    ("export", Kind::Export),
    ("section", Kind::Section),
    ("function-name", Kind::FunctionName),
    ("class", Kind::Class),
    ("namespace", Kind::Namespace),
    ("property", Kind::Property),
    ("property/read", Kind::PropertyRead),
    ("property/write", Kind::PropertyWrite),
    ("com", Kind::Com),
    ("os", Kind::Os),
    ("arch", Kind::Arch),
    ("format", Kind::Format),
    ("match", Kind::Match),
    ("basic blocks", Kind::Blocks),
];

/// A number or an offset may be asked of the operand with this index only.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Feature {
    Name(Kind, String),
    Number(Option<u8>, i128),
    Offset(Option<u8>, i128),
    Bytes(Vec<u8>),
    Substring(String),
    /// With texts of which every match has one, in any case, unless there are none such.
    Expression(String, Vec<String>),
}

/// Features are indices into [`Rules::features`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Logic {
    /// It is at so many places, at least and at most.
    Count(u32, u32, u32),
    AtLeast(u32, Vec<Logic>),
    Not(Box<Logic>),
}

impl Logic {
    fn each_feature(&self, each: &mut dyn FnMut(u32)) {
        match self {
            Self::Count(feature, ..) => each(*feature),
            Self::AtLeast(_, all) => all.iter().for_each(|it| it.each_feature(each)),
            Self::Not(inner) => inner.each_feature(each),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub namespace: String,
    /// Only the ids.
    pub attack: Vec<String>,
    pub mbc: Vec<String>,
    /// It is neither a part of other rules only, nor about capa itself.
    is_shown: bool,
    scope: Scope,
    logic: Logic,
    /// The features that a match of it is for other rules.
    gives: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    /// Each comes after all that it depends on.
    rules: Vec<Rule>,
    features: Vec<Feature>,
}

impl Rules {
    pub fn find(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|it| it.name == name)
    }
}

/// One place where a rule matches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capability {
    pub rule: String,
    /// There is none for a rule about the whole file.
    pub function: Option<Address>,
    pub address: Option<Address>,
    /// The first features that make it match.
    pub features: Vec<String>,
    /// Among all of those is a string or a call that only emulation has shown.
    pub is_recovered: bool,
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.features.join(", "))
    }
}
