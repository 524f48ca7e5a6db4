//! What the commands that run agents share: their flags, Ctrl-C, progress and the way they end.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use program::{BinaryId, Result};
use swarm::{Crew, Request, Resumption, Run, Summary};

use super::Session;
use crate::agent_flags::AgentFlags;
use crate::{output, signals};

const TICK: Duration = Duration::from_millis(200);
/// How often progress is written where there is no terminal.
const LOG_EVERY: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct RunFlags {
    /// Go on with this run. Repeating a command that did not finish does so too
    #[arg(long, value_name = "RUN")]
    pub resume: Option<String>,
    /// Start anew, even if the same command did not finish
    #[arg(long, conflicts_with = "resume")]
    fresh: bool,
    /// Show where the time went, by model and by tool
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    pub agents: AgentFlags,
}

pub struct Watched {
    pub run: Run,
    interrupt: Arc<AtomicBool>,
    shows_timings: bool,
}

impl RunFlags {
    /// From here on, the first Ctrl-C lets the turns under way end, and the second ends the process.
    pub fn open(&self, crew: Crew, program: &BinaryId, request: Request) -> Result<Watched> {
        let interrupt = Arc::<AtomicBool>::default();
        let resumption = self
            .resume
            .as_deref()
            .map_or(if self.fresh { Resumption::Never } else { Resumption::Automatic }, Resumption::Named);
        let run = Run::open(Arc::new(crew), program, request, resumption, interrupt.clone())?;
        signals::stop_with(&interrupt);
        output::remark(&format!("{} {}", if run.is_resumed { "resuming" } else { "starting" }, run.id));
        Ok(Watched { run, interrupt, shows_timings: self.timings })
    }
}

impl Watched {
    /// `unit` is what the run counts.
    pub fn watch<T: Send>(&self, unit: &str, work: impl FnOnce(&Run) -> T + Send) -> T {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("the template is valid");
        let (bar, (done, ended)) = (ProgressBar::new_spinner().with_style(style), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            let working = scope.spawn(move || (work(&self.run), done).0);
            let (mut logged, mut has_warned) = (Instant::now(), false);
            loop {
                let has_ended = ended.recv_timeout(TICK) != Err(mpsc::RecvTimeoutError::Timeout);
                let mut progress = self.run.look();
                if self.interrupt.load(Relaxed) && !has_ended && !std::mem::replace(&mut has_warned, true) {
                    progress.remarks.push(
                        "stopping after the turns that are under way; Ctrl-C again abandons them".into(),
                    );
                }
                let status =
                    format!("{} of {} {unit}; {}", progress.done, progress.total, progress.usage.brief());
                if !io::stderr().is_terminal() && logged.elapsed() > LOG_EVERY {
                    progress.remarks.push(status.clone());
                    logged = Instant::now();
                }
                progress.remarks.iter().for_each(|remark| bar.suspend(|| output::remark(remark)));
                bar.set_message(status);
                if has_ended {
                    bar.finish_and_clear();
                    return working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                }
            }
        })
    }

    /// A run that has stopped still shows what it did and spent.
    pub fn report(&self, session: &Session, result: &dyn tools::Output, summary: &Summary) -> ExitCode {
        if session.printer.json {
            session.printer.result(result)
        } else {
            session.printer.plain(&result.text())
        }
        if self.shows_timings {
            summary.profile.to_string().lines().for_each(output::remark);
        }
        summary
            .error
            .as_ref()
            .inspect(|error| output::complain(error))
            .map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE)
    }
}
