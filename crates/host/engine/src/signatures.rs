//! Sets of signatures: making them, and those that are built in or installed in the store.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use program::{Arch, Error, ErrorCode, Format, Result, Role};
use serde::Serialize;
use signatures::{Maker, Set};
use worker::{Outline, Side, query};

use crate::companions::{find_debug_file, signature_files, starts_with_one_of};
use crate::opened::QUICK;
use crate::{Engine, NewFile, Subject};

const FLIRT_MAGIC: &[u8] = b"IDASGN";
pub const MAGICS: &[&[u8]] = &[signatures::MAGIC, FLIRT_MAGIC];
/// In the store's folder.
const FOLDER: &str = "signatures";

#[derive(Serialize)]
pub struct SignatureSet {
    pub library: String,
    /// These three are not known of a FLIRT file.
    pub processor: Option<String>,
    pub system: Option<String>,
    pub functions: Option<u32>,
    /// `None` if it is built in.
    pub file: Option<PathBuf>,
}

impl SignatureSet {
    fn of(set: Set, file: Option<&Path>) -> Self {
        Self {
            library: set.library,
            processor: Some(set.target.processor),
            system: Some(set.target.system),
            functions: Some(set.functions),
            file: file.map(Into::into),
        }
    }

    /// Those in a file of either kind.
    pub fn all_in(path: &Path, bytes: &[u8]) -> Result<Vec<Self>> {
        if bytes.starts_with(FLIRT_MAGIC) {
            let library = path.file_stem().unwrap_or_default().to_string_lossy().into();
            return Ok(vec![Self {
                library,
                processor: None,
                system: None,
                functions: None,
                file: Some(path.into()),
            }]);
        }
        if !bytes.starts_with(signatures::MAGIC) {
            return Err(Error::new(ErrorCode::UnsupportedFile, "not a signature file").about(path.display()));
        }
        let sets = signatures::read(bytes).map_err(|error| error.about(path.display()))?;
        Ok(sets.into_iter().map(|it| Self::of(it, Some(path))).collect())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Error::not_found(format!("cannot read it: {error}")).about(path.display()))
}

/// A FLIRT file is for one family of processors, which its header numbers.
fn is_flirt_for(path: &Path, outline: &Outline) -> bool {
    const PROCESSORS: &[(u8, &[Arch])] = &[
        (0, &[Arch::X86, Arch::X86_64]),
        (12, &[Arch::Mips, Arch::Mipsel, Arch::Mips64, Arch::Mips64el]),
        (13, &[Arch::Arm, Arch::AArch64]),
        (15, &[Arch::PowerPc, Arch::PowerPc64, Arch::PowerPc64le]),
        (23, &[Arch::Sparc, Arch::Sparc64]),
    ];
    /// The bit for each kind of file that it can be meant for.
    const FORMATS: &[(u32, Format)] = &[(0x800, Format::Pe), (0x4000, Format::Elf)];
    let mut header = [0; 12];
    let is_read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    let [.., processor, a, b, c, d] = header;
    let is_other_format =
        |it: &(u32, Format)| it.1 == outline.format && u32::from_le_bytes([a, b, c, d]) & it.0 == 0;
    is_read
        && PROCESSORS.iter().any(|it| it.0 == processor && it.1.contains(&outline.arch))
        && !FORMATS.iter().any(is_other_format)
}

impl Engine {
    /// The bytes of a file of signatures for the functions that these programs and archives name.
    pub fn make_signatures(
        &self,
        library: &str,
        files: &[PathBuf],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<u8>> {
        let mut maker = Maker::default();
        for path in files {
            let about = |error: Error| error.about(path.display());
            let sample = self.take_in(path)?;
            let outline = self.outline_of(sample.path());
            let debug = outline.and_then(|it| find_debug_file(path, it.format, it.debug_link.as_ref()?));
            let debug = debug.map(|it| read(&it)).transpose()?;
            let side =
                debug.as_deref().map(|bytes| Side { role: Role::Debug, name: "its debug file", bytes });
            // A decoder is set up for each member of an archive.
            let deadline =
                QUICK + Duration::from_secs(sample.path().metadata().map_or(0, |it| it.len() >> 13));
            let mut worker = self.settings().launcher.start(sample.path(), self.settings().jobs)?;
            let parts = worker.ask(&query::Sample(side), deadline).map_err(about)?;
            if parts.iter().all(|it| it.1.is_empty()) {
                let error = Error::new(ErrorCode::UnsupportedFile, "none of its functions has a name");
                return Err(about(
                    error.hint("give a file that is not stripped, or put its debug file beside it"),
                ));
            }
            for (target, mut functions) in parts {
                functions.retain(|it| is_wanted(&it.name));
                maker.add(target, functions);
            }
        }
        if maker.is_empty() {
            return Err(Error::invalid("every function was left out"));
        }
        Ok(maker.finish(library))
    }

    /// Sorted.
    pub(crate) fn installed_signatures(&self) -> Vec<PathBuf> {
        let folder = self.shared.store.folder().join(FOLDER);
        let mut files =
            if folder.is_dir() { signature_files(&folder).unwrap_or_default() } else { Vec::new() };
        files.sort();
        files
    }

    pub(crate) fn installed_signatures_for(&self, outline: &Outline) -> Vec<PathBuf> {
        let is_native = !outline.arch.is_managed();
        let fits = |path: &PathBuf| !starts_with_one_of(path, &[FLIRT_MAGIC]) || is_flirt_for(path, outline);
        self.installed_signatures().into_iter().filter(|it| is_native && fits(it)).collect()
    }

    pub fn signature_sets(&self) -> Result<Vec<SignatureSet>> {
        let mut all = Vec::from_iter(signatures::built_in().map(|it| SignatureSet::of(it.set, None)));
        for path in self.installed_signatures() {
            all.extend(SignatureSet::all_in(&path, &read(&path)?)?);
        }
        Ok(all)
    }

    /// Takes each file's name and bytes. Programs that are opened for the first time then get them.
    pub fn install_signatures(
        &self,
        files: Vec<(String, Vec<u8>)>,
        force: bool,
    ) -> Result<Vec<SignatureSet>> {
        self.check_may_change("signatures install")?;
        let (mut sets, mut new) = (Vec::new(), Vec::new());
        for (name, bytes) in files {
            let path = self
                .shared
                .store
                .folder()
                .join(FOLDER)
                .join(Path::new(&name).with_extension("sig").file_name().unwrap_or_default());
            sets.extend(
                SignatureSet::all_in(Path::new(&name), &bytes)?
                    .into_iter()
                    .map(|it| SignatureSet { file: Some(path.clone()), ..it }),
            );
            new.push(NewFile::new(path, bytes));
        }
        self.outputs(Subject::Store).forced(force).write(&new, &[])?;
        Ok(sets)
    }
}
