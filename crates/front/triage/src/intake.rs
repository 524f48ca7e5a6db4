//! Takes a file in, and reports what shows from outside.

use std::sync::Arc;

use engine::{File, Program, View};
use program::makeup::{Inner, Makeup, Match, Packer, Part, is_archive, is_program};
use program::managed::MEMBER_SHIFT;
use program::{Arch, Entity, Error, ErrorCode, Reach, Result};
use serde::Deserialize;
use serde_json::json;

use crate::pipeline::{INTAKE, Inquiry};
use crate::report::{
    Artifact, Confidence, Finding, FindingKind, Import, Sample, Section, Severity, spelling,
};

/// Files of these formats are only data, so that leaving them unread leaves no doubt.
const INERT: [&str; 4] = ["text", "image", "media", "unknown"];
/// A text file that has one of these endings is run, or tells the system what to do.
const SCRIPTS: &str =
    "bat cmd ps1 psm1 vbs vbe vba js jse wsf wsh hta sct sh py pyw pl rb php nsi reg scf url";
/// Data of no known format that is this large and this dense is compressed or encrypted.
const PAYLOAD_BYTES: u64 = 4096;
const PAYLOAD_ENTROPY: f64 = 7.5;
const MAX_WARNINGS: usize = 10;

/// A column of the pipeline's table.
#[derive(Clone, Copy, PartialEq)]
pub enum Technology {
    Native,
    Dotnet,
    /// Android's too.
    Java,
    Archive,
    Other,
}

impl Technology {
    pub const COUNT: usize = 5;
}

pub fn is_script(name: &str, format: &str) -> bool {
    let ending = name.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    format == "script" || (format == "text" && SCRIPTS.split(' ').any(|it| it == ending))
}

pub fn is_inert(name: &str, format: &str) -> bool {
    INERT.contains(&format) && !is_script(name, format)
}

/// The sample, or a file that has been recovered from it.
pub struct Item {
    pub file: File,
    pub makeup: Makeup,
    pub technology: Technology,
    /// How many files lie around it.
    pub depth: usize,
    /// It is a mail's body, or has been decoded from a script.
    pub is_message: bool,
    /// From [`engine::Engine::state_of`].
    pub state: String,
    /// How many patches the store has for it.
    patch_count: usize,
    program: Option<View>,
    /// Why what looks like a program does not open as one.
    refusal: Option<Error>,
    yara: Vec<Match>,
}

#[derive(Deserialize)]
struct Identified {
    #[serde(flatten)]
    makeup: Makeup,
    #[serde(default)]
    yara: Vec<Match>,
}

impl Item {
    /// A recovered file is opened here, if it is a program.
    pub fn take_in(
        inquiry: &Inquiry,
        file: File,
        program: Option<Arc<Program>>,
        depth: usize,
    ) -> Result<Self> {
        let context = &inquiry.analyzer.context;
        let (_, result) =
            inquiry.ledger.call(context, (&file.sha256, &file.sha256), "identify", json!({}))?;
        let Identified { makeup, yara } = Identified::deserialize(&*result)
            .map_err(|error| Error::new(ErrorCode::WorkerFailed, error.to_string()))?;
        let may_open = is_program(&makeup.format) || makeup.format == "zip" || file.options.layout.is_some();
        let opened = program.map(Ok).or_else(|| may_open.then(|| context.engine.open_file(&file)));
        let state = context.engine.state_of(&file.sha256)?;
        let patch_count = match &opened {
            Some(Ok(program)) => program.uncorrected_view()?.patches().count(),
            _ => 0,
        };
        let opened = opened.map(|program| context.view_of(&program?));
        let (program, refusal) =
            opened.transpose().map_or_else(|error| (None, Some(error)), |view| (view, None));
        let refusal = refusal.filter(|it| makeup.format != "zip" || it.code != ErrorCode::UnsupportedFile);
        let technology = match (program.as_ref().map(|it| it.image().arch), makeup.format.as_str()) {
            (Some(Arch::Cil), _) => Technology::Dotnet,
            (Some(Arch::Dalvik | Arch::Jvm), _) => Technology::Java,
            (Some(_), _) => Technology::Native,
            (None, format) if is_archive(format) => Technology::Archive,
            _ => Technology::Other,
        };
        Ok(Self {
            file,
            makeup,
            technology,
            depth,
            is_message: false,
            state,
            patch_count,
            program,
            refusal,
            yara,
        })
    }

