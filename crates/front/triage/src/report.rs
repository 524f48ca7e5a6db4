//! The shape of `report.json`. Fields may be added; none may be renamed, removed or changed in meaning.

use program::makeup::{Build, Packer, Signer};
use program::{Address, FileRange};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::Call;
pub use tools::{Artifact, Evidence, SCHEMA};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub engine: String,
    pub sample: Sample,
    pub verdict: Verdict,
    #[serde(default)]
    pub summary: String,
    pub sections: Vec<Section>,
    pub imports: Vec<Import>,
    /// The files that were taken out of the sample, or out of one another.
    #[serde(default)]
    pub recovered: Vec<Sample>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub attack: Vec<Technique>,
    pub calls: Vec<Call>,
    pub artifacts: Vec<Artifact>,
    pub limitations: Vec<Limitation>,
    /// The stages that did not see all that there is to see. That one of them found nothing means little.
    #[serde(default)]
    pub incomplete: Vec<String>,
    #[serde(default)]
    pub validation: Validation,
    #[serde(default)]
    pub reviews: Vec<Review>,
    pub usage: agent::Usage,
    /// The SHA-256 of the YARA rules that `identify` was called with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yara_sha256: Option<String>,
    /// That of capa's rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capa_sha256: Option<String>,
    /// A hash of the settings and the rules. A report that trying again could improve has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The decompiled program, if it was asked for and there is no folder to write it to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Report {
    pub fn of_kind(&self, kind: FindingKind) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |it| it.kind == kind)
    }

    pub fn files(&self) -> impl Iterator<Item = &Sample> {
        [&self.sample].into_iter().chain(&self.recovered)
    }
}

/// What only a program has is null or zero for any other file.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sample {
    pub file_name: String,
    pub sha256: String,
    pub size: u64,
    pub format: String,
    pub kind: Option<program::FileKind>,
    pub arch: Option<program::Arch>,
    pub base: Option<Address>,
    pub entry: Option<Address>,
    pub main: Option<Address>,
    pub function_count: usize,
    pub string_count: usize,
    pub export_count: usize,
    pub libraries: Vec<String>,
    pub md5: String,
    pub imphash: Option<String>,
    pub tlsh: Option<String>,
    pub ssdeep: String,
    pub entropy: f64,
    pub compiler: Option<String>,
    pub packer: Option<Packer>,
    pub installer: Option<String>,
    pub build: Build,
    pub signers: Vec<Signer>,
    pub overlay: Option<FileRange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Why code that it may have was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unexamined: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Classification {
    NothingFound,
    Suspicious,
    Malicious,
    #[default]
    Undetermined,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verdict {
    pub classification: Classification,
    pub rationale: String,
    pub score: u32,
    /// The least scores for those two verdicts.
    pub suspicious_from: u32,
    pub malicious_from: u32,
    /// The ids of the findings that count towards it, the gravest first.
    pub reasons: Vec<String>,
    /// The analyst who has overruled the score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Section {
    pub name: String,
    pub address: Address,
    pub size: u64,
    pub permissions: String,
    #[serde(default)]
    pub entropy: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Import {
    pub name: String,
    pub library: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    #[default]
    Behavior,
    NetworkIoc,
    HostIoc,
    /// About the file as a whole, such as its packer.
    Metadata,
    Yara,
    PromptInjection,
    HiddenString,
    NotableString,
    NotableFunction,
    /// A match of one of capa's rules.
    Capability,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    #[default]
    High,
}

/// How seldom a harmless program gives cause for the finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Info,
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Finding {
    pub id: String,
    pub kind: FindingKind,
    /// Of an indicator: `url`, `mutex` and so on.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub indicator: Option<String>,
    pub claim: String,
    /// The thing that the claim is about. One of the quotes contains it.
    pub value: String,
    /// The SHA-256 of the file that the address is in.
    pub artifact: String,
    pub address: Option<Address>,
    /// The name of the function that does it or uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The functions through which that one is reached, the outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<String>,
    pub confidence: Confidence,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// ATT&CK technique ids.
    pub attack: Vec<String>,
    /// Ids in the Malware Behavior Catalog.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mbc: Vec<String>,
    /// Of a capability: it rests on a string or a call that only emulation has shown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recovered: bool,
    pub evidence: Vec<Evidence>,
    /// An analyst, or `model:` and a model's name. What code has found has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl Finding {
    pub const MODEL: &str = "model:";

    pub fn is_models(&self) -> bool {
        self.author.as_ref().is_some_and(|it| it.starts_with(Self::MODEL))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Technique {
    pub id: String,
    /// Both are null for one that we do not know.
    pub name: Option<String>,
    pub tactic: Option<String>,
    pub findings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limitation {
    pub stage: String,
    pub message: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    pub accepted: usize,
    /// Findings whose citations did not hold. Nothing else of them is kept.
    pub rejected: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Added,
    Weakened,
    Rejected,
    Overruled,
}

/// What an analyst or the critic has changed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub author: String,
    pub action: Action,
    /// A finding's id, or the verdict that was replaced.
    pub subject: String,
    pub reason: String,
    /// A finding that has been taken out, unless a model had made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Finding>,
}

/// How a variant is written in JSON.
pub fn spelling(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
