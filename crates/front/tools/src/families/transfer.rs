//! Knowledge to and from files: our own JSON, C, and other tools' formats.

use std::fmt;
use std::path::{Path, PathBuf};

use engine::{Draft, NewFile, Readers, Subject, View};
use exchange::{c_project, foreign, notes, scripts};
use program::text::{count, one_line};
use program::{ChangeId, Edit, Error, ErrorCode, Kind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Binary;
use super::edit_items::{EditItem, named, stored, write_edits, write_outcome};
use crate::{Context, Effect, Tool, files};

/// How many edits, conflicts and refusals a result lists. It counts them all.
const LISTED: usize = 100;

pub fn tools() -> Vec<Tool> {
    let exports = "Write what is known to a file. Formats: binary, the patched program; json, which import reads; c, a folder of C with its header; ida or \
        ghidra, a script that applies it there; from_ida or from_ghidra, a script that writes that tool's knowledge as our JSON.";
    let imports = "Merge a file into what is known, as one change: our JSON, a C header, Il2CppDumper's script.json (with il2cpp.h \
        beside it) or unflutter's metadata. Conflicts are listed, and keep the value that is here.";
    vec![
        Tool::new("export", Effect::Export, export, exports).command(
            "export",
            &["format", "path"],
            &[
                "./server json notes.json",
                "./server c source",
                "./server ida apply.py",
                "./server binary ./server-fixed",
            ],
        ),
        Tool::new("import", Effect::Annotate, import, imports).command(
            "import",
            &["path"],
            &["./server notes.json", "./server protocol.h", "libil2cpp.so script.json"],
        ),
    ]
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ExportFormat {
    Json,
    C,
    Ida,
    Ghidra,
    FromIda,
    FromGhidra,
    Binary,
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    #[serde(flatten)]
    of: Binary,
    /// What to write.
    format: ExportFormat,
    /// Where to write it. A file there is replaced only if it is an export of this program, and unchanged.
    path: PathBuf,
    /// Replace any file there. Only at the command line.
    force: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Exported {
    path: PathBuf,
    format: ExportFormat,
    /// Of notes or, for C, of functions or, for a binary, of patches.
    count: usize,
    /// The functions that could not be decompiled.
    failed: usize,
    /// The id of an exported program.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<program::BinaryId>,
    warnings: Vec<String>,
}

fn export(context: &Context, Export { of, format, path, force }: Export) -> Result<Exported> {
    context.engine.settings().permit(&path)?;
    let view = context.view(&of.binary)?;
    let inputs = Path::new(&of.binary).canonicalize().into_iter().collect();
    let outputs = context.outputs(Subject::Program(view.program().id()), force)?.sparing(&inputs);
    let mut exported = Exported {
        path: path.clone(),
        format,
        count: view.knowledge().iter().count(),
        failed: 0,
        binary: None,
        warnings: Vec::new(),
    };
    match format {
        ExportFormat::Binary => {
            let (bytes, warnings) = view.file_bytes()?;
            outputs.write(&[NewFile { readers: Readers::AsProgram, ..NewFile::new(&path, bytes) }], &[])?;
            exported.binary = Some(context.engine.bequeath(&view, &path, &context.author)?);
            exported.warnings = warnings.iter().map(ToString::to_string).collect();
            exported.count = view.patches().count();
        }
        ExportFormat::C => (exported.count, exported.failed) = c_project::write(&view, &path, &outputs)?,
        ExportFormat::Json => outputs.write_one(&path, notes::json(&view))?,
        ExportFormat::Ida => outputs.write_one(&path, notes::script(&view, scripts::TO_IDA)?)?,
        ExportFormat::Ghidra => outputs.write_one(&path, notes::script(&view, scripts::TO_GHIDRA)?)?,
        ExportFormat::FromIda | ExportFormat::FromGhidra => {
            let is_ida = matches!(format, ExportFormat::FromIda);
            outputs.write_one(&path, if is_ida { scripts::FROM_IDA } else { scripts::FROM_GHIDRA })?;
            exported.count = 0;
        }
    }
    Ok(exported)
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wrote {}", one_line(&self.path.to_string_lossy()))?;
        match self.format {
            ExportFormat::C => {
                write!(f, ": {} functions, of which {} could not be decompiled", self.count, self.failed)
            }
            ExportFormat::FromIda | ExportFormat::FromGhidra => {
                write!(f, "; run it there, then `import` the file that it writes")
            }
            ExportFormat::Binary => {
                write!(f, ": {} {}", self.count, if self.count == 1 { "patch" } else { "patches" })?;
                self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
            }
            _ => write!(f, ": {} notes", self.count),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Merging {
    /// Replace values that are already here.
    overwrite: Option<bool>,
    /// Show the effect, but change nothing.
    dry_run: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Merged {
    /// Null for a dry run, and if nothing was new.
    change: Option<ChangeId>,
    dry_run: bool,
    edit_count: usize,
    edits: Vec<EditItem>,
    conflict_count: usize,
    /// In each, `old` is the value that stays and `new` the one that was left out.
    conflicts: Vec<EditItem>,
    skipped_count: usize,
    /// Why each could not be used.
    skipped: Vec<String>,
}

impl Merging {
    /// With `is_strict`, one draft that is wrong fails them all. Otherwise it is skipped.
    pub fn land(
        &self,
        context: &Context,
        view: &View,
        drafts: Vec<Draft>,
        is_strict: bool,
    ) -> Result<Merged> {
        let entities: Vec<_> = drafts.iter().map(|draft| draft.entity.clone()).collect();
        let (mut proposals, mut skipped) = (Vec::new(), Vec::new());
        // Other notes may be about what the patches add.
        let patches = drafts
            .iter()
            .filter(|it| it.entity.kind == Kind::Patch)
            .map(|it| (it.entity.clone(), it.value.clone()));
        let (patches, _) = view.merge(patches.collect(), self.overwrite.unwrap_or(false));
        if !patches.is_empty() && !context.may_patch {
            return Err(
                Error::new(ErrorCode::NotAllowed, "it has patches").hint("start reswarm with --allow-patch")
            );
        }
        let patched = (!patches.is_empty()).then(|| view.rehearse(&patches)).transpose()?;
        let settled = patched.as_ref().unwrap_or(view).settle_noting(drafts, &mut skipped)?;
        for (entity, settled) in entities.iter().zip(settled) {
            let about = |error: Error| match entity.kind {
                kind if !kind.has_address() => error,
                kind => error.about(format!(
                    "the {} at {}",
                    super::spelling(kind).replace('_', " "),
                    view.image().address(entity.rva)
                )),
            };
            match settled.map_err(about) {
                Ok(own) => proposals.extend(own),
                Err(error) if is_strict && view.knowledge().get(entity).is_none() => return Err(error),
                Err(error) => skipped.push(error.to_string()),
            }
        }
        let (proposals, clashes) = view.merge(proposals, self.overwrite.unwrap_or(false));
        let dry_run = self.dry_run.unwrap_or(false);
        let (change, edits) = view.commit(&context.author, proposals, dry_run)?;
        let conflict =
            |it: engine::Clash| Edit { entity: it.entity, old: Some(it.ours), new: Some(it.theirs) };
        let listed = if context.reader == crate::Reader::Model { LISTED } else { usize::MAX };
        Ok(Merged {
            change,
            dry_run,
            edit_count: edits.len(),
            edits: named(context, view, edits.into_iter().take(LISTED).collect(), stored),
            conflict_count: clashes.len(),
            conflicts: named(context, view, clashes.into_iter().take(listed).map(conflict).collect(), stored),
            skipped_count: skipped.len(),
            skipped: skipped.into_iter().take(LISTED).collect(),
        })
    }
}

impl fmt::Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_outcome(f, self.change, self.dry_run)?;
        write!(f, " ({})", count(self.edit_count, "edit"))?;
        write_edits(f, &self.edits[..self.edits.len().min(20)], self.edit_count)?;
        if self.conflict_count > 0 {
            write!(
                f,
                "\n{} conflicts keep the value that is here; `overwrite` takes the other:",
                self.conflict_count
            )?;
            write_edits(f, &self.conflicts, self.conflict_count)?;
        }
        if self.skipped_count > 0 {
            write!(f, "\n{} could not be used:", self.skipped_count)?;
        }
        self.skipped.iter().take(20).try_for_each(|why| write!(f, "\n  {}", super::bare(why)))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Import {
    #[serde(flatten)]
    of: Binary,
    /// The file. Its content says which kind it is.
    path: PathBuf,
    /// Its bytes, if the server cannot reach it. The path is then only its name.
    base64: Option<String>,
    /// For script.json: its il2cpp.h, if that is not beside it.
    header: Option<PathBuf>,
    /// For a C header: folders for its #include lines, besides its own and the system's.
    #[serde(default)]
    include: Vec<PathBuf>,
    /// For script.json: only these of its sections.
    #[serde(default)]
    sections: Vec<String>,
    #[serde(flatten)]
    merging: Merging,
}

/// Just enough of each kind of JSON to tell them apart.
#[derive(Deserialize)]
struct Outline {
    notes: Option<serde::de::IgnoredAny>,
    #[serde(rename = "ScriptMethod")]
    methods: Option<serde::de::IgnoredAny>,
    functions: Option<serde::de::IgnoredAny>,
}

fn parse<'t, T: Deserialize<'t>>(text: &'t str) -> Result<T> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| Error::invalid(error.to_string().trim_start_matches(".: ")))?;
    reader.end().map(|()| value).map_err(|error| Error::invalid(error.to_string()))
}

/// A header with all that it includes or, if that cannot be had, by itself. `passed_over` then says why.
fn with_includes(view: &View, text: &str, folders: &[PathBuf], passed_over: &mut Option<String>) -> String {
    if !cdecl::has_includes(text) {
        return text.into();
    }
    toolchain::preprocess(text, folders, view.image().arch, view.image().platform).unwrap_or_else(|error| {
        *passed_over = Some(format!("its #include lines: {error}"));
        text.into()
    })
}

fn import(
    context: &Context,
    Import { of, path, base64, header, include, sections, merging }: Import,
) -> Result<Merged> {
    context.check_unconfined("read files")?;
    let (view, most) = (context.view(&of.binary)?, context.engine.settings().max_file_bytes);
    let read_text =
        |path: &PathBuf| context.engine.settings().permit(path).and_then(|()| files::read_text(path, most));
    let (text, own_folder) = match &base64 {
        Some(sent) => {
            (program::text::decode(&files::sent(sent)?).map_err(|error| error.about(path.display()))?, None)
        }
        None => {
            (read_text(&path)?, std::path::absolute(&path).ok().and_then(|it| it.parent().map(PathBuf::from)))
        }
    };
    let folders = Vec::from_iter(own_folder.into_iter().chain(include));
    folders.iter().try_for_each(|folder| context.engine.settings().permit(folder))?;
    let mut passed_over = None;
    let read = || {
        let is_json = text.trim_start().starts_with(['{', '[']);
        let (drafts, is_strict) = match is_json.then(|| parse(&text)).transpose()? {
            None => (
                vec![Draft::header(&with_includes(&view, &text, &folders, &mut passed_over)).lenient()],
                true,
            ),
            Some(Outline { notes: Some(_), .. }) => notes::read(&view, parse(&text)?)?,
            Some(Outline { methods: Some(_), .. }) => {
                let header = header
                    .or(Some(path.with_file_name("il2cpp.h")).filter(|it| base64.is_none() && it.exists()));
                let script = parse::<foreign::Script>(&text)?.only(&sections)?;
                (foreign::il2cpp(&view, script, header.as_ref().map(read_text).transpose()?), false)
            }
            Some(Outline { functions: Some(_), .. }) => (foreign::flutter(&view, parse(&text)?), false),
            Some(_) => {
                return Err(Error::invalid("it has none of `notes`, `ScriptMethod` and `functions`")
                    .hint("give an export of reswarm, Il2CppDumper or unflutter"));
            }
        };
        merging.land(context, &view, drafts, is_strict)
    };
    let merged = read();
    let mut merged = merged.map_err(|mut error| {
        if let Some(why) = &passed_over {
            error.message += &format!("; it was read without {why}");
        }
        error.about(format!("nothing was changed: {}", path.display()))
    })?;
    if let Some(why) = passed_over {
        merged.skipped.insert(0, why);
        merged.skipped_count += 1;
    }
    Ok(merged)
}
