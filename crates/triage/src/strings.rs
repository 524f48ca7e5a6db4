//! Picks the strings that say most about a program.

use std::collections::HashSet;

use program::Result;
use regex::RegexSet;
use serde_json::json;

use crate::pipeline::{Inquiry, exactly};
use crate::report::FindingKind::NotableString;

const MAX_OF_A_KIND: usize = 10;
const MAX_CHARACTERS: usize = 300;
const MAX_USERS: usize = 3;

/// What a string is, if it matches. The first match counts.
const KINDS: &[(&str, &str)] = &[
    ("URL", r"(?i-u)\b(https?|ftp|wss?|tcp)://[a-z0-9%]"),
    ("IP address", r"(?-u)^(?:[1-9][0-9]{1,2})(?:\.[0-9]{1,3}){3}(?::[0-9]+)?$"),
    ("Email address", r"(?-u)\b[\w.+-]{2,}@[a-z0-9-]+(\.[a-z0-9-]+)*\.(com|org|net|edu|gov|io|[a-z]{2})\b"),
    ("Host name", r"(?-u)^([a-z0-9-]{2,}\.)+(com|org|net|info|biz|io|ru|cn|xyz|top|onion)(:[0-9]+)?$"),
    ("Registry key", r"(?i-u)^(HKEY_|HK(LM|CU|CR)\\|(software|system)\\\w)"),
    (
        "Command",
        r"(?i-u)^(/usr)?/bin/(ba|da|z)?sh\b|\b(cmd(\.exe)? /[ck]|powershell(\.exe)?|schtasks|chmod [0-7+]|(wget|curl) -|rm -rf)",
    ),
    ("Key or certificate", r"-----BEGIN [A-Z ]+-----|ssh-(rsa|ed25519) AAAA"),
    (
        "Path",
        r"(?-u)^(/(etc|tmp|var|dev|proc|sys|home|root|opt|run|usr)/[\w.%-]|[A-Za-z]:\\\w|\\\\\.\\|%[A-Z]{3,}%\\)",
    ),
    ("Usage text", r"(?i-u)^\s*usage: "),
];

pub fn find(inquiry: &mut Inquiry) -> Result<()> {
    let view = inquiry.view;
    let patterns = RegexSet::new(KINDS.iter().map(|(_, pattern)| pattern)).expect("the patterns are valid");
    let mut found = vec![Vec::new(); KINDS.len()];
    let mut seen = HashSet::new();
    for string in view.facts().strings.iter().filter(|string| string.text.len() <= MAX_CHARACTERS) {
        if let Some(kind) = patterns.matches(&string.text).iter().next().filter(|_| seen.insert(&string.text))
        {
            found[kind].push(string);
        }
    }
    for ((kind, _), strings) in KINDS.iter().zip(found) {
        if strings.len() > MAX_OF_A_KIND {
            inquiry.limit(
                "strings",
                format!("{kind}: {} strings match; the first {MAX_OF_A_KIND} are listed", strings.len()),
            );
        }
        for string in strings.into_iter().take(MAX_OF_A_KIND) {
            let mut evidence =
                inquiry.cite("list_strings", json!({ "filter": exactly(&string.text) }), &[&string.text])?;
            let references = view.references_to(string.address)?;
            let mut users: Vec<_> =
                references.iter().take(100).filter_map(|it| view.function_name(it.from)).collect();
            users.dedup();
            let users: Vec<&str> = users.iter().take(MAX_USERS).map(AsRef::as_ref).collect();
            let mut claim = (*kind).to_owned();
            if !users.is_empty() {
                evidence.extend(inquiry.cite("xrefs", json!({ "target": string.address }), &users)?);
                claim = format!("{kind}, used by {}", users.join(", "));
            }
            inquiry.report(NotableString, (string.address, &string.text), claim, evidence);
        }
    }
    Ok(())
}
