//! The techniques of MITRE ATT&CK that findings name.

use std::collections::BTreeMap;

use crate::report::{Finding, Technique};

/// Each line has an id, the tactic that it is filed under here, and a name.
const TECHNIQUES: &str = include_str!("../data/attack.tsv");

/// Such as `T1055` or `T1055.012`.
pub fn is_id(text: &str) -> bool {
    let digits = |part: &str, count| part.len() == count && part.bytes().all(|it| it.is_ascii_digit());
    text.strip_prefix('T').is_some_and(|rest| {
        rest.split_once('.').map_or(digits(rest, 4), |(main, sub)| digits(main, 4) && digits(sub, 3))
    })
}

/// Its tactic and its name.
pub fn describe(id: &str) -> Option<(&'static str, &'static str)> {
    TECHNIQUES.lines().find_map(|line| line.strip_prefix(id)?.strip_prefix('\t')?.split_once('\t'))
}

pub fn url(id: &str) -> String {
    format!("https://attack.mitre.org/techniques/{}/", id.replace('.', "/"))
}

pub fn techniques(findings: &[Finding]) -> Vec<Technique> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    for (id, finding) in
        findings.iter().flat_map(|finding| finding.attack.iter().map(move |id| (id, finding)))
    {
        named.entry((describe(id).map(|it| it.0), id)).or_default().push(finding.id.clone());
    }
    let technique = |((tactic, id), findings): ((Option<&str>, &String), _)| Technique {
        id: id.clone(),
        name: describe(id).map(|it| it.1.into()),
        tactic: tactic.map(Into::into),
        findings,
    };
    named.into_iter().map(technique).collect()
}
