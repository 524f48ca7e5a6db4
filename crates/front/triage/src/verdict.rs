//! All that follows from the findings: the verdict, the summary and the techniques.

use program::text::count;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::attack;
use crate::pipeline::{BEHAVIOUR, INDICATORS};
use crate::report::{Classification, Confidence, Finding, FindingKind, Report, Sample, Severity};

pub const SUSPICIOUS: u32 = 6;
pub const MALICIOUS: u32 = 18;
/// A large harmless program has any number of small findings, so together they count for no more than this.
const MOST_FOR_LOW: u32 = 2;
const NAMED: usize = 3;

fn points(finding: &Finding) -> u32 {
    match (finding.severity, finding.confidence) {
        (Severity::Info, _) => 0,
        (Severity::Low, _) | (_, Confidence::Low) => 1,
        (Severity::Medium, _) => 3,
        (Severity::High, _) => 6,
    }
}

/// Run again after every change to the findings. An analyst's verdict stays.
pub fn conclude(report: &mut Report) {
    let (mut counted, mut seen) =
        (Vec::from_iter(report.findings.iter().filter(|it| points(it) > 0)), BTreeSet::new());
    counted.sort_by_key(|it| Reverse(points(it)));
    counted.retain(|it| seen.insert(it.rule.as_ref().unwrap_or(&it.claim)));
    let (grave, low) = counted.split_at(counted.partition_point(|it| points(it) > 1));
    let score = grave.iter().map(|it| points(it)).sum::<u32>() + (low.len() as u32).min(MOST_FOR_LOW);
    // What only a model says never makes a file malicious.
    let gravest = grave.iter().filter(|it| it.severity == Severity::High && !it.is_models());
    let tactics = BTreeSet::from_iter(
        gravest.map(|it| it.attack.first().and_then(|id| attack::describe(id)).map(|it| it.0)),
    );
    let unexamined = report.files().find_map(|it| Some((&it.file_name, it.unexamined.as_ref()?)));
    let mut claims =
        Vec::from_iter(grave.iter().take(NAMED).map(|it| it.claim.trim_end_matches('.').to_owned()));
    claims.extend((grave.len() > NAMED).then(|| format!("And {} more", grave.len() - NAMED)));
    let claims = claims.join(". ") + ".";
    let is_packing = |it: &&Finding| matches!(it.rule.as_deref(), Some("packed" | "runs-written-code"));
    let (classification, rationale) = match unexamined {
        _ if score >= MALICIOUS && tactics.len() >= 2 => (Classification::Malicious, claims),
        _ if score >= SUSPICIOUS && (unexamined.is_none() || !grave.iter().all(is_packing)) => {
            (Classification::Suspicious, claims)
        }
        Some((name, why)) => {
            (Classification::Undetermined, format!("Not all of {name} could be examined: {why}."))
        }
        // A managed program lists its methods, so that none can have been missed.
        None if report
            .files()
            .all(|it| it.function_count == 0 && !it.arch.is_some_and(program::Arch::is_managed)) =>
        {
            (Classification::Undetermined, "No code was found in it.".into())
        }
        None if is_partial(report) => (
            Classification::NothingFound,
            "Nothing that was found is unusual enough for suspicion, but not all of it was examined: see the limitations.".into(),
        ),
        None => (
            Classification::NothingFound,
            "Nothing that was found is unusual enough for suspicion. That does not prove it harmless.".into(),
        ),
    };
    let reasons = grave.iter().map(|it| it.id.clone()).collect();
    (report.verdict.score, report.verdict.reasons) = (score, reasons);
    (report.verdict.suspicious_from, report.verdict.malicious_from) = (SUSPICIOUS, MALICIOUS);
    if report.verdict.author.is_none() {
        (report.verdict.classification, report.verdict.rationale) = (classification, rationale);
    }
    report.attack = attack::techniques(&report.findings);
    report.summary = summary(report);
}

/// Whether code has been missed that could hold any behaviour or indicator.
fn is_partial(report: &Report) -> bool {
    report.incomplete.iter().any(|stage| stage == BEHAVIOUR || stage == INDICATORS)
}

pub fn file_type(sample: &Sample) -> String {
    let format = serde_json::from_value::<program::Format>(sample.format.as_str().into())
        .map_or_else(|_| sample.format.clone(), |it| it.to_string());
    match (sample.kind, sample.arch) {
        (Some(kind), Some(arch)) => format!("{format} {kind} for {arch}"),
        _ => format!("{format} file"),
    }
}

fn summary(report: &Report) -> String {
    let (sample, number) = (&report.sample, |kind| report.of_kind(kind).count());
    let mut text = format!("{}, {} bytes", file_type(sample), sample.size);
    text.extend(sample.compiler.iter().map(|it| format!(", built with {it}")));
    text.extend(sample.packer.iter().map(|it| format!(", packed ({})", it.name)));
    text.extend(sample.installer.iter().map(|it| format!(", made by {it}")));
    text += ". ";
    if !report.recovered.is_empty() {
        text += &format!("{} recovered from it. ", count(report.recovered.len(), "file"));
    }
    let behaviours = BTreeSet::from_iter(report.of_kind(FindingKind::Behavior).map(|it| &it.claim));
    text += &format!(
        "Found: {}, {}, {} and {}.",
        count(behaviours.len(), "behaviour"),
        count(number(FindingKind::NetworkIoc), "network indicator"),
        count(number(FindingKind::HostIoc), "host indicator"),
        count(number(FindingKind::HiddenString), "hidden string"),
    );
    if is_partial(report) {
        text += " Whether there are more is not determined.";
    }
    text
}
