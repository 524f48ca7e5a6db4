//! The shape of `answer.json`, which `verify` replays as it does a report.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use program::text::{many_lines, one_line, terminal_safe_json};
use program::{ChangeId, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tools::{Artifact, Call};

use super::files;
use super::findings::Findings;
use super::specialist::{self, Report};
use crate::evidence::Claim;
use crate::{Run, Summary};

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    schema: u32,
    engine: &'static str,
    sample: Sample,
    question: String,
    /// Null if the run stopped first.
    answer: Option<String>,
    findings: Vec<Claim>,
    /// The claims for which no quote held.
    unsupported: Vec<String>,
    calls: Vec<Call>,
    artifacts: Vec<Artifact>,
    pub specialists: Vec<Report>,
    /// Where this is saved.
    path: Option<PathBuf>,
    files: Vec<PathBuf>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, JsonSchema)]
struct Sample {
    file_name: String,
    sha256: String,
}

impl Answer {
    /// Also saves it, if there is an answer.
    pub(super) fn new(
        run: &Run,
        questions: &[String],
        findings: Option<Findings>,
        summary: Summary,
        folder: &files::Folder,
    ) -> Result<Self> {
        let (view, is_answered) = (run.shared.uncorrected_view()?, findings.is_some());
        let Findings { text, claims, unsupported } = findings.unwrap_or_default();
        let cited: BTreeSet<_> =
            claims.iter().flat_map(|it| &it.evidence).map(|it| (it.call.len(), &it.call)).collect();
        let calls = cited
            .into_iter()
            .filter_map(|(_, id)| call(run, id, view.knowledge()).transpose())
            .collect::<Result<_>>()?;
        let answer = Self {
            schema: tools::SCHEMA,
            engine: engine::VERSION,
            sample: Sample {
                file_name: view.program().file_name().into(),
                sha256: view.program().sha256().into(),
            },
            question: questions.last().cloned().unwrap_or_default(),
            answer: is_answered.then_some(text),
            findings: claims,
            unsupported,
            calls,
            artifacts: vec![Artifact::of(&view)],
            specialists: run.decisions(specialist::RECORDS)?,
            path: is_answered.then(|| PathBuf::from(&*folder.answer.to_string_lossy())),
            files: run.decisions(files::RECORDS)?,
            summary,
        };
        let json = serde_json::to_string_pretty(&answer).expect("an answer holds only what JSON can");
        if is_answered {
            folder.save_answer(run, terminal_safe_json(&json).into_owned() + "\n")?;
        }
        Ok(answer)
    }
}

/// A recorded call, with the knowledge that it saw as its differences from `last`.
fn call(run: &Run, id: &str, last: &program::Knowledge) -> Result<Option<Call>> {
    let Some((call, outcome)) = run.cited(id).map_err(|halt| run.explain(halt))? else { return Ok(None) };
    let workspace = outcome.data["branch"]
        .as_str()
        .map_or_else(|| Ok(run.shared.clone()), |name| run.shared.fork(name))?;
    let seen = workspace.knowledge_at(ChangeId(outcome.data["revision"].as_i64().unwrap_or(0)))?;
    let mut arguments =
        if let Value::Object(arguments) = call.arguments { arguments } else { serde_json::Map::new() };
    arguments.shift_remove("binary");
    let artifact = outcome.data["artifact"].as_str().unwrap_or_default().into();
    Ok(Some(Call {
        id: id.into(),
        tool: call.name,
        artifact,
        arguments,
        edits: tools::differences(last, &seen),
        as_text: true,
    }))
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = &self.answer {
            let findings = Findings {
                text: many_lines(text).into(),
                claims: self.findings.clone(),
                unsupported: self.unsupported.clone(),
            };
            writeln!(f, "{findings}")?;
        }
        for report in self.specialists.iter().filter(|it| !it.is_merged()) {
            writeln!(f, "{}: {}", report.name, one_line(&report.verdict()))?;
        }
        self.files
            .iter()
            .chain(&self.path)
            .try_for_each(|path| writeln!(f, "wrote {}", one_line(&path.to_string_lossy())))?;
        self.summary.fmt(f)
    }
}
