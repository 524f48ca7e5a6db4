//! The shape of `report.json`. Fields may be added; none may be renamed, removed or changed in meaning.

use program::Address;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tools::Call;
pub use tools::{Artifact, Evidence, SCHEMA};

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub engine: String,
    pub sample: Sample,
    pub verdict: Verdict,
    pub sections: Vec<Section>,
    pub imports: Vec<Import>,
    pub findings: Vec<Finding>,
    pub calls: Vec<Call>,
    pub artifacts: Vec<Artifact>,
    pub limitations: Vec<Limitation>,
    pub usage: Usage,
    /// The decompiled program, if it was asked for and there is no folder to write it to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    pub file_name: String,
    pub sha256: String,
    pub size: u64,
    pub format: program::Format,
    pub kind: program::FileKind,
    pub arch: program::Arch,
    pub base: Address,
    pub entry: Option<Address>,
    pub main: Option<Address>,
    pub function_count: usize,
    pub string_count: usize,
    pub export_count: usize,
    pub libraries: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Classification {
    NothingFound,
    Suspicious,
    Malicious,
    Undetermined,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub classification: Classification,
    pub rationale: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub address: Address,
    pub size: u64,
    pub permissions: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    pub name: String,
    pub library: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    NotableString,
    NotableFunction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub claim: String,
    /// The thing that the claim is about. One of the quotes contains it.
    pub value: String,
    pub address: Option<Address>,
    pub confidence: Confidence,
    /// ATT&CK technique ids.
    pub attack: Vec<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Limitation {
    pub stage: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub total_tokens: u64,
    /// Null when no model that was used has a price.
    pub cost_usd: Option<f64>,
    pub by_model: Vec<Value>,
}
