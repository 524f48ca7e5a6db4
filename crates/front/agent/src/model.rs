//! A model with its settings, and taking one turn of it.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use reqwest::Url;
use serde_json::{Map, Value};

use crate::http::{Endpoint, Failure};
use crate::provider::{self, Api, Provider};
use crate::settings::address;
use crate::wire::{self, Request};
use crate::{Halt, Meter, ModelSettings, Reply, Step, Tokens, ToolSpec, ollama, price};

/// A model may take more, but answers get worse and dearer as a context grows.
const DEFAULT_CONTEXT: u64 = 150_000;
const DEFAULT_OUTPUT: u64 = 16_000;
/// Every model that thinks can write this much.
const MOST_OUTPUT: u64 = 64_000;
const DEFAULT_TIMEOUT: f64 = 900.0;
pub const DEFAULT_RETRIES: u32 = 6;
/// So many refusals in a row, or so many rejected requests, are no longer about single tasks.
const MAX_FAILURES_IN_A_ROW: usize = 3;

pub struct Model {
    /// As `PROVIDER/NAME`.
    pub name: String,
    provider: &'static Provider,
    api: Api,
    settings: ModelSettings,
    endpoint: Endpoint,
    /// It shrinks when a server refuses what was thought to fit.
    context: AtomicU64,
    /// Ollama has said which context it has loaded the model with.
    knows_context: AtomicBool,
    /// OpenAI gives summaries of its reasoning only to organisations that it has verified.
    may_summarise: AtomicBool,
    /// Since the last reply.
    refusals: AtomicUsize,
    rejections: AtomicUsize,
}

/// What one turn asks of a model.
pub(crate) struct Turn<'t> {
    pub system: &'t str,
    pub tools: &'t [ToolSpec],
    pub steps: &'t [Step],
    /// See [`Reply::preamble`].
    pub preamble: u32,
    /// How much text the request has.
    pub bytes: u64,
    /// The most tokens that the request can have.
    pub most_input: u64,
}

