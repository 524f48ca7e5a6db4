//! Naming conventions, from a file that the user names. Without one there are none.

use std::path::Path;

use heck::{ToLowerCamelCase, ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use program::{Error, Result, Variable};
use regex::Regex;
use serde::Deserialize;

use crate::Context;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Function,
    Global,
    Label,
    Parameter,
    Variable,
}

impl Subject {
    pub fn of(variable: &Variable) -> Self {
        if variable.is_parameter { Self::Parameter } else { Self::Variable }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tier {
    Fix,
    Warn,
    Reject,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Case {
    Snake,
    Camel,
    Pascal,
    Upper,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        crate::page::pattern(&format!("/{text}/")).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    applies_to: Vec<Subject>,
    tier: Tier,
    /// It applies only to things whose type matches.
    when_type: Option<Pattern>,
    #[serde(default)]
    prefix: String,
    /// Of what follows the prefix.
    case: Option<Case>,
    require: Option<Pattern>,
    forbid: Option<Pattern>,
    #[serde(default)]
    min_length: usize,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conventions {
    #[serde(default, rename = "rule")]
    rules: Vec<Rule>,
}

impl Rule {
    /// The name as this rule would have it. A class or a namespace in front stays as it is.
    fn fixed(&self, name: &str) -> String {
        let (scope, own) = name.split_at(name.rfind("::").map_or(0, |at| at + 2));
        // `position` does not have the prefix `p`, but `pOsition` and `p_osition` do.
        let has_prefix = |rest: &&str| {
            !self.prefix.ends_with(char::is_alphabetic) || !rest.starts_with(char::is_lowercase)
        };
        let rest = own.strip_prefix(&self.prefix).filter(has_prefix).unwrap_or(own);
        let rest = match self.case {
            Some(Case::Snake) => rest.to_snake_case(),
            Some(Case::Camel) => rest.to_lower_camel_case(),
            Some(Case::Pascal) if rest.starts_with(char::is_uppercase) && !rest.contains('_') => rest.into(),
            Some(Case::Pascal) => rest.to_upper_camel_case(),
            Some(Case::Upper) => rest.to_shouty_snake_case(),
            None => rest.into(),
        };
        format!("{scope}{}{rest}", self.prefix)
    }

    fn problem(&self, name: &str) -> Option<String> {
        let problem = match (&self.require, &self.forbid) {
            _ if self.fixed(name) != name => format!("should be `{}`", self.fixed(name)),
            _ if name.chars().count() < self.min_length => {
                format!("is shorter than {} characters", self.min_length)
            }
            (Some(Pattern(required)), _) if !required.is_match(name) => {
                format!("does not match /{required}/")
            }
            (_, Some(Pattern(forbidden))) if forbidden.is_match(name) => format!("matches /{forbidden}/"),
            _ => return None,
        };
        Some(format!(
            "`{name}` {problem}{}",
            self.message.as_ref().map(|it| format!(": {it}")).unwrap_or_default()
        ))
    }
}

impl Conventions {
    pub fn load(context: &Context) -> Result<Self> {
        context.engine.settings().conventions.as_deref().map_or_else(|| Ok(Self::default()), Self::read)
    }

    fn read(path: &Path) -> Result<Self> {
        let text = crate::files::read_text(path, 1 << 20)?;
        toml::from_str(&text).map_err(|error| {
            let line = error
                .span()
                .map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
            Error::invalid(format!("{}: line {line}: {}", path.display(), error.message()))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    fn rules(&self, subject: Subject, type_name: Option<&str>) -> impl Iterator<Item = &Rule> {
        let has_type = move |rule: &Rule| {
            rule.when_type.as_ref().is_none_or(|it| type_name.is_some_and(|name| it.0.is_match(name)))
        };
        self.rules.iter().filter(move |rule| rule.applies_to.contains(&subject) && has_type(rule))
    }

    /// The first way in which a name breaks them.
    pub fn complaint(&self, subject: Subject, name: &str, type_name: Option<&str>) -> Option<String> {
        self.rules(subject, type_name).find_map(|rule| rule.problem(name))
    }

    /// The name to store. Every fix and warning is added to `notes`.
    pub fn apply(
        &self,
        subject: Subject,
        name: &str,
        type_name: Option<&str>,
        notes: &mut Vec<String>,
    ) -> Result<String> {
        let mut fixed = name.to_owned();
        for rule in self.rules(subject, type_name) {
            if rule.tier == Tier::Fix {
                fixed = rule.fixed(&fixed);
            }
            match rule.problem(&fixed) {
                Some(problem) if rule.tier == Tier::Reject => {
                    return Err(Error::invalid(format!("the conventions refuse it: {problem}")));
                }
                problem => notes.extend(problem),
            }
        }
        notes.extend((fixed != name).then(|| format!("`{name}` was changed to `{fixed}`")));
        Ok(fixed)
    }
}
