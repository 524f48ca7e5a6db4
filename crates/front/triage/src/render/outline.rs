//! What a report shows to a person, and in which order.

use std::collections::BTreeMap;

use program::text::{count, one_line, shorten};

use super::defang::Defanger;
use super::flow::{Node, flow};
use crate::pipeline::{BEHAVIOUR, INDICATORS};
use crate::report::{Finding, FindingKind, Report, Sample, Severity, spelling};
use crate::verdict::{MALICIOUS, SUSPICIOUS, file_type};

const MAX_QUOTE: usize = 300;
const MAX_SHOWN_QUOTES: usize = 3;
/// What of a file's build is shown with the verdict.
const HEADLINES: [&str; 2] = ["Compiled", "Version"];

/// Its text is already on one line and defanged, with nothing invisible in it.
pub enum Cell {
    Prose(String),
    Code(String),
    Severity(Severity),
    /// The id of each call, with what is quoted from it.
    Evidence(Vec<(String, String)>),
}

impl Cell {
    pub fn text(&self) -> String {
        match self {
            Self::Prose(text) | Self::Code(text) => text.clone(),
            Self::Severity(severity) => spelling(severity),
            Self::Evidence(all) => {
                let mut calls = Vec::from_iter(all.iter().map(|it| it.0.as_str()));
                calls.dedup();
                calls.join(", ")
            }
        }
    }
}

#[derive(Default)]
pub struct Part {
    pub title: &'static str,
    /// Stands before the table, or in its place.
    pub note: Option<String>,
    pub flow: Vec<Node>,
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
    /// It is for looking things up, not for reading through.
    pub is_appendix: bool,
}

pub struct Outline {
    pub name: String,
    pub rationale: String,
    pub summary: String,
    pub parts: Vec<Part>,
}

pub const EVIDENCE: &str = "Evidence";
pub const REASONS: &str = "Reasons";

struct Writer<'r> {
    report: &'r Report,
    defanger: Defanger<'r>,
}

pub fn outline(report: &Report) -> Outline {
    let writer = Writer { report, defanger: Defanger::new(report) };
    let overruled = report.verdict.author.as_ref().map(|it| format!("Set by {it}: ")).unwrap_or_default();
    let mut parts = Vec::from_iter(
        writer
            .decision()
            .into_iter()
            .chain(writer.judgement())
            .chain(writer.record())
            .chain(writer.appendices()),
    );
    parts.retain(|it| it.note.is_some() || !it.rows.is_empty());
    Outline {
        name: writer.show(&report.sample.file_name),
        rationale: writer.show(&(overruled + &report.verdict.rationale)),
        summary: writer.show(&report.summary),
        parts,
    }
}

fn part(
    title: &'static str,
    columns: &'static [&'static str],
    rows: impl Iterator<Item = Vec<Cell>>,
) -> Part {
    Part { title, columns, rows: rows.collect(), ..Part::default() }
}

