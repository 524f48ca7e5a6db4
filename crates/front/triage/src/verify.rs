//! Replays a report's citations, from the report and the sample alone.

use std::collections::HashMap;
use std::fmt;

use engine::Settings;
use program::text::{quoted, shorten};
use program::{Error, ErrorCode, Kind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::{Artifact, Call, Evidence, Registry};

use crate::replay::{Materials, Replay};

/// The tools whose results hold decompiled code.
const C_TOOLS: &[&str] = &["decompile", "function_context", "diff_functions"];

/// The parts of a report, or of the swarm's answer, that are replayed.
#[derive(Deserialize)]
pub struct Claims {
    schema: u32,
    engine: String,
    sample: Sample,
    findings: Vec<Finding>,
    calls: Vec<Call>,
    artifacts: Vec<Artifact>,
    yara_sha256: Option<String>,
    capa_sha256: Option<String>,
}

#[derive(Deserialize)]
struct Sample {
    sha256: String,
}

#[derive(Deserialize)]
struct Finding {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    value: String,
    evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Verified,
    Failed,
    NotReplayable,
}

#[derive(Debug, Serialize)]
pub struct Citation {
    /// The finding's position in the report, from zero.
    pub finding: usize,
    pub call: Option<String>,
    pub quote: String,
    pub status: Status,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Verification {
    pub verified: bool,
    pub citations: Vec<Citation>,
    pub warnings: Vec<String>,
}

type Replayed = std::result::Result<Value, (Status, String)>;

pub fn verify(
    registry: &Registry,
    settings: &Settings,
    report: &Claims,
    materials: &Materials,
) -> Result<Verification> {
    crate::review::check_schema(report.schema)?;
    let replay = Replay::new(registry, settings, (&report.sample.sha256, &report.artifacts), materials)?;
    let status = |error: Error| {
        (
            if error.code == ErrorCode::NotAllowed { Status::NotReplayable } else { Status::Failed },
            error.to_string(),
        )
    };
    let results: HashMap<_, _> =
        report.calls.iter().map(|call| (call.id.as_str(), replay.call(call).map_err(status))).collect();
    let mut citations: Vec<_> =
        report.findings.iter().enumerate().flat_map(|(index, it)| check(index, it, &results)).collect();
    // Another version prints other C, so a quote that is gone from that shows nothing.
    let quotes_c =
        |id: &String| report.calls.iter().any(|it| it.id == *id && C_TOOLS.contains(&it.tool.as_str()));
    for citation in
        citations.iter_mut().filter(|it| it.status == Status::Failed && report.engine != engine::VERSION)
    {
        if citation.call.as_ref().is_some_and(quotes_c) {
            citation.status = Status::NotReplayable;
            citation.reason = Some(format!(
                "it quotes the C of reswarm {}, and that of {} does not have it",
                report.engine,
                engine::VERSION
            ));
        }
    }
    for (kind, wanted, given, what, flag) in [
        ("yara", &report.yara_sha256, replay.yara_sha256(), "YARA", "--yara"),
        ("capability", &report.capa_sha256, replay.capa_sha256(), "capa", "--rules"),
    ] {
        let Some(rules) = wanted.as_deref().filter(|it| given != Some(it)) else { continue };
        for citation in citations.iter_mut().filter(|it| report.findings[it.finding].kind == kind) {
            citation.status = Status::NotReplayable;
            citation.reason =
                Some(format!("it needs the {what} rules with SHA-256 {rules}; give them with {flag}"));
        }
    }
    // Whoever reads only the hash would take the citations for the file's own.
    let edits =
        report.artifacts.iter().flat_map(|it| &it.edits).chain(report.calls.iter().flat_map(|it| &it.edits));
    let is_patched = edits.into_iter().any(|it| it.entity.kind == Kind::Patch);
    let warning = "it was made with patches in force, so its citations are about the patched program and not about the file";
    Ok(Verification {
        warnings: Vec::from_iter(is_patched.then(|| warning.into())),
        verified: citations.iter().all(|citation| citation.status == Status::Verified),
        citations,
    })
}

fn check(index: usize, finding: &Finding, results: &HashMap<&str, Replayed>) -> Vec<Citation> {
    let citation = |Evidence { call, quote }: &Evidence| {
        let (status, reason) = match results.get(call.as_str()) {
            None => (Status::Failed, Some("the report does not record this call".into())),
            Some(Err((status, reason))) => (*status, Some(reason.clone())),
            Some(Ok(result)) if tools::quotes(result, quote) => (Status::Verified, None),
            Some(Ok(_)) => (Status::Failed, Some("the result does not contain the quote".into())),
        };
        Citation { finding: index, call: Some(call.clone()), quote: quote.clone(), status, reason }
    };
    let mut citations: Vec<_> = finding.evidence.iter().map(citation).collect();
    if !finding.evidence.iter().any(|evidence| evidence.quote.contains(&finding.value)) {
        let reason = Some(
            if finding.evidence.is_empty() {
                "it cites nothing"
            } else {
                "no quote contains the finding's value"
            }
            .into(),
        );
        citations.push(Citation {
            finding: index,
            call: None,
            quote: finding.value.clone(),
            status: Status::Failed,
            reason,
        });
    }
    citations
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unverified: Vec<_> =
            self.citations.iter().filter(|citation| citation.status != Status::Verified).collect();
        for Citation { finding, quote, status, reason, .. } in &unverified {
            let status = if *status == Status::Failed { "failed" } else { "not replayable" };
            let reason = program::text::one_line(reason.as_deref().unwrap_or_default());
            writeln!(f, "{status}: finding {finding}, {}: {reason}", quoted(&shorten(quote, 80)))?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        let total = self.citations.len();
        write!(
            f,
            "{} of {total} citations verified. This proves the quotes, not the reasoning.",
            total - unverified.len()
        )
    }
}
