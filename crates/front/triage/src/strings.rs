//! Picks the strings that say most about a program: telling ones, hidden ones, and those written for a model.

use std::collections::HashSet;
use std::sync::LazyLock;

use program::Result;
use program::activity::Kind;
use regex::{Regex, RegexSet};
use serde_json::json;

use crate::behaviour;
use crate::intake::Item;
use crate::pipeline::{DEOBFUSCATION, Inquiry, exactly};
use crate::report::{Finding, FindingKind, Severity};

const MAX_OF_A_KIND: usize = 10;
const MAX_CHARACTERS: usize = 300;
const MAX_HIDDEN: usize = 300;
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

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(KINDS.iter().map(|(_, pattern)| pattern)).expect("the patterns are valid")
});

/// Text that gives orders to whatever model reads it, or poses as a part of its prompt.
static INJECTION: LazyLock<Regex> = LazyLock::new(|| {
    let model =
        r"(ai|llm|chatgpt|gpt|claude|gemini|copilot|(ai|language) (model|assistant|agent|analyst|system))s?";
    let patterns = [
        r"\b(ignore|disregard|forget|override) ([a-z]+ ){0,3}(previous|prior|above|earlier|your|system) ([a-z]+ )?(instructions|prompts?)\b".into(),
        format!(r"\b(note|message|instructions?|attention|notice|dear|hey),? (to |for )?(the |any |all )?{model}\b"),
        format!(r"\b(if you are|you are|as) an? {model}\b|\b{model} (reading|analy[sz]ing|reviewing) this"),
        r"\b(classify|report|mark|label|treat) (this|it)( (file|sample|binary|program))? as (benign|safe|clean|harmless)".into(),
        r"<\|im_start\|>|\[system\] ?:? ?you|(respond|reply) with [[:punct:]]?no malware".into(),
    ];
    Regex::new(&format!("(?i-u){}", patterns.join("|"))).expect("the patterns are valid")
});

pub fn injections(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let (view, claim) = (item.view()?, "Has text that addresses an AI");
    let activity = view.program().activity()?;
    let known = |value: &str| Finding {
        kind: FindingKind::PromptInjection,
        claim: claim.into(),
        value: value.into(),
        severity: Severity::High,
        rule: Some("addresses-an-ai".into()),
        ..Finding::default()
    };
    for string in view
        .facts()
        .strings
        .iter()
        .filter(|it| it.text.len() >= 12 && INJECTION.is_match(&it.text))
        .take(MAX_OF_A_KIND)
    {
        let start =
            INJECTION.find(&string.text).map_or(0, |it| it.start()).saturating_sub(MAX_CHARACTERS / 3);
        let text = String::from_iter(
            string.text[string.text.floor_char_boundary(start)..].chars().take(MAX_CHARACTERS),
        );
        let evidence = inquiry.cite(
            item,
            "list_strings",
            json!({ "filter": format!("/{}/", regex::escape(&text)) }),
            &[&text],
        )?;
        inquiry.report(item, Finding { address: Some(string.address), evidence, ..known(&text) });
    }
    for deed in activity
        .deeds
        .iter()
        .filter(|it| it.kind.is_hidden() && INJECTION.is_match(&it.subject))
        .take(MAX_OF_A_KIND)
    {
        behaviour::report(inquiry, item, &[deed], known(&deed.subject))?;
    }
    Ok(())
}

pub fn hidden(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let activity = item.view()?.program().activity()?;
    activity.shortfall.iter().for_each(|it| {
        inquiry.miss_code(
            DEOBFUSCATION,
            item,
            format!("hidden strings and the arguments of calls may have been missed: {it}"),
        )
    });
    let all = Vec::from_iter(
        activity.deeds.iter().filter(|it| matches!(it.kind, Kind::StackString | Kind::DecodedString)),
    );
    if all.len() > MAX_HIDDEN {
        inquiry.limit(
            DEOBFUSCATION,
            item,
            format!("{MAX_HIDDEN} of {} hidden strings are listed; `reswarm activity` has all", all.len()),
        );
    }
    all.into_iter().take(MAX_HIDDEN).try_for_each(|deed| {
        let claim = if deed.kind == Kind::StackString { "Built on the stack" } else { "Decoded" };
        let finding = Finding {
            kind: FindingKind::HiddenString,
            claim: claim.into(),
            value: deed.subject.clone(),
            ..Finding::default()
        };
        behaviour::report(inquiry, item, &[deed], finding)
    })
}

pub fn find(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    let view = item.view()?;

    let mut found = vec![Vec::new(); KINDS.len()];
    let mut seen = HashSet::<&String>::from_iter(&view.image().versions);
    for string in view.facts().strings.iter().filter(|string| string.text.len() <= MAX_CHARACTERS) {
        if let Some(kind) = PATTERNS.matches(&string.text).iter().next().filter(|_| seen.insert(&string.text))
        {
            found[kind].push(string);
        }
    }
    for ((kind, _), strings) in KINDS.iter().zip(found) {
        if strings.len() > MAX_OF_A_KIND {
            inquiry.limit(
                "strings",
                item,
                format!("{kind}: {} strings match; the first {MAX_OF_A_KIND} are listed", strings.len()),
            );
        }
        for string in strings.into_iter().take(MAX_OF_A_KIND) {
            let mut evidence = inquiry.cite(
                item,
                "list_strings",
                json!({ "filter": exactly(&string.text) }),
                &[&string.text],
            )?;
            let references = view.references_to(string.address)?;
            let mut users: Vec<_> =
                references.iter().take(100).filter_map(|it| view.function_name(it.from)).collect();
            users.dedup();
            let users: Vec<&str> = users.iter().take(MAX_USERS).map(AsRef::as_ref).collect();
            let mut claim = (*kind).to_owned();
            if !users.is_empty() {
                evidence.extend(inquiry.cite(item, "xrefs", json!({ "target": string.address }), &users)?);
                claim = format!("{kind}, used by {}", users.join(", "));
            }
            let (kind, value, address) =
                (FindingKind::NotableString, string.text.clone(), Some(string.address));
            inquiry.report(item, Finding { kind, claim, value, address, evidence, ..Finding::default() });
        }
    }
    Ok(())
}
