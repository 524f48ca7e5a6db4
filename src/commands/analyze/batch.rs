//! The samples of one command, and what becomes of their reports, wherever those are made.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

use engine::View;
use program::Result;
use triage::Report;
use triage::render::{self, Row};

use super::{Arguments, Format, SUMMARY, Sample, attach_source, folder};
use crate::commands::Session;
use crate::output;

pub struct Batch<'b> {
    pub session: &'b Session,
    pub arguments: &'b Arguments,
    pub samples: Vec<Sample>,
    /// The name and the text of each file of rules.
    pub rules: Vec<(String, String)>,
    pub yara: Vec<(String, String)>,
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

    /// `source` is the program to decompile, unless the report has its source already.
    pub fn save(&self, sample: &Sample, report: &mut Report, source: Option<&View>) -> Result<()> {
        match self.folder(sample) {
            Some(folder) => folder::write(&folder, report, source, &self.samples),
            None => attach_source(report, source),
        }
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
            let report = make(index, sample);
            let row = Row::new(&sample.path.to_string_lossy(), report.as_ref());
            let (next, waiting) = &mut *queue.lock().expect("no thread panics while printing");
            waiting.insert(index, report);
            while let Some(report) = waiting.remove(next) {
                self.print(&self.samples[*next], report);
                *next += 1;
            }
            row
        };
        let rows = swarm::side_by_side(&Vec::from_iter(self.samples.iter().enumerate()), threads, work);
        if self.format() == Format::Csv {
            self.session.printer.plain(render::csv(&rows).trim_end());
        }
        let failed = rows.iter().filter(|it| it.verdict == "error").count();
        match &self.arguments.output {
            Some(folder) if self.has_many() => {
                folder::write_file(&folder.join(SUMMARY), render::csv(&rows), &self.samples)?;
                output::remark(&format!(
                    "Wrote {} reports and {SUMMARY} to {}",
                    rows.len() - failed,
                    folder.display()
                ));
            }
            Some(folder) if failed == 0 => {
                let names = folder::OUTPUTS[..4 + usize::from(self.arguments.source)].join(", ");
                output::remark(&format!("Wrote {names} to {}", folder.display()));
            }
            _ => {}
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn print(&self, sample: &Sample, report: Result<Report>) {
        let printer = self.session.printer;
        let report = match report {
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
            Format::Csv => {}
        }
    }
}
