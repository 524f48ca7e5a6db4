//! The report as a STIX 2.1 bundle. Nothing in it is defanged.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::attack;
use crate::report::{Classification, Confidence, Finding, Report, Sample};

/// The standard's own, under which the same observable has the same id everywhere.
const OBSERVABLES: Uuid = Uuid::from_u128(0x00ab_edb4_aa42_466c_9c01_fed2_3315_a9b7);
const HIVES: [(&str, &str); 3] =
    [("HKLM", "HKEY_LOCAL_MACHINE"), ("HKCU", "HKEY_CURRENT_USER"), ("HKCR", "HKEY_CLASSES_ROOT")];

struct Bundle {
    now: String,
    seed: String,
    objects: Vec<Value>,
}

impl Bundle {
    fn id(&self, kind: &str) -> String {
        let hash = Sha256::digest(format!("{} {} {kind} {}", self.seed, self.now, self.objects.len()));
        format!(
            "{kind}--{}",
            uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index])).into_uuid()
        )
    }

    /// Returns its id.
    fn add(&mut self, kind: &str, mut object: Value) -> String {
        let id = self.id(kind);
        for (key, value) in [
            ("type", kind),
            ("spec_version", "2.1"),
            ("id", &id),
            ("created", &self.now),
            ("modified", &self.now),
        ] {
            object[key] = value.into();
        }
        self.objects.push(object);
        id
    }

    fn relate(&mut self, source: &str, how: &str, target: &str) {
        self.add(
            "relationship",
            json!({ "relationship_type": how, "source_ref": source, "target_ref": target }),
        );
    }
}

fn file_id(file: &Sample) -> String {
    let identity = format!(r#"{{"hashes":{},"name":{}}}"#, json!({ "MD5": file.md5 }), json!(file.file_name));
    format!("file--{}", Uuid::new_v5(&OBSERVABLES, identity.as_bytes()))
}

fn file(report: &Report, file: &Sample) -> Value {
    let mut object = json!({ "type": "file", "spec_version": "2.1", "id": file_id(file), "name": file.file_name, "size": file.size });
    let hashes = [("SHA-256", &file.sha256), ("MD5", &file.md5), ("SSDEEP", &file.ssdeep)];
    object["hashes"] =
        hashes.into_iter().filter(|it| !it.1.is_empty()).map(|(name, hash)| (name, hash.as_str())).collect();
    let inside = Vec::from_iter(
        report.recovered.iter().filter(|it| it.parent.as_ref() == Some(&file.sha256)).map(file_id),
    );
    if !inside.is_empty() {
        object["contains_refs"] = inside.into();
    }
    object
}

fn pattern(finding: &Finding) -> Option<String> {
    let value = finding.value.as_str();
    let is =
        |path: &str, value: &str| format!("{path} = '{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    let comparison = match finding.indicator.as_deref()? {
        "url" => is("url:value", value),
        "domain" => is("domain-name:value", value),
        "ip" => is(if value.contains(':') { "ipv6-addr:value" } else { "ipv4-addr:value" }, value),
        "email" => is("email-addr:value", value),
        "user_agent" => {
            is("network-traffic:extensions.'http-request-ext'.request_header.'User-Agent'", value)
        }
        "mutex" => is("mutex:name", value),
        "service" => is("process:extensions.'windows-service-ext'.service_name", value),
        "wallet" => is("x-cryptocurrency-wallet:value", value),
        "registry_key" => {
            let long =
                HIVES.iter().find_map(|(short, long)| Some(format!("{long}{}", value.strip_prefix(short)?)));
            is("windows-registry-key:key", long.as_deref().unwrap_or(value))
        }
        "path" | "pipe" => {
            match value.rsplit_once(['/', '\\']).filter(|it| !it.0.is_empty() && !it.1.is_empty()) {
                Some((folder, name)) => {
                    format!("{} AND {}", is("file:name", name), is("file:parent_directory_ref.path", folder))
                }
                None => is("directory:path", value),
            }
        }
        _ => return None,
    };
    Some(format!("[{comparison}]"))
}

pub fn stix(report: &Report) -> Value {
    let now = jiff::Timestamp::try_from(std::time::SystemTime::now()).unwrap_or_default();
    stix_as_of(report, &format!("{now:.3}"))
}

/// The bundle that the report gives at the time that another was made. If that one is this report's, they are equal.
pub fn stix_again(report: &Report, earlier: &Value) -> Option<Value> {
    let created = earlier["objects"].as_array()?.iter().find_map(|it| it["created"].as_str())?;
    Some(stix_as_of(report, created))
}

fn stix_as_of(report: &Report, now: &str) -> Value {
    let objects = report.files().map(|it| file(report, it)).collect();
    let (mut bundle, sample) =
        (Bundle { now: now.into(), seed: report.sample.sha256.clone(), objects }, file_id(&report.sample));
    // That nothing was found does not make a file benign.
    let (result, indicates) = match report.verdict.classification {
        Classification::Malicious => ("malicious", "malicious-activity"),
        Classification::Suspicious => ("suspicious", "anomalous-activity"),
        Classification::NothingFound | Classification::Undetermined => ("unknown", "unknown"),
    };
    let analysis = bundle.add(
        "malware-analysis",
        json!({ "product": "reswarm", "version": report.engine, "result": result, "sample_ref": sample }),
    );
    let malware = (result != "unknown").then(|| {
        let (name, description) = (&report.sample.file_name, &report.verdict.rationale);
        bundle.add("malware", json!({ "name": name, "description": description, "is_family": false, "malware_types": ["unknown"], "sample_refs": [sample] }))
    });
    malware.iter().for_each(|it| bundle.relate(&analysis, "static-analysis-of", it));
    let patterns =
        BTreeMap::from_iter(super::blocklist::of(report).rev().filter_map(|it| Some((pattern(it)?, it))));
    for (pattern, finding) in patterns {
        let confidence = match finding.confidence {
            Confidence::Low => 15,
            Confidence::Medium => 50,
            Confidence::High => 85,
        };
        let indicator = json!({
            "name": finding.value, "description": finding.claim, "indicator_types": [indicates], "confidence": confidence,
            "pattern": pattern, "pattern_type": "stix", "valid_from": bundle.now,
        });
        let indicator = bundle.add("indicator", indicator);
        malware.iter().for_each(|it| bundle.relate(&indicator, "indicates", it));
    }
    for technique in &report.attack {
        let reference = json!({ "source_name": "mitre-attack", "external_id": technique.id, "url": attack::url(&technique.id) });
        let pattern = bundle.add("attack-pattern", json!({ "name": technique.name.as_ref().unwrap_or(&technique.id), "external_references": [reference] }));
        malware.iter().for_each(|it| bundle.relate(it, "uses", &pattern));
    }
    let (all, name) = (
        Vec::from_iter(bundle.objects.iter().map(|it| it["id"].clone())),
        format!("Triage of {}", report.sample.file_name),
    );
    bundle.add("report", json!({ "name": name, "description": report.summary, "report_types": ["malware"], "published": bundle.now, "object_refs": all }));
    json!({ "type": "bundle", "id": bundle.id("bundle"), "objects": bundle.objects })
}
