//! Who may ask. A web page must not reach a server on its visitor's machine, whether by its own origin or by a name that
//! it has pointed there.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::http::uri::Authority;
use parking_lot::Mutex;
use program::text::shorten;
use program::{Author, Error, ErrorCode, Result};
use subtle::ConstantTimeEq;

use super::Ends;

/// A browser that has just been started may first ask its user something.
const LOGIN_TIME: Duration = Duration::from_secs(300);

/// A code that the page can trade for the first token: once, soon, and only for the server's own user. Unlike the
/// token, it may be on a command line, where every user can read it.
#[derive(Default)]
pub struct Login(Mutex<Option<(String, Instant)>>);

impl Login {
    pub fn with_code(code: String) -> Self {
        Self(Mutex::new(Some((code, Instant::now() + LOGIN_TIME))))
    }
}

pub struct Token {
    /// For the history.
    pub author: Option<Author>,
    pub secret: String,
}

pub struct Access {
    pub is_loopback: bool,
    /// With any, every request needs one. Without, it must come from the user who started the server.
    pub tokens: Vec<Token>,
    pub login: Login,
    /// The names that the server goes by, besides `localhost`.
    pub hosts: Vec<String>,
    /// The origins that may call it, besides its own.
    pub origins: Vec<String>,
    pub max_body_bytes: usize,
}

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, secret) = parts.headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

fn check_is_own_user(ends: &Ends) -> Result<()> {
    let hint = "to let others in, start it with a token in RESWARM_TOKEN";
    match ends.is_own_user() {
        Ok(true) => Ok(()),
        Ok(false) => refusal("this server answers only the user who started it".into(), hint),
        Err(error) => refusal(format!("this server cannot tell which user is asking ({error})"), hint),
    }
}

fn refusal(message: String, hint: &str) -> Result<()> {
    Err(Error::new(ErrorCode::NotAllowed, message).hint(hint))
}

impl Access {
    fn is_own_host(&self, authority: &str) -> bool {
        let Some(parsed) = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@')) else {
            return false;
        };
        let name = parsed.host();
        // An address cannot be pointed anywhere, and which ones lead here is not known behind a gateway.
        let is_address = name
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|it| it.is_loopback() || !self.is_loopback);
        let is_named = |it: &str| it.eq_ignore_ascii_case(name) || it.eq_ignore_ascii_case(authority);
        is_address || is_named("localhost") || self.hosts.iter().any(|it| is_named(it))
    }

    pub(super) fn check_source(&self, parts: &Parts) -> Result<()> {
        let header = |name: &str| parts.headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let host = header("host").unwrap_or_default();
        if !self.is_own_host(&host) {
            return refusal(
                format!("the Host `{}` is not this server's", shorten(&host, 100)),
                "name it with --allow-host",
            );
        }
        let is_own =
            |origin: &str| origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(&host));
        let is_allowed = |origin: &str| {
            self.origins.iter().any(|it| it.trim_end_matches('/').eq_ignore_ascii_case(origin))
        };
        match header("origin") {
            Some(origin) if is_own(&origin) || is_allowed(&origin) => Ok(()),
            Some(origin) => refusal(
                format!("the Origin `{}` is foreign", shorten(&origin, 100)),
                "name it with --allow-origin",
            ),
            // An image or a link sends no Origin.
            None if header("sec-fetch-site").is_some_and(|it| it.ends_with("-site")) => {
                refusal("another site has made this request".into(), "open the address yourself")
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_user(&self, ends: &Ends) -> Result<()> {
        if self.tokens.is_empty() { check_is_own_user(ends) } else { Ok(()) }
    }

    /// The code comes in the token's place.
    pub(super) fn log_in(&self, parts: &Parts, ends: &Ends) -> Result<&str> {
        check_is_own_user(ends)?;
        let is_right = |(code, end): &mut (String, Instant)| {
            Instant::now() < *end
                && bearer(parts).is_some_and(|it| it.as_bytes().ct_eq(code.as_bytes()).into())
        };
        let token = self.login.0.lock().take_if(is_right).and(self.tokens.first());
        token.map(|it| it.secret.as_str()).ok_or_else(|| {
            Error::new(ErrorCode::NotAllowed, "the code is wrong, used or too old")
                .hint("open the address that reswarm printed")
        })
    }

    pub(super) fn check_token(&self, parts: &Parts) -> Result<Option<Author>> {
        let given = bearer(parts);
        let is_it =
            |token: &&Token| given.is_some_and(|it| it.as_bytes().ct_eq(token.secret.as_bytes()).into());
        match self.tokens.iter().find(is_it) {
            None if !self.tokens.is_empty() => {
                let message =
                    if given.is_some() { "the token is wrong" } else { "this server needs a token" };
                refusal(message.into(), "send `Authorization: Bearer TOKEN`").map(|()| None)
            }
            found => Ok(found.and_then(|it| it.author.clone())),
        }
    }
}
