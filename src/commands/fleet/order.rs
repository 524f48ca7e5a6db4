//! What passes between the submitter and a worker.

use program::{Error, ErrorCode, OpenOptions, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swarm::{Config, Role};
use triage::Report;

/// All that a report depends on, besides the sample.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// From [`triage::build`]. A worker takes the job only if it is the same.
    pub build: String,
    /// Each file's name and text.
    pub rules: Vec<(String, String)>,
    pub yara: Vec<(String, String)>,
    pub open: OpenOptions,
    pub source: bool,
    /// From [`models`]. A worker takes the job only if it has the same.
    pub models: Option<String>,
}

/// Names the models that a triage would use, if any.
pub fn models(config: &Config) -> Option<String> {
    let mut names =
        Vec::from_iter([Role::Specialist, Role::Grader].iter().filter_map(|it| config.model_for(*it)));
    names.dedup();
    let python = if config.limits.allow_python { " with --allow-python" } else { "" };
    (!names.is_empty()).then(|| names.join(" and ") + python)
}

/// Equal files share one job whatever they are called, so a worker knows a sample by this name.
pub fn alias(sha256: &str) -> String {
    format!("sample-{}", &sha256[..sha256.len().min(16)])
}

/// A report, or `{"error": ...}` for a file that no worker could make one of.
pub fn write(result: &Result<Report>) -> Vec<u8> {
    let json = match result {
        Ok(report) => serde_json::to_vec(report),
        Err(error) => serde_json::to_vec(&tools::failure(error)),
    };
    json.expect("a report holds only what JSON can")
}

/// Gives the sample its name back. The outer error is for a result that cannot be read.
pub fn read(bytes: &[u8], sha256: &str, name: &str) -> Result<Result<Report>> {
    let quoted = Value::from(name).to_string();
    let text = String::from_utf8_lossy(bytes).replace(&alias(sha256), &quoted[1..quoted.len() - 1]);
    #[derive(Deserialize)]
    struct Failure {
        error: Error,
    }
    match text.starts_with(r#"{"error":"#) {
        true => serde_json::from_str(&text)
            .map(|Failure { error }| Err(error))
            .map_err(|it| Error::invalid(it.to_string())),
        false => triage::review::read(&text).and_then(|it| match it.sample.sha256 == sha256 {
            true => Ok(Ok(it)),
            false => Err(Error::new(ErrorCode::Conflict, "it is about another file")),
        }),
    }
    .map_err(|error| error.about("the worker's report").hint("--fresh has it made again"))
}
