//! One row for each sample of a batch.

use program::Error;
use program::text::one_line;
use serde::Serialize;
use tlsh2::TlshDefault;

use super::defang::Defanger;
use crate::report::{FindingKind, Report, Severity, spelling};

/// A distance between two of TLSH's hashes. Unrelated files are very seldom as near.
const SIMILAR: i32 = 30;

#[derive(Default, Serialize)]
pub struct Row {
    pub file: String,
    sha256: String,
    format: String,
    /// `error` if there is no report.
    pub verdict: String,
    score: Option<u32>,
    /// The verdict's rationale, or the error.
    pub reason: String,
    packer: String,
    rules: String,
    attack: String,
    network_indicators: String,
    host_indicators: String,
    limitations: Option<usize>,
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    /// The stages that did not see everything, so that an empty cell above means little.
    incomplete: String,
    /// Similar files have the same number.
    cluster: Option<usize>,
    #[serde(skip)]
    tlsh: Option<String>,
}

/// A spreadsheet takes a cell that starts with one of these for a formula.
fn inert(text: &str) -> String {
    let text = one_line(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into_owned() }
}

impl Row {
    pub fn new(file: &str, report: Result<&Report, &Error>) -> Self {
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                return Self {
                    file: inert(file),
                    verdict: "error".into(),
                    reason: inert(&error.message),
                    ..Self::default()
                };
            }
        };
        let defanger = Defanger::new(report);
        let list = |mut items: Vec<&str>| {
            items.dedup();
            inert(&defanger.apply(&items.join(" | ")))
        };
        let values = |kind| list(report.of_kind(kind).map(|it| it.value.as_str()).collect());
        Self {
            file: inert(file),
            sha256: inert(&report.sample.sha256),
            format: inert(&report.sample.format),
            verdict: spelling(report.verdict.classification),
            score: Some(report.verdict.score),
            reason: list(vec![&report.verdict.rationale]),
            packer: list(report.files().flat_map(|it| &it.packer).map(|it| it.name.as_str()).collect()),
            rules: list(
                report
                    .findings
                    .iter()
                    .filter(|it| it.severity > Severity::Info)
                    .filter_map(|it| it.rule.as_deref())
                    .collect(),
            ),
            attack: list(report.attack.iter().map(|it| it.id.as_str()).collect()),
            network_indicators: values(FindingKind::NetworkIoc),
            host_indicators: values(FindingKind::HostIoc),
            limitations: Some(report.limitations.len()),
            tokens: Some(report.usage.total_tokens),
            cost_usd: report.usage.cost_usd,
            incomplete: inert(&report.incomplete.join(" | ")),
            cluster: None,
            tlsh: report.sample.tlsh.clone(),
        }
    }
}

/// Numbers the groups of files that are within [`SIMILAR`] of their group's first.
pub fn cluster(rows: &mut [Row]) {
    let mut groups = Vec::<(TlshDefault, Vec<usize>)>::new();
    for (index, hash) in rows
        .iter()
        .enumerate()
        .filter_map(|it| Some((it.0, it.1.tlsh.as_ref()?.parse::<TlshDefault>().ok()?)))
    {
        match groups.iter_mut().find(|it| it.0.diff(&hash, true) <= SIMILAR) {
            Some(group) => group.1.push(index),
            None => groups.push((hash, vec![index])),
        }
    }
    for (number, (_, members)) in (1..).zip(groups.into_iter().filter(|it| it.1.len() > 1)) {
        members.into_iter().for_each(|it| rows[it].cluster = Some(number));
    }
}

/// Every cell is quoted, so that a spreadsheet that splits at semicolons does not start a new one in the middle.
pub fn csv(rows: &[Row]) -> String {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row)).expect("a row is flat");
    String::from_utf8_lossy(&writer.into_inner().expect("writing to memory")).into_owned()
}
