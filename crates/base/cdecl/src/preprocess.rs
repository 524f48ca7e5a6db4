//! Macros and conditionals. `#include` is passed over, so that text can never name a file to read.

use std::collections::HashMap;

use program::{Error, Result};

use crate::expression::{Meanings, evaluate};
use crate::tokens::{self, Cursor, is_word};

const MAX_DEPTH: usize = 64;
/// How many tokens macros may add, beyond four for each byte of the text.
const MAX_GROWTH: usize = 1 << 20;

struct Macro<'t> {
    parameters: Option<Vec<&'t str>>,
    body: Vec<&'t str>,
}

struct Preprocessor<'t> {
    text: &'t str,
    macros: HashMap<&'t str, Macro<'t>>,
    /// For each open conditional: whether this part counts, and whether one has.
    conditions: Vec<(bool, bool)>,
    budget: std::cell::Cell<usize>,
}

/// In a condition, a word that is no macro is zero.
struct Undefined;

impl Meanings<'_> for Undefined {
    fn constant(&self, _: &str) -> Option<i64> {
        Some(0)
    }

    fn measure(&mut self, _: &str, _: &[&str]) -> Result<i64> {
        Err(Error::invalid("a condition cannot measure a type"))
    }
}

pub fn has_includes(text: &str) -> bool {
    tokens::split(text).zip(tokens::split(text).skip(1)).any(|pair| pair == ("#", "include"))
}

/// `defined` are the names that the target's compiler defines. `#pragma pack(…)` is left as `# pack(…)`.
pub fn run<'t>(text: &'t str, defined: &[&'t str]) -> Result<Vec<&'t str>> {
    let macros = defined.iter().map(|name| (*name, Macro { parameters: None, body: vec!["1"] })).collect();
    let budget = (text.len() * 4 + MAX_GROWTH).into();
    let mut state = Preprocessor { text, macros, conditions: Vec::new(), budget };
    let (mut output, mut waiting, mut line) = (Vec::new(), Vec::new(), Vec::new());
    for token in tokens::split(text).chain(["\n"]) {
        if !matches!(token, "\n" | "\r") {
            line.push(token);
            continue;
        }
        if let ["#", directive @ ..] = &line[..] {
            state.expand(&std::mem::take(&mut waiting), &mut Vec::new(), &mut output)?;
            state.obey(directive, &mut output)?;
        } else if state.is_active() {
            waiting.append(&mut line);
        }
        line.clear();
    }
    state.expand(&waiting, &mut Vec::new(), &mut output)?;
    if state.conditions.is_empty() { Ok(output) } else { Err(Error::invalid("an `#if` has no `#endif`")) }
}

impl<'t> Preprocessor<'t> {
    fn is_active(&self) -> bool {
        self.conditions.iter().all(|(counts, _)| *counts)
    }

    fn obey(&mut self, directive: &[&'t str], output: &mut Vec<&'t str>) -> Result<()> {
        let Some((&command, rest)) = directive.split_first() else { return Ok(()) };
        let is_defined = rest.first().is_some_and(|name| self.macros.contains_key(name));
        let stray = Cursor { text: self.text, rest: directive };
        match (command, rest) {
            ("if" | "ifdef" | "ifndef", _) => {
                let holds = self.is_active()
                    && if command == "if" { self.holds(rest) } else { is_defined == (command == "ifdef") };
                self.conditions.push((holds, holds));
            }
            ("elif" | "else" | "endif", _) => {
                let (_, was_taken) =
                    self.conditions.pop().ok_or_else(|| stray.error(format!("`#{command}` has no `#if`")))?;
                let holds = !was_taken && (command == "else" || self.holds(rest));
                self.conditions.extend((command != "endif").then_some((holds, holds || was_taken)));
            }
            _ if !self.is_active() => {}
            ("define", [name, body @ ..]) => {
                let touches = |next: &&str| {
                    tokens::offset(self.text, next) == tokens::offset(self.text, name) + name.len()
                };
                let mut cursor = Cursor { text: self.text, rest: body };
                let parameters =
                    body.first().filter(|next| **next == "(" && touches(next)).map(|_| cursor.group());
                let parameters =
                    parameters.transpose()?.map(|list| list.into_iter().filter(|it| *it != ",").collect());
                self.macros.insert(name, Macro { parameters, body: cursor.rest.to_vec() });
            }
            ("undef", [name, ..]) => drop(self.macros.remove(name)),
            ("pragma", ["pack", ..]) => output.extend(["#"].iter().chain(rest)),
            _ => {}
        }
        Ok(())
    }

    /// A condition that cannot be worked out, such as `__has_include(…)`, is false.
    fn holds(&self, condition: &[&'t str]) -> bool {
        let (mut rest, mut plain, mut expanded) = (condition, Vec::new(), Vec::new());
        while let Some(token) = rest.first() {
            let (name, after) = match rest {
                ["defined", "(", name, ")", after @ ..] | ["defined", name, after @ ..] => {
                    (Some(name), after)
                }
                _ => (None, &rest[1..]),
            };
            plain.push(name.map_or(*token, |name| if self.macros.contains_key(name) { "1" } else { "0" }));
            rest = after;
        }
        self.expand(&plain, &mut Vec::new(), &mut expanded).is_ok()
            && evaluate(&mut Cursor { text: self.text, rest: &expanded }, &mut Undefined)
                .is_ok_and(|value| value != 0)
    }

    /// `open` are the macros that are being expanded, and so stand for themselves.
    fn expand(&self, input: &[&'t str], open: &mut Vec<&'t str>, output: &mut Vec<&'t str>) -> Result<()> {
        let mut cursor = Cursor { text: self.text, rest: input };
        while !cursor.rest.is_empty() {
            self.budget.set(self.budget.get().saturating_sub(1));
            if self.budget.get() == 0 || open.len() > MAX_DEPTH {
                return Err(cursor.error("its macros grow without end".into()));
            }
            let token = cursor.next();
            let found =
                Some(token).filter(|it| is_word(it) && !open.contains(it)).and_then(|it| self.macros.get(it));
            let body = match found {
                Some(Macro { parameters: None, body }) => body.clone(),
                Some(Macro { parameters: Some(parameters), body }) if cursor.peek() == "(" => {
                    let inside = cursor.group()?;
                    let arguments = split_arguments(&inside, parameters.len());
                    let position = |name: &str| {
                        parameters
                            .iter()
                            .position(|it| *it == name || (*it == "..." && name == "__VA_ARGS__"))
                    };
                    let replace = |token| match position(token) {
                        Some(index) => arguments.get(index).copied().unwrap_or_default().to_vec(),
                        None => vec![token],
                    };
                    body.iter().copied().flat_map(replace).take(MAX_GROWTH).collect()
                }
                _ => {
                    output.push(token);
                    continue;
                }
            };
            open.push(token);
            self.expand(&body, open, output)?;
            open.pop();
        }
        Ok(())
    }
}

fn split_arguments<'l, 't>(list: &'l [&'t str], most: usize) -> Vec<&'l [&'t str]> {
    let mut depth = 0;
    let divides = |token: &&str| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth == 0 && *token == ","
    };
    list.splitn(most.max(1), divides).collect()
}
