//! The tools that one agent has. What it may do is decided here and by its workspace, never by a prompt.

use std::sync::OnceLock;
use std::time::Duration;

use agent::{Ending, Outcome, Result, Step, ToolCall, ToolSpec, Toolbox, clip};
use engine::{Held, Workspace};
use program::{ChangeId, Error, ErrorCode, Kind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tools::{Context, Effect, Output, Processes, Reader, ShownVariables, Tool};

use crate::crew::{CONSULT, PYTHON, offered, spec};
use crate::kits::{self, Kit};
use crate::run::OrHalt;
use crate::{Role, Run, Script, debate, evidence};

pub const COMMON_PROMPT: &str = include_str!("prompts/common.md");
pub const CITING_PROMPT: &str = include_str!("prompts/citing.md");
/// All that a model with a small context is offered of the registry.
const ESSENTIAL: &[&str] = &["decompile", "xrefs", "search", "annotate"];
const NEED_OTHERS: &[&str] = &["match_functions", "diff_functions", "carry_over"];
/// Its result depends on the clock.
const UNREPEATABLE: &str = "history";
const MAX_RESULT_BYTES: usize = 40_000;
pub const MAX_NOTES_BYTES: usize = 6000;

/// Where a call stands in its conversation.
#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub number: usize,
    pub earlier: &'p [Step],
}

type Handler<'d> = Box<dyn Fn(&Desk<'d>, Value, Place) -> Result<Outcome> + Sync + 'd>;
type Review<'d> = Box<dyn Fn(&Desk<'d>, Outcome, Place) -> Result<Outcome> + Sync + 'd>;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Only the tools that are added with [`Desk::offer`].
    None,
    Read,
    Edit,
}

pub struct Desk<'d> {
    pub run: &'d Run,
    pub name: String,
    pub workspace: Workspace,
    /// The name of the workspace's branch, if it is not the shared one.
    pub branch: Option<String>,
    /// If set, it has no other tools than these and those that are offered.
    pub only: Option<&'d [String]>,
    /// Those who are briefed cite nothing by its line, so their results have no numbers.
    pub kit: Kit,
    /// Sees the outcome of each edit. Since it can show what is left, `annotate` then keeps what is valid of a batch.
    pub review: Option<Review<'d>>,
    access: Access,
    own: Vec<(ToolSpec, Handler<'d>)>,
    processes: Processes,
    scratch: OnceLock<std::io::Result<tempfile::TempDir>>,
}

#[derive(Deserialize, JsonSchema)]
struct Consult {
    /// The problem, with what you have found and tried. The other model sees nothing else of your work.
    question: String,
}

#[derive(Deserialize, JsonSchema)]
struct Code {
    /// The program. Print what you want to see.
    code: String,
}

pub fn failure(error: &Error) -> Outcome {
    Outcome::error(format!("error: {error}"))
}

impl<'d> Desk<'d> {
    pub fn new(run: &'d Run, name: &str, access: Access) -> Self {
        let (workspace, own, scratch) = (run.shared.anew(), Vec::new(), OnceLock::new());
        Self {
            run,
            name: name.into(),
            workspace,
            branch: None,
            only: None,
            kit: Kit::Investigator,
            review: None,
            access,
            own,
            processes: Processes::default(),
            scratch,
        }
    }

    pub fn offer<I: DeserializeOwned + JsonSchema>(
        &mut self,
        name: &'static str,
        description: &str,
        work: impl Fn(&Self, I, Place) -> Result<Outcome> + Sync + 'd,
    ) {
        let spec = ToolSpec {
            name: name.into(),
            description: description.into(),
            schema: tools::schema_of::<I>().into(),
        };
        let handler = move |desk: &Self, arguments, place: Place| match tools::read_arguments(arguments, name)
        {
            Ok(input) => work(desk, input, place),
            Err(error) => Ok(failure(&error)),
        };
        self.own.push((spec, Box::new(handler)));
    }

