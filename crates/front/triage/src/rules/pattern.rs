//! What a rule asks of a text.

use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

/// A part of the text in any case, where `*` stands for anything. After `=` it is the whole text, and
/// after `~` a regular expression.
#[derive(Deserialize)]
#[serde(from = "String")]
pub enum Pattern {
    Parts(Vec<String>),
    Whole(String),
    Expression(String, OnceLock<Result<Regex, regex::Error>>),
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        match (text.strip_prefix('~'), text.strip_prefix('=')) {
            (Some(expression), _) => Self::Expression(format!("(?i){expression}"), OnceLock::new()),
            (_, Some(whole)) => Self::Whole(whole.to_lowercase()),
            _ => Self::Parts(text.to_lowercase().split('*').map(Into::into).collect()),
        }
    }
}

impl Pattern {
    fn expression(&self) -> Option<&Result<Regex, regex::Error>> {
        if let Self::Expression(text, compiled) = self {
            Some(compiled.get_or_init(|| Regex::new(text)))
        } else {
            None
        }
    }

    pub fn check(&self) -> Result<(), String> {
        match self.expression() {
            Some(Err(error)) => Err(format!(
                "a regular expression is not valid: {}",
                error.to_string().lines().last().unwrap_or_default()
            )),
            _ => Ok(()),
        }
    }

    /// What every text that matches must contain.
    pub fn literal(&self) -> &str {
        match self {
            Self::Parts(parts) => parts.iter().max_by_key(|it| it.len()).map_or("", String::as_str),
            Self::Whole(whole) => whole,
            Self::Expression(..) => "",
        }
    }

    /// `text` is in lower case.
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Parts(parts) => {
                parts.iter().try_fold(text, |rest, part| Some(rest.split_once(part.as_str())?.1)).is_some()
            }
            Self::Whole(whole) => whole == text,
            Self::Expression(..) => {
                self.expression().is_some_and(|it| it.as_ref().is_ok_and(|it| it.is_match(text)))
            }
        }
    }
}
