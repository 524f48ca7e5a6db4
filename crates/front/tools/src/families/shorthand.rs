//! `annotate`'s compact form, in which a model says in one line what takes a list of edits.

use std::sync::LazyLock;

use engine::{Action, Intent, View};
use program::text::{parse_signed, shorten, words};
use program::{Error, Result, Type, inferred};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

static DECLARED_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\(\s*\*+\s*([\w:]+)\s*[)\[]|([\w:]+)\s*(?:\[|\([^*]|\($|$)").expect("it is valid")
});

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Shorthand {
    /// All that is said of each function.
    functions: Option<Vec<Function>>,
    /// OLD=NEW or OLD=TYPE NEW for globals, structs and their members by hex offset: `data_4060=int verbose; struct_1400=node; .8=char *name`.
    names: Option<String>,
    /// C structs, enums and typedefs.
    declare: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Function {
    /// Its address.
    at: String,
    /// A C prototype, with its new name.
    is: Option<String>,
    /// What it does.
    comment: Option<String>,
    /// For its variables and numbers: `v1=count; v2 v5=char *line; 0x40=BLOCK_SIZE`.
    names: Option<String>,
}

/// The name that a C declaration declares, and the type that is left, if any.
fn split_declaration(text: &str) -> Option<(&str, Option<String>)> {
    let found = DECLARED_NAME.captures(text)?;
    let name = found.get(1).or(found.get(2))?;
    let ty = format!("{}{}", &text[..name.start()], &text[name.end()..]);
    Some((name.as_str(), Some(ty).filter(|it| !it.trim().is_empty())))
}

/// A comma parts them too, outside brackets.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_end = move |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ';' || c == '\n' || c == ',' && depth == 0
    };
    list.split(is_end).map(str::trim).filter(|it| !it.is_empty())
}

fn intent(action: Action, target: &str, variable: Option<&str>, value: &str) -> Intent {
    Intent { action, target: Some(target.into()), variable: variable.map(Into::into), value: value.into() }
}

/// `function` has the variables. Anything else that it lists is taken as it would be outside.
fn read_names(view: &View, list: &str, function: Option<&str>, all: &mut Vec<Intent>) -> Result<()> {
    let mut record = None;
    for entry in entries(list) {
        let parts = entry.split_once('=').and_then(|(old, new)| Some((old, split_declaration(new.trim())?)));
        let malformed =
            || Error::invalid(format!("`{}` is neither OLD=NEW nor OLD=TYPE NEW", shorten(entry, 80)));
        let (olds, (name, ty)) = parts.ok_or_else(malformed)?;
        for old in olds.split_whitespace() {
            if let Some(function) = function.filter(|_| parse_signed(old).is_some()) {
                let value = format!("{old} {}{name}", ty.as_deref().unwrap_or_default());
                all.push(intent(Action::Constant, function, None, &value));
                continue;
            }
            let is_variable =
                |at: &&str| view.resolve_function(at).is_ok_and(|it| view.find_variable(it, old).is_ok());
            let is_elsewhere =
                old.contains('.') || view.resolve(old).is_ok() || view.resolve_record(old)?.is_some();
            let (target, variable) =
                match (function.filter(|at| !is_elsewhere || is_variable(at)), old.split_once('.')) {
                    (Some(function), _) => (function.to_owned(), Some(old)),
                    (_, Some((owner, member))) => {
                        let owner = record.filter(|_| owner.is_empty()).unwrap_or(owner);
                        let has_it = view
                            .resolve_record(owner)?
                            .is_some_and(|it| it.0.members.iter().any(|it| it.name == member));
                        let offset = u64::from_str_radix(member, 16).ok().filter(|_| !has_it);
                        record = Some(owner);
                        (offset.map_or(format!("{owner}.{member}"), |it| format!("{owner}.{it:#x}")), None)
                    }
                    _ => {
                        record = Some(old);
                        (old.to_owned(), None)
                    }
                };
            // A type alone is meant as one, and a buffer is often called a pointer.
            let is_record = variable.is_none() && !target.contains('.') && view.resolve(&target).is_err();
            if !is_record
                && ty.is_none()
                && name.ends_with("_t")
                && view.measure(name).is_ok_and(|it| it.size > 0)
            {
                all.push(intent(Action::Retype, &target, variable, name));
                continue;
            }
            let shown =
                variable.and_then(|it| view.find_variable(view.resolve_function(&target).ok()?, it).ok());
            let is_buffer =
                shown.is_some_and(|it| matches!(it.1.ty.plain(), Type::Array(_, 2..)) && it.1.size > 16);
            let is_meant = |ty: &&String| !(is_record || is_buffer && ty.trim_end().ends_with('*'));
            all.extend(ty.iter().filter(is_meant).map(|ty| intent(Action::Retype, &target, variable, ty)));
            all.extend((name != old).then(|| intent(Action::Rename, &target, variable, name)));
        }
    }
    Ok(())
}

impl Shorthand {
    pub fn intents(&self, view: &View) -> Result<Vec<Intent>> {
        let given = |text: &Option<String>| {
            text.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from)
        };
        let mut all = Vec::from_iter(given(&self.declare).map(|value| Intent {
            action: Action::Declare,
            target: None,
            variable: None,
            value,
        }));
        read_names(view, self.names.as_deref().unwrap_or_default(), None, &mut all)?;
        for Function { at, is, comment, names } in self.functions.iter().flatten() {
            let at = &view.resolve_function(at).map_or(at.clone(), |it| it.entry.to_string());
            if let Some(text) = given(is) {
                let (name, ty) = split_declaration(text.trim_end_matches(';')).unwrap_or_default();
                let is_new =
                    !name.is_empty() && view.resolve_function(at).is_ok_and(|it| view.name(it.entry) != name);
                all.extend(is_new.then(|| intent(Action::Rename, at, None, name)));
                all.extend(ty.map(|_| {
                    intent(Action::Prototype, at, None, &text.replacen(&format!("{name}("), "f(", 1))
                }));
            }
            all.extend(given(comment).map(|it| intent(Action::Comment, at, None, &it)));
            read_names(view, names.as_deref().unwrap_or_default(), Some(at), &mut all)?;
        }
        Ok(all)
    }
}

