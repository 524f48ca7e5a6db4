//! One request to a provider, tried again while that may help.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reqwest::Url;
use reqwest::blocking::{Client, Response};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use serde_json::Value;

use crate::failure::{self, Fault};
use crate::{Halt, Meter, Requests};

const MAX_REPLY_BYTES: u64 = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Rates are limited by the minute, and the pauses together have to outlast one.
const FIRST_PAUSE_AT_A_RATE_LIMIT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// If a provider asks for a longer wait, the run stops instead, to be resumed later.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How soon a request that has been given up is let go.
const TICK: Duration = Duration::from_millis(100);
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Failure {
    Halt(Halt),
    /// The provider's safeguards have declined the request.
    Refused(String),
    /// This request has failed. Whether others would is not known.
    Rejected(String),
    /// With the size of the context, if the server says.
    TooLong(Option<u64>),
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// Must come before any client is built.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc takes minutes to build")]
pub fn install_tls() {
    rustls::crypto::ring::default_provider().install_default().ok();
}

struct Answer {
    status: u16,
    /// How long the server asks to be left alone.
    wait: Option<Duration>,
    body: std::io::Result<Vec<u8>>,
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
        headers: Vec<(&str, String)>,
        key: Option<String>,
        timeout: Duration,
        retries: u32,
    ) -> Result<Self, String> {
        install_tls();
        let mut defaults = HeaderMap::new();
        for (name, value) in headers {
            let unfit = || format!("the header `{name}` has a character that no header can have");
            let mut value = HeaderValue::from_str(&value).map_err(|_| unfit())?;
            value.set_sensitive(true);
            defaults.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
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

    pub fn has_succeeded(&self) -> bool {
        self.successes.load(Relaxed) > 0
    }

    /// `read` gives nothing for a body that is no reply. A failure that outlasts the retries halts the run,
    /// unless other requests succeed meanwhile.
    pub fn post<T>(
        &self,
        body: &Value,
        meter: &Meter,
        read: impl Fn(Value) -> Option<T>,
    ) -> Result<T, Failure> {
        let body = body.to_string();
        let earlier_successes = self.successes.load(Relaxed);
        let halt = |why: String| Failure::Halt(Halt::Model(why));
        let under_way = meter.requests.begin();
        let mut tries = 0;
        loop {
            while let Some(end) = Some(*self.not_before.lock()).filter(|end| *end > Instant::now()) {
                meter.sleep_until(end)?;
            }
            tries += 1;
            let sent = self.send(&body, &meter.requests).ok_or(Halt::Interrupted)?;
            let fault = match self.understand(sent).map(&read) {
                Ok(Some(reply)) => {
                    self.successes.fetch_add(1, Relaxed);
                    return Ok(reply);
                }
                Ok(None) => Fault::Passing(
                    format!("{} does not answer in the format that was expected", self.url),
                    None,
                ),
                Err(fault) => fault,
            };
            let is_last_try = tries > self.retries;
            let others_succeed = self.successes.load(Relaxed) > earlier_successes + u64::from(self.retries);
            let (why, wait, first_pause) = match fault {
                Fault::Passing(why, None) if is_last_try && others_succeed => {
                    return Err(Failure::Rejected(why));
                }
                Fault::Passing(why, wait) => (why, wait, FIRST_PAUSE),
                Fault::RateLimit(why, wait) => (why, wait, FIRST_PAUSE_AT_A_RATE_LIMIT),
                Fault::Refusal(why) => return Err(Failure::Refused(why)),
                Fault::Invalid(why) => return Err(Failure::Rejected(why)),
                Fault::TooLong(context) => return Err(Failure::TooLong(context)),
                Fault::Fatal(why) => return Err(halt(why)),
            };
            under_way.has_failed(&why);
            match wait {
                Some(wait) if wait > LONGEST_WAIT => {
                    return Err(halt(format!("{why}; it asks for a wait of {} s", wait.as_secs())));
                }
                _ if is_last_try => return Err(halt(format!("{why} (tried {tries} times)"))),
                Some(wait) => {
                    let mut not_before = self.not_before.lock();
                    *not_before = (Instant::now() + wait).max(*not_before);
                }
                None => meter.sleep_until(
                    Instant::now() + pause(first_pause, tries).mul_f64(0.75 + fastrand::f64() / 2.0),
                )?,
            }
        }
    }

    /// Nothing, if the requests are given up first. The thread that waits then ends at the timeout.
    fn send(&self, body: &str, requests: &Requests) -> Option<reqwest::Result<Answer>> {
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .timeout(self.timeout);
        let (request, (sender, receiver)) = (request.body(body.to_owned()), mpsc::channel());
        let read = |response: Response| {
            let (status, wait, mut bytes) =
                (response.status().as_u16(), asked_wait(response.headers()), Vec::new());
            Answer {
                status,
                wait,
                body: response.take(MAX_REPLY_BYTES).read_to_end(&mut bytes).map(|_| bytes),
            }
        };
        std::thread::spawn(move || sender.send(request.send().map(read)));
        loop {
            match receiver.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if !requests.are_abandoned() => {}
                received => return received.ok(),
            }
        }
    }

    fn understand(&self, sent: reqwest::Result<Answer>) -> Result<Value, Fault> {
        let Answer { status, wait, body } = sent.map_err(|error| {
            let unreachable = format!("cannot reach {}: {}", self.url, cause(&error));
            if error.is_connect() && !self.has_succeeded() {
                // An address that has never answered is a mistake, and waiting will not mend it.
                Fault::Fatal(unreachable)
            } else if error.is_timeout() {
                Fault::Passing(format!("no reply in {} s", self.timeout.as_secs_f64()), None)
            } else {
                Fault::Passing(unreachable, None)
            }
        })?;
        let bytes =
            body.map_err(|error| Fault::Passing(format!("the reply broke off: {}", cause(&error)), None))?;
        let text = self.without_key(String::from_utf8_lossy(&bytes).into_owned());
        let value: Value = serde_json::from_str(&text).unwrap_or_default();
        if status == 200 && value["error"].is_null() {
            return Ok(value);
        }
        Err(match failure::classify(status, &text, &value, wait) {
            Fault::Fatal(why) if status == 404 => Fault::Fatal(format!("{why} (from {})", self.url)),
            fault => fault,
        })
    }

    /// What another route of the same server answers, if it does. The route counts from the endpoint's own.
    pub fn look_up(&self, route: &str) -> Option<Value> {
        let response = self.client.get(self.url.join(route).ok()?).timeout(LOOK_UP_TIMEOUT).send().ok()?;
        serde_json::from_reader(response.take(MAX_REPLY_BYTES)).ok()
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

fn pause(first: Duration, tries: u32) -> Duration {
    (first * 2_u32.pow(tries.min(10) - 1)).min(LONGEST_PAUSE)
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    failure::seconds(text).or_else(|| {
        Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retries_outlast_a_limit_by_the_minute() {
        let pauses =
            (1..=crate::model::DEFAULT_RETRIES).map(|tries| pause(FIRST_PAUSE_AT_A_RATE_LIMIT, tries));
        assert!(pauses.sum::<Duration>().mul_f64(0.75) > Duration::from_secs(60));
    }
}
