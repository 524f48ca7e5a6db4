//! The loop. Its whole state is its steps, so replaying a tape and going on live are the same code.

use std::time::Instant;

use serde_json::Value;

use crate::compaction::{SUMMARISE, clip, digest, requests};
use crate::http::Failure;
use crate::message::{Message, messages};
use crate::model::Turn;
use crate::{Ending, Halt, Meter, Model, Outcome, Reply, Result, Step, ToolCall, ToolSpec};

/// Code has about three bytes to a token, and hardly ever fewer than two.
const LIKELY_BYTES: u64 = 3;
const FEWEST_BYTES: u64 = 2;
/// A model with a smaller context than this is offered only the essential tools.
const SMALL_CONTEXT: u64 = 24_000;
/// A conversation needs at least this many tokens besides its prompt, its tools and its reply.
const LEAST_ROOM: u64 = 600;
const MAX_FLAWS_IN_A_ROW: usize = 3;
const MAX_CALLS_IN_A_TURN: usize = 32;
const MAX_CALLS_AT_ONCE: usize = 8;

pub trait Tape {
    /// The next step of an earlier attempt, until there are none left.
    fn replay(&mut self) -> Option<Step>;

    fn record(&mut self, step: &Step) -> Result<()>;
}

pub trait Toolbox: Sync {
    fn specs(&self, essential_only: bool) -> Vec<ToolSpec>;

    /// Whether calls of it may run side by side with others of which that is so.
    fn is_parallel(&self, tool: &str) -> bool;

    /// `number` is the place that the call will have among the steps, and is the same on a second attempt.
    fn call(&self, call: &ToolCall, number: usize, earlier: &[Step]) -> Result<Outcome>;
}

pub struct Brief<'c> {
    pub model: &'c Model,
    pub meter: &'c Meter,
    pub system: String,
    /// The most turns that it may take after each time that it is told something.
    pub turns: usize,
}

pub struct Conversation<'c, T> {
    brief: Brief<'c>,
    tape: T,
    /// A step that has been read from the tape, and not replayed yet.
    ahead: Option<Step>,
    steps: Vec<Step>,
}

