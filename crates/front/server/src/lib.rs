//! Serves a profile's tools: over the Model Context Protocol on standard input and output, or over HTTP.

mod http;
mod mcp;
mod prompts;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use compat::Profile;
use engine::{Engine, Watch};
use program::text::one_line;
use program::{Author, Error, ErrorCode, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use serde_json::Value;
use tools::{Context, Output, Processes, Reader};

pub use crate::http::{Access, Login, Token};

/// Threads take calls in turn, so with a longer life a busy server keeps all that a burst has started, and their heaps.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(5);

pub struct Server {
    pub engine: Engine,
    pub profile: Profile,
    /// A program or a worker that has not been used for this long is let go.
    pub idle_timeout: Duration,
    /// Each call is written to standard error.
    pub is_logging: bool,
    pub processes: Processes,
    /// Who started the server to work in its page, and may patch as at the command line.
    pub owner: Option<Author>,
}

/// Calls the work off when whoever waits for it goes away.
struct Waiting(Arc<Watch>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Server {
    /// Serves one client, until it closes standard input.
    pub fn serve_stdio(self) -> io::Result<()> {
        self.run(async |server| match mcp::Handler::new(server, None).serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        })
    }

    /// Serves until the process is ended.
    pub fn serve_http(self, listener: std::net::TcpListener, access: Access) -> io::Result<()> {
        self.run(async |server| http::serve(server, listener, access).await)
    }

    fn run(self, serve: impl AsyncFnOnce(Arc<Self>) -> io::Result<()>) -> io::Result<()> {
        let (engine, idle) = (self.engine.clone(), self.idle_timeout);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep((idle / 4).clamp(Duration::from_millis(50), Duration::from_secs(60)));
                engine.release_idle(idle);
            }
        });
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_keep_alive(SPARE_THREAD_LIFE)
            .build()?;
        let result = runtime.block_on(serve(Arc::new(self)));
        // A call that is still running has nobody left to answer.
        runtime.shutdown_background();
        result
    }

    /// Runs on a thread of its own, so that a slow call delays neither another nor a ping.
    async fn call(
        self: Arc<Self>,
        (name, arguments): (String, Value),
        (author, reader): (Author, Reader),
        watch: Arc<Watch>,
        write: fn(&dyn Output) -> String,
    ) -> Result<String> {
        let _waiting = Waiting(watch.clone());
        let work = move || {
            let (start, processes) = (Instant::now(), self.processes.clone());
            let is_user = self.owner.as_ref() == Some(&author);
            let may_patch = self.engine.settings().allow_patch || is_user;
            let context =
                Context { processes, may_patch, is_user, ..Context::new(&self.engine, author, reader) };
            let call = || Ok(write(&*self.profile.registry.find(&name)?.call(&context, arguments)?));
            let result: Result<_> = Watch::over(Some(watch), call);
            if self.is_logging {
                let outcome = result.as_ref().map_or_else(ToString::to_string, |_| "done".into());
                eprintln!(
                    "{} {} in {:.1?}: {outcome}",
                    one_line(&context.author.name),
                    one_line(&name),
                    start.elapsed()
                );
            }
            result
        };
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|error| Error::new(ErrorCode::WorkerFailed, error.to_string()))?
    }
}
