//! The techniques of MITRE ATT&CK that findings name.

use std::collections::BTreeMap;

use crate::report::{Finding, FindingKind, Technique};

/// Each line has an id, the tactic that it is filed under here, and a name.
const TECHNIQUES: &str = include_str!("../data/attack.tsv");

/// Techniques of the Enterprise matrix, each with the one that the Mobile matrix has for it.
const MOBILE: &str = "T1005 T1533 T1027 T1406 T1027.002 T1406.002 T1027.009 T1406.002 T1033 T1426 T1041 T1646 T1059.004 T1623.001 \
    T1071.001 T1437.001 T1082 T1426 T1083 T1420 T1102.001 T1481.001 T1102.002 T1481.002 T1105 T1544 T1106 T1575 T1113 T1513 \
    T1115 T1414 T1123 T1429 T1129 T1575 T1140 T1406 T1486 T1471 T1497.001 T1633.001 T1518.001 T1418.001 T1571 T1509 T1620 T1407";

/// Techniques that have been revoked, each with the one that has taken its place.
const REVOKED: [(&str, &str); 5] = [
    ("T1070.001", "T1685.005"),
    ("T1070.002", "T1685.006"),
    ("T1562.001", "T1685"),
    ("T1562.004", "T1686"),
    ("T1562.006", "T1685"),
];

pub fn current(id: &str) -> &str {
    REVOKED.iter().find(|it| it.0 == id).map_or(id, |it| it.1)
}

pub fn for_mobile(ids: &mut Vec<String>) {
    let words = Vec::from_iter(MOBILE.split(' '));
    for id in ids.iter_mut() {
        *id = words.chunks(2).find(|it| it[0] == id).map_or(&**id, |it| it[1]).into();
    }
    ids.dedup();
}

/// Such as `T1055` or `T1055.012`.
pub fn is_id(text: &str) -> bool {
    let digits = |part: &str, count| part.len() == count && part.bytes().all(|it| it.is_ascii_digit());
    text.strip_prefix('T').is_some_and(|rest| {
        rest.split_once('.').map_or(digits(rest, 4), |(main, sub)| digits(main, 4) && digits(sub, 3))
    })
}

/// Its tactic and its name.
pub fn describe(id: &str) -> Option<(&'static str, &'static str)> {
    TECHNIQUES.lines().find_map(|line| line.strip_prefix(current(id))?.strip_prefix('\t')?.split_once('\t'))
}

pub fn url(id: &str) -> String {
    format!("https://attack.mitre.org/techniques/{}/", id.replace('.', "/"))
}

pub fn techniques(findings: &[Finding]) -> Vec<Technique> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    let counted = findings.iter().filter(|it| it.kind != FindingKind::Capability);
    for (id, finding) in counted.flat_map(|finding| finding.attack.iter().map(move |id| (id, finding))) {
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