/// An inferred structure keeps the first name that an agent gives it. Whatever a later one says of it under another name still counts.
pub fn keep_first_names(view: &View, intents: &mut Vec<Intent>, notes: &mut Vec<String>) -> Result<()> {
    let mut synonyms = Vec::new();
    for Intent { target, value, .. } in
        intents.iter().filter(|it| it.action == Action::Rename && it.variable.is_none())
    {
        if let Some(old) = target.as_deref().filter(|it| inferred::is_name(it))
            && let Some((record, _)) = view.resolve_record(old)?.filter(|it| it.0.name != old)
            && view.resolve_record(value)?.is_none_or(|it| it.0.name == record.name)
        {
            synonyms.push((old.to_owned(), value.trim().to_owned(), record.name));
        }
    }
    for (old, given, first) in synonyms {
        intents.retain(|it| it.action != Action::Rename || it.target.as_ref() != Some(&old));
        // Only a type is followed by a star or by a name.
        let pattern = Regex::new(&format!(r"\b{}\b(\s*(?:\*|\w|\[|$))", regex::escape(&given)))
            .map_err(|it| Error::invalid(it.to_string()))?;
        for intent in intents
            .iter_mut()
            .filter(|it| matches!(it.action, Action::Retype | Action::Prototype | Action::Declare))
        {
            if words(&intent.value).any(|it| it == given) {
                intent.value = pattern.replace_all(&intent.value, format!("{first}$1")).into();
            }
        }
        notes.extend((given != first).then(|| format!("{old} is named `{first}` already")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_gives_its_name_and_its_type() {
        for (text, name, ty) in [
            ("count", "count", None),
            ("const char *path", "path", Some("const char *")),
            ("char line[64]", "line", Some("char [64]")),
            ("int (*compare)(void *a, void *b)", "compare", Some("int (*)(void *a, void *b)")),
            ("node *list::find(int (*test)(int))", "list::find", Some("node *(int (*test)(int))")),
        ] {
            assert_eq!(split_declaration(text), Some((name, ty.map(String::from))));
        }
        assert_eq!(
            Vec::from_iter(entries("a=b, c=int (*d)(int, int);\ne=f")),
            ["a=b", "c=int (*d)(int, int)", "e=f"]
        );
    }
}
