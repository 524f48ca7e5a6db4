//! The samples of one command, and what becomes of their reports, wherever those are made.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use engine::{Engine, Outputs, Subject};
use program::Result;
use triage::Report;
use triage::render::{self, Row};

use super::{Arguments, Format, SUMMARY, Sample, folder};
use crate::commands::Session;
use crate::output;

pub struct Batch<'b> {
    pub session: &'b Session,
    pub arguments: &'b Arguments,
    pub engine: &'b Engine,
    pub samples: Vec<Sample>,
    /// Their paths, with no link in them.
    pub inputs: HashSet<PathBuf>,
    /// The name and the text of each file of rules.
    pub rules: Vec<(String, String)>,
    pub yara: Vec<(String, String)>,
    pub kept: AtomicUsize,
}

impl Batch<'_> {
    pub fn has_many(&self) -> bool {
        self.samples.len() > 1 || self.samples.iter().any(|it| it.is_found)
    }

    fn format(&self) -> Format {
        self.arguments.format.unwrap_or(if self.session.printer.json { Format::Json } else { Format::Text })
    }

    fn folder(&self, sample: &Sample) -> Option<PathBuf> {
        self.arguments
            .output
            .as_ref()
            .map(|it| if self.has_many() { it.join(&sample.name) } else { it.clone() })
    }

    /// The report that its folder has, if that may be resumed from.
    pub fn earlier(&self, sample: &Sample) -> Option<Report> {
        let folder = self.folder(sample).filter(|_| sample.is_found && !self.arguments.fresh)?;
        folder::finished(&folder, self.arguments.source)
    }

    fn outputs(&self, subject: Subject) -> Outputs<'_> {
        self.engine.outputs(subject).forced(self.arguments.force).sparing(&self.inputs)
    }

    /// Fails before any work is done if a file is in the way. A folder whose report will be kept is not written to.
    pub fn check_outputs(&self, will_keep: impl Fn(&Sample, &Report) -> bool + Sync) -> Result<()> {
        let Some(output) = &self.arguments.output else { return Ok(()) };
        let check = |sample: &Sample| {
            let Some(folder) = self.folder(sample).filter(|it| it.exists()) else { return Ok(()) };
            // A sample that cannot be read fails by itself later.
            let Ok(sha256) = self.engine.sha256_of(&sample.path) else { return Ok(()) };
            let checked =
                self.outputs(Subject::File(&sha256)).check(folder::paths(&folder, self.arguments.source));
            let is_kept = || {
                self.earlier(sample).is_some_and(|it| it.sample.sha256 == sha256 && will_keep(sample, &it))
            };
            checked.or_else(|error| if is_kept() { Ok(()) } else { Err(error) })
        };
        swarm::side_by_side(&self.samples, self.engine.settings().jobs, check)
            .into_iter()
            .collect::<Result<()>>()?;
        self.outputs(Subject::Batch).check(self.has_many().then(|| output.join(SUMMARY)))
    }

    pub fn save(&self, sample: &Sample, report: &mut Report) -> Result<()> {
        let outputs = self.outputs(Subject::File(&report.sample.sha256));
        self.folder(sample).map_or(Ok(()), |folder| folder::write(&folder, report, &outputs))
    }

    /// Returns the report as it is, and counts it as one that has not been made again.
    pub fn keep(&self, report: Report) -> Report {
        self.kept.fetch_add(1, Relaxed);
        report
    }

    /// One bad file does not stop the others, but does make the whole run fail.
    pub fn run(
        &self,
        threads: usize,
        make: impl Fn(usize, &Sample) -> Result<Report> + Sync,
    ) -> Result<ExitCode> {
        // Whatever has finished waits here until all before it have been printed.
        let queue = Mutex::new((0, BTreeMap::new()));
        let work = |&(index, sample): &(usize, &Sample)| {
            let draft = |report: &Report| {
                (self.format() == Format::Yara)
                    .then(|| triage::draft::yara(self.engine, &sample.path, report))
            };
            let report = make(index, sample).and_then(|report| Ok((draft(&report).transpose()?, report)));
            let row = Row::new(&sample.path.to_string_lossy(), report.as_ref().map(|it| &it.1));
            let (next, waiting) = &mut *queue.lock().expect("no thread panics while printing");
            waiting.insert(index, report);
            while let Some(report) = waiting.remove(next) {
                self.print(&self.samples[*next], report);
                *next += 1;
            }
            row
        };
        let mut rows = swarm::side_by_side(&Vec::from_iter(self.samples.iter().enumerate()), threads, work);
        render::cluster(&mut rows);
        if self.format() == Format::Csv {
            self.session.printer.plain(render::csv(&rows).trim_end());
        }
        let failed = rows.iter().filter(|it| it.verdict == "error").count();
        match &self.arguments.output {
            Some(folder) if self.has_many() => {
                self.outputs(Subject::Batch).write_one(&folder.join(SUMMARY), render::csv(&rows))?;
                let kept = self.kept.load(Relaxed);
                let others =
                    if kept > 0 { format!(", and kept {kept} that are up to date") } else { String::new() };
                output::remark(&format!(
                    "Wrote {} reports and {SUMMARY} to {}{others}",
                    rows.len() - failed - kept,
                    folder.display()
                ));
            }
            Some(folder) if failed == 0 => {
                let names = Vec::from_iter(folder::names(self.arguments.source)).join(", ");
                output::remark(&format!("Wrote {names} to {}", folder.display()));
            }
            _ => {}
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The report comes with its draft of a YARA rule, if that is the format.
    fn print(&self, sample: &Sample, report: Result<(Option<String>, Report)>) {
        let printer = self.session.printer;
        let (draft, report) = match report {
            Ok(report) => report,
            Err(error) => {
                printer.failure(&error);
                return;
            }
        };
        match self.format() {
            Format::Text if sample.is_found => {
                let row = Row::new(&sample.path.to_string_lossy(), Ok(&report));
                let reason = if report.verdict.classification == triage::Classification::NothingFound {
                    ""
                } else {
                    &row.reason
                };
                printer.plain(format!("{:13}  {}  {reason}", row.verdict, row.file).trim_end());
            }
            Format::Text => {
                printer.text(&render::terminal(&report));
                printer.text(report.source.as_deref().unwrap_or_default());
            }
            Format::Json => printer.value(&report),
            Format::Markdown => printer.plain(&render::markdown(&report)),
            Format::Html => printer.plain(&render::html(&report)),
            Format::Stix => printer.value(&render::stix(&report)),
            Format::Misp => printer.value(&render::misp(&report)),
            Format::Yara => printer.plain(&draft.unwrap_or_default()),
            Format::Csv => {}
        }
    }
}