impl Writer<'_> {
    fn show(&self, text: &str) -> String {
        one_line(&self.defanger.apply(text)).into_owned()
    }

    fn prose(&self, text: impl ToString) -> Cell {
        Cell::Prose(self.show(&text.to_string()))
    }

    fn code(&self, text: impl ToString) -> Cell {
        Cell::Code(self.show(&text.to_string()))
    }

    fn evidence(&self, finding: &Finding) -> Cell {
        Cell::Evidence(
            finding
                .evidence
                .iter()
                .map(|it| (self.show(&it.call), self.show(&shorten(&it.quote, MAX_QUOTE))))
                .collect(),
        )
    }

    /// With whatever a reader must know to weigh it.
    fn claim(&self, finding: &Finding) -> Cell {
        let is_weakened = finding.severity > Severity::Info && finding.confidence == crate::Confidence::Low;
        let file = self
            .report
            .recovered
            .iter()
            .find(|it| it.sha256 == finding.artifact)
            .filter(|_| self.report.recovered.len() > 1);
        let notes = [
            file.map(|it| format!("in {}", it.file_name)),
            finding.author.as_ref().map(|it| format!("by {it}")),
            is_weakened.then(|| "low confidence".into()),
        ];
        let notes = Vec::from_iter(notes.into_iter().flatten()).join("; ");
        self.prose(if notes.is_empty() {
            finding.claim.clone()
        } else {
            format!("{} ({notes})", finding.claim)
        })
    }

    fn place(&self, finding: &Finding) -> Cell {
        // Where a rule needs no code, its value is an entry of the manifest, with any details after a colon.
        let is_declared = finding.kind == FindingKind::Behavior && finding.rule.is_some();
        let declared = finding.value.split(": ").next().filter(|_| is_declared).map(String::from);
        self.code(
            finding
                .function
                .clone()
                .or(declared)
                .or(finding.address.map(|it| it.to_string()))
                .unwrap_or_default(),
        )
    }

    /// "None found" is said only if all was looked at.
    fn covered(&self, stage: &str, part: Part) -> Part {
        let note = match (part.rows.is_empty(), self.report.incomplete.iter().any(|it| it == stage)) {
            (true, false) => Some("None found."),
            (true, true) => Some("Not determined: see the limitations."),
            (false, true) => Some("There may be more: see the limitations."),
            (false, false) => None,
        };
        Part { note: note.map(Into::into), ..part }
    }

    /// What a ticket is closed on.
    fn decision(&self) -> [Part; 2] {
        let (report, sample) = (self.report, &self.report.sample);
        let signer = |it: &program::makeup::Signer| {
            format!(
                "{} (the signature {} the file)",
                it.subject,
                if it.matches_file { "fits" } else { "does not fit" }
            )
        };
        let signer = sample.signers.first().map(signer).or((sample.format == "pe").then(|| "none".into()));
        let score =
            format!("{} (suspicious from {SUSPICIOUS}, malicious from {MALICIOUS})", report.verdict.score);
        let build = sample.build.rows().into_iter().filter(|it| HEADLINES.contains(&it.0));
        let rows = [("Score", self.prose(score)), ("SHA-256", self.code(&sample.sha256))].into_iter();
        let rows = rows.chain(
            signer.map(|it| ("Signer", it)).into_iter().chain(build).map(|it| (it.0, self.prose(it.1))),
        );
        let reasons =
            report.verdict.reasons.iter().filter_map(|id| report.findings.iter().find(|it| it.id == *id));
        let reason = |it: &Finding| {
            let mut quotes = Vec::from_iter(
                it.evidence.iter().map(|it| shorten(&it.quote, MAX_QUOTE)).take(MAX_SHOWN_QUOTES),
            );
            quotes.dedup();
            vec![
                self.prose(&it.id),
                Cell::Severity(it.severity),
                self.claim(it),
                self.code(quotes.join("; ")),
            ]
        };
        [
            part(
                "At a glance",
                &["Property", "Value"],
                rows.map(|(label, value)| vec![self.prose(label), value]),
            ),
            part(REASONS, &["Id", "Severity", "Reason", "What shows it"], reasons.map(reason)),
        ]
    }

    fn judgement(&self) -> [Part; 7] {
        let (report, id) = (self.report, |it: &Finding| self.prose(&it.id));
        let graded = |it: &Finding| {
            vec![id(it), Cell::Severity(it.severity), self.claim(it), self.place(it), self.evidence(it)]
        };
        let columns = &["Id", "Severity", "Finding", "Where", EVIDENCE];
        let is_signal = |it: &&Finding| {
            [FindingKind::Metadata, FindingKind::Yara, FindingKind::PromptInjection].contains(&it.kind)
        };
        // A rule has one row for each file, with all its places.
        let all = Vec::from_iter(report.of_kind(FindingKind::Behavior));
        let is_alike = |a: &&Finding, b: &&Finding| {
            a.rule.is_some() && (&a.rule, &a.artifact, a.confidence) == (&b.rule, &b.artifact, b.confidence)
        };
        let together = |group: &[&Finding]| {
            let listed = |cell: &dyn Fn(&Finding) -> Cell| {
                let mut texts = Vec::from_iter(group.iter().map(|it| cell(it).text()));
                texts.dedup();
                texts.join(", ")
            };
            let evidence = Finding {
                evidence: group.iter().flat_map(|it| it.evidence.clone()).collect(),
                ..Finding::default()
            };
            let (first, places) = (group[0], Cell::Code(listed(&|it| self.place(it))));
            vec![
                Cell::Prose(listed(&id)),
                Cell::Severity(first.severity),
                self.claim(first),
                places,
                self.evidence(&evidence),
            ]
        };
        let behaviour = Part {
            flow: flow(report, |it| self.show(it)),
            ..part("Behaviour", columns, all.chunk_by(is_alike).map(together))
        };
        let listed = |title, kind| {
            part(
                title,
                &["Id", "Value", "What", EVIDENCE],
                report
                    .of_kind(kind)
                    .map(|it| vec![id(it), self.code(&it.value), self.claim(it), self.evidence(it)]),
            )
        };
        let hidden = report
            .of_kind(FindingKind::HiddenString)
            .map(|it| vec![id(it), self.code(&it.value), self.claim(it), self.place(it), self.evidence(it)]);
        let techniques = report.attack.iter().map(|it| {
            let [tactic, name] =
                [&it.tactic, &it.name].map(|it| self.prose(it.as_deref().unwrap_or_default()));
            vec![tactic, self.code(&it.id), name, self.prose(it.findings.join(", "))]
        });
        let capabilities = report.of_kind(FindingKind::Capability).map(|it| {
            vec![
                id(it),
                self.claim(it),
                self.place(it),
                self.code([&it.attack[..], &it.mbc].concat().join(" ")),
                self.evidence(it),
            ]
        });
        [
            part("About the file", columns, report.findings.iter().filter(is_signal).map(graded)),
            self.covered(BEHAVIOUR, behaviour),
            self.covered(INDICATORS, listed("Network indicators", FindingKind::NetworkIoc)),
            self.covered(INDICATORS, listed("Host indicators", FindingKind::HostIoc)),
            part("Hidden strings", &["Id", "String", "How", "Where", EVIDENCE], hidden),
            self.covered(BEHAVIOUR, part("ATT&CK", &["Tactic", "Technique", "Name", "Findings"], techniques)),
            part("Capabilities", &["Id", "Capability", "Where", "ATT&CK and MBC", EVIDENCE], capabilities),
        ]
    }

    fn record(&self) -> [Part; 5] {
        let report = self.report;
        let files = report.recovered.iter().map(|it| {
            vec![
                self.code(&it.file_name),
                self.prose(format!("{}, {} bytes", file_type(it), it.size)),
                self.code(&it.sha256),
            ]
        });
        let reviews = report.reviews.iter().map(|it| {
            let subject = it
                .withdrawn
                .as_ref()
                .map_or(it.subject.clone(), |finding| format!("{} ({})", it.subject, finding.claim));
            vec![
                self.code(&it.author),
                self.prose(format!("{} {subject}", spelling(it.action))),
                self.prose(&it.reason),
            ]
        });
        let limitations =
            report.limitations.iter().map(|it| vec![self.prose(&it.stage), self.prose(&it.message)]);
        let usage = if report.usage.turns == 0 {
            "No model was asked.".into()
        } else {
            format!("Models: {}.", report.usage.brief())
        };
        let checked = format!(
            "{} passed validation, and {} did not. {usage}",
            count(report.validation.accepted, "finding"),
            report.validation.rejected
        );
        [
            part("Identity", &["Property", "Value"], self.identity(&report.sample)),
            part("Recovered files", &["Name", "Type", "SHA-256"], files),
            part("Reviews", &["Who", "What", "Why"], reviews),
            part("Limitations", &["Stage", "Message"], limitations),
            Part { title: "Validation and cost", note: Some(checked), ..Part::default() },
        ]
    }

    fn identity(&self, sample: &Sample) -> impl Iterator<Item = Vec<Cell>> {
        let counts = format!(
            "{} functions, {} strings, {} imports, {} exports",
            sample.function_count,
            sample.string_count,
            self.report.imports.len(),
            sample.export_count
        );
        let rows = [
            (
                "Type",
                Some(self.prose(format!(
                    "{}, {} bytes, entropy {}",
                    file_type(sample),
                    sample.size,
                    sample.entropy
                ))),
            ),
            ("MD5", Some(self.code(&sample.md5))),
            ("Imphash", sample.imphash.as_ref().map(|it| self.code(it))),
            ("TLSH", sample.tlsh.as_ref().map(|it| self.code(it))),
            ("ssdeep", Some(self.code(&sample.ssdeep))),
            ("Compiler", sample.compiler.as_ref().map(|it| self.prose(it))),
            ("Packer", sample.packer.as_ref().map(|it| self.prose(format!("{}: {}", it.name, it.reason)))),
            ("Installer", sample.installer.as_ref().map(|it| self.prose(it))),
            (
                "Overlay",
                sample.overlay.map(|it| self.prose(format!("{} bytes at file:{}", it.size, it.offset))),
            ),
            ("Base", sample.base.map(|it| self.code(it))),
            ("Entry", sample.entry.map(|it| self.code(it))),
            ("Contents", sample.arch.map(|_| self.prose(counts))),
            ("Libraries", (!sample.libraries.is_empty()).then(|| self.code(sample.libraries.join(", ")))),
        ];
        let build = sample.build.rows().into_iter().filter(|it| !HEADLINES.contains(&it.0));
        let rows = rows.into_iter().chain(build.map(|(label, text)| (label, Some(self.prose(text)))));
        rows.filter_map(|(label, value)| Some(vec![self.prose(label), value?]))
    }

    fn appendices(&self) -> [Part; 5] {
        let report = self.report;
        let notable = |kind| {
            let address = |it: &Finding| self.code(it.address.map(|it| it.to_string()).unwrap_or_default());
            report
                .of_kind(kind)
                .map(move |it| vec![address(it), self.code(&it.value), self.claim(it), self.evidence(it)])
        };
        let mut libraries = BTreeMap::<_, Vec<&str>>::new();
        report.imports.iter().for_each(|it| {
            libraries.entry((it.library.is_none(), it.library.as_deref())).or_default().push(&it.name)
        });
        let imports = libraries.into_iter().map(|((_, library), mut names)| {
            names.sort_unstable_by_key(|name| (name.starts_with('_'), *name));
            vec![
                library.map_or_else(|| self.prose("(any)"), |it| self.code(it)),
                self.prose(names.len()),
                self.code(names.join(", ")),
            ]
        });
        let sections = report.sections.iter().map(|it| {
            let entropy = self.prose(it.entropy.map(|it| format!("{it:.2}")).unwrap_or_default());
            vec![
                self.code(it.address),
                self.prose(it.size),
                self.code(&it.permissions),
                entropy,
                self.code(&it.name),
            ]
        });
        let calls = report.calls.iter().map(|it| {
            let arguments = self.code(serde_json::Value::from(it.arguments.clone()));
            vec![self.prose(&it.id), self.code(shorten(&it.artifact, 12)), self.code(&it.tool), arguments]
        });
        [
            part(
                "Notable functions",
                &["Address", "Function", "Why", EVIDENCE],
                notable(FindingKind::NotableFunction),
            ),
            part(
                "Notable strings",
                &["Address", "String", "What", EVIDENCE],
                notable(FindingKind::NotableString),
            ),
            part("Imports", &["Library", "Count", "Names"], imports),
            part("Sections", &["Address", "Size", "Access", "Entropy", "Name"], sections),
            part(EVIDENCE, &["Call", "File", "Tool", "Arguments"], calls),
        ]
        .map(|it| Part { is_appendix: true, ..it })
    }
}