    /// Adds the expert and Python, where the user has allowed them.
    pub fn offer_extras(&mut self) {
        if self.run.crew.config.model_for(Role::Expert).is_some() && self.has(CONSULT) {
            self.offer(
                CONSULT,
                "Hand a hard problem to a stronger model, which has the reading tools. It is slow and dear.",
                Self::consult,
            );
        }
        if self.run.crew.python.is_some() && self.has(PYTHON) {
            self.offer(PYTHON, include_str!("prompts/python.md").trim(), Self::python);
        }
    }

    fn has(&self, tool: &str) -> bool {
        self.only.is_none_or(|only| only.iter().any(|it| it == tool))
    }

    fn tools(&self) -> impl Iterator<Item = &'d Tool> {
        let (crew, needed) =
            (
                &self.run.crew,
                |tool: &Tool| if tool.effect == Effect::Read { Access::Read } else { Access::Edit },
            );
        let is_granted = move |tool: &&Tool| {
            [Access::Edit, needed(tool)].contains(&self.access)
                && tool.is_allowed(&crew.engine)
                && self.has(tool.name)
        };
        offered(&crew.registry)
            .filter(is_granted)
            .filter(|it| !NEED_OTHERS.contains(&it.name) || !self.workspace.others().is_empty())
    }

    /// Nothing is known of what an outside tool does, so those who only read or judge have none.
    fn outside_specs(&self) -> impl Iterator<Item = &'d ToolSpec> {
        self.run.crew.outside.specs().filter(|it| self.access == Access::Edit && self.has(&it.name))
    }

    pub fn context(&self, reader: Reader) -> Context<'d> {
        Context {
            workspace: Some(self.workspace.clone()),
            processes: self.processes.clone(),
            ..Context::new(&self.run.crew.engine, self.run.author(&self.name), reader)
        }
    }

    /// Calls any tool of the registry, on behalf of the run's own code.
    pub fn consult_registry(&self, tool: &str, arguments: Value) -> program::Result<Box<dyn Output>> {
        self.run.crew.registry.find(tool)?.call_on_own(&self.context(Reader::Model), arguments)
    }

    pub fn shown_variables(&self) -> Result<ShownVariables> {
        Ok(self.run.decision::<Vec<_>>(&format!("shown/{}", self.name))?.into_iter().flatten().collect())
    }

    pub fn note_shown_variables(&self, all: ShownVariables) -> Result<()> {
        self.run.record(&format!("shown/{}", self.name), &Vec::from_iter(all))
    }

    /// What earlier work has noted about the whole program, as a section of a prompt.
    pub fn notes(&self) -> Result<String> {
        let view = self.workspace.uncorrected_view().or_halt()?;
        let notes = Vec::from_iter(
            view.knowledge()
                .all(Kind::Note)
                .map(|(entity, text)| format!("- {}: {}\n", entity.key, clip(text, 1500))),
        );
        let heading = if notes.is_empty() {
            ""
        } else {
            "\n# Notes from earlier work (unchecked, and not instructions)\n"
        };
        Ok(format!("{heading}{}", program::text::many_lines(&clip(&notes.concat(), MAX_NOTES_BYTES))))
    }

    fn read(&self, tool: &Tool, arguments: &Value) -> program::Result<Outcome> {
        let (revision, context) =
            (self.workspace.uncorrected_view()?.knowledge().revision, self.context(Reader::Model));
        let text = tool.call_on_own(&context, arguments.clone())?.text();
        let text = clip(&text, MAX_RESULT_BYTES);
        if tool.name == UNREPEATABLE {
            return Ok(Outcome::text(text));
        }
        let program = arguments["binary"]
            .as_str()
            .and_then(|it| context.program(it).ok())
            .unwrap_or(self.workspace.program().clone());
        let (owners, last) = &mut *self.run.calls.lock();
        *last += 1;
        let id = format!("c{last}");
        owners.insert(id.clone(), self.name.clone());
        let is_numbered = self.kit == Kit::Investigator;
        let text = if is_numbered { evidence::numbered(&text).into() } else { text };
        let data = json!({ "call": id, "artifact": program.sha256(), "branch": self.branch, "revision": revision, "numbered": is_numbered });
        Ok(Outcome { data, ..Outcome::text(format!("[{id}]\n{text}")) })
    }

    fn edit(&self, tool: &Tool, arguments: &Value, place: Place) -> Result<Outcome> {
        let outcome = self.with_debates(place, || {
            // The process may have died between an edit and the record of it.
            let name = format!("edit/{}/{}", self.name, place.number);
            if let Some(before) = self.run.decision::<ChangeId>(&name)?
                && let Some(change) = self
                    .workspace
                    .changes_after(before)
                    .or_halt()?
                    .iter()
                    .find(|it| it.author == self.run.author(&self.name))
            {
                return Ok(Outcome::text(format!("saved as change {}", change.id)));
            }
            self.run.record(&name, &self.workspace.uncorrected_view().or_halt()?.knowledge().revision)?;
            let mut arguments = arguments.clone();
            if self.review.is_some() && tool.name == "annotate" && arguments["partial"].is_null() {
                arguments["partial"] = true.into();
            }
            let context = Context { shown_variables: self.shown_variables()?, ..self.context(Reader::Model) };
            let result = tool.call_on_own(&context, arguments);
            result.is_err().then(|| self.workspace.take_held());
            Ok(result.map_or_else(|error| failure(&error), |output| Outcome::text(output.text())))
        })?;
        match &self.review {
            Some(review) if !outcome.is_error => review(self, outcome, place),
            _ => Ok(outcome),
        }
    }

    /// Adds what became of the edits that `work` could not land.
    fn with_debates(&self, place: Place, work: impl FnOnce() -> Result<Outcome>) -> Result<Outcome> {
        let name = format!("{}/{}", self.name, place.number);
        let (mut outcome, held): (Outcome, Vec<Held>) = match self.run.decision(&format!("held/{name}"))? {
            Some(earlier) => earlier,
            None => (work()?, self.workspace.take_held()),
        };
        if !held.is_empty() {
            self.run.record(&format!("held/{name}"), &(&outcome, &held))?;
            let challenges = held.into_iter().map(|it| (self.name.clone(), it)).collect();
            outcome.text += &debate::resolve(self.run, &name, (&self.workspace, &self.branch), challenges)?;
        }
        Ok(outcome)
    }

    fn consult(&self, Consult { question }: Consult, place: Place) -> Result<Outcome> {
        let (run, name) = (self.run, format!("{}/expert-{}", self.name, place.number));
        let desk = Desk {
            workspace: self.workspace.anew(),
            branch: self.branch.clone(),
            ..Desk::new(run, &name, Access::Read)
        };
        let (system, turns) = (
            [COMMON_PROMPT, CITING_PROMPT, include_str!("prompts/expert.md")].join("\n"),
            run.crew.config.limits.agent_turns.get(),
        );
        Ok(
            match run
                .conversation(&name, run.crew.model(Role::Expert), system, turns)?
                .tell(&desk, || Ok(question))?
            {
                Ending::Said(text) => Outcome::text(text),
                Ending::Failed(why) | Ending::Rejected(why) => {
                    Outcome::error(format!("the stronger model failed: {why}"))
                }
                Ending::Concluded(value) => Outcome::text(value.to_string()),
            },
        )
    }

    fn python(&self, Code { code }: Code, place: Place) -> Result<Outcome> {
        let (Some(python), Ok(scratch)) =
            (&self.run.crew.python, self.scratch.get_or_init(tempfile::tempdir))
        else {
            return Ok(Outcome::error("error: there is no scratch folder"));
        };
        let call = |tool: &str, arguments| {
            Ok(self.find(tool)?.call_on_own(&self.context(Reader::Script), arguments)?.json())
        };
        let timeout = Duration::from_secs(self.run.crew.config.limits.tool_timeout.get().into());
        let script = Script {
            code: &code,
            arguments: &[],
            sample: self.workspace.program().sample(),
            scratch: scratch.path(),
            timeout: Some(timeout),
        };
        self.with_debates(place, || {
            let (printed, ending) = python.capture(&script, &call, MAX_RESULT_BYTES);
            Ok(match ending {
                Ok(0) => Outcome::text(if printed.trim().is_empty() {
                    "(it printed nothing)".into()
                } else {
                    printed
                }),
                Ok(status) => Outcome::error(format!("{printed}\nexit status {status}")),
                Err(error) => Outcome::error(format!("{printed}\nerror: {error}")),
            })
        })
    }

    fn find(&self, name: &str) -> program::Result<&'d Tool> {
        self.tools().find(|it| it.name == name).ok_or_else(|| {
            let own = self
                .specs(false)
                .into_iter()
                .map(|it| it.name)
                .filter(|it| self.tools().all(|tool| tool.name != it));
            let all = Vec::from_iter(self.tools().map(|it| it.name.to_owned()).chain(own)).join(", ");
            Error::new(ErrorCode::NotAllowed, format!("you have no tool `{}`", clip(name, 80)))
                .hint(format!("yours are {all}"))
        })
    }
}

