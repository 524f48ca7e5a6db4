//! One request to a provider, tried again while that may help.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use serde_json::Value;

use crate::{Halt, Meter, clip};

const MAX_REPLY_BYTES: u64 = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// If a provider asks for a longer wait, the run stops instead, to be resumed later.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How providers say that a request does not fit the model.
const TOO_LONG: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context window",
    "prompt is too long",
    "input is too long",
    "maximum number of tokens",
    "maximum prompt length",
];

pub enum Failure {
    Halt(Halt),
    /// This request cannot succeed, though others do.
    Refused(String),
    /// With the size of the context, if the server says.
    TooLong(Option<u64>),
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

enum Attempt {
    Done(Value),
    Again(String, Option<Duration>),
    Refused(String),
    TooLong(Option<u64>),
    Hopeless(String),
}

/// Must come before any client is built.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc takes minutes to build")]
pub fn install_tls() {
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub struct Endpoint {
    client: Client,
    url: Url,
    key: Option<String>,
    timeout: Duration,
    retries: u32,
    /// A limit on the rate concerns everyone who uses the model.
    not_before: Mutex<Instant>,
    successes: AtomicU64,
}

impl Endpoint {
    pub fn new(
        url: Url,
        headers: Vec<(&'static str, String)>,
        key: Option<String>,
        timeout: Duration,
        retries: u32,
    ) -> Result<Self, String> {
        install_tls();
        let mut defaults = HeaderMap::new();
        for (name, value) in headers {
            let mut value =
                HeaderValue::from_str(&value).map_err(|_| "its key has a character that no key has")?;
            value.set_sensitive(true);
            defaults.insert(name, value);
        }
        // A redirect would take the key to another host.
        let mut builder = Client::builder()
            .default_headers(defaults)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("reswarm/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(timeout.min(Duration::from_secs(20)));
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        // Plain HTTP must work on a machine that has no certificates.
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| cause(&error))?;
        Ok(Self {
            client,
            url,
            key,
            timeout,
            retries,
            not_before: Mutex::new(Instant::now()),
            successes: AtomicU64::new(0),
        })
    }

    /// `read` says why a body is no reply. A failure halts the run unless other requests succeed, since it
    /// is then most likely a matter of settings or of the provider being down.
    pub fn post<T>(
        &self,
        body: &Value,
        meter: &Meter,
        read: impl Fn(Value) -> Option<T>,
    ) -> Result<T, Failure> {
        let (body, before, mut tries) = (body.to_string(), self.successes.load(Relaxed), 0);
        let halt = |why: String| Failure::Halt(Halt::Model(why));
        loop {
            while let Some(end) = Some(*self.not_before.lock()).filter(|end| *end > Instant::now()) {
                meter.sleep_until(end)?;
            }
            tries += 1;
            let (why, wait) = match self.attempt(&body) {
                Attempt::Done(value) => match read(value) {
                    Some(reply) => {
                        self.successes.fetch_add(1, Relaxed);
                        return Ok(reply);
                    }
                    None => (format!("{} does not answer in the format that was expected", self.url), None),
                },
                Attempt::Again(why, wait) => (why, wait),
                Attempt::TooLong(context) => return Err(Failure::TooLong(context)),
                Attempt::Refused(why) if self.successes.load(Relaxed) > 0 => {
                    return Err(Failure::Refused(why));
                }
                Attempt::Refused(why) | Attempt::Hopeless(why) => return Err(halt(why)),
            };
            let successes = self.successes.load(Relaxed);
            match wait {
                Some(wait) if wait > LONGEST_WAIT => {
                    return Err(halt(format!("{why}; it asks for a wait of {} s", wait.as_secs())));
                }
                _ if tries > self.retries
                    && wait.is_none()
                    && successes > before + u64::from(self.retries) =>
                {
                    return Err(Failure::Refused(why));
                }
                _ if tries > self.retries => return Err(halt(format!("{why} (tried {tries} times)"))),
                Some(wait) => {
                    let mut not_before = self.not_before.lock();
                    *not_before = (Instant::now() + wait).max(*not_before);
                }
                None => {
                    let pause = (FIRST_PAUSE * 2_u32.pow(tries.min(10) - 1)).min(LONGEST_PAUSE);
                    meter.sleep_until(Instant::now() + pause.mul_f64(0.75 + fastrand::f64() / 2.0))?;
                }
            }
        }
    }

    fn attempt(&self, body: &str) -> Attempt {
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .timeout(self.timeout);
        let response = match request.body(body.to_owned()).send() {
            Ok(response) => response,
            // An address that has never answered is a mistake, and waiting will not mend it.
            Err(error) if error.is_connect() && self.successes.load(Relaxed) == 0 => {
                return Attempt::Hopeless(format!("cannot reach {}: {}", self.url, cause(&error)));
            }
            Err(error) if error.is_timeout() => {
                return Attempt::Again(format!("no reply in {} s", self.timeout.as_secs_f64()), None);
            }
            Err(error) => {
                return Attempt::Again(format!("cannot reach {}: {}", self.url, cause(&error)), None);
            }
        };
        let (status, wait, mut bytes) =
            (response.status().as_u16(), asked_wait(response.headers()), Vec::new());
        if let Err(error) = response.take(MAX_REPLY_BYTES).read_to_end(&mut bytes) {
            return Attempt::Again(format!("the reply broke off: {}", cause(&error)), None);
        }
        let text = self.without_key(String::from_utf8_lossy(&bytes).into_owned());
        let value: Value = serde_json::from_str(&text).unwrap_or_default();
        if status == 200 && value["error"].is_null() {
            return Attempt::Done(value);
        }
        let message = value["error"]["message"].as_str().or(value["error"].as_str()).unwrap_or(&text);
        let why = format!("HTTP {status}: {}", clip(message.trim(), 400));
        match status {
            429 if text.contains("insufficient_quota") => Attempt::Hopeless(why),
            429 => Attempt::Again(why, wait.or_else(|| googles_wait(&value))),
            413 => Attempt::TooLong(None),
            400 | 422 | 500 if TOO_LONG.iter().any(|it| message.to_lowercase().contains(it)) => {
                Attempt::TooLong(value["error"]["n_ctx"].as_u64().or_else(|| stated_context(message)))
            }
            400 if message.contains("credit balance") => Attempt::Hopeless(why),
            400 | 422 => Attempt::Refused(why),
            200 | 408 | 409 | 425 | 500.. => Attempt::Again(why, wait),
            404 => Attempt::Hopeless(format!("{why} (from {})", self.url)),
            _ => Attempt::Hopeless(why),
        }
    }

    /// Some servers quote the key that they were sent. A placeholder such as `x` is no secret.
    fn without_key(&self, text: String) -> String {
        self.key
            .as_ref()
            .filter(|key| key.len() >= 8)
            .map_or_else(|| text.clone(), |key| text.replace(key, "[key]"))
    }
}

fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    seconds(text).or_else(|| {
        Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

fn stated_context(message: &str) -> Option<u64> {
    message.split_once("maximum context length is ")?.1.split_whitespace().next()?.parse().ok()
}

fn googles_wait(body: &Value) -> Option<Duration> {
    body["error"]["details"]
        .as_array()?
        .iter()
        .find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
}
