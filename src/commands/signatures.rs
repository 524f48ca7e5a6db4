//! `reswarm signatures`.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use engine::{Engine, SignatureSet, Subject};
use program::{Error, ErrorCode, Result};

use super::Session;
use crate::output;

/// The wheel that has FLARE's FLIRT files for Microsoft's runtime, ATL, MFC and common libraries.
const FLARE_PACKAGE: &str = "flare-floss==3.2.0";
const FLARE_SHA256: &str = "6115f3a9fbf05c9825edb90a41fa41320c8518cecd19b45069c981b2ee6ea534";

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  reswarm signatures make libssl.a libcrypto.a --name OpenSSL -o openssl.sig
  reswarm functions ./server --signatures openssl.sig      for one program
  reswarm signatures install openssl.sig                   for all that are opened from now on
  reswarm signatures install                               FLARE's, for programs built with Visual Studio")]
pub enum Arguments {
    /// List the sets that are built in or installed
    List,
    /// Make a set from static libraries, or from programs that have their names
    Make(Make),
    /// Install files of signatures, ours or FLIRT's. Without any, fetch FLARE's with pip
    Install {
        /// .sig files, or the wheel of FLOSS 3.2.0
        files: Vec<PathBuf>,
        /// Replace installed files that have been changed since
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Make {
    /// Any number of builds of the library, for any processors
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The library's name, if not that of the file
    #[arg(long)]
    name: Option<String>,
    /// Leave out the functions whose names match
    #[arg(long, value_name = "REGEX")]
    except: Option<regex::Regex>,
    /// Replace a file that reswarm has not written
    #[arg(long)]
    force: bool,
}

pub fn run(session: &Session, arguments: &Arguments) -> Result<ExitCode> {
    let engine = session.engine()?;
    let sets = match arguments {
        Arguments::List => engine.signature_sets()?,
        Arguments::Make(arguments) => {
            output::while_waiting("reading the files".into(), || make(&engine, arguments))?
        }
        Arguments::Install { files, force } => {
            let files = output::while_waiting("fetching signatures".into(), || to_install(&engine, files))?;
            let sets = engine.install_signatures(files, *force)?;
            output::remark("programs that were opened before get them with --signatures");
            sets
        }
    };
    if session.printer.json {
        session.printer.value(&serde_json::json!({ "items": sets }));
    } else {
        session.printer.plain(String::from_iter(sets.iter().map(line)).trim_end());
    }
    Ok(ExitCode::SUCCESS)
}

fn line(set: &SignatureSet) -> String {
    let SignatureSet { library, processor, system, functions, file } = set;
    let kind = match (processor, system, functions) {
        (Some(processor), Some(system), Some(count)) => {
            format!("{processor:<10} {system:<8} {count:>6} functions")
        }
        _ => "FLIRT".into(),
    };
    let place = file.as_ref().map_or("built in".into(), |it| it.to_string_lossy());
    format!("{}\n", program::text::one_line(&format!("{library:<10} {kind}  {place}")))
}

fn make(engine: &Engine, Make { files, output, name, except, force }: &Make) -> Result<Vec<SignatureSet>> {
    let inputs = files.iter().filter_map(|it| it.canonicalize().ok()).collect();
    let outputs = engine.outputs(Subject::Batch).forced(*force).sparing(&inputs);
    outputs.check([output])?;
    let name = name.as_deref().map_or(output.file_stem().unwrap_or_default().to_string_lossy(), Into::into);
    let bytes = engine
        .make_signatures(&name, files, |it| except.as_ref().is_none_or(|except| !except.is_match(it)))?;
    let sets = SignatureSet::all_in(output, &bytes)?;
    outputs.write_one(output, bytes).map(|()| sets)
}

/// Each file's name and bytes.
fn to_install(engine: &Engine, files: &[PathBuf]) -> Result<Vec<(String, Vec<u8>)>> {
    let unreadable =
        |path: &Path, error| Error::not_found(format!("cannot read it: {error}")).about(path.display());
    let read = |path: &Path| std::fs::read(path).map_err(|error| unreadable(path, error));
    if files.is_empty() {
        let folder = tempfile::tempdir().map_err(|error| unreadable(Path::new("a scratch folder"), error))?;
        return to_install(engine, &[download(folder.path())?]);
    }
    let mut all = Vec::new();
    for path in files {
        if path.extension().is_none_or(|it| it != "whl") {
            all.push((path.to_string_lossy().into_owned(), read(path)?));
            continue;
        }
        if engine.sha256_of(path)? != FLARE_SHA256 {
            let message = format!("it is not the wheel of {FLARE_PACKAGE}, whose SHA-256 is {FLARE_SHA256}");
            return Err(Error::new(ErrorCode::UnsupportedFile, message)
                .about(path.file_name().unwrap_or_default().display()));
        }
        let (scratch, _store) = Engine::disposable(engine.settings())?;
        let wheel = scratch.file(path)?;
        for member in scratch.makeup(&wheel)?.parts.into_iter().filter(|it| it.name.ends_with(".sig")) {
            let bytes = read(scratch.extract(&wheel, member.part, &member.name, u64::MAX)?.path())?;
            all.push((member.name, bytes));
        }
    }
    Ok(all)
}

/// pip knows the user's index and proxy. It only downloads, so nothing of the package is run.
fn download(folder: &Path) -> Result<PathBuf> {
    let options = [
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
        "--python-version=3.12",
        "--dest",
    ];
    let ran =
        Command::new("python3").args(options).arg(folder).arg(FLARE_PACKAGE).stdin(Stdio::null()).output();
    let why = match ran {
        Ok(output) if output.status.success() => match super::files_under(folder, None)?.pop() {
            Some(wheel) => return Ok(wheel),
            None => "it left no file".into(),
        },
        Ok(output) => {
            String::from_utf8_lossy(&output.stderr).lines().next_back().unwrap_or_default().to_owned()
        }
        Err(error) => format!("cannot run python3: {error}"),
    };
    Err(Error::not_found(format!("pip could not fetch {FLARE_PACKAGE}: {why}"))
        .hint("download its wheel yourself, and give its path"))
}