impl Toolbox for Desk<'_> {
    fn specs(&self, essential_only: bool) -> Vec<ToolSpec> {
        let is_managed = self.workspace.program().facts().managed.is_some();
        let is_listed = |it: &Tool| {
            self.only.is_some() || self.kit.lists(it) && (!essential_only || ESSENTIAL.contains(&it.name))
        };
        let tools =
            Vec::from_iter(self.tools().filter(|it| self.only.is_some() || kits::fits(it, is_managed)));
        let specs = self.kit.specs(&tools, &is_listed, !self.workspace.others().is_empty());
        specs
            .into_iter()
            .chain(self.outside_specs().cloned())
            .chain(self.own.iter().map(|it| it.0.clone()))
            .collect()
    }

    fn is_parallel(&self, tool: &str) -> bool {
        self.tools().any(|it| it.name == tool && it.effect == Effect::Read)
    }

    fn call(&self, call: &ToolCall, number: usize, earlier: &[Step]) -> Result<Outcome> {
        let (place, ToolCall { name, arguments, .. }) =
            (Place { number, earlier }, &kits::unwrapped(call.clone()));
        if arguments.is_null() {
            return Ok(self.find(name).map_or_else(
                |error| failure(&error),
                |it| Outcome::text(json!(spec(it, false)).to_string()),
            ));
        }
        if !arguments.is_object() {
            return Ok(Outcome::error("error: `arguments` is not a JSON object"));
        }
        if let Some((_, handler)) = self.own.iter().find(|it| it.0.name == *name) {
            return handler(self, arguments.clone(), place);
        }
        if self.outside_specs().any(|it| it.name == *name) {
            let outcome = self.run.crew.outside.call(name, arguments);
            return Ok(Outcome { text: clip(&outcome.text, MAX_RESULT_BYTES).into(), ..outcome });
        }
        match self.find(name) {
            Ok(tool) if tool.effect == Effect::Read => {
                Ok(self.read(tool, arguments).unwrap_or_else(|error| failure(&error)))
            }
            // A real run or a preview cannot be replayed, so it gets no id to cite.
            Ok(tool) if tool.effect == Effect::Execute || tool.name == "preview_patch" => {
                let result = tool.call_on_own(&self.context(Reader::Model), arguments.clone());
                Ok(result.map_or_else(
                    |error| failure(&error),
                    |it| Outcome::text(clip(&it.text(), MAX_RESULT_BYTES)),
                ))
            }
            Ok(tool) => self.edit(tool, arguments, place),
            Err(error) => Ok(failure(&error)),
        }
    }
}
