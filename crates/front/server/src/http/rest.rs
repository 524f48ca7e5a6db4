//! The tools as plain requests: at our own routes, and at ghidra-mcp's.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use program::{Author, Error, ErrorCode, Result};
use serde_json::{Map, Value, json};
use tools::{Effect, Output, Reader, Tool};

use super::{Admitted, refusal, reply};
use crate::Server;

/// No endpoint has a tenth as many arguments.
const MAX_FORM_FIELDS: usize = 1000;

fn status(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::InvalidArgument | ErrorCode::Ambiguous => StatusCode::BAD_REQUEST,
        ErrorCode::NotAllowed => StatusCode::FORBIDDEN,
        ErrorCode::NotFound => StatusCode::NOT_FOUND,
        ErrorCode::Conflict => StatusCode::CONFLICT,
        ErrorCode::FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorCode::NotSupported => StatusCode::NOT_IMPLEMENTED,
        ErrorCode::Timeout => StatusCode::GATEWAY_TIMEOUT,
        ErrorCode::WorkerFailed | ErrorCode::Storage => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

fn object(body: &[u8]) -> Result<Map<String, Value>> {
    let text = program::text::decode(body)?;
    // It may have come as UTF-16.
    program::json::check_size(text.as_bytes())?;
    let read = || {
        serde_json::from_str(&text)
            .map_err(|error| Error::invalid(format!("the body is not a JSON object: {error}")))
    };
    if text.trim().is_empty() { Ok(Map::new()) } else { read() }
}

async fn run(
    server: &Arc<Server>,
    tool: String,
    arguments: Value,
    author: Option<Author>,
    write: fn(&dyn Output) -> String,
) -> Result<String> {
    let author = author.unwrap_or_else(|| Author::named("rest"));
    server.clone().call((tool, arguments), (author, Reader::Script), Arc::default(), write).await
}

fn needs_post() -> Error {
    Error::invalid("this route takes POST, with the arguments as a JSON object")
}

pub async fn call(server: &Arc<Server>, tool: &str, request: Admitted) -> Response {
    if request.parts.method != Method::POST {
        return refusal(StatusCode::METHOD_NOT_ALLOWED, &needs_post());
    }
    let result = async {
        run(server, tool.into(), object(&request.body)?.into(), request.author, |it| it.json().to_string())
            .await
    };
    result.await.map_or_else(|error| refusal(status(error.code), &error), |json| reply(StatusCode::OK, json))
}

/// Arguments come from the query, and from JSON or a form in the body. ghidra-mcp's errors have the status 200.
pub async fn call_as_ghidra(server: &Arc<Server>, path: &str, request: Admitted) -> Response {
    let (name, profile) = (compat::ghidra::tool_at(path), &server.profile);
    match profile.registry.find(&name) {
        Err(error) => return reply(StatusCode::NOT_FOUND, profile.failure(&error)),
        Ok(tool)
            if request.parts.method != Method::POST
                && tool.effect != Effect::Read
                && !compat::ghidra::is_get(path) =>
        {
            return reply(StatusCode::METHOD_NOT_ALLOWED, profile.failure(&needs_post()));
        }
        Ok(_) => {}
    }
    let form = |text: &[u8]| {
        let fields = form_urlencoded::parse(text).take(MAX_FORM_FIELDS);
        Map::from_iter(fields.map(|(name, value)| (name.into_owned(), value.into())))
    };
    let result = async {
        let is_form = request.body.first().is_some_and(u8::is_ascii_alphabetic);
        let mut arguments = if is_form { form(&request.body) } else { object(&request.body)? };
        arguments.extend(form(request.parts.uri.query().unwrap_or_default().as_bytes()));
        run(server, name, arguments.into(), request.author, |it| it.text()).await
    };
    match result.await {
        Ok(text) if !text.starts_with('{') => text.into_response(),
        result => reply(StatusCode::OK, result.unwrap_or_else(|error| profile.failure(&error).to_string())),
    }
}

fn offered(server: &Server) -> impl Iterator<Item = &Tool> {
    let (profile, is_own) = (&server.profile, server.profile.manner == compat::Manner::Own);
    let is_offered = move |it: &&Tool| {
        if is_own { it.is_allowed(&server.engine) } else { profile.listed.contains(&it.name) }
    };
    profile.registry.tools().iter().filter(is_offered)
}

pub fn allowed(server: &Server) -> Vec<Value> {
    offered(server).map(Tool::describe).collect()
}

pub fn openapi(server: &Server) -> Value {
    let content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let path = |tool: &Tool| {
        let post = json!({
            "operationId": tool.name, "summary": tool.summary(), "description": tool.description,
            "requestBody": { "required": true, "content": content(tool.schema.clone().into()) },
            "responses": {
                "200": { "description": "The tool's result", "content": content(json!({})) },
                "default": { "description": "A failure", "content": content(json!({ "$ref": "#/components/schemas/Failure" })) },
            },
        });
        (format!("/api/v1/tools/{}", tool.name), json!({ "post": post }))
    };
    let error = json!({ "type": "object", "required": ["code", "message"],
        "properties": { "code": { "type": "string" }, "message": { "type": "string" }, "hint": { "type": ["string", "null"] } } });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "reswarm", "version": engine::VERSION, "description": server.profile.instructions },
        "paths": Map::from_iter(offered(server).map(path)),
        "security": [{}, { "token": [] }],
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": { "Failure": { "type": "object", "required": ["error"], "properties": { "error": error } } },
        },
    })
}
