//! A report for people. [`outline`] decides what is shown; each format only decides how, and how to
//! keep a sample's text from being anything but text.

mod html;
mod markdown;
mod terminal;

use std::collections::BTreeMap;

pub use html::html;
pub use markdown::markdown;
use program::text::one_line;
pub use terminal::terminal;

use crate::report::{Classification, Finding, FindingKind, Report};

/// Text that is already on one line, with nothing invisible in it.
enum Cell {
    Prose(String),
    Code(String),
}

fn prose(text: impl ToString) -> Cell {
    Cell::Prose(one_line(&text.to_string()).into_owned())
}

fn code(text: impl ToString) -> Cell {
    Cell::Code(one_line(&text.to_string()).into_owned())
}

impl Cell {
    fn text(&self) -> &str {
        let (Self::Prose(text) | Self::Code(text)) = self;
        text
    }
}

struct Table {
    title: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Vec<Cell>>,
}

const EVIDENCE: &str = "Evidence";

fn outline(report: &Report) -> Vec<Table> {
    let findings =
        |kind| report.findings.iter().filter(|finding| finding.kind == kind).map(finding_row).collect();
    let sections = report
        .sections
        .iter()
        .map(|it| vec![code(it.address), prose(it.size), code(&it.permissions), code(&it.name)]);
    let limitations = report.limitations.iter().map(|it| vec![prose(&it.stage), prose(&it.message)]);
    let calls = report
        .calls
        .iter()
        .map(|it| vec![prose(&it.id), code(&it.tool), code(serde_json::Value::from(it.arguments.clone()))]);
    let tables = [
        Table { title: "Identity", columns: &["Property", "Value"], rows: identity(report) },
        Table {
            title: "Notable functions",
            columns: &["Address", "Function", "Why", EVIDENCE],
            rows: findings(FindingKind::NotableFunction),
        },
        Table {
            title: "Notable strings",
            columns: &["Address", "String", "What", EVIDENCE],
            rows: findings(FindingKind::NotableString),
        },
        Table { title: "Imports", columns: &["Library", "Count", "Names"], rows: imports(report) },
        Table {
            title: "Sections",
            columns: &["Address", "Size", "Access", "Name"],
            rows: sections.collect(),
        },
        Table { title: "Limitations", columns: &["Stage", "Message"], rows: limitations.collect() },
        Table { title: EVIDENCE, columns: &["Call", "Tool", "Arguments"], rows: calls.collect() },
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn identity(report: &Report) -> Vec<Vec<Cell>> {
    let sample = &report.sample;
    let verdict = match report.verdict.classification {
        Classification::NothingFound => "Nothing found",
        Classification::Suspicious => "Suspicious",
        Classification::Malicious => "Malicious",
        Classification::Undetermined => "Undetermined",
    };
    let counts = format!(
        "{} functions, {} strings, {} imports, {} exports",
        sample.function_count,
        sample.string_count,
        report.imports.len(),
        sample.export_count
    );
    let rows = [
        (
            "Type",
            Some(prose(format!(
                "{} {} for {}, {} bytes",
                sample.format, sample.kind, sample.arch, sample.size
            ))),
        ),
        ("SHA-256", Some(code(&sample.sha256))),
        ("Base", Some(code(sample.base))),
        ("Entry", sample.entry.map(code)),
        ("Contents", Some(prose(counts))),
        ("Libraries", (!sample.libraries.is_empty()).then(|| code(sample.libraries.join(", ")))),
        ("Verdict", Some(prose(format!("{verdict}. {}", report.verdict.rationale)))),
    ];
    rows.into_iter().filter_map(|(label, value)| Some(vec![prose(label), value?])).collect()
}

fn finding_row(finding: &Finding) -> Vec<Cell> {
    let mut calls: Vec<_> = finding.evidence.iter().map(|evidence| evidence.call.as_str()).collect();
    calls.dedup();
    let address = finding.address.map(|address| address.to_string()).unwrap_or_default();
    vec![code(address), code(&finding.value), prose(&finding.claim), prose(calls.join(", "))]
}

fn imports(report: &Report) -> Vec<Vec<Cell>> {
    let mut by_library = BTreeMap::<_, Vec<&str>>::new();
    for import in &report.imports {
        by_library
            .entry((import.library.is_none(), import.library.as_deref()))
            .or_default()
            .push(&import.name);
    }
    let row = |((_, library), mut names): ((bool, Option<&str>), Vec<&str>)| {
        names.sort_unstable_by_key(|name| (name.starts_with('_'), *name));
        vec![library.map_or_else(|| prose("(any)"), code), prose(names.len()), code(names.join(", "))]
    };
    by_library.into_iter().map(row).collect()
}
