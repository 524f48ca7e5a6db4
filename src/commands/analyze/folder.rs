//! A report's folder. `report.json` is written last, so a folder that has it is finished.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use engine::View;
use program::{Error, ErrorCode, Result};
use triage::{Report, render};

use super::samples::Sample;
use crate::output;

pub const OUTPUTS: [&str; 5] = ["report.json", "report.md", "report.html", "report.stix.json", "source.c"];

fn unwritable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot write to {}: {error}", path.display()))
}

fn check_is_no_input(path: &Path, inputs: &[Sample]) -> Result<()> {
    let input =
        path.canonicalize().ok().and_then(|real| inputs.iter().find(|it| it.real.as_ref() == Some(&real)));
    input.map_or(Ok(()), |it| {
        Err(unwritable(path, format!("that would overwrite the input {}", it.path.display())))
    })
}

/// The file appears whole or not at all.
pub fn write_file(path: &Path, text: String, inputs: &[Sample]) -> Result<()> {
    check_is_no_input(path, inputs)?;
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| unwritable(path, error))
}

fn read(folder: &Path) -> Option<Report> {
    triage::review::read(&program::text::decode(&fs::read(folder.join(OUTPUTS[0])).ok()?).ok()?).ok()
}

pub fn finished(folder: &Path, with_source: bool) -> Option<Report> {
    read(folder)
        .filter(|_| OUTPUTS[..4 + usize::from(with_source)].iter().all(|it| folder.join(it).is_file()))
}

/// Each form but JSON, with its file's name.
pub fn renderings(report: &Report) -> [(&'static str, String); 3] {
    [
        (OUTPUTS[1], render::markdown(report)),
        (OUTPUTS[2], render::html(report)),
        (OUTPUTS[3], output::pretty(&render::stix(report)) + "\n"),
    ]
}

pub fn write(folder: &Path, report: &mut Report, source: Option<&View>, inputs: &[Sample]) -> Result<()> {
    OUTPUTS.iter().try_for_each(|name| check_is_no_input(&folder.join(name), inputs))?;
    let failed = |error| unwritable(folder, error);
    fs::create_dir_all(folder).map_err(failed)?;
    // What an analyst has added cannot be made again.
    if read(folder).is_some_and(|old| old.reviews.iter().any(|it| !it.author.starts_with("model:"))) {
        let kept = (1..)
            .map(|number| folder.join(format!("reviewed-{number}.json")))
            .find(|it| !it.exists())
            .unwrap_or_default();
        fs::rename(folder.join(OUTPUTS[0]), &kept).map_err(failed)?;
        output::remark(&format!("The earlier report had been reviewed, and is now {}", kept.display()));
    }
    if let Some(view) = source {
        File::create(folder.join(OUTPUTS[4]))
            .and_then(|file| super::write_source(view, &mut BufWriter::new(file), report))
            .map_err(failed)?;
    }
    if let Some(text) = report.source.take() {
        write_file(&folder.join(OUTPUTS[4]), text, inputs)?;
    }
    let files = renderings(report).into_iter().chain([(OUTPUTS[0], output::pretty(report) + "\n")]);
    files.into_iter().try_for_each(|(name, text)| write_file(&folder.join(name), text, inputs))
}
