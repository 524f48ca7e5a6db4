//! The one shape that failures and warnings take on their way to a user.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;

pub type Result<T> = std::result::Result<T, Error>;

/// What kind of failure it was. Scripts match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    InvalidArgument,
    NotFound,
    Ambiguous,
    Conflict,
    UnreadableFile,
    UnsupportedFile,
    FileTooLarge,
    Timeout,
    DecompileFailed,
    WorkerFailed,
    Storage,
    NotAllowed,
    BudgetSpent,
    Interrupted,
    ModelFailed,
    DebuggerFailed,
    NotSupported,
}

/// A failure: the thing and the cause in `message`, the next step in `hint`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotFound, message)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Puts the thing that failed in front of the message.
    #[must_use]
    pub fn about(mut self, thing: impl fmt::Display) -> Self {
        self.message = format!("{thing}: {}", self.message);
        self
    }
}

/// One line, whatever the message holds.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::text::one_line(&self.message))?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {}", crate::text::one_line(hint)))
    }
}

impl std::error::Error for Error {}

/// Trouble that left a result incomplete or doubtful.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub address: Option<Address>,
    pub message: String,
}

impl Warning {
    pub fn new(message: impl Into<String>) -> Self {
        Self { address: None, message: message.into() }
    }

    pub fn at(address: Address, message: impl Into<String>) -> Self {
        Self { address: Some(address), message: message.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = self.address {
            write!(f, "{address}: ")?;
        }
        f.write_str(&crate::text::one_line(&self.message))
    }
}
