//! A stream that says what has changed in the store. An event holds no content: the tools have that.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use engine::Engine;
use futures::{StreamExt, stream};
use serde_json::json;

/// Other processes write to the store too, so it has to be asked.
const POLL: Duration = Duration::from_millis(150);

pub fn stream(engine: Engine) -> Response {
    let batches = stream::unfold(None, move |mark| {
        let engine = engine.clone();
        async move {
            if mark.is_some() {
                tokio::time::sleep(POLL).await;
            }
            let (news, now) = tokio::task::spawn_blocking(move || engine.news(mark)).await.ok()?.ok()?;
            let ready = mark.is_none().then(|| json!({ "event": "ready" }));
            Some((stream::iter(ready.into_iter().chain(news.into_iter().map(|it| json!(it)))), Some(now)))
        }
    });
    let events = batches.flatten().map(|it| Ok::<_, Infallible>(Event::default().data(it.to_string())));
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
