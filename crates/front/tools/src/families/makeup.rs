//! What a file is made of, and the files inside it.

use std::fmt;
use std::path::{Path, PathBuf};

use engine::{Content, NewFile, Readers, Subject};

use program::makeup::{Makeup, Match, Part};
use program::{BinaryId, Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binary, bare};
use crate::{Context, Effect, Tool};

const MAX_LISTED: usize = 200;

pub fn tools() -> Vec<Tool> {
    let identifies = "Fingerprint any file: hashes, entropy, compiler, packer, signer and overlay. Also lists the parts that \
        extract can take out of it.";
    let extracts = "Unpack a file, or take a file out of another. The result is a file in the store, which other tools take \
        by its id. Nothing is really run.";
    vec![
        Tool::new("identify", Effect::Read, identify, identifies).command(
            "identify",
            &[],
            &["sample.exe", "samples.zip --json"],
        ),
        Tool::new("extract", Effect::Read, extract, extracts).command(
            "extract",
            &["part"],
            &["packed.exe upx --to plain.exe", "samples.zip member:0", "packed.exe emulated"],
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Identified {
    #[serde(flatten)]
    makeup: Makeup,
    #[serde(skip_serializing_if = "Option::is_none")]
    yara: Option<Vec<Match>>,
}

fn identify(context: &Context, input: Binary) -> Result<Identified> {
    let file = context.file(&input.binary)?;
    let yara = context.yara.as_ref().map(|rules| context.engine.scan(&file, rules)).transpose()?;
    if context.workspace.is_none() && std::path::Path::new(&input.binary).exists() {
        context.engine.keep_name(&file)?;
    }
    Ok(Identified { makeup: context.engine.makeup(&file)?, yara })
}

impl fmt::Display for Identified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = &self.makeup;
        writeln!(
            f,
            "format     {}, {} bytes, entropy {}\nsha256     {}\nmd5        {}",
            it.format, it.size, it.entropy, it.sha256, it.md5
        )?;
        let mut row = |label: &str, text: Option<String>| {
            text.iter().try_for_each(|text| writeln!(f, "{label:10} {}", bare(text)))
        };
        row("imphash", it.imphash.clone())?;
        row("tlsh", it.tlsh.clone())?;
        row("ssdeep", Some(it.ssdeep.clone()))?;
        row("compiler", it.compiler.clone())?;
        row("installer", it.installer.clone())?;
        it.build.rows().into_iter().try_for_each(|(label, text)| row(&label.to_lowercase(), Some(text)))?;
        row("packer", it.packer.as_ref().map(|it| format!("{}: {}", it.name, it.reason)))?;
        row("overlay", it.overlay.map(|it| format!("{} bytes at file:{}", it.size, it.offset)))?;
        for signer in &it.signers {
            let fit = if signer.matches_file { "fits" } else { "does not fit" };
            row("signer", Some(format!("{} (the signature {fit} the file)", signer.subject)))?;
        }
        for section in &it.sections {
            row(
                "section",
                Some(format!(
                    "{} at file:{}, {} bytes, entropy {}",
                    section.name, section.offset, section.size, section.entropy
                )),
            )?;
        }
        for inner in it.parts.iter().take(MAX_LISTED) {
            row("part", Some(format!("{} {}, {} bytes", inner.part, inner.name, inner.size)))?;
        }
        row(
            "part",
            (it.parts.len() > MAX_LISTED).then(|| format!("and {} more", it.parts.len() - MAX_LISTED)),
        )?;
        self.yara.iter().flatten().try_for_each(|it| row("yara", Some(it.rule.clone())))?;
        it.warnings.iter().try_for_each(|it| row("warning", Some(it.clone())))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Extract {
    #[serde(flatten)]
    of: Binary,
    /// upx, member:N of an archive, an installer or a script, range:OFFSET+SIZE, deflated:OFFSET+SIZE, emulated for what its code writes and then runs, or de4dot.
    #[schemars(with = "String")]
    part: Part,
    /// A path to copy it to as well.
    to: Option<PathBuf>,
    /// Replace a file there that reswarm did not write for this one, or that has been changed. Only at the command line.
    force: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Extracted {
    sha256: String,
    /// Of a program. Any other file goes by its SHA-256.
    id: Option<BinaryId>,
}

fn extract(context: &Context, input: Extract) -> Result<Extracted> {
    if let Some(path) = &input.to {
        context.check_unconfined("write a file")?;
        context.engine.settings().permit(path)?;
        if context.engine.settings().read_only {
            return Err(Error::new(
                ErrorCode::NotAllowed,
                "`to` would write a file, and reswarm is read-only",
            ));
        }
    }
    let parent = context.file(&input.of.binary)?;
    let inputs = Path::new(&input.of.binary).canonicalize().into_iter().collect();
    let outputs = context.outputs(Subject::File(&parent.sha256), input.force)?.sparing(&inputs);
    let file = context.engine.extract(
        &parent,
        input.part,
        &format!("{} ({})", parent.name, input.part),
        u64::MAX,
    )?;
    if let Some(path) = input.to {
        // It may be malware, so it is not made executable.
        outputs.write(
            &[NewFile { path, content: Content::CopyOf(file.path().into()), readers: Readers::Usual }],
            &[],
        )?;
    }
    Ok(Extracted { id: context.engine.open_file(&file).ok().map(|it| it.id().clone()), sha256: file.sha256 })
}

impl fmt::Display for Extracted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "sha256     {}", self.sha256)?;
        self.id.iter().try_for_each(|id| writeln!(f, "id         {id}"))
    }
}
