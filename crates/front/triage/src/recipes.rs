//! How one file is made from another. A report has the recipe of each file, so that `verify` can make it again.

use std::path::Path;
use std::time::Duration;

use engine::{Engine, File, Workspace};
use program::makeup::Part;
use program::{Author, Error, ErrorCode, Origin, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use swarm::{Python, Script};
use tools::{Context, Reader, Registry};

/// The file that a script must write, in its current folder.
const OUTPUT: &str = "unpacked";
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub enum Recipe {
    Extract {
        part: Part,
    },
    /// The arguments of that tool, with `save` among them.
    Emulate(Map<String, Value>),
    /// It gets no tools, so that all it can know is the file.
    Python {
        code: String,
    },
}

pub struct Kitchen<'k> {
    pub engine: &'k Engine,
    pub registry: &'k Registry,
    pub python: Option<&'k Python>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot use a scratch file: {error}"))
}

impl Kitchen<'_> {
    pub fn follow(&self, recipe: &Recipe, parent: &File, name: &str) -> Result<File> {
        match recipe {
            Recipe::Extract { part } => self.engine.extract(parent, *part, name, u64::MAX),
            Recipe::Python { code } => self.engine.keep_recovered(
                parent,
                &self.script(code, parent.path())?,
                name,
                json!(recipe).to_string(),
            ),
            Recipe::Emulate(arguments) => {
                let (program, mut arguments) = (self.engine.open_file(parent)?, arguments.clone());
                arguments.insert("binary".into(), json!(program.id()));
                let workspace = Some(Workspace::new(program, Vec::new()));
                let context = Context {
                    workspace,
                    sees_patches: false,
                    ..Context::new(self.engine, Author::named("triage"), Reader::Script)
                };
                let result = self.registry.find("emulate")?.call(&context, arguments.into())?.json();
                let id = result["saved"]["binary"]
                    .as_str()
                    .ok_or_else(|| Error::invalid("the run saved no memory").hint("give `save`"))?;
                let mut file = File::of(&*context.program(id)?);
                (file.name, file.options.origin) = (
                    name.into(),
                    Some(Origin { parent: parent.sha256.clone(), recipe: json!(recipe).to_string() }),
                );
                Ok(file)
            }
        }
    }

    /// A script must give the same again, and must not give it for a file that is all zeros.
    pub fn check_script(&self, code: &str, parent: &File, made: &File) -> Result<()> {
        let (blank, made) =
            (tempfile::NamedTempFile::new().map_err(failed)?, std::fs::read(made.path()).map_err(failed)?);
        parent.path().metadata().and_then(|it| blank.as_file().set_len(it.len())).map_err(failed)?;
        match self.script(code, blank.path()) {
            Ok(same) if same == made => Err(Error::invalid("its result does not depend on the sample")),
            _ if self.script(code, parent.path())? != made => {
                Err(Error::invalid("its result differs from run to run"))
            }
            _ => Ok(()),
        }
    }

    fn script(&self, code: &str, sample: &Path) -> Result<Vec<u8>> {
        let python = self.python.ok_or_else(|| {
            Error::new(ErrorCode::NotAllowed, "a Python script makes it").hint("give --allow-python")
        })?;
        let scratch = tempfile::tempdir().map_err(failed)?;
        let script = Script { code, arguments: &[], sample, scratch: scratch.path(), timeout: Some(TIMEOUT) };
        let no_tools = |_: &str, _| Err(Error::new(ErrorCode::NotAllowed, "a recipe has no tools"));
        let ((printed, status), output) =
            (python.capture(&script, &no_tools, 2000), scratch.path().join(OUTPUT));
        match status? {
            // A link would lead out of the jail.
            0 if output.symlink_metadata().is_ok_and(|it| it.is_file()) => {
                std::fs::read(output).map_err(failed)
            }
            0 => Err(Error::invalid(format!("the script wrote no file `{OUTPUT}`"))),
            _ => Err(Error::invalid(format!("the script failed: {}", printed.trim()))),
        }
    }
}
