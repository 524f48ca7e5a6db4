//! Reads a request's body, within limits on its size, on its pace, and on all bodies together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use program::{Error, ErrorCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How long a client may pause in the middle of a body.
const STALL: Duration = Duration::from_secs(20);
/// How many bodies of the largest size may be in memory at once.
const MAX_LARGEST: usize = 4;

pub struct Bodies {
    max_bytes: usize,
    /// A permit for each byte.
    room: Arc<Semaphore>,
}

/// The room that a body takes, until this is dropped.
pub type Share = Option<OwnedSemaphorePermit>;

impl Bodies {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, room: Semaphore::new(max_bytes * MAX_LARGEST).into() }
    }

    pub async fn read(&self, mut body: Body) -> Result<(Bytes, Share), (StatusCode, Error)> {
        let mut bytes = Vec::new();
        let mut share: Share = None;
        loop {
            let frame = tokio::time::timeout(STALL, body.frame()).await.map_err(|_| {
                let error = Error::new(
                    ErrorCode::Timeout,
                    format!("no more of the body came for {} s", STALL.as_secs()),
                );
                (StatusCode::REQUEST_TIMEOUT, error)
            })?;
            let Some(frame) = frame else { return Ok((bytes.into(), share)) };
            let frame =
                frame.map_err(|_| (StatusCode::BAD_REQUEST, Error::invalid("the body is cut off")))?;
            let Ok(data) = frame.into_data() else { continue };
            if bytes.len() + data.len() > self.max_bytes {
                let error = Error::new(
                    ErrorCode::FileTooLarge,
                    format!("the body is larger than {} MB", self.max_bytes >> 20),
                );
                return Err((
                    StatusCode::PAYLOAD_TOO_LARGE,
                    error.hint("pass files by their path, or raise --max-body-mb"),
                ));
            }
            let more = self.room.clone().try_acquire_many_owned(data.len() as u32).map_err(|_| {
                let error = Error::new(ErrorCode::Conflict, "too many large requests are under way");
                (StatusCode::SERVICE_UNAVAILABLE, error.hint("try again later"))
            })?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
            bytes.extend_from_slice(&data);
        }
    }
}
