//! The user's YARA rules, through yara-x.

use program::makeup::Match;
use program::{Error, ErrorCode, FileOffset, Result};
use yara_x::{Compiler, MetaValue, Rules, Scanner, SourceCode};

const MAX_PATTERNS: usize = 8;

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Conflict, format!("YARA: {error}"))
}

/// Compiles files, each given as its name and its text, into the form that [`scan`] takes.
pub fn compile(sources: &[(String, String)]) -> Result<Vec<u8>> {
    let mut compiler = Compiler::new();
    compiler.relaxed_re_syntax(true).enable_includes(false);
    for (index, (name, text)) in sources.iter().enumerate() {
        // Collections reuse rule names from file to file.
        compiler.new_namespace(&format!("file{index}"));
        if let Err(error) = compiler.add_source(SourceCode::from(text.as_str()).with_origin(name)) {
            let report = error.to_string();
            let place = report.lines().find_map(|line| line.trim().strip_prefix("--> ")).unwrap_or(name);
            return Err(Error::invalid(error.title()).about(place));
        }
    }
    let rules = compiler.build();
    if rules.iter().next().is_none() {
        return Err(Error::invalid("the YARA files have no rule"));
    }
    rules.serialize().map_err(failed)
}

pub fn scan(file: &[u8], compiled: &[u8]) -> Result<Vec<Match>> {
    let rules = Rules::deserialize(compiled).map_err(failed)?;
    let mut scanner = Scanner::new(&rules);
    let results = scanner.scan(file).map_err(failed)?;
    let text = |value| match value {
        MetaValue::Integer(number) => number.to_string(),
        MetaValue::Float(number) => number.to_string(),
        MetaValue::Bool(flag) => flag.to_string(),
        MetaValue::String(text) => text.to_owned(),
        MetaValue::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    };
    let first = |pattern: yara_x::Pattern| {
        Some((pattern.identifier().to_owned(), FileOffset(pattern.matches().next()?.range().start as u64)))
    };
    let matches = results.matching_rules().map(|rule| Match {
        rule: rule.identifier().into(),
        tags: rule.tags().map(|tag| tag.identifier().into()).collect(),
        meta: rule.metadata().map(|(key, value)| (key.into(), text(value))).collect(),
        patterns: rule.patterns().filter_map(first).take(MAX_PATTERNS).collect(),
    });
    Ok(matches.collect())
}
