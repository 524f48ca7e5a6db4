//! Replays a report's citations, from the report and the sample alone.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use engine::{Companions, Engine, Folders, Settings, Workspace};
use program::text::{quoted, shorten};
use program::{Author, Error, ErrorCode, Result, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::{Artifact, Call, Context, Effect, Evidence, Known, Reader, Registry, SCHEMA};

/// The parts of a report, or of the swarm's answer, that are replayed.
#[derive(Deserialize)]
pub struct Claims {
    schema: u32,
    sample: Sample,
    findings: Vec<Finding>,
    calls: Vec<Call>,
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Sample {
    sha256: String,
}

#[derive(Deserialize)]
struct Finding {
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
}

type Replayed = std::result::Result<Value, (Status, String)>;

/// Uses an empty store of its own, so neither earlier edits nor a cache can vouch for the report.
pub fn verify(
    registry: &Registry,
    settings: &Settings,
    report: &Claims,
    sample: &Path,
    companions: Companions,
) -> Result<Verification> {
    if report.schema > SCHEMA {
        return Err(Error::invalid(format!(
            "the report has schema {}, and this reswarm knows only {SCHEMA}",
            report.schema
        ))
        .hint("upgrade reswarm"));
    }
    let artifact = report.artifacts.iter().find(|artifact| artifact.sha256 == report.sample.sha256);
    let artifact = artifact
        .ok_or_else(|| Error::invalid("the report does not list its own sample among its artifacts"))?;
    let home = tempfile::tempdir()
        .map_err(|error| Error::new(ErrorCode::Storage, format!("cannot make a scratch folder: {error}")))?;
    let engine = Engine::new(Settings {
        folders: Folders::under(home.path()),
        conventions: None,
        ..settings.clone()
    })?;
    let wanted = &artifact.open_options.side_files;
    let program = engine.open_with(
        sample,
        &artifact.open_options,
        &Companions { only: Some(wanted.clone()), ..companions },
    )?;
    let missing = wanted.iter().find(|file| !program.options().side_files.contains(file));
    if program.sha256() != report.sample.sha256 {
        let message =
            format!("{} is not the report's sample: its SHA-256 is {}", sample.display(), program.sha256());
        return Err(Error::new(ErrorCode::Conflict, message)
            .hint(format!("the report is about {}", report.sample.sha256)));
    }
    let (author, shared) = (Author::named("verify"), Workspace::new(program.clone(), Vec::new()));
    program.view()?.restore(&author, artifact.edits.iter().map(Known::proposal).collect())?;
    let run = |index: usize, call: &Call| {
        let workspace =
            if call.edits.is_empty() { shared.clone() } else { shared.fork(&index.to_string())? };
        workspace.uncorrected_view()?.restore(&author, call.edits.iter().map(Known::proposal).collect())?;
        let reader = if call.as_text { Reader::Model } else { Reader::Script };
        call.run(
            registry,
            &Context { workspace: Some(workspace), ..Context::new(&engine, author.clone(), reader) },
            &program.id().0,
        )
    };

    let replay = |index: usize, call: &Call| -> Replayed {
        // A report may come from anyone, so it gets to read and nothing more.
        match registry.find(&call.tool).map(|tool| tool.effect) {
            _ if let Some(file) = missing => {
                let flag = match file.role {
                    Role::Debug => "--debug-file",
                    Role::Signatures => "--signatures",
                    Role::Library => "--root",
                };
                Err((
                    Status::NotReplayable,
                    format!("it needs `{}` with SHA-256 {}; give it with {flag}", file.name, file.sha256),
                ))
            }
            _ if call.artifact != artifact.sha256 => {
                Err((Status::NotReplayable, "it looks at another file".into()))
            }
            Ok(Effect::Read) => run(index, call).map_err(|error| {
                (
                    if error.code == ErrorCode::NotAllowed { Status::NotReplayable } else { Status::Failed },
                    error.to_string(),
                )
            }),
            _ => {
                Err((Status::NotReplayable, format!("`{}` is not a reading tool of this version", call.tool)))
            }
        }
    };
    let results: HashMap<_, _> = report
        .calls
        .iter()
        .enumerate()
        .map(|(index, call)| (call.id.as_str(), replay(index, call)))
        .collect();
    let citations: Vec<_> =
        report.findings.iter().enumerate().flat_map(|(index, it)| check(index, it, &results)).collect();
    Ok(Verification {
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
        let total = self.citations.len();
        write!(
            f,
            "{} of {total} citations verified. This proves the quotes, not the reasoning.",
            total - unverified.len()
        )
    }
}