impl<'c, T: Tape> Conversation<'c, T> {
    pub fn new(brief: Brief<'c>, tape: T) -> Self {
        Self { brief, tape, ahead: None, steps: Vec::new() }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Says something, and lets the model work until it ends. On a replay, `text` is not called.
    pub fn tell(&mut self, toolbox: &dyn Toolbox, text: impl FnOnce() -> Result<String>) -> Result<Ending> {
        match self.replay() {
            Some(step) => self.steps.push(step),
            None => self.keep(Step::Told { text: text()? })?,
        }
        loop {
            match self.replay() {
                Some(Step::Ended(Ending::Rejected(why))) => {
                    self.steps.push(Step::Ended(Ending::Rejected(why)));
                    // Unless the owner has gone on since, the request is made again.
                    self.ahead = self.tape.replay();
                    if !matches!(self.ahead, Some(Step::Told { .. })) {
                        continue;
                    }
                }
                Some(step) => self.steps.push(step),
                None => self.advance(toolbox).map_err(|halt| self.brief.meter.halt(halt))?,
            }
            if let Some(Step::Ended(ending)) = self.steps.last() {
                return Ok(ending.clone());
            }
        }
    }

    fn replay(&mut self) -> Option<Step> {
        self.ahead.take().or_else(|| self.tape.replay())
    }

    /// Why the model has refused this conversation. Any later request would hold the same text again.
    fn refusal(&self) -> Option<String> {
        let mut replies = self.steps.iter().filter_map(Step::reply);
        replies.find(|it| it.is_refusal && it.model == self.brief.model.name)?.flaw.clone()
    }

    fn keep(&mut self, step: Step) -> Result<()> {
        self.tape.record(&step)?;
        self.steps.push(step);
        Ok(())
    }

    fn advance(&mut self, toolbox: &dyn Toolbox) -> Result<()> {
        let recent =
            &self.steps[self.steps.iter().rposition(|it| matches!(it, Step::Told { .. })).unwrap_or(0)..];
        let replies = Vec::from_iter(
            recent.iter().filter_map(|it| if let Step::Replied(reply) = it { Some(reply) } else { None }),
        );
        let outcomes = Vec::from_iter(
            recent
                .iter()
                .rev()
                .map_while(|it| if let Step::Called { outcome, .. } = it { Some(outcome) } else { None }),
        );
        let flaws = replies.iter().rev().take_while(|it| it.flaw.is_some()).count();
        let failed = |why: String| Step::Ended(Ending::Failed(why));
        let step = match &recent[recent.len() - 1 - outcomes.len()] {
            _ if let Some(why) = self.refusal() => failed(why),
            Step::Replied(Reply { flaw: Some(flaw), .. }) if flaws >= MAX_FLAWS_IN_A_ROW => {
                failed(format!("the model's reply could not be used: {flaw}"))
            }
            Step::Replied(Reply { flaw: Some(flaw), .. }) => Step::Prompted {
                text: format!(
                    "Your reply was discarded, and none of its calls ran: {flaw}. Try again, in smaller steps."
                ),
            },
            Step::Replied(reply) if reply.calls.is_empty() => Step::Ended(Ending::Said(reply.text.clone())),
            Step::Replied(reply) if reply.calls.len() > outcomes.len() => {
                let (calls, done) = (reply.calls.clone(), outcomes.len());
                return self.run(toolbox, &calls, done);
            }
            _ if let Some(last) = outcomes.iter().find(|it| it.concludes) => {
                Step::Ended(Ending::Concluded(last.data.clone()))
            }
            _ if replies.len() >= self.brief.turns => {
                failed(format!("it did not finish in {} turns", replies.len()))
            }
            Step::Replied(_) if replies.len() + 1 == self.brief.turns => {
                Step::Prompted { text: "The next turn is your last. Finish with what you have.".into() }
            }
            _ => self.think(toolbox)?,
        };
        // A request that is rejected for the second time says nothing new, and must not stop a resumed run again.
        let is_second_try = matches!(self.steps.last(), Some(Step::Ended(Ending::Rejected(_))));
        let model = self.brief.model;
        let halt = match &step {
            Step::Ended(Ending::Rejected(why)) if !is_second_try && model.rejects_all() => {
                Some(Halt::Model(format!("{}: {why}", model.name)))
            }
            _ => None,
        };
        self.keep(step)?;
        halt.map_or(Ok(()), Err)
    }

    /// Runs the next call, or the next few side by side.
    fn run(&mut self, toolbox: &dyn Toolbox, calls: &[ToolCall], done: usize) -> Result<()> {
        let count = calls[done..]
            .iter()
            .take(MAX_CALLS_AT_ONCE)
            .take_while(|it| toolbox.is_parallel(&it.name))
            .count()
            .max(1);
        let (calls, steps, meter) = (&calls[done..done + count], &self.steps, self.brief.meter);
        let one = |(index, call): (usize, &ToolCall)| match &call.arguments {
            _ if done + index >= MAX_CALLS_IN_A_TURN => {
                Ok(Outcome::error(format!("not run: a turn may make {MAX_CALLS_IN_A_TURN} calls")))
            }
            Value::Object(_) => {
                let (start, outcome) = (Instant::now(), toolbox.call(call, steps.len() + index, steps)?);
                // Ctrl-C also reaches the processes that tools run in.
                if outcome.is_error && meter.is_interrupted() {
                    return Err(Halt::Interrupted);
                }
                Ok(Outcome { seconds: start.elapsed().as_secs_f64(), ..outcome })
            }
            other => Ok(Outcome::error(format!(
                "not run: the arguments are not a JSON object: {}",
                clip(&other.to_string(), 200)
            ))),
        };
        let outcomes: Vec<Result<Outcome>> = std::thread::scope(|scope| {
            let others =
                Vec::from_iter(calls.iter().enumerate().skip(1).map(|it| scope.spawn(move || one(it))));
            let joined = others
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            [one((0, &calls[0]))].into_iter().chain(joined).collect()
        });
        calls.iter().zip(outcomes).try_for_each(|(call, outcome)| {
            let step = Step::Called { call: call.clone(), outcome: outcome? };
            meter.count(&step);
            self.keep(step)
        })
    }

    /// The steps since the last compaction.
    fn window(&self) -> &[Step] {
        &self.steps[self.steps.iter().rposition(|it| matches!(it, Step::Compacted { .. })).unwrap_or(0)..]
    }

    /// How many tokens the next request has: those that the provider has counted, and a guess at the rest.
    fn size(&self, preamble: u64, bytes_in_a_token: u64) -> u64 {
        let window = self.window();
        let counted =
            window.iter().rposition(|it| matches!(it, Step::Replied(reply) if reply.flaw.is_none()));
        let known = counted
            .and_then(|index| window[index].reply())
            .map_or(preamble / bytes_in_a_token, |it| it.tokens.total());
        let uncounted = messages(&window[counted.map_or(0, |index| index + 1)..]);
        known + uncounted.map(|it| text_length(&it)).sum::<u64>() / bytes_in_a_token
    }

    /// Takes a turn, or makes room for one.
    fn think(&self, toolbox: &dyn Toolbox) -> Result<Step> {
        let Brief { model, meter, system, .. } = &self.brief;
        model.ask_for_context();
        loop {
            let context = model.context();
            let tools = toolbox.specs(context < SMALL_CONTEXT);
            let preamble = format!("{system}{}", serde_json::json!(tools));
            let checksum = crc32fast::hash(preamble.as_bytes());
            let preamble = preamble.len() as u64;
            let size = self.size(preamble, LIKELY_BYTES);
            let limit = context - model.max_output();
            let room = limit.saturating_sub(preamble / LIKELY_BYTES);
            if room < LEAST_ROOM {
                return Err(model.too_small());
            }
            let is_foreign =
                |step: &Step| matches!(step, Step::Replied(reply) if !model.takes_back(reply, checksum));
            let attempt = if size > limit || self.window().iter().any(is_foreign) {
                self.compact((room * LIKELY_BYTES) as usize)
            } else {
                let turn = Turn {
                    system,
                    tools: &tools,
                    steps: self.window(),
                    preamble: checksum,
                    bytes: preamble + messages(self.window()).map(|it| text_length(&it)).sum::<u64>(),
                    most_input: self.size(preamble, FEWEST_BYTES),
                };
                model.take(meter, &turn, Step::Replied)
            };
            match attempt {
                Ok(step) => return Ok(step),
                Err(Failure::Halt(Halt::Model(why))) => {
                    return Err(Halt::Model(format!("{}: {why}", model.name)));
                }
                Err(Failure::Halt(halt)) => return Err(halt),
                Err(Failure::Refused(why)) => return Ok(Step::Ended(Ending::Failed(why))),
                Err(Failure::Rejected(why)) => return Ok(Step::Ended(Ending::Rejected(why))),
                Err(Failure::TooLong(stated)) => {
                    model.shrink(
                        stated.filter(|it| *it < context).unwrap_or(context.min(size * 4 / 3) * 3 / 4),
                    );
                }
            }
        }
    }

    /// The new text takes about two thirds of `room`, which is in bytes.
    fn compact(&self, room: usize) -> std::result::Result<Step, Failure> {
        let (window, task) = (self.window(), requests(&self.steps, room / 3));
        let Some(last) = window.iter().rposition(|it| matches!(it, Step::Replied(_))) else {
            return Ok(Step::Compacted {
                text: clip(&digest(window, usize::MAX).replacen("## Told\n", "", 1), room * 2 / 3).into(),
                summary: None,
            });
        };
        let (record, latest) = (digest(window, room * 2 / 3), digest(&window[last..], room / 5));
        let bytes = (SUMMARISE.len() + record.len()) as u64;
        let steps = &[Step::Told { text: record }];
        let turn = Turn {
            system: SUMMARISE,
            tools: &[],
            steps,
            preamble: 0,
            bytes,
            most_input: bytes / FEWEST_BYTES,
        };
        self.brief.model.take(self.brief.meter, &turn, |summary| {
            let notes = clip(&summary.text, room / 6);
            let text = format!("{task}\n\n# Your notes on your work so far\n{notes}\n\n# Your latest steps\n{latest}\n\nGo on from there.");
            Step::Compacted { text, summary: Some(summary) }
        })
    }
}

/// How many bytes a message adds to a request. The provider has counted the model's own.
fn text_length(message: &Message) -> u64 {
    match message {
        Message::User(text) => text.len() as u64 + 20,
        Message::Result(_, outcome) => outcome.text.len() as u64 + 80,
        Message::Assistant(_) => 0,
    }
}
