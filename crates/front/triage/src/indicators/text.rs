//! The indicators in a file that is not a program.

use std::collections::BTreeMap;

use program::Result;
use program::makeup::MAX_FILE_STRINGS;
use serde_json::json;

use super::{Type, is_mention, listed, network, recognise};
use crate::intake::{Item, is_script};
use crate::pipeline::{INDICATORS, Inquiry};
use crate::report::{Confidence, Finding};

/// The line, and what it has in quotes, where a script keeps its paths and commands.
fn pieces(line: &str) -> impl Iterator<Item = &str> {
    [line]
        .into_iter()
        .chain(['"', '\''].into_iter().flat_map(move |quote| line.split(quote).skip(1).step_by(2)))
}

pub fn find_in_text(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let format = item.makeup.format.as_str();
    if ["image", "media", "shortcut"].contains(&format) || item.looks_like_program() {
        return Ok(());
    }
    let strings = inquiry.analyzer.engine().file_strings(&item.file)?;
    if strings.len() >= MAX_FILE_STRINGS {
        inquiry.fall_short(
            INDICATORS,
            item,
            format!("only its first {MAX_FILE_STRINGS} strings were searched"),
        );
    }
    // In a document that merely lies beside a program, only a link to a file or a wallet says much.
    let is_code = is_script(&item.file.name, format) || format == "pyc";
    let (is_telling, mut all) = (is_code || item.depth == 0 || item.is_message, BTreeMap::new());
    for string in &strings {
        for found in pieces(&string.text).flat_map(|it| recognise(it, None, false)) {
            let is_wanted = match found.0 {
                Type::Url | Type::Ip | Type::Wallet => is_telling || !is_mention(found, &string.text, false),
                // `WScript.Net` and `os.name` are no hosts.
                Type::Domain => {
                    network::is_in_url(found.1, &string.text) && is_telling
                        || is_code && !string.text.contains(&format!("{}(", found.1))
                }
                _ => is_telling,
            };
            if is_wanted {
                all.entry(found).or_insert(string.address);
            }
        }
    }
    for group in Vec::from_iter(all).chunk_by(|a, b| a.0.0 == b.0.0) {
        let (name, label) = group[0].0.0.names();
        for &((ty, value), offset) in listed(inquiry, item, name, group) {
            let arguments = json!({ "filter": format!("/(?-i){}/", regex::escape(value)), "limit": 1 });
            let finding = Finding {
                kind: ty.kind(),
                indicator: Some(name.into()),
                claim: format!("{label} in its text"),
                value: value.into(),
                address: Some(offset),
                confidence: if is_telling { Confidence::Medium } else { Confidence::Low },
                evidence: inquiry.cite(item, "list_strings", arguments, &[value])?,
                ..Finding::default()
            };
            inquiry.report(item, finding);
        }
    }
    Ok(())
}
