//! Runs the stages of a report in order.

use engine::View;
use program::{Address, Error, ErrorCode, Result};
use serde_json::Value;
use tools::{Context, Ledger, Registry};

use crate::report::{
    Artifact, Classification, Confidence, Evidence, Finding, FindingKind, Import, Limitation, Report, SCHEMA,
    Sample, Section, Usage, Verdict,
};

type Stage = fn(&mut Inquiry) -> Result<()>;

/// A stage that fails becomes a limitation, and the rest go on.
const STAGES: &[(&str, Stage)] = &[("functions", crate::functions::find), ("strings", crate::strings::find)];

/// What a stage works with.
pub struct Inquiry<'i> {
    pub view: &'i View,
    ledger: Ledger<'i>,
    findings: Vec<Finding>,
    limitations: Vec<Limitation>,
}

impl Inquiry<'_> {
    /// Makes and records a call, and cites it for each quote. A quote that is not in the result is an error.
    pub fn cite(&mut self, tool: &str, arguments: Value, quotes: &[&str]) -> Result<Vec<Evidence>> {
        let (call, result) = self.ledger.call(tool, arguments)?;
        let evidence = |quote: &&str| {
            let unsupported = || Error::new(ErrorCode::Conflict, format!("`{tool}` does not show `{quote}`"));
            let evidence = Evidence { call: call.clone(), quote: (*quote).to_owned() };
            tools::quotes(&result, quote).then_some(evidence).ok_or_else(unsupported)
        };
        quotes.iter().map(evidence).collect()
    }

    pub fn report(
        &mut self,
        kind: FindingKind,
        (address, value): (Address, &str),
        claim: String,
        evidence: Vec<Evidence>,
    ) {
        let (value, address) = (value.to_owned(), Some(address));
        self.findings.push(Finding {
            kind,
            claim,
            value,
            address,
            confidence: Confidence::High,
            attack: Vec::new(),
            evidence,
        });
    }

    pub fn limit(&mut self, stage: &str, message: String) {
        self.limitations.push(Limitation { stage: stage.into(), message });
    }
}

/// `file_name` is what the user calls the file now, which the store may know under another name.
pub fn analyze(registry: &Registry, context: &Context, view: &View, file_name: &str) -> Report {
    let (program, image) = (view.program(), view.image());
    let ledger = Ledger::new(registry, context, program);
    let mut inquiry = Inquiry { view, ledger, findings: Vec::new(), limitations: Vec::new() };
    for warning in &view.facts().warnings {
        inquiry.limit("loading", warning.to_string());
    }
    for (name, stage) in STAGES {
        if let Err(error) = stage(&mut inquiry) {
            inquiry.limit(name, error.to_string());
        }
    }
    let section = |it: program::Section| Section {
        name: it.name,
        address: it.span.start,
        size: it.span.size(),
        permissions: it.permissions.to_string(),
    };
    Report {
        schema: SCHEMA,
        engine: engine::VERSION.into(),
        sample: sample(view, file_name),
        verdict: Verdict {
            classification: Classification::Undetermined,
            rationale: "This report describes the file. It does not judge its behaviour.".into(),
        },
        sections: image.layout().into_iter().map(section).collect(),
        imports: image
            .distinct_imports()
            .iter()
            .map(|it| Import { name: it.name.clone(), library: it.library.clone() })
            .collect(),
        findings: inquiry.findings,
        calls: inquiry.ledger.into_calls(),
        artifacts: vec![Artifact::of(view)],
        limitations: inquiry.limitations,
        usage: Usage { total_tokens: 0, cost_usd: Some(0.0), by_model: Vec::new() },
        source: None,
    }
}

fn sample(view: &View, file_name: &str) -> Sample {
    let (program, facts, image) = (view.program(), view.facts(), view.image());
    Sample {
        file_name: file_name.into(),
        sha256: program.sha256().into(),
        size: program.file_size(),
        format: image.format,
        kind: image.kind,
        arch: image.arch,
        base: image.base,
        entry: image.entry,
        main: facts.main(),
        function_count: facts.functions.len(),
        string_count: facts.strings.len(),
        export_count: image.exports.len(),
        libraries: image.libraries.clone(),
    }
}

/// A list filter that matches the whole of `text` and nothing else.
pub fn exactly(text: &str) -> String {
    format!("/^{}$/", regex::escape(text))
}
