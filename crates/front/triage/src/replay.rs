//! Makes a report's files and calls again, in an empty store, so that neither earlier edits nor a cache can vouch.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine::{Capa, Companions, Engine, File, Program, Scratch, Settings, Workspace, Yara};
use program::{Author, Error, ErrorCode, Result, Role};
use serde::Deserialize;
use serde_json::Value;
use swarm::Python;
use tools::{Artifact, Call, Context, Effect, Known, Reader, Registry};

use crate::recipes::{Kitchen, Recipe};

/// All that the user gives besides the report.
pub struct Materials {
    pub sample: PathBuf,
    pub companions: Companions,
    /// The name and the text of each file of YARA rules.
    pub yara: Vec<(String, String)>,
    /// The same of capa's.
    pub rules: Vec<(String, String)>,
    pub allow_python: bool,
}

type Made = (File, Option<Arc<Program>>);

pub struct Replay<'r> {
    registry: &'r Registry,
    engine: Engine,
    yara: Option<Arc<Yara>>,
    capa: Option<Arc<Capa>>,
    /// By their hashes. An error of the code `NotAllowed` says that something is missing, not that it is wrong.
    files: HashMap<String, Result<Made>>,
    _home: Scratch,
}

fn lacking(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::NotAllowed, message)
}

fn author() -> Author {
    Author::named("verify")
}

impl<'r> Replay<'r> {
    pub fn new(
        registry: &'r Registry,
        settings: &Settings,
        (sample, artifacts): (&str, &[Artifact]),
        materials: &Materials,
    ) -> Result<Self> {
        let first = artifacts.iter().find(|it| it.sha256 == sample);
        let first = first
            .ok_or_else(|| Error::invalid("the report does not list its own sample among its artifacts"))?;
        let (engine, home) = Engine::disposable(&Settings { conventions: None, ..settings.clone() })?;
        let file = engine.file(&materials.sample)?;
        if file.sha256 != sample {
            let message = format!(
                "{} is not the report's sample: its SHA-256 is {}",
                materials.sample.display(),
                file.sha256
            );
            return Err(
                Error::new(ErrorCode::Conflict, message).hint(format!("the report is about {sample}"))
            );
        }
        let yara = (!materials.yara.is_empty())
            .then(|| engine.compile_yara(materials.yara.clone()).map(Arc::new))
            .transpose()?;
        let python = materials.allow_python.then(Python::find).transpose()?;
        let mut replay = Self {
            registry,
            engine,
            yara,
            capa: Capa::read(&materials.rules)?,
            files: HashMap::new(),
            _home: home,
        };
        replay
            .files
            .insert(sample.into(), replay.open(file, &materials.sample, first, &materials.companions));
        for artifact in artifacts.iter().filter(|it| it.sha256 != sample) {
            let made = replay.recover(artifact, python.as_ref());
            replay.files.insert(artifact.sha256.clone(), made);
        }
        Ok(replay)
    }

    pub fn yara_sha256(&self) -> Option<&str> {
        self.yara.as_ref().map(|it| it.sha256.as_str())
    }

    pub fn capa_sha256(&self) -> Option<&str> {
        self.capa.as_ref().map(|it| it.sha256.as_str())
    }

    fn made(&self, sha256: Option<&str>) -> Result<&Made> {
        sha256
            .and_then(|it| self.files.get(it))
            .ok_or_else(|| lacking("it looks at another file"))?
            .as_ref()
            .map_err(Clone::clone)
    }

    /// A file comes after its parent in the list.
    fn recover(&self, artifact: &Artifact, python: Option<&Python>) -> Result<Made> {
        let (parent, _) = self.made(artifact.parent.as_deref())?;
        let recipe = artifact.recipe.as_ref().and_then(|it| Recipe::deserialize(it).ok());
        let recipe = recipe.ok_or_else(|| lacking("this version does not know its file's recipe"))?;
        let file = Kitchen { engine: &self.engine, registry: self.registry, python }.follow(
            &recipe,
            parent,
            &artifact.sha256,
        )?;
        if file.sha256 != artifact.sha256 {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("its file's recipe gives another file, {}", file.sha256),
            ));
        }
        self.open(file, Path::new(&artifact.sha256), artifact, &Companions::default())
    }

    fn open(&self, file: File, path: &Path, artifact: &Artifact, companions: &Companions) -> Result<Made> {
        let wanted = &artifact.open_options.side_files;
        let program = match self.engine.open_with(
            path,
            &artifact.open_options,
            &Companions { only: Some(wanted.clone()), ..companions.clone() },
        ) {
            Err(error)
                if error.code == ErrorCode::UnsupportedFile || self.engine.makeup(&file)?.format == "zip" =>
            {
                return Ok((file, None));
            }
            opened => opened?,
        };
        if let Some(missing) = wanted.iter().find(|it| !program.options().side_files.contains(it)) {
            let flag = match missing.role {
                Role::Debug => "--debug-file",
                Role::Signatures => "--signatures",
                Role::Library => "--root",
                Role::Svd => "--svd",
            };
            return Err(lacking(format!(
                "it needs `{}` with SHA-256 {}; give it with {flag}",
                missing.name, missing.sha256
            )));
        }
        program.view()?.restore(&author(), artifact.edits.iter().map(Known::proposal).collect())?;
        Ok((File::of(&program), Some(program)))
    }

    /// A report may come from anyone, so it gets to read its own files and nothing more.
    pub fn call(&self, call: &Call) -> Result<Value> {
        let (file, program) = self.made(Some(&call.artifact))?;
        let is_reading = self.registry.find(&call.tool).is_ok_and(|it| it.effect == Effect::Read);
        if !is_reading || (program.is_none() && !["identify", "list_strings"].contains(&call.tool.as_str())) {
            return Err(lacking(format!("`{}` is not a reading tool of this version", call.tool)));
        }
        let mut workspace = program.clone().map(|it| Workspace::new(it, Vec::new()));
        if let Some(shared) = workspace.as_mut().filter(|_| !call.edits.is_empty()) {
            *shared = shared.fork(&call.id)?;
            shared
                .uncorrected_view()?
                .restore(&author(), call.edits.iter().map(Known::proposal).collect())?;
        }
        let reader = if call.as_text { Reader::Model } else { Reader::Script };
        let context = Context {
            workspace,
            yara: self.yara.clone(),
            capa: self.capa.clone(),
            ..Context::new(&self.engine, author(), reader)
        };
        call.run(self.registry, &context, program.as_ref().map_or(&file.sha256, |it| &it.id().0))
    }
}