    /// Its SHA-256, and what tools know it by.
    pub fn names(&self) -> (&str, &str) {
        (&self.file.sha256, self.program.as_ref().map_or(&self.file.sha256, |it| &it.program().id().0))
    }

    pub fn view(&self) -> Result<&View> {
        self.program
            .as_ref()
            .ok_or_else(|| self.refusal.clone().unwrap_or_else(|| Error::invalid("it is not a program")))
    }

    /// Also if it does not open as one.
    pub fn looks_like_program(&self) -> bool {
        self.program.is_some()
            || self.refusal.as_ref().is_some_and(|it| it.code != ErrorCode::UnsupportedFile)
    }

    /// The store may know the same bytes from another parent, so the origin is this report's own.
    pub fn artifact(&self) -> Artifact {
        let origin = self.file.options.origin.as_ref();
        let (open_options, edits) = match self.program.as_ref().map(Artifact::of) {
            Some(known) => {
                (program::OpenOptions { origin: origin.cloned(), ..known.open_options }, known.edits)
            }
            None => (self.file.options.clone(), Vec::new()),
        };
        let (parent, recipe) =
            (origin.map(|it| it.parent.clone()), origin.and_then(|it| serde_json::from_str(&it.recipe).ok()));
        Artifact { sha256: self.file.sha256.clone(), parent, recipe, open_options, edits }
    }

    pub fn describe(&self, unexamined: Option<String>) -> Sample {
        let it = self.makeup.clone();
        let (file_name, parent) =
            (self.file.name.clone(), self.file.options.origin.as_ref().map(|it| it.parent.clone()));
        let outside = Sample {
            file_name,
            sha256: it.sha256,
            size: it.size,
            format: it.format,
            md5: it.md5,
            imphash: it.imphash,
            tlsh: it.tlsh,
            ssdeep: it.ssdeep,
            entropy: it.entropy,
            compiler: it.compiler,
            packer: it.packer,
            installer: it.installer,
            build: it.build,
            signers: it.signers,
            overlay: it.overlay,
            parent,
            unexamined,
            ..Sample::default()
        };
        let Some(facts) = self.program.as_ref().map(View::facts) else { return outside };
        Sample {
            format: spelling(facts.image.format),
            kind: Some(facts.image.kind),
            arch: Some(facts.image.arch),
            base: Some(facts.image.base),
            entry: facts.image.entry,
            main: facts.main(),
            function_count: facts.functions.len(),
            string_count: facts.strings.len(),
            export_count: facts.image.exports.len(),
            libraries: facts.image.libraries.clone(),
            ..outside
        }
    }

    pub fn sections(&self) -> Vec<Section> {
        let section = |it: program::Section| Section {
            entropy: self.makeup.sections.iter().find(|stretch| stretch.name == it.name).map(|it| it.entropy),
            name: it.name,
            address: it.span.start,
            size: it.span.size(),
            permissions: it.permissions.to_string(),
        };
        // Each of a JAR's classes is a section.
        self.program
            .iter()
            .filter(|it| it.image().arch != Arch::Jvm)
            .flat_map(|it| it.image().layout())
            .map(section)
            .collect()
    }

    pub fn imports(&self) -> Vec<Import> {
        let imports = self.program.iter().flat_map(|it| it.image().distinct_imports());
        imports.map(|it| Import { name: it.name.clone(), library: it.library.clone() }).collect()
    }

    /// Of a package's members only other programs are taken out, since the rest have been read as its own.
    pub fn parts(&self) -> Vec<&Inner> {
        let Some(image) = self.program.as_ref().map(View::image).filter(|it| it.is_package()) else {
            return self.makeup.parts.iter().collect();
        };
        let programs = image
            .resources
            .iter()
            .filter(|it| ["pe", "elf", "macho", "dex", "zip"].contains(&it.kind.as_str()));
        let numbers = Vec::from_iter(
            programs
                .map(|it| Part::Member((it.span.start.0 >> MEMBER_SHIFT).saturating_sub(1) as u32))
                .take(10_000),
        );
        self.makeup.parts.iter().filter(|it| numbers.contains(&it.part)).collect()
    }

