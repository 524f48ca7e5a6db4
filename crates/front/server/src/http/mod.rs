//! The routes. Every request passes the guard first.

mod body;
mod connections;
mod events;
mod guard;
mod legacy;
mod page;
mod rest;
mod streamable;

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use compat::Manner;
use program::{Author, Error};
use serde_json::{Value, json};

use self::connections::Ends;
pub use self::guard::{Access, Login, Token};
use crate::Server;

struct Routes {
    server: Arc<Server>,
    access: Access,
    bodies: body::Bodies,
    streamable: streamable::Endpoint,
    legacy: legacy::Sessions,
}

/// A request that has been let in.
struct Admitted {
    parts: Parts,
    body: Bytes,
    /// Whom its token names.
    author: Option<Author>,
}

pub async fn serve(server: Arc<Server>, listener: std::net::TcpListener, access: Access) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let streamable = streamable::Endpoint::new(server.clone(), access.max_body_bytes);
    let bodies = body::Bodies::new(access.max_body_bytes);
    let routes = Arc::new(Routes { server, access, bodies, streamable, legacy: legacy::Sessions::default() });
    let answer = move |request, ends| {
        let routes = routes.clone();
        async move { routes.answer(request, ends).await }
    };
    connections::serve(listener, answer).await
}

fn reply(status: StatusCode, json: impl ToString) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json.to_string()).into_response()
}

fn refusal(status: StatusCode, error: &Error) -> Response {
    reply(status, tools::failure(error))
}

impl Routes {
    async fn answer(&self, request: Request, ends: Ends) -> Response {
        let (parts, body) = request.into_parts();
        let mut response = self
            .admit(parts, body, ends)
            .await
            .unwrap_or_else(|(status, error)| reply(status, self.server.profile.failure(&error)));
        let challenge =
            (response.status() == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
        let headers = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")].into_iter().chain(challenge);
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
        response
    }

    async fn admit(&self, parts: Parts, body: Body, ends: Ends) -> Result<Response, (StatusCode, Error)> {
        self.access.check_user(&ends).map_err(|error| (StatusCode::FORBIDDEN, error))?;
        self.access.check_source(&parts).map_err(|error| (StatusCode::FORBIDDEN, error))?;
        let has_page = self.server.profile.manner == Manner::Own && parts.method == Method::GET;
        if let Some(file) = page::file(parts.uri.path()).filter(|_| has_page) {
            return Ok(file);
        }
        if parts.method == Method::POST && parts.uri.path() == "/api/v1/login" {
            let token =
                self.access.log_in(&parts, &ends).map_err(|error| (StatusCode::UNAUTHORIZED, error))?;
            return Ok(reply(StatusCode::OK, json!({ "token": token })));
        }
        let is_open = ["/health", "/mcp/health", "/check_connection"].contains(&parts.uri.path())
            && parts.method == Method::GET;
        if is_open {
            return Ok(self.route(Admitted { parts, body: Bytes::new(), author: None }).await);
        }
        let author = self.access.check_token(&parts).map_err(|error| (StatusCode::UNAUTHORIZED, error))?;
        let (body, _share) = self.bodies.read(body).await?;
        program::json::check_size(&body).map_err(|error| (StatusCode::PAYLOAD_TOO_LARGE, error))?;
        Ok(self.route(Admitted { parts, body, author }).await)
    }

    async fn route(&self, request: Admitted) -> Response {
        let (server, path) = (&self.server, request.parts.uri.path().to_owned());
        match (request.parts.method.as_str(), path.as_str(), server.profile.manner) {
            ("GET", "/sse", _) => self.legacy.open(server.clone(), request.author),
            ("POST", "/sse", _) => self.legacy.post(&request).await,
            (_, "/mcp" | "/mcp/", _) => self.streamable.answer(request).await,
            ("GET", "/api/v1/openapi.json" | "/openapi.json", _) => {
                reply(StatusCode::OK, rest::openapi(server))
            }
            ("GET", "/api/v1/events", _) => events::stream(server.engine.clone()),
            ("GET", "/api/v1/tools", _) => reply(StatusCode::OK, json!({ "tools": rest::allowed(server) })),
            (_, path, _) if let Some(tool) = path.strip_prefix("/api/v1/tools/") => {
                rest::call(server, tool, request).await
            }
            (_, path, Manner::GhidraMcp) => rest::call_as_ghidra(server, path, request).await,
            ("GET", "/health", _) => reply(StatusCode::OK, health(server)),
            (.., Manner::IdaHeadless) => self.streamable.answer(request).await,
            _ => {
                let error = Error::not_found(format!("nothing is at {}", program::text::shorten(&path, 200)));
                refusal(
                    StatusCode::NOT_FOUND,
                    &error.hint("MCP is at /mcp and /sse, and /api/v1/openapi.json describes the rest"),
                )
            }
        }
    }
}

fn health(server: &Server) -> Value {
    let (programs, workers) = server.engine.load();
    json!({ "status": "ok", "version": engine::VERSION, "open_programs": programs, "workers": workers })
}
