//! Assembles text for one address, with the program's names and addresses as operands.

use std::collections::BTreeSet;
use std::fmt::Write;

use program::text::{parse_number, words};
use program::{Address, Arch, Result};
use regex::Captures;

use crate::link::Object;
use crate::{Builder, Meaning};

macro_rules! pattern {
    ($name:ident, $text:literal) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("it is valid"));
    };
}
pub(crate) use pattern;

pattern!(STATEMENT, r#"(?:"(?:[^"\\]|\\.)*"|[^;])+"#);
pattern!(INSTRUCTION, r"^(\s*(?:[\w.$]+:\s*)*)([A-Za-z][\w.,+-]*)(\s+(?:.*,\s*)?)#?([\w.]+)\s*$");
pattern!(LONE_ADDRESS, r"(:\s*)?\[\s*(?:rel\s+)?(\w+)\s*([+-]\s*(?:0x[0-9a-fA-F]+|\d+))?\s*\]");
pattern!(INDIRECT, r"(?i)^(\s*(?:[\w.$]+:\s*)*)(call|jmp)\s+(?:dword ptr\s*)?\[([\w.]+)([^\]]*)\]");
pattern!(DEFINITION, r"([\w.$]+)\s*[:=]|\.(?:set|equ)\s+([\w.$]+)");
pattern!(PLACE, r"\.Lat_([0-9a-f]+)");
pattern!(LITERAL, r#""(?:[^"\\]|\\.)*""#);

/// Code is assembled from a multiple of this on, so that it can align what follows it.
pub const ALIGNMENT: u64 = 64;

/// How any address is written as an operand.
pub fn at(address: Address) -> String {
    format!(".Lat_{:x}", address.0)
}

impl Builder<'_> {
    /// Rewrites what the assembler would take in another sense than our listings show it.
    pub(crate) fn as_listed(&self, source: &str) -> String {
        let (processor, image) = (self.processor, self.host.image());
        let place = |word: &str| {
            parse_number(word).map(Address).filter(|it| word.starts_with("0x") && image.is_mapped(*it))
        };
        let branch = |found: &Captures| {
            let (mut mnemonic, target) = (found[2].to_lowercase(), &found[4]);
            if !processor.is_branch(&mnemonic) {
                return found[0].to_owned();
            }
            if let (Arch::Arm, "bl" | "blx", Some(Meaning::Code { is_thumb, .. })) =
                (processor.arch, mnemonic.as_str(), self.host.known(target))
            {
                mnemonic = if is_thumb == processor.is_thumb { "bl" } else { "blx" }.into();
            }
            format!("{}{mnemonic}{}{}", &found[1], &found[3], place(target).map_or(target.into(), at))
        };
        let memory = |found: &Captures| {
            let is_own_label = source.contains(&format!("{}:", &found[2]));
            let name = (is_own_label || self.host.known(&found[2]).is_some()).then(|| found[2].to_owned());
            let base = if processor.arch == Arch::X86_64 { "rip + " } else { "" };
            match name.or(place(&found[2]).map(at)).filter(|_| found.get(1).is_none()) {
                Some(name) => format!("[{base}{name}{}]", found.get(3).map_or("", |it| it.as_str())),
                None => found[0].to_owned(),
            }
        };
        // LLVM 14 makes these direct.
        let indirect =
            |found: &Captures| match self.host.known(&found[3]).is_some() || found[3].starts_with(".L") {
                true if processor.arch == Arch::X86 => {
                    let operation = if found[2].eq_ignore_ascii_case("call") { 0x15 } else { 0x25 };
                    format!("{}.byte 0xff, {operation}; .long {}{}", &found[1], &found[3], &found[4])
                }
                _ => found[0].to_owned(),
            };
        let statement = |found: &Captures| match INSTRUCTION.replace(&found[0], branch) {
            text if processor.is_x86() && !text.contains('"') => {
                INDIRECT.replace(&LONE_ADDRESS.replace_all(&text, memory), indirect).into_owned()
            }
            text => text.into_owned(),
        };
        Vec::from_iter(source.lines().map(|line| STATEMENT.replace_all(line, statement))).join("\n")
    }

    /// Names are given as distances, so that the assembler can choose short jumps.
    pub(crate) fn assemble(&mut self, source: &str, address: Address) -> Result<Object> {
        let (code, mut text) = (LITERAL.replace_all(source, ""), String::from(".text\n.balign 4\n"));
        writeln!(text, ".skip {}\n.Lbase:", address.0 % ALIGNMENT).ok();
        let own = BTreeSet::from_iter(
            DEFINITION.captures_iter(&code).filter_map(|it| it.get(1).or(it.get(2))).map(|it| it.as_str()),
        );
        let operands = code.split(['\n', ';']).flat_map(|it| words(it).skip(1));
        let mut places = Vec::new();
        for name in BTreeSet::from_iter(operands).difference(&own) {
            if let Some(Meaning::Code { address, .. } | Meaning::Data(address)) = self.host.known(name) {
                self.built.mentions.push(address);
                places.push((*name, address));
            }
        }
        for found in PLACE.captures_iter(&code) {
            places.extend(
                found.get(0).map(|it| it.as_str()).zip(u64::from_str_radix(&found[1], 16).ok().map(Address)),
            );
        }
        for (name, place) in BTreeSet::from_iter(places) {
            writeln!(text, ".set \"{name}\", .Lbase + ({})", (place - address) as i64).ok();
        }
        self.assemble_plain(&format!("{text}{}{source}\n", self.processor.preamble()))
    }

    pub(crate) fn assemble_plain(&self, text: &str) -> Result<Object> {
        self.shop.put("patch.s", text)?;
        let options = self.processor.assembler_options()?;
        let options = options.iter().map(String::as_str).chain(["-filetype=obj", "patch.s", "-o", "patch.o"]);
        self.shop.run("llvm-mc", &Vec::from_iter(options), "it does not assemble")?;
        self.shop.get("patch.o").map(Object)
    }

    /// The user's own lines, numbered from 1 in errors.
    pub(crate) fn numbered(&self, source: &str) -> String {
        format!("# 1 \"patch\"\n{}\n", self.as_listed(source))
    }
}
