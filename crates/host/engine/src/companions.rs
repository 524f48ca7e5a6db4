//! Finds the other files that go with a sample, and takes them into the store.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use program::{DebugLink, Error, Format, OpenOptions, Result, Role, SideFile};
use worker::Outline;

use crate::root::Root;
use crate::{Engine, Program};

/// Every call names its file, and looking for a debug file costs more than answering most.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const DEBUG_MAGICS: &[&[u8]] = &[b"\x7fELF", b"Microsoft C/C++ MSF", b"\xcf\xfa\xed\xfe", b"MZ"];
const MAX_SIGNATURE_FILES: usize = 256;
const MAX_LIBRARIES: usize = 256;

/// Where a sample's side files are. One that is not given stays as it is; an empty path removes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Companions {
    pub debug_file: Option<PathBuf>,
    /// A file or a folder.
    pub signatures: Option<PathBuf>,
    /// A folder, or an archive.
    pub root: Option<PathBuf>,
    pub svd: Option<PathBuf>,
    /// If given, no other side file is used.
    pub only: Option<Vec<SideFile>>,
}

impl Engine {
    /// Brings `files` up to date with what is given and what lies beside the sample.
    pub(crate) fn gather(
        &self,
        binary: &Path,
        outline: &Outline,
        given: &Companions,
        files: &mut Vec<SideFile>,
    ) -> Result<()> {
        let is_set = |path: &&PathBuf| !path.as_os_str().is_empty();
        let has_debug_file = files.iter().any(|file| file.role == Role::Debug);
        let beside = || {
            let found = find_debug_file(binary, outline.format, outline.debug_link.as_ref()?);
            found.filter(|it| !has_debug_file && self.settings().permit(it).is_ok())
        };
        given
            .signatures
            .iter()
            .chain(&given.root)
            .filter(is_set)
            .try_for_each(|it| self.settings().permit(it))?;
        let mut replace = |role: Role, new: Vec<SideFile>| {
            files.retain(|file| file.role != role);
            files.extend(new);
        };
        match given.debug_file.clone().or_else(beside) {
            Some(path) if !is_set(&&path) => replace(Role::Debug, Vec::new()),
            Some(path) => {
                let whole = self.side_file(Role::Debug, &path)?;
                let own = self.take_in(&path).ok().and_then(|it| self.outline_of(it.path()));
                let parts = self.debug_parts(&path, own.and_then(|it| it.debug_link).as_ref())?;
                replace(Role::Debug, [vec![whole], parts].concat());
            }
            None if !has_debug_file => {
                replace(Role::Debug, self.debug_parts(binary, outline.debug_link.as_ref())?)
            }
            None => {}
        }
        if let Some(path) = &given.signatures {
            let paths =
                Some(path).filter(is_set).map(|path| signature_files(path)).transpose()?.unwrap_or_default();
            replace(
                Role::Signatures,
                paths.iter().map(|path| self.side_file(Role::Signatures, path)).collect::<Result<_>>()?,
            );
        }
        if let Some(root) = &given.root {
            replace(
                Role::Library,
                Some(root)
                    .filter(is_set)
                    .map(|root| self.needed_libraries(root, outline))
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        if let Some(path) = &given.svd {
            replace(
                Role::Svd,
                Vec::from_iter(
                    Some(path).filter(is_set).map(|it| self.side_file(Role::Svd, it)).transpose()?,
                ),
            );
        }
        if let Some(only) = &given.only {
            *files = only
                .iter()
                .filter(|wanted| {
                    files.iter().any(|it| (it.role, &it.sha256) == (wanted.role, &wanted.sha256))
                })
                .cloned()
                .collect();
        }
        files.sort();
        // A search for libraries that was called off has missed some.
        crate::Watch::check()
    }

    /// Those that a program gets when it is first opened.
    pub(crate) fn installed_side_files(&self, outline: &Outline) -> Result<Vec<SideFile>> {
        let take = |path: &PathBuf| {
            let mut sample = self.shared.store.take_in(path, self.settings().max_file_bytes)?;
            self.shared.store.keep(&mut sample)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            Ok(SideFile { role: Role::Signatures, name, sha256: sample.sha256 })
        };
        self.installed_signatures_for(outline).iter().map(take).collect()
    }

    /// A debug file that has turned up beside a program that has gone without.
    pub(crate) fn late_debug_file(&self, binary: &Path, program: &Program) -> Option<PathBuf> {
        let (facts, known) = (program.facts(), &program.options().side_files);
        let link = facts.image.debug_link.as_ref().filter(|_| facts.debug_format.is_none())?;
        let mut looked = program.looked_for_debug_file.lock();
        if looked.as_ref().is_some_and(|(beside, time)| beside == binary && time.elapsed() < LOOK_INTERVAL) {
            return None;
        }
        *looked = Some((binary.into(), Instant::now()));
        drop(looked);
        let path = find_debug_file(binary, facts.image.format, link)?;
        let sha256 = self.take_in(&path).ok()?.sha256;
        known.iter().all(|file| file.sha256 != sha256).then_some(path)
    }

    /// `None` unless the file is a program, or is laid out as one.
    pub(crate) fn outline_of(&self, sample: &Path) -> Option<Outline> {
        let load = worker::query::Load(program::OpenOptions::default(), Vec::new());
        self.shared.load(sample, load, 1).ok().map(|it| it.1)
    }

    /// The files that split DWARF or `dwz` has put parts of this one's information in.
    fn debug_parts(&self, whole: &Path, link: Option<&DebugLink>) -> Result<Vec<SideFile>> {
        let parts = link.map_or(&[][..], |it| &it.parts);
        let package = Some(whole.with_added_extension("dwp"))
            .filter(|it| !parts.is_empty() && starts_with_one_of(it, DEBUG_MAGICS));
        let find = |(name, id): &(String, Vec<u8>)| {
            find_debug_file(
                whole,
                Format::Elf,
                &DebugLink { name: name.clone(), id: id.clone(), ..DebugLink::default() },
            )
        };
        let others = parts.iter().filter(|it| package.is_none() || !it.1.is_empty()).filter_map(find);
        let permitted =
            package.clone().into_iter().chain(others).filter(|it| self.settings().permit(it).is_ok());
        permitted.map(|it| self.side_file(Role::Debug, &it)).collect()
    }

    fn side_file(&self, role: Role, path: &Path) -> Result<SideFile> {
        let mut sample = self.take_in(path)?;
        let (magics, what): (&[&[u8]], _) = match role {
            Role::Debug => (DEBUG_MAGICS, "a DWARF or PDB"),
            // Text can start with anything. The worker that reads it says if it is none.
            Role::Svd => (&[b""], "an SVD"),
            _ => (crate::signatures::MAGICS, "a signature"),
        };
        if !starts_with_one_of(sample.path(), magics) {
            return Err(Error::new(program::ErrorCode::UnsupportedFile, format!("not {what} file"))
                .about(path.display()));
        }
        self.shared.store.keep(&mut sample)?;
        Ok(SideFile {
            role,
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            sha256: sample.sha256,
        })
    }

    /// `path` is a file's, or the SHA-256 of one in the store. A root often has one library for each of several processors.
    fn as_library(&self, path: &Path, name: &str, outline: &Outline) -> Option<SideFile> {
        let own = self.outline_of(self.identify(path).ok()?.0.path())?;
        let is_fat = own.format == Format::MachO && own.arch != outline.arch;
        let options = OpenOptions {
            slice: is_fat.then(|| outline.arch.name().replace("aarch64", "arm64")),
            ..OpenOptions::default()
        };
        (own.format == outline.format && (own.arch == outline.arch || is_fat)).then_some(())?;
        let file_name = if path.exists() { path.file_name()?.to_string_lossy() } else { name.into() };
        let library = self.open_as(path, &file_name, &options, &Companions::default()).ok()?;
        let file = SideFile { role: Role::Library, name: name.into(), sha256: library.sha256().into() };
        (library.facts().image.arch == outline.arch).then_some(file)
    }

    /// Those of the program's that a folder or an archive has.
    pub(crate) fn find_libraries(&self, root: &Path, outline: &Outline) -> Result<Vec<SideFile>> {
        let names = outline.libraries.iter().take(MAX_LIBRARIES);
        if !root.is_file() {
            let (mut root, ignores_case) = (Root::new(root)?, outline.format == Format::Pe);
            let find =
                |name: &String| root.find(name, ignores_case, |path| self.as_library(path, name, outline));
            return Ok(names.filter_map(find).collect());
        }
        let (archive, mut found) = (self.archive(root)?, Vec::new());
        for name in names {
            let members = self.members_named(&archive, name.rsplit(['/', '\\']).next().unwrap_or(name))?;
            found.extend(members.iter().find_map(|member| {
                self.as_library(Path::new(&self.take_out(&archive, member).ok()?.sha256), name, outline)
            }));
        }
        Ok(found)
    }

    /// The same, but it is an error if there is none.
    fn needed_libraries(&self, folder: &Path, outline: &Outline) -> Result<Vec<SideFile>> {
        let found = self.find_libraries(folder, outline)?;
        if found.is_empty() && !outline.libraries.is_empty() {
            let names = program::text::shorten(&outline.libraries.join(", "), 300).into_owned();
            return Err(Error::not_found(format!(
                "{} has none of the program's libraries for {}",
                folder.display(),
                outline.arch
            ))
            .hint(format!("it needs {names}")));
        }
        Ok(found)
    }
}

pub fn starts_with_one_of(path: &Path, magics: &[&[u8]]) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok()
        && magics.iter().any(|magic| start.starts_with(magic))
}

/// Looks where debuggers do. The sample chooses the name, so it must be a bare one, and the file must
/// be of a kind that could hold debug information.
pub fn find_debug_file(binary: &Path, format: Format, link: &DebugLink) -> Option<PathBuf> {
    let real = binary.canonicalize().ok()?;
    let (folder, own) = (real.parent()?, real.file_name()?);
    let name = Path::new(&link.name).file_name().filter(|name| *name == OsStr::new(&link.name));
    let mut places =
        Vec::from_iter(name.into_iter().flat_map(|name| [binary.with_file_name(name), folder.join(name)]));
    match format {
        Format::Pe => places.push(real.with_extension("pdb")),
        Format::MachO => {
            places.push(real.with_added_extension("dSYM").join("Contents/Resources/DWARF").join(own))
        }
        _ => {
            let system = Path::new("/usr/lib/debug");
            let mut folders =
                vec![folder.join(".debug"), system.join(folder.strip_prefix("/").unwrap_or(folder))];
            // Debian keeps what `dwz` shares in a folder for each processor.
            folders.extend(
                fs::read_dir(system.join(".dwz")).into_iter().flatten().flatten().map(|it| it.path()),
            );
            places.extend(
                name.into_iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))),
            );
            if let [first, rest @ ..] = &link.id[..] {
                places.push(system.join(format!(".build-id/{first:02x}/{}.debug", hex::encode(rest))));
            }
        }
    }
    places.into_iter().find(|place| {
        starts_with_one_of(place, DEBUG_MAGICS) && place.canonicalize().is_ok_and(|it| it != real)
    })
}

pub fn signature_files(path: &Path) -> Result<Vec<PathBuf>> {
    let Ok(entries) = fs::read_dir(path) else { return Ok(vec![path.to_owned()]) };
    let is_one =
        |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sig"));
    let files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_one).collect();
    match files.len() {
        0 => Err(Error::not_found(format!("{} has no .sig file", path.display()))),
        1..=MAX_SIGNATURE_FILES => Ok(files),
        count => Err(Error::invalid(format!(
            "{} has {count} .sig files, and the limit is {MAX_SIGNATURE_FILES}",
            path.display()
        ))),
    }
}