    /// Why code that it may have is beyond the pipeline.
    fn obstacle(&self) -> Option<String> {
        let Makeup { format, size, entropy, .. } = &self.makeup;
        match self.technology {
            _ if let Some(error) = &self.refusal => Some(error.message.clone()),
            Technology::Native if self.makeup.compiler.as_deref() == Some(".NET") => {
                Some("it is open as a native program; `--arch cil` reads its .NET code".into())
            }
            Technology::Other if is_script(&self.file.name, format) || format == "pyc" => Some(
                "scripts are searched for indicators and encoded files, but their code is not read".into(),
            ),
            // Its command is a file of its own.
            Technology::Other if format == "shortcut" => None,
            Technology::Other if !INERT.contains(&format.as_str()) => {
                Some(format!("files of the format `{format}` are not read"))
            }
            Technology::Other
                if format == "unknown" && *size >= PAYLOAD_BYTES && *entropy >= PAYLOAD_ENTROPY =>
            {
                Some("it is compressed or encrypted, in a way that is not read".into())
            }
            Technology::Other if self.depth == 0 => {
                Some("it is not a program, and was only searched for indicators and other files".into())
            }
            _ => None,
        }
    }
}

pub fn triage(inquiry: &mut Inquiry, item: &Item) -> Result<()> {
    item.makeup.warnings.iter().for_each(|it| inquiry.give_up(INTAKE, item, it.clone()));
    item.obstacle().into_iter().for_each(|it| inquiry.give_up(INTAKE, item, it));
    let warnings = item.program.as_ref().map_or(&[][..], |it| &it.facts().warnings);
    // What a packer does to a file's structure says nothing about the analysis of the program inside.
    for warning in warnings.iter().take(MAX_WARNINGS).filter(|_| item.makeup.packer.is_none()) {
        inquiry.miss_code("loading", item, warning.to_string());
    }
    if item.patch_count > 0 {
        let patches = if item.patch_count == 1 {
            "its patch".into()
        } else {
            format!("its {} patches", item.patch_count)
        };
        inquiry.limit(
            INTAKE,
            item,
            format!(
                "this is about the file as it came, without {patches}; analyse an export to see the effect"
            ),
        );
    }
    let is_correction = |(entity, _): &(&Entity, &str)| entity.kind.reach() == Reach::Analysis;
    let corrections =
        item.program.as_ref().map_or(0, |it| it.knowledge().iter().filter(is_correction).count());
    if corrections > 0 {
        let corrections = program::text::count(corrections, "correction");
        inquiry.miss_code(
            INTAKE,
            item,
            format!("its analysis follows {corrections} in the store, which can hide code"),
        );
    }
    let packed = item.makeup.packer.iter().map(|packer| Finding {
        claim: if packer.name == Packer::UNKNOWN {
            "Looks packed".into()
        } else {
            format!(
                "Is {} with {}",
                if item.technology == Technology::Dotnet { "protected" } else { "packed" },
                packer.name
            )
        },
        confidence: if packer.name == Packer::UNKNOWN { Confidence::Medium } else { Confidence::High },
        ..metadata("packed", &packer.reason, "T1027.002")
    });
    let altered = item.makeup.signers.iter().filter(|it| !it.matches_file && !it.subject.is_empty()).take(1);
    let altered = altered.map(|it| Finding {
        claim: "Has a signature that does not fit it".into(),
        ..metadata("invalid-signature", &it.subject, "T1036.001")
    });
    for finding in packed.chain(altered).chain(item.yara.iter().map(matched)) {
        let evidence = inquiry.cite(item, "identify", json!({}), &[&finding.value])?;
        inquiry.report(item, Finding { evidence, ..finding });
    }
    Ok(())
}

fn metadata(rule: &str, value: &str, technique: &str) -> Finding {
    Finding {
        kind: FindingKind::Metadata,
        value: value.into(),
        severity: Severity::Medium,
        rule: Some(rule.into()),
        attack: vec![technique.into()],
        ..Finding::default()
    }
}

/// A rule that does not say how grave a match is was presumably written to find something bad.
fn matched(found: &Match) -> Finding {
    let meta = |key: &str| found.meta.iter().find(|it| it.0 == key).map(|it| it.1.as_str());
    Finding {
        kind: FindingKind::Yara,
        claim: format!(
            "Matches the YARA rule {}{}",
            found.rule,
            meta("description").map(|it| format!(": {it}")).unwrap_or_default()
        ),
        value: found.rule.clone(),
        severity: meta("severity")
            .and_then(|it| serde_json::from_value(it.to_lowercase().into()).ok())
            .unwrap_or(Severity::High),
        rule: Some(format!("yara:{}", found.rule)),
        attack: meta("attack")
            .unwrap_or_default()
            .split([' ', ','])
            .filter(|it| crate::attack::is_id(it))
            .map(Into::into)
            .collect(),
        ..Finding::default()
    }
}
