//! The report as a MISP event. Nothing in it is defanged.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::report::{Classification, Finding, Report, Sample, spelling};

const NETWORK: &str = "Network activity";
const DROPPED: &str = "Artifacts dropped";

/// MISP's category and type.
fn kind(finding: &Finding) -> Option<(&'static str, &'static str)> {
    Some(match finding.indicator.as_deref()? {
        "url" => (NETWORK, "url"),
        "domain" => (NETWORK, "domain"),
        "ip" => (NETWORK, "ip-dst"),
        "email" => (NETWORK, "email"),
        "user_agent" => (NETWORK, "user-agent"),
        "mutex" => (DROPPED, "mutex"),
        "pipe" => (DROPPED, "named pipe"),
        "service" => (DROPPED, "windows-service-name"),
        "registry_key" => (DROPPED, "regkey"),
        "path" => (DROPPED, "filename"),
        _ => ("Financial fraud", "text"),
    })
}

pub fn misp(report: &Report) -> Value {
    let verdict = report.verdict.classification;
    let is_flagged = matches!(verdict, Classification::Suspicious | Classification::Malicious);
    // The same report gives the same event, so that importing it twice makes one.
    let id = |what: &str| {
        Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("reswarm {} {what}", report.sample.sha256).as_bytes())
            .to_string()
    };
    let attribute = |(category, kind): (&str, &str), value: &str, comment: &str, to_ids: bool| json!({ "uuid": id(&format!("{kind} {value}")), "category": category, "type": kind, "value": value, "comment": comment, "to_ids": to_ids });
    let has_reason = |file: &Sample| {
        report.findings.iter().any(|it| it.artifact == file.sha256 && report.verdict.reasons.contains(&it.id))
    };
    let files = report.files().filter(|it| it.parent.is_none() || has_reason(it));
    let hashes =
        files.map(|it| attribute(("Payload delivery", "sha256"), &it.sha256, &it.file_name, is_flagged));
    let indicators = BTreeMap::from_iter(
        super::blocklist::of(report).rev().filter_map(|it| Some(((kind(it)?, &it.value), &it.claim))),
    );
    let indicators =
        indicators.into_iter().map(|((kind, value), claim)| attribute(kind, value, claim, is_flagged));
    let techniques = report.attack.iter().filter_map(|it| {
        Some(format!("misp-galaxy:mitre-attack-pattern=\"{} - {}\"", it.name.as_ref()?, it.id))
    });
    let tags = [format!("reswarm:verdict=\"{}\"", spelling(verdict))].into_iter().chain(techniques);
    let threat_level = match verdict {
        Classification::Malicious => "1",
        Classification::Suspicious => "2",
        Classification::NothingFound | Classification::Undetermined => "4",
    };
    json!({ "Event": {
        "uuid": id("event"),
        "info": format!("{}: {}. {}", report.sample.file_name, verdict.label(), report.verdict.rationale),
        "threat_level_id": threat_level, "analysis": "2", "distribution": "0", "published": false,
        "Attribute": Vec::from_iter(hashes.chain(indicators)),
        "Tag": Vec::from_iter(tags.map(|name| json!({ "name": name }))),
    } })
}
