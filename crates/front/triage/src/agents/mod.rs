//! What models add to a report. They propose; code decides what is kept.

mod critic;
mod desk;
mod reading;
mod unpacking;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use agent::{Brief, Conversation, Ending, Halt, Lanes, Meter, Step, Tape, Toolbox, Usage};
use engine::Engine;
use parking_lot::Mutex;
use program::{Error, ErrorCode, Result};
use swarm::{Config, Crew, Role};

pub use self::critic::criticise;
pub use self::reading::read;
pub use self::unpacking::unpack;
use crate::report::Finding;

const COMMON_PROMPT: &str = include_str!("prompts/common.md");

/// The caps hold for all the samples of a run together.
pub struct Models {
    crew: Crew,
    meter: Meter,
}

/// A report is made in one go, so nothing is kept to resume from.
struct Unrecorded;

impl Tape for Unrecorded {
    fn replay(&mut self) -> Option<Step> {
        None
    }

    fn record(&mut self, _: &Step) -> agent::Result<()> {
        Ok(())
    }
}

impl Models {
    /// `None` if no model is configured.
    pub fn new(engine: &Engine, config: &Config) -> Result<Option<Self>> {
        let roles = [Role::Specialist, Role::Grader];
        if roles.iter().all(|role| config.model_for(*role).is_none()) {
            return Ok(None);
        }
        // These agents get no outside tools, so no server is started for them.
        let config =
            Config { servers: Default::default(), specialists: Default::default(), ..config.clone() };
        let crew = Crew::new(engine, &config, &roles)?;
        if let Some(model) = crew.unpriced().filter(|_| config.caps().cost_usd.is_some()) {
            return Err(Error::invalid(format!("{model} has no price, so a cap on cost cannot hold"))
                .hint("give --max-tokens"));
        }
        Ok(Some(Self { crew, meter: Meter::new(config.caps(), Default::default()) }))
    }

    /// Its turns count against `lanes`, and none starts once `interrupt` is set.
    #[must_use]
    pub fn within(self, lanes: Arc<Lanes>, interrupt: Arc<AtomicBool>) -> Self {
        Self { meter: Meter::new(self.crew.config.caps(), interrupt).within(lanes), ..self }
    }

    /// All of their settings that shape a report.
    pub(crate) fn settings(&self) -> String {
        let config = &self.crew.config;
        let describe = |role| {
            let name = &self.crew.model(role).name;
            format!("{name} {:?}", config.models.get(name))
        };
        let limits = (config.limits.agent_turns, self.crew.python.is_some());
        format!("{} {} {:?} {limits:?}", describe(Role::Specialist), describe(Role::Grader), config.base_url)
    }

    /// Why no model could be asked from some point on, if the cause lies with its provider.
    pub fn failure(&self) -> Option<Error> {
        let Err(Halt::Model(why)) = self.meter.check() else { return None };
        Some(
            Error::new(ErrorCode::ModelFailed, why)
                .hint("the reports lack the model's part; the same command makes them again"),
        )
    }

    fn author(&self, role: Role) -> String {
        format!("{}{}", Finding::MODEL, self.crew.model(role).name)
    }

    /// Has one agent do one task, and adds what that used to `usage`. An error says why it did not finish.
    fn converse(
        &self,
        (role, prompt): (Role, &str),
        toolbox: &dyn Toolbox,
        task: String,
        usage: &Mutex<Usage>,
    ) -> std::result::Result<Ending, String> {
        let (system, turns) = ([COMMON_PROMPT, prompt].join("\n"), self.crew.config.limits.agent_turns.get());
        let mut conversation = Conversation::new(
            Brief { model: self.crew.model(role), meter: &self.meter, system, turns },
            Unrecorded,
        );
        let ending = conversation.tell(toolbox, || Ok(task));
        for reply in conversation.steps().iter().filter_map(Step::reply) {
            usage.lock().add(&reply.model, 1, &reply.tokens, reply.cost_usd);
        }
        match ending {
            Ok(Ending::Failed(why) | Ending::Rejected(why))
            | Err(Halt::Budget(why) | Halt::Model(why) | Halt::Host(why)) => Err(why),
            Err(Halt::Interrupted) => Err("it was interrupted".into()),
            Ok(ending) => Ok(ending),
        }
    }
}
