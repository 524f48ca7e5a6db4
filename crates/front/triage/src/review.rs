//! What an analyst may do to a finished report. Each change is recorded with who made it and why.

use engine::Settings;
use program::{Error, Result};
use serde_json::{Map, Value};
use tools::{Call, Registry, SCHEMA};

use crate::replay::{Materials, Replay};
use crate::report::{
    Action, Classification, Evidence, Finding, FindingKind, Report, Review, Severity, spelling,
};
use crate::{attack, verdict};

pub struct Addition {
    pub kind: FindingKind,
    pub claim: String,
    /// The default is the whole quote.
    pub value: Option<String>,
    pub severity: Severity,
    pub attack: Vec<String>,
    /// The start of a file's SHA-256. The default is the sample.
    pub artifact: Option<String>,
    pub tool: String,
    pub arguments: Map<String, Value>,
    pub quote: String,
}

pub(crate) fn check_schema(schema: u32) -> Result<()> {
    if schema > SCHEMA {
        return Err(Error::invalid(format!(
            "the report has schema {schema}, and this reswarm knows only {SCHEMA}"
        ))
        .hint("upgrade reswarm"));
    }
    Ok(())
}

pub fn read(text: &str) -> Result<Report> {
    let report: Report =
        serde_json::from_str(text).map_err(|error| Error::invalid(format!("it is not a report: {error}")))?;
    check_schema(report.schema).map(|()| report)
}

fn record(report: &mut Report, review: Review) {
    report.reviews.push(review);
    verdict::conclude(report);
}

pub fn reject(report: &mut Report, id: &str, author: &str, reason: &str) -> Result<()> {
    let index = report.findings.iter().position(|it| it.id == id);
    let index = index.ok_or_else(|| {
        Error::not_found(format!("the report has no finding `{id}`")).hint("an id looks like f3")
    })?;
    let withdrawn = Some(report.findings.remove(index));
    record(
        report,
        Review {
            author: author.into(),
            action: Action::Rejected,
            subject: id.into(),
            reason: reason.into(),
            withdrawn,
        },
    );
    Ok(())
}

pub fn overrule(report: &mut Report, classification: Classification, author: &str, reason: &str) {
    let subject = spelling(std::mem::replace(&mut report.verdict.classification, classification));
    (report.verdict.rationale, report.verdict.author) = (reason.into(), Some(author.into()));
    record(
        report,
        Review {
            author: author.into(),
            action: Action::Overruled,
            subject,
            reason: reason.into(),
            withdrawn: None,
        },
    );
}

/// The call is made as `verify` will make it. The quote may be from the result's text or from its JSON.
pub fn add(
    report: &mut Report,
    addition: Addition,
    author: &str,
    (registry, settings, materials): (&Registry, &Settings, &Materials),
) -> Result<()> {
    let Addition { kind, claim, value, severity, attack, artifact, tool, arguments, quote } = addition;
    let value = value.unwrap_or_else(|| quote.clone());
    if let Some(id) = attack.iter().find(|it| !attack::is_id(it)) {
        return Err(Error::invalid(format!("`{id}` is not a technique's id, such as T1055.012")));
    }
    if value.trim().is_empty() || !quote.contains(&value) {
        return Err(Error::invalid("the quote must contain the value"));
    }
    let file = report.files().find(|it| it.sha256.starts_with(artifact.as_deref().unwrap_or_default()));
    let artifact =
        file.ok_or_else(|| Error::not_found("no file of the report has that SHA-256"))?.sha256.clone();
    let replay = Replay::new(registry, settings, (&report.sample.sha256, &report.artifacts), materials)?;
    let tool = registry.find(&tool)?.name.into();
    let mut call = Call {
        id: next('c', report.calls.iter().map(|it| &it.id)),
        tool,
        artifact: artifact.clone(),
        arguments,
        edits: Vec::new(),
        as_text: true,
    };
    call.as_text = tools::quotes(&replay.call(&call)?, &quote);
    if !call.as_text && !tools::quotes(&replay.call(&call)?, &quote) {
        return Err(Error::invalid(format!("the result of `{}` does not contain the quote", call.tool)));
    }
    let id =
        next('f', report.findings.iter().map(|it| &it.id).chain(report.reviews.iter().map(|it| &it.subject)));
    let (evidence, indicator) =
        (vec![Evidence { call: call.id.clone(), quote }], crate::indicators::type_of(kind, &value));
    report.calls.push(call);
    report.findings.push(Finding {
        id: id.clone(),
        kind,
        indicator,
        claim: claim.clone(),
        value,
        artifact,
        severity,
        attack,
        evidence,
        author: Some(author.into()),
        ..Finding::default()
    });
    record(
        report,
        Review { author: author.into(), action: Action::Added, subject: id, reason: claim, withdrawn: None },
    );
    Ok(())
}

fn next<'i>(letter: char, taken: impl Iterator<Item = &'i String>) -> String {
    let last = taken.filter_map(|it| it.strip_prefix(letter)?.parse::<u32>().ok()).max();
    format!("{letter}{}", u64::from(last.unwrap_or(0)) + 1)
}
