//! Measures what `document` gives against a program's own symbols and debug information.

mod names;
mod types;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use engine::View;
use program::{Address, Error, ErrorCode, Result};
use serde::Serialize;

use crate::Run;
use crate::document::{self, Documented};

const STRIPPERS: &[&str] = &["llvm-strip", "llvm-strip-19", "strip"];

#[derive(Serialize)]
pub struct Evaluation {
    /// The functions of the run whose names stripping took away.
    scored_count: usize,
    /// Over the words of all names. A function that got no name has missed all of its own.
    precision: f64,
    recall: f64,
    f1: f64,
    exact_count: usize,
    /// Null if the program has no debug information.
    types: Option<types::Typing>,
    names: Vec<Naming>,
    #[serde(flatten)]
    pub run: Documented,
}

#[derive(Serialize)]
struct Naming {
    address: Address,
    symbol: String,
    given: Option<String>,
}

/// Writes a stripped copy into `scratch`, under a name that tells nothing. The stripper parses the file,
/// so it runs confined.
pub fn strip(original: &View, scratch: &Path) -> Result<PathBuf> {
    let failed = |why: String| {
        Error::new(ErrorCode::UnsupportedFile, format!("cannot strip it: {why}"))
            .hint("give a stripped copy with --stripped")
    };
    let stripper = sandbox::find_program(STRIPPERS)
        .ok_or_else(|| failed("neither llvm-strip nor strip is installed".into()))?;
    let jail = sandbox::Jail::new()
        .map_err(|error| failed(error.to_string()))?
        .readable(original.program().patched_sample()?, "/sample");
    let output =
        jail.command(&stripper, scratch).args(["-o", "program", "/sample"]).stdin(Stdio::null()).output();
    let (output, path) = (output.map_err(|error| failed(error.to_string()))?, scratch.join("program"));
    let is_made = output.status.success() && path.symlink_metadata().is_ok_and(|it| it.is_file());
    if is_made { Ok(path) } else { Err(failed(String::from_utf8_lossy(&output.stderr).trim().into())) }
}

/// The functions that only `original` has names for, with those. It fails if there are none.
pub fn hidden_names(original: &View, stripped: &View) -> Result<Vec<(Address, String)>> {
    let unnamed = stripped
        .facts()
        .functions
        .iter()
        .filter(|it| it.kind == program::FunctionKind::Code && stripped.own_name(it.entry).is_none());
    let symbols = unnamed.filter_map(|it| Some((it.entry, original.own_name(it.entry)?.to_owned())));
    let names = Vec::from_iter(symbols.filter(|(_, name)| !name.ends_with("cold")));
    let nothing = || {
        Error::invalid("stripping takes no function's name away, so there is nothing to score")
            .hint("give a program that has its symbols")
    };
    if names.is_empty() { Err(nothing()) } else { Ok(names) }
}

fn share(count: usize, total: usize) -> f64 {
    count as f64 / total.max(1) as f64
}

pub fn evaluate(run: &Run, original: &View, hidden: Vec<(Address, String)>) -> Result<Evaluation> {
    let (documented, planned) = (document::document(run)?, BTreeSet::from_iter(document::functions(run)?));
    let (view, mut names) = (run.shared.view()?, Vec::new());
    let (mut shared, mut given_count, mut wanted_count, mut exact_count) = (0, 0, 0, 0);
    let all_names = hidden
        .iter()
        .flat_map(|(address, symbol)| view.given_name(*address).into_iter().chain([symbol.as_str()]));
    let all_words = Vec::from_iter(all_names.flat_map(names::words));
    let vocabulary = BTreeSet::from_iter(all_words.iter().map(String::as_str));
    for (address, symbol) in hidden.into_iter().filter(|it| planned.contains(&it.0)) {
        let given = view.given_name(address).map(String::from);
        let (ours, theirs) = (names::words(given.as_deref().unwrap_or_default()), names::words(&symbol));
        let (ours, theirs) =
            (names::comparable(&ours, &theirs, &vocabulary), names::comparable(&theirs, &ours, &vocabulary));
        shared += ours.intersection(&theirs).count();
        (given_count, wanted_count) = (given_count + ours.len(), wanted_count + theirs.len());
        exact_count += usize::from(ours == theirs);
        names.push(Naming { address, symbol, given });
    }
    Ok(Evaluation {
        scored_count: names.len(),
        precision: share(shared, given_count),
        recall: share(shared, wanted_count),
        f1: share(2 * shared, given_count + wanted_count),
        exact_count,
        types: types::measure(original, &view, &Vec::from_iter(names.iter().map(|it| it.address)))?,
        names,
        run: documented,
    })
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scored_count, precision, recall, f1, exact_count, .. } = self;
        writeln!(
            f,
            "token F1 {f1:.3} (precision {precision:.3}, recall {recall:.3}) over {scored_count} names, of which {exact_count} are exact"
        )?;
        self.types.iter().try_for_each(|it| it.fmt(f))?;
        self.run.fmt(f)
    }
}
