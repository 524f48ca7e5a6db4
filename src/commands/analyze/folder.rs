//! A report's folder. `report.json` is written last, so a folder that has it is finished.

use std::fs;
use std::path::{Path, PathBuf};

use engine::{NewFile, Outputs};
use program::Result;
use triage::{Report, render};

use crate::output;

pub const REPORT: &str = "report.json";
const RENDERINGS: [&str; 3] = ["report.md", "report.html", "report.stix.json"];
const SOURCE: &str = "source.c";

pub fn names(with_source: bool) -> impl Iterator<Item = &'static str> {
    [REPORT].into_iter().chain(RENDERINGS).chain(with_source.then_some(SOURCE))
}

pub fn paths(folder: &Path, with_source: bool) -> impl Iterator<Item = PathBuf> {
    names(with_source).map(|name| folder.join(name))
}

/// With the file's bytes.
fn read(folder: &Path) -> Option<(Report, Vec<u8>)> {
    let path = folder.join(REPORT);
    let bytes = path.is_file().then(|| fs::read(path))?.ok()?;
    Some((triage::review::read(&program::text::decode(&bytes).ok()?).ok()?, bytes))
}

pub fn finished(folder: &Path, with_source: bool) -> Option<Report> {
    read(folder).map(|it| it.0).filter(|_| paths(folder, with_source).all(|it| it.is_file()))
}

pub fn json(report: &Report) -> String {
    output::pretty(report) + "\n"
}

/// Each form but JSON, with its file's name.
pub fn renderings(report: &Report) -> impl Iterator<Item = (&'static str, String)> {
    RENDERINGS.into_iter().zip([
        render::markdown(report),
        render::html(report),
        output::pretty(&render::stix(report)) + "\n",
    ])
}

/// What the renderings in a folder hold if they were made from this report, and not changed since.
pub fn renderings_again(folder: &Path, report: &Report) -> impl Iterator<Item = String> {
    let [.., stix] = RENDERINGS;
    let earlier = std::fs::read(folder.join(stix)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let stix = earlier.and_then(|earlier| render::stix_again(report, &earlier));
    [render::markdown(report), render::html(report)]
        .into_iter()
        .chain(stix.map(|it| output::pretty(&it) + "\n"))
}

/// The report's source, if it has any, goes to a file of its own.
pub fn write(folder: &Path, report: &mut Report, outputs: &Outputs) -> Result<()> {
    let mut files = Vec::new();
    // What an analyst has added cannot be made again.
    let reviewed =
        read(folder).filter(|(old, _)| old.reviews.iter().any(|it| !it.author.starts_with("model:")));
    let kept = reviewed.map(|(_, bytes)| {
        let mut candidates = (1..).map(|number| folder.join(format!("reviewed-{number}.json")));
        let path = candidates.find(|it| it.symlink_metadata().is_err()).unwrap_or_default();
        files.push(NewFile::new(&path, bytes));
        path
    });
    files.extend(report.source.take().map(|text| NewFile::new(folder.join(SOURCE), text)));
    files.extend(
        renderings(report)
            .chain([(REPORT, json(report))])
            .map(|(name, text)| NewFile::new(folder.join(name), text)),
    );
    outputs.write(&files, &[])?;
    if let Some(path) = kept {
        output::remark(&format!("The earlier report had been reviewed, and is now {}", path.display()));
    }
    Ok(())
}
