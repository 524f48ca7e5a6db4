//! `ask` for a client of the server, with IDA Swarm's arguments. A session is a run, so it outlives the server.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use program::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tools::{Context, Effect, Tool};

use super::{Configure, MAX_WORKING, not_blank};
use crate::ask::{self, Answer};
use crate::{Crew, Request, Resumption, Run};

/// An answer that has been forgotten is replayed from the store.
const MAX_REMEMBERED: usize = 64;
/// The name of the decision that marks a run as closed.
const CLOSED: &str = "closed";

struct Sessions {
    configure: Configure,
    /// The latest message of each.
    known: Mutex<HashMap<String, Arc<Work>>>,
}

#[derive(Default)]
struct Work {
    interrupt: Arc<AtomicBool>,
    result: Mutex<Option<(Result<Arc<Answer>>, Instant)>>,
    done: Condvar,
}

pub fn tools(configure: Configure) -> Vec<Tool> {
    fn tool<I: serde::de::DeserializeOwned + JsonSchema + 'static>(
        sessions: &Arc<Sessions>,
        name: &'static str,
        run: fn(&Sessions, &Context, I) -> Result<Response>,
        description: &'static str,
    ) -> Tool {
        let sessions = sessions.clone();
        Tool::new(
            name,
            Effect::Delegate,
            move |context: &Context, input| run(&sessions, context, input),
            description,
        )
    }
    let sessions = Arc::new(Sessions { configure, known: Mutex::default() });
    let starts = "Have a swarm of agents answer a question about a program, with checked citations. It uses the model that reswarm \
        is configured with, at its cost, and can take minutes.";
    vec![
        tool(&sessions, "start_analysis_session", Sessions::start, starts),
        tool(&sessions, "send_message", Sessions::send, "Ask a session a follow-up question."),
        tool(
            &sessions,
            "wait_for_response",
            Sessions::wait,
            "Wait for a session's answer. One that was cut off goes on where it was.",
        ),
        tool(&sessions, "close_session", Sessions::close, "Stop a session. Its edits and its record stay."),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// A file's path, or the id that open_binary returned.
    binary_path: String,
    /// The question.
    task: String,
    /// Return at once; wait_for_response gets the answer.
    run_in_background: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Session {
    /// From start_analysis_session.
    session_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    #[serde(flatten)]
    to: Session,
    /// The question.
    message: String,
    /// Return at once; wait_for_response gets the answer.
    run_in_background: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    #[serde(flatten)]
    on: Session,
    /// How long to wait. The default is no limit.
    timeout_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Response {
    session_id: String,
    success: bool,
    /// There is no answer yet.
    background_mode: bool,
    agents_spawned: usize,
    session_status: Status,
    response: Option<Arc<Answer>>,
}

#[derive(Serialize, JsonSchema)]
struct Status {
    active: bool,
    last_activity_seconds_ago: u64,
}

impl Sessions {
    fn start(&self, context: &Context, input: Start) -> Result<Response> {
        let request = Request::Ask { question: not_blank(&input.task)?.into(), others: Vec::new() };
        let (crew, work) = (self.crew(context)?, Arc::<Work>::default());
        let run = Run::open(
            crew,
            context.program(&input.binary_path)?.id(),
            request,
            Resumption::Never,
            work.interrupt.clone(),
        )?;
        let id = self.launch(run, &work);
        work.respond(id, input.run_in_background.unwrap_or(false).then_some(Duration::ZERO))
    }

    fn send(
        &self,
        context: &Context,
        Message { to, message, run_in_background }: Message,
    ) -> Result<Response> {
        let work = self.resume(context, &to.session_id, Some(not_blank(&message)?))?;
        work.respond(to.session_id, run_in_background.unwrap_or(false).then_some(Duration::ZERO))
    }

    fn wait(&self, context: &Context, Wait { on, timeout_ms }: Wait) -> Result<Response> {
        let known = self.known.lock().get(&on.session_id).cloned();
        let work = known.map_or_else(|| self.resume(context, &on.session_id, None), Ok)?;
        let response = work.respond(on.session_id.clone(), timeout_ms.map(Duration::from_millis));
        // The next wait tries again.
        response.inspect_err(|_| drop(self.known.lock().remove(&on.session_id)))
    }

    fn close(&self, context: &Context, Session { session_id }: Session) -> Result<Response> {
        let runs = context.engine.runs();
        let run = runs.find(&session_id)?;
        // A run is within reach only if its program is.
        context.file(&run.program.0)?;
        runs.decide(&run.id, CLOSED, "true")?;
        self.known.lock().remove(&session_id).inspect(|work| work.interrupt.store(true, Relaxed));
        let session_status = Status { active: false, last_activity_seconds_ago: 0 };
        Ok(Response {
            session_id,
            success: true,
            background_mode: false,
            agents_spawned: 0,
            session_status,
            response: None,
        })
    }

    fn crew(&self, context: &Context) -> Result<Arc<Crew>> {
        if self.known.lock().values().filter(|it| it.result.lock().is_none()).count() >= MAX_WORKING {
            return Err(Error::new(
                ErrorCode::Conflict,
                format!("{MAX_WORKING} sessions are at work already"),
            )
            .hint("wait for one, or close it"));
        }
        Crew::new(context.engine, &(self.configure)()?, ask::ROLES).map(Arc::new)
    }

    fn resume(&self, context: &Context, id: &str, question: Option<&str>) -> Result<Arc<Work>> {
        let (runs, work) = (context.engine.runs(), Arc::<Work>::default());
        let (program, request) =
            (runs.find(id)?.program, Request::Ask { question: String::new(), others: Vec::new() });
        if runs.decision(id, CLOSED)?.is_some() {
            return Err(Error::not_found(format!("session {id} is closed")).hint("start another"));
        }
        let run =
            Run::open(self.crew(context)?, &program, request, Resumption::Named(id), work.interrupt.clone())?;
        question.map(|question| ask::follow_up(&run, question)).transpose()?;
        self.launch(run, &work);
        Ok(work)
    }

    fn launch(&self, run: Run, work: &Arc<Work>) -> String {
        let (id, work, mut known) = (run.id.clone(), work.clone(), self.known.lock());
        if known.len() >= MAX_REMEMBERED {
            known.retain(|_, it| it.result.lock().is_none());
        }
        known.insert(id.clone(), work.clone());
        std::thread::spawn(move || {
            let answer = ask::answer(&run, None, false)
                .and_then(|it| it.summary.error.clone().map_or_else(|| Ok(Arc::new(it)), Err));
            let hint = format!("wait_for_response on session {} goes on where it stopped", run.id);
            // The next message needs the run's lock.
            drop(run);
            *work.result.lock() = Some((
                answer.map_err(|error| if error.hint.is_some() { error.hint(hint) } else { error }),
                Instant::now(),
            ));
            work.done.notify_all();
        });
        id
    }
}

impl Work {
    fn respond(&self, session_id: String, patience: Option<Duration>) -> Result<Response> {
        let mut result = self.result.lock();
        match patience {
            Some(patience) => _ = self.done.wait_while_for(&mut result, |it| it.is_none(), patience),
            None => self.done.wait_while(&mut result, |it| it.is_none()),
        }
        let response = result.as_ref().map(|it| it.0.clone()).transpose()?;
        Ok(Response {
            session_id,
            success: true,
            background_mode: response.is_none(),
            agents_spawned: response.as_ref().map_or(0, |it| it.specialists.len()),
            session_status: Status {
                active: true,
                last_activity_seconds_ago: result.as_ref().map_or(0, |it| it.1.elapsed().as_secs()),
            },
            response,
        })
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Session ID: {}\n", self.session_id)?;
        match &self.response {
            Some(answer) => f.write_str(&agent::clip(&answer.to_string(), 38_000)),
            None if self.background_mode => {
                f.write_str("The agents are at work. wait_for_response gets their answer.")
            }
            None => f.write_str("The session is closed."),
        }
    }
}
