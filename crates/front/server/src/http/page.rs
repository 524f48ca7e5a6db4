//! The web page's files. They hold nothing of the store, so they need no token.

use axum::http::header;
use axum::response::{IntoResponse, Response};

/// Each with its route and its type.
const FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/page.rs"));

/// With no policy for trusted types, the browser refuses every way of turning a string into markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub fn file(path: &str) -> Option<Response> {
    let (_, kind, text) =
        FILES.iter().find(|it| it.0 == if path == "/" { "/ui/index.html" } else { path })?;
    let headers = [
        (header::CONTENT_TYPE, *kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Some((headers, *text).into_response())
}
