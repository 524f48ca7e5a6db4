//! MCP's older HTTP transport: a stream of events, whose first says where to post messages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, stream};
use parking_lot::Mutex;
use program::{Author, Error};
use rmcp::ServiceExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};

use super::{Admitted, refusal};
use crate::Server;
use crate::mcp::Handler;

const QUEUE: usize = 64;

/// Whom the token named that opened it, and where its messages go.
type Session = (Option<Author>, mpsc::Sender<ClientJsonRpcMessage>);

/// By their ids.
#[derive(Clone, Default)]
pub struct Sessions(Arc<Mutex<HashMap<String, Session>>>);

/// A session ends with its stream.
struct Open(Sessions, String);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Sessions {
    pub fn open(&self, server: Arc<Server>, author: Option<Author>) -> Response {
        let ((inbox, incoming), (outgoing, outbox)) =
            (mpsc::channel(QUEUE), mpsc::channel::<ServerJsonRpcMessage>(QUEUE));
        let open = Open(self.clone(), format!("{:032x}", fastrand::u128(..)));
        self.0.lock().insert(open.1.clone(), (author.clone(), inbox));
        tokio::spawn(async move {
            Handler::new(server, author).serve((outgoing, incoming)).await.ok()?.waiting().await.ok()
        });
        let first = Event::default().event("endpoint").data(format!("/sse?sessionid={}", open.1));
        let messages = outbox.map(move |message| {
            let _held = &open;
            Event::default().event("message").data(serde_json::to_string(&message).unwrap_or_default())
        });
        Sse::new(stream::iter([first]).chain(messages).map(Ok::<_, Infallible>))
            .keep_alive(KeepAlive::default())
            .into_response()
    }

    pub async fn post(&self, request: &Admitted) -> Response {
        let message = match serde_json::from_slice(&request.body) {
            Ok(message) => message,
            Err(error) => {
                return refusal(
                    StatusCode::BAD_REQUEST,
                    &Error::invalid(format!("it is no message of MCP: {error}")),
                );
            }
        };
        let id = request.parts.uri.query().and_then(|it| it.strip_prefix("sessionid=")).unwrap_or_default();
        let session = self.0.lock().get(id).filter(|it| it.0 == request.author).map(|it| it.1.clone());
        if let Some(mut inbox) = session
            && inbox.send(message).await.is_ok()
        {
            return StatusCode::ACCEPTED.into_response();
        }
        refusal(
            StatusCode::NOT_FOUND,
            &Error::not_found("that stream has ended").hint("open /sse again; no edit is lost"),
        )
    }
}
