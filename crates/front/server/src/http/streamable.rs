//! MCP's Streamable HTTP, with no state to lose. A session's id only holds the client's name for the history, and tells
//! one client's requests from another's, so any id is good at any time.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::sync::Notify;

use super::Admitted;
use crate::Server;
use crate::mcp::{Caller, Handler};

const SESSION: &str = "mcp-session-id";
const MAX_NAME_CHARACTERS: usize = 64;

pub struct Endpoint {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    /// The calls that are under way, by their session and their id.
    calls: Mutex<HashMap<(String, String), Weak<Notify>>>,
}

impl Endpoint {
    pub fn new(server: Arc<Server>, max_body_bytes: usize) -> Self {
        // The guard has checked the host.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(max_body_bytes);
        let service = StreamableHttpService::new(
            move || Ok(Handler::new(server.clone(), None)),
            Arc::default(),
            config,
        );
        Self { service, calls: Mutex::default() }
    }

    pub async fn answer(&self, Admitted { mut parts, body, author }: Admitted) -> Response {
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let session = parts.headers.remove(SESSION).and_then(|it| it.to_str().ok().map(String::from));
        let named = session.as_ref().and_then(|it| form_urlencoded::parse(it.as_bytes()).next());
        let client = named
            .map(|it| it.1.chars().take(MAX_NAME_CHARACTERS).collect())
            .filter(|it: &String| !it.is_empty());
        let caller = Caller { author, client, cancelled: Arc::default() };
        if let Some(session) = session {
            self.follow(session, &message, &caller.cancelled);
        }
        parts.extensions.insert(caller);
        // A script that sends no Accept still gets its answer.
        parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let mut response =
            self.service.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new);
        if let Some(name) =
            message["params"]["clientInfo"]["name"].as_str().filter(|_| message["method"] == "initialize")
        {
            let name = String::from_iter(name.chars().take(MAX_NAME_CHARACTERS));
            let id = format!(
                "{:032x}={}",
                fastrand::u128(..),
                String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()))
            );
            response.headers_mut().extend(
                HeaderValue::try_from(id).ok().map(|it| (header::HeaderName::from_static(SESSION), it)),
            );
        }
        response
    }

    /// A cancellation comes as a request of its own, which has to find the call.
    fn follow(&self, session: String, message: &Value, cancelled: &Arc<Notify>) {
        let mut calls = self.calls.lock();
        calls.retain(|_, call| call.strong_count() > 0);
        if message["method"] == "tools/call" {
            calls.insert((session, message["id"].to_string()), Arc::downgrade(cancelled));
        } else if message["method"] == "notifications/cancelled" {
            let call =
                calls.get(&(session, message["params"]["requestId"].to_string())).and_then(Weak::upgrade);
            call.iter().for_each(|it| it.notify_one());
        }
    }
}
