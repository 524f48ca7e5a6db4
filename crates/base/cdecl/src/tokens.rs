//! Cuts text into tokens. A token is a slice of the text, which is how an error finds its place.

use program::Error;
use program::text::shorten;

const PAIRS: &[&str] = &["<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "##"];

pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || matches!(c, '_' | '$'))
}

/// Line ends are tokens too. Comments are not.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            let first = rest.chars().next()?;
            let until = |end: &str, from: usize| rest[from..].find(end).map(|at| from + at);
            let (length, is_token) = match first {
                '\n' => (1, true),
                '\r' => (1, !rest.starts_with("\r\n")),
                '\\' if rest[1..].starts_with("\r\n") => (3, false),
                '\\' if rest[1..].starts_with(['\n', '\r']) => (2, false),
                '/' if rest.starts_with("//") => (rest.find(['\n', '\r']).unwrap_or(rest.len()), false),
                '/' if rest.starts_with("/*") => until("*/", 2).map_or((2, true), |end| (end + 2, false)),
                '"' | '\'' => (quoted(rest, first), true),
                '\u{feff}' | '\x1a' => (first.len_utf8(), false),
                _ if first.is_whitespace() => (first.len_utf8(), false),
                _ if first.is_alphanumeric() || is_word(rest) => (word(rest), true),
                _ if rest.starts_with("...") => (3, true),
                _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (2, true),
                _ => (first.len_utf8(), true),
            };
            let token;
            (token, rest) = rest.split_at(length);
            if is_token {
                return Some(token);
            }
        }
    })
}

/// `::` joins the parts of a C++ name.
fn word(text: &str) -> usize {
    let end = |from: usize| {
        text[from..]
            .find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '$'))
            .map_or(text.len(), |at| from + at)
    };
    let mut length = end(0);
    while text[length..].strip_prefix("::").is_some_and(is_word) {
        length = end(length + 2);
    }
    length
}

fn quoted(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        match c {
            '\n' | '\r' => return at,
            _ if c == quote && !is_escaped => return at + 1,
            _ => is_escaped = c == '\\' && !is_escaped,
        }
    }
    text.len()
}

/// Where a token starts in its text. The empty token, which stands for the end, is at the end.
pub fn offset(text: &str, token: &str) -> usize {
    token
        .as_ptr()
        .addr()
        .checked_sub(text.as_ptr().addr())
        .filter(|at| *at <= text.len())
        .unwrap_or(text.len())
}

pub fn place(text: &str, offset: usize) -> String {
    let before = text.get(..offset).unwrap_or(text);
    let lines = before.matches('\n').count().max(before.matches('\r').count());
    let line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
    format!("line {}, column {}", lines + 1, line.chars().count() + 1)
}

pub struct Cursor<'c, 't> {
    pub text: &'t str,
    pub rest: &'c [&'t str],
}

impl<'t> Cursor<'_, 't> {
    /// Empty at the end.
    pub fn peek(&self) -> &'t str {
        self.ahead(0)
    }

    pub fn ahead(&self, count: usize) -> &'t str {
        self.rest.get(count).copied().unwrap_or_default()
    }

    pub fn next(&mut self) -> &'t str {
        self.rest.split_off_first().copied().unwrap_or_default()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && !self.next().is_empty()
    }

    pub fn expect(&mut self, token: &str) -> program::Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.peek() {
            "" => self.error(format!("expected {what}, but the text ends")),
            "/*" => self.error("a comment is not closed".into()),
            found => self.error(format!("expected {what}, found `{}`", shorten(found, 40))),
        }
    }

    pub fn error(&self, message: String) -> Error {
        Error::invalid(message).about(place(self.text, offset(self.text, self.peek())))
    }

    /// Passes a bracket and all that is in it, and returns the inside.
    pub fn group(&mut self) -> program::Result<Vec<&'t str>> {
        let (start, mut depth) = (self.rest, 0_usize);
        loop {
            match self.next() {
                "(" | "{" | "[" => depth += 1,
                ")" | "}" | "]" => depth = depth.saturating_sub(1),
                "" => {
                    return Err(
                        Cursor { text: self.text, rest: start }.error("this bracket is not closed".into())
                    );
                }
                _ => {}
            }
            if depth == 0 {
                return Ok(start.get(1..start.len() - self.rest.len() - 1).unwrap_or_default().to_vec());
            }
        }
    }
}
