//! A draft of a YARA rule for a sample, from the strings that say most about it. It is tried on the sample before it is given.

use std::path::Path;

use engine::{Engine, File};
use program::activity::Kind;
use program::{Error, ErrorCode, Result};

use crate::report::{FindingKind, Report};

const LENGTHS: std::ops::RangeInclusive<usize> = 8..=160;
const MAX_TRIED: usize = 200;
const MAX_STRINGS: usize = 12;
const MIN_STRINGS: usize = 2;

fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", String::from_iter(text.bytes().map(escape)))
}

/// Indicators first, and then the longest of the strings that its own code uses.
fn candidates(engine: &Engine, file: &File, report: &Report) -> Result<Vec<String>> {
    let mut others = match report.sample.arch {
        None => Vec::from_iter(engine.file_strings(file)?.into_iter().map(|it| it.text)),
        Some(_) => {
            let activity = engine.open_file(file)?.activity()?;
            activity.deeds.iter().filter(|it| it.kind == Kind::String).map(|it| it.subject.clone()).collect()
        }
    };
    // The name of a function or a library is in many programs.
    others.retain(|it| {
        !it.to_lowercase().ends_with(".dll") && !it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    });
    others.sort_by_key(|it| std::cmp::Reverse(it.len()));
    let indicators =
        report.findings.iter().filter(|it| matches!(it.kind, FindingKind::NetworkIoc | FindingKind::HostIoc));
    let mut all = Vec::<String>::new();
    for text in indicators.map(|it| it.value.clone()).chain(others).filter(|it| LENGTHS.contains(&it.len())) {
        if all.len() < MAX_TRIED && all.iter().all(|it| !it.contains(&text)) {
            all.push(text);
        }
    }
    Ok(all)
}

pub fn yara(engine: &Engine, sample: &Path, report: &Report) -> Result<String> {
    let file = engine.file(sample)?;
    let matching = |rules: String| engine.scan(&file, &engine.compile_yara(vec![("draft".into(), rules)])?);
    let texts = candidates(engine, &file, report)?;
    let probe = |(index, text): (usize, &String)| {
        format!("rule r{index} {{ strings: $a = {} ascii wide condition: $a }}\n", literal(text))
    };
    let found = matching(
        texts.iter().enumerate().map(probe).chain(["rule never { condition: false }".into()]).collect(),
    )?;
    let present =
        texts.iter().enumerate().filter(|(index, _)| found.iter().any(|it| it.rule == format!("r{index}")));
    let strings = Vec::from_iter(
        (1..)
            .zip(present.take(MAX_STRINGS))
            .map(|(number, it)| format!("    $s{number} = {} ascii wide\n", literal(it.1))),
    );
    if strings.len() < MIN_STRINGS {
        let error =
            Error::new(ErrorCode::NotFound, "it has too few strings of its own in plain for a YARA rule");
        return Err(error
            .about(&report.sample.file_name)
            .hint("if it holds another file, extract that and draft a rule for it"));
    }
    let start = match report.sample.format.as_str() {
        "pe" => "uint16(0) == 0x5a4d and ",
        "elf" => "uint32(0) == 0x464c457f and ",
        _ => "",
    };
    let (hash, most, needed) =
        (&report.sample.sha256, 4 * report.sample.size.div_ceil(1024), (3 * strings.len()).div_ceil(4));
    let description =
        literal(&format!("Draft for {}. It has been tried on no other file.", report.sample.file_name));
    let rule = format!(
        "rule draft_{} {{\n  meta:\n    description = {description}\n    sha256 = \"{hash}\"\n  strings:\n{}  condition:\n    {start}filesize <= {most}KB and {needed} of them\n}}",
        &hash[..12],
        strings.concat()
    );
    let unmatched = || {
        Error::new(ErrorCode::Conflict, "the draft does not match the sample").about(&report.sample.file_name)
    };
    (!matching(rule.clone())?.is_empty()).then_some(rule).ok_or_else(unmatched)
}