impl Model {
    /// Reads the key and the address from the environment. Nothing is contacted.
    pub fn new(name: &str, settings: ModelSettings) -> Result<Self, String> {
        settings.check(name)?;
        let (provider, own) = provider::split(name)?;
        let variable =
            |name: &str| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let given = settings.base_url.clone().or_else(|| variable(provider.address_variable?));
        let origin = given.as_deref().or(Some(provider.origin).filter(|it| !it.is_empty()));
        let base =
            address(origin.ok_or_else(|| format!("{name} needs an address: give --base-url"))?, provider)?;
        let variables =
            settings.key_variable.as_deref().map_or_else(|| provider.key_variables.to_vec(), |it| vec![it]);
        let key = variables.iter().find_map(|it| variable(it));
        if key.is_none() && (provider.is_at(&base) || settings.key_variable.is_some()) {
            return Err(format!("{name} needs a key: set {}", variables.join(" or ")));
        }
        let api = settings.api.unwrap_or_else(|| provider.api_at(&base, own));
        let url = Url::parse(&format!("{base}{}", (api.wire().path)(own)))
            .map_err(|error| format!("{name}: {error}"))?;
        let mut headers: Vec<(&str, String)> = (api.wire().headers)(key.as_deref());
        headers.extend(settings.headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        let timeout = Duration::from_secs_f64(settings.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let endpoint = Endpoint::new(url, headers, key, timeout, settings.retries.unwrap_or(DEFAULT_RETRIES));
        let listed = || Some(price::listed_context(provider.priced_as?, own)?.min(DEFAULT_CONTEXT));
        Ok(Self {
            name: name.into(),
            provider,
            api,
            endpoint: endpoint.map_err(|why| format!("{name}: {why}"))?,
            context: AtomicU64::new(settings.context.or_else(listed).unwrap_or(DEFAULT_CONTEXT)),
            knows_context: false.into(),
            may_summarise: true.into(),
            refusals: 0.into(),
            rejections: 0.into(),
            settings,
        })
    }

    /// What tokens cost with a model, which need not be usable here.
    pub fn price(name: &str, settings: &ModelSettings, tokens: &Tokens) -> Option<f64> {
        let (provider, own) = provider::split(name).ok()?;
        settings
            .price
            .map(|price| price.of(tokens))
            .or_else(|| price::listed(provider.priced_as?, own, tokens))
    }

    pub fn cost(&self, tokens: &Tokens) -> Option<f64> {
        Self::price(&self.name, &self.settings, tokens)
    }

    pub fn context(&self) -> u64 {
        self.context.load(Relaxed)
    }

    pub(crate) fn shrink(&self, context: u64) {
        self.context.fetch_min(context, Relaxed);
    }

    /// Without its provider.
    fn own_name(&self) -> &str {
        &self.name[self.provider.name.len() + 1..]
    }

    fn is_ollama(&self) -> bool {
        self.provider.name == "ollama"
    }

    /// Lowers the context to what the server really has, where that can differ from the model's own.
    pub(crate) fn ask_for_context(&self) {
        if self.is_ollama()
            && !self.knows_context.load(Relaxed)
            && let Some(context) = ollama::loaded_context(&self.endpoint, self.own_name())
        {
            self.shrink(context);
            self.knows_context.store(true, Relaxed);
        }
    }

    pub(crate) fn too_small(&self) -> Halt {
        let remedy = if self.is_ollama() { format!("; {}", ollama::REMEDY) } else { String::new() };
        Halt::Model(format!("{}: a context of {} tokens is too small{remedy}", self.name, self.context()))
    }

    pub(crate) fn max_output(&self) -> u64 {
        self.settings.max_output.unwrap_or(DEFAULT_OUTPUT).min(self.context() / 4)
    }

    /// Thinking counts as output. A reply that was cut off while thinking would be cut off again at the same limit,
    /// so each doubles it, unless the user has set one.
    fn output_for(&self, turn: &Turn) -> u64 {
        let replies = turn.steps.iter().rev().filter_map(Step::reply);
        let has_thought = |reply: &Reply| reply.tokens.thinking > 0 || wire::anthropic::has_thinking(reply);
        let cut_offs = replies.take_while(|it| it.flaw.as_deref() == Some(wire::CUT_OFF) && has_thought(it));
        let doublings = if self.settings.max_output.is_some() { 0 } else { cut_offs.take(2).count() };
        let room = self.context().saturating_sub(turn.most_input).min(MOST_OUTPUT);
        (self.max_output() << doublings).min(room).max(self.max_output())
    }

    /// Whether a reply can be passed back with its thinking and signatures. Anthropic signs thinking together
    /// with the system prompt and the tools.
    pub(crate) fn takes_back(&self, reply: &Reply, preamble: u32) -> bool {
        let is_own = reply.model == self.name && reply.api == self.api.wire().name;
        is_own
            && (reply.preamble == preamble || reply.flaw.is_some() || !wire::anthropic::has_thinking(reply))
    }

    /// Counts a rejected request, and says whether every other would most likely be rejected too.
    pub(crate) fn rejects_all(&self) -> bool {
        self.rejections.fetch_add(1, Relaxed) + 1 >= MAX_FAILURES_IN_A_ROW || !self.endpoint.has_succeeded()
    }

    /// The step that `record` makes of the reply is counted before the turn's reservation ends.
    pub(crate) fn take(
        &self,
        meter: &Meter,
        turn: &Turn,
        record: impl FnOnce(Reply) -> Step,
    ) -> Result<Step, Failure> {
        let reservation = meter.reserve(self, turn.most_input, self.output_for(turn))?;
        let assumed_context = self.context();
        let start = Instant::now();
        let reply = match self.request(meter, turn, reservation.output) {
            Err(Failure::Refused(why)) => Reply::default().refused(why),
            reply => reply?,
        };
        let reply = Reply {
            model: self.name.clone(),
            api: self.api.wire().name.into(),
            preamble: turn.preamble,
            cost_usd: self.cost(&reply.tokens),
            seconds: start.elapsed().as_secs_f64(),
            ..reply
        };
        self.count_refusals(meter, &reply);
        if let Err(failure) = self.check_read_whole(turn, &reply, assumed_context) {
            meter.count(&Step::Replied(reply));
            return Err(failure);
        }
        let step = record(reply);
        meter.count(&step);
        Ok(step)
    }

    fn request(&self, meter: &Meter, turn: &Turn, max_output: u64) -> Result<Reply, Failure> {
        let wire = self.api.wire();
        let wants_summary = self.may_summarise.load(Relaxed);
        let mut body = (wire.write)(&Request {
            provider: self.provider.name,
            model: self.own_name(),
            system: turn.system,
            tools: turn.tools,
            steps: turn.steps,
            max_output,
            thinking: self.settings.thinking.as_ref(),
            wants_summary,
        });
        overlay(&mut body, &self.settings.extra);
        let mut reply = match self.endpoint.post(&body, meter, wire.read) {
            Err(Failure::Rejected(why)) if wants_summary && why.contains("reasoning summar") => {
                self.may_summarise.store(false, Relaxed);
                return self.request(meter, turn, max_output);
            }
            reply => reply?,
        };
        self.rejections.store(0, Relaxed);
        if reply.tokens.total() == 0 {
            let output = reply.native.to_string().len() as u64 / 3;
            reply.tokens =
                Tokens { input: turn.most_input * 2 / 3, output, estimated_turns: 1, ..Tokens::default() };
        }
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            reply.flaw.get_or_insert_with(|| "it was empty".into());
        }
        Ok(reply)
    }

    fn count_refusals(&self, meter: &Meter, reply: &Reply) {
        match &reply.flaw {
            Some(why) if reply.is_refusal => {
                let count = self.refusals.fetch_add(1, Relaxed) + 1;
                if count >= MAX_FAILURES_IN_A_ROW {
                    meter.halt(Halt::Model(format!("{}: {count} refusals in a row; {why}", self.name)));
                }
            }
            _ => self.refusals.store(0, Relaxed),
        }
    }

    /// Fails if Ollama has answered a part of the request.
    fn check_read_whole(&self, turn: &Turn, reply: &Reply, assumed_context: u64) -> Result<(), Failure> {
        if !self.is_ollama() {
            return Ok(());
        }
        // The first request has loaded the model, so the server can say now.
        self.ask_for_context();
        let context = self.context();
        if context < assumed_context && turn.most_input > context {
            return Err(Failure::TooLong(Some(context)));
        }
        let is_comparable = |it: &&Reply| it.preamble == turn.preamble && it.tokens.estimated_turns == 0;
        let earlier =
            turn.steps.iter().filter_map(Step::reply).rfind(is_comparable).map(|it| it.tokens.input);
        let counted = reply.tokens.input;
        let is_cut = reply.tokens.estimated_turns == 0
            && (counted >= context || ollama::was_cut(turn.bytes, counted, earlier));
        if is_cut {
            let why = format!("Ollama read only {counted} tokens of a request of {} bytes", turn.bytes);
            return Err(Halt::Model(format!("{why}, so its context is too small; {}", ollama::REMEDY)).into());
        }
        Ok(())
    }
}

fn overlay(body: &mut Value, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match value {
            Value::Object(inner) if body[key].is_object() => overlay(&mut body[key], inner),
            _ => body[key] = value.clone(),
        }
    }
}
