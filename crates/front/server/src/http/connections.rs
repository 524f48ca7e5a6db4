//! Accepts connections, and keeps those that say nothing from crowding out those that do.
//!
//! Connections get at most half of the process's descriptors. At the cap, a new one takes the place of an idle one:
//! first of those that have never been let in, and of those the one that has been idle longest.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use program::{Error, ErrorCode};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;

const MAX_CONNECTIONS: usize = 512;
/// How long a new connection has for the headers of its first request.
const SILENCE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);

/// The two ends of a connection.
#[derive(Clone)]
pub struct Ends {
    server: SocketAddr,
    client: SocketAddr,
    known_as_own: Arc<OnceLock<bool>>,
}

impl Ends {
    /// The host is asked once for each connection, since on macOS that starts a program.
    pub fn is_own_user(&self) -> std::io::Result<bool> {
        if let Some(&known) = self.known_as_own.get() {
            return Ok(known);
        }
        sandbox::is_own_user(self.server, self.client).map(|it| *self.known_as_own.get_or_init(|| it))
    }
}

#[derive(Clone, Copy)]
struct Activity {
    has_asked: bool,
    /// The guard has let one of its requests in.
    is_trusted: bool,
    /// `None` while a request is being answered.
    idle_since: Option<Instant>,
}

struct Connection {
    activity: Arc<Mutex<Activity>>,
    task: AbortHandle,
}

/// Lasts until the last of a response has been sent.
struct Answering(Arc<Mutex<Activity>>);

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.lock().idle_since = Some(Instant::now());
    }
}

pub async fn serve<F>(
    listener: TcpListener,
    answer: impl Fn(Request, Ends) -> F + Clone + Send + 'static,
) -> io::Result<()>
where
    F: Future<Output = Response> + Send + 'static,
{
    let most = sandbox::most_descriptors().map_or(MAX_CONNECTIONS, |all| MAX_CONNECTIONS.min(all / 2));
    let mut open = HashMap::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|_, it: &mut Connection| !it.task.is_finished());
        let Ok((stream, client)) = accepted else {
            // Most likely the descriptors have run out.
            close_idlest(&mut open);
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        if open.len() >= most && !close_idlest(&mut open) {
            turn_away(stream, most);
            continue;
        }
        let Ok(server) = stream.local_addr() else { continue };
        let activity = Arc::new(Mutex::new(Activity {
            has_asked: false,
            is_trusted: false,
            idle_since: Some(Instant::now()),
        }));
        let ends = Ends { server, client, known_as_own: Arc::default() };
        let task = tokio::spawn(converse(stream, ends, activity.clone(), answer.clone()));
        open.insert(task.id(), Connection { activity, task: task.abort_handle() });
        // A connection that has been closed gives its descriptor back only when its task runs.
        tokio::task::yield_now().await;
    }
}

/// Says whether there was an idle one.
fn close_idlest(open: &mut HashMap<tokio::task::Id, Connection>) -> bool {
    let rank = |(id, connection): (&tokio::task::Id, &Connection)| {
        let activity = connection.activity.lock();
        Some((activity.is_trusted, activity.idle_since?, *id))
    };
    let idlest = open.iter().filter_map(rank).min_by_key(|(is_trusted, since, _)| (*is_trusted, *since));
    idlest.and_then(|(.., id)| open.remove(&id)).map(|it| it.task.abort()).is_some()
}

fn turn_away(stream: TcpStream, most: usize) {
    let error = Error::new(ErrorCode::Conflict, format!("the server is answering {most} requests already"));
    let body = tools::failure(&error.hint("try again later")).to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close";
    if let Ok(mut stream) = stream.into_std() {
        stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).ok();
    }
}

async fn converse<F>(
    stream: TcpStream,
    ends: Ends,
    activity: Arc<Mutex<Activity>>,
    answer: impl Fn(Request, Ends) -> F,
) where
    F: Future<Output = Response>,
{
    stream.set_nodelay(true).ok();
    let shared = activity.clone();
    let service = hyper::service::service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let mut activity = shared.lock();
        (activity.has_asked, activity.idle_since) = (true, None);
        let answering = Answering(shared.clone());
        let response = answer(request.map(Body::new), ends.clone());
        async move {
            let response = response.await;
            answering.0.lock().is_trusted |=
                ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status());
            let keep_answering = move |error| {
                let _held = &answering;
                error
            };
            Ok::<_, Infallible>(response.map(|body| Body::new(body.map_err(keep_answering))))
        }
    });
    let mut connection =
        std::pin::pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    let is_open = tokio::time::timeout(SILENCE, connection.as_mut()).await.is_err();
    if is_open && activity.lock().has_asked {
        connection.await.ok();
    }
}
