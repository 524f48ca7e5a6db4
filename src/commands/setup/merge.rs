//! Puts our entry into a client's configuration. All else in the file stays as it is, comments too, and so do the entry's own
//! settings that we do not give.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use program::{Error, ErrorCode, Result};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The settings of one way to reach a server must go when it is given the other.
fn outdated(entry: &Map<String, Value>) -> &'static [&'static str] {
    match entry.contains_key("url") {
        true => &["command", "args", "env"],
        false => &["url", "headers", "bearer_token_env_var"],
    }
}

/// Flags that are there, such as a root, are not dropped just because none are given now.
fn gives_way(name: &str, value: &Value) -> bool {
    name == "tool_timeout_sec" || (name == "args" && value.as_array().is_some_and(|it| it.len() == 1))
}

fn not_a_table(name: &str) -> Error {
    Error::invalid(format!("its `{name}` is not a set of settings"))
}

pub fn into_json(text: &str, key: &str, entry: &Map<String, Value>) -> Result<String> {
    fn set(object: &CstObject, settings: &Map<String, Value>) -> Result<()> {
        let plain = |it: &Value| CstInputValue::from(it.as_str().unwrap_or_default());
        for (name, value) in settings {
            let input = match value {
                Value::Object(inner) => {
                    set(&object.object_value_or_create(name).ok_or_else(|| not_a_table(name))?, inner)?;
                    continue;
                }
                Value::Array(items) => CstInputValue::Array(items.iter().map(plain).collect()),
                _ => plain(value),
            };
            match object.get(name) {
                Some(_) if gives_way(name, value) => {}
                Some(old) => old.set_value(input),
                None => drop(object.append(name, input)),
            }
        }
        Ok(())
    }
    let root =
        CstRootNode::parse(text, &Default::default()).map_err(|error| Error::invalid(error.to_string()))?;
    let mut object =
        root.object_value_or_create().ok_or_else(|| Error::invalid("it is not a JSON object"))?;
    for name in [key, "reswarm"] {
        object = object.object_value_or_create(name).ok_or_else(|| not_a_table(name))?;
    }
    outdated(entry).iter().filter_map(|name| object.get(name)).for_each(|it| it.remove());
    set(&object, entry).map(|()| root.to_string())
}

pub fn into_toml(text: &str, entry: &Map<String, Value>) -> Result<String> {
    fn inner<'t>(table: &'t mut dyn TableLike, name: &str) -> Result<&'t mut dyn TableLike> {
        if !table.contains_key(name) {
            let mut new = toml_edit::Table::new();
            new.set_implicit(true);
            table.insert(name, Item::Table(new));
        }
        table.get_mut(name).and_then(Item::as_table_like_mut).ok_or_else(|| not_a_table(name))
    }
    fn set(table: &mut dyn TableLike, settings: &Map<String, Value>) -> Result<()> {
        for (name, value) in settings {
            let new = match value {
                _ if table.contains_key(name) && gives_way(name, value) => continue,
                Value::Object(settings) => {
                    set(inner(table, name)?, settings)?;
                    continue;
                }
                Value::Array(items) => {
                    toml_edit::value(toml_edit::Array::from_iter(items.iter().filter_map(Value::as_str)))
                }
                Value::Number(number) => toml_edit::value(number.as_i64().unwrap_or_default()),
                _ => toml_edit::value(value.as_str().unwrap_or_default()),
            };
            // Inserting would drop the comment above the key.
            match table.get_mut(name) {
                Some(old) => *old = new,
                None => drop(table.insert(name, new)),
            }
        }
        Ok(())
    }
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| Error::invalid(error.message()))?;
    let own = inner(inner(document.as_table_mut(), "mcp_servers")?, "reswarm")?;
    outdated(entry).iter().for_each(|name| drop(own.remove(name)));
    set(own, entry)?;
    let merged = document.to_string();
    Ok(if text.contains("\r\n") { merged.replace("\r\n", "\n").replace('\n', "\r\n") } else { merged })
}

/// The file is replaced in one step. A link to it stays a link, and it keeps its permissions.
pub fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let failed = |error: io::Error| Error::new(ErrorCode::Storage, error.to_string());
    let work = || {
        let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
        let old = match fs::read(&real) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed)?,
        };
        let mark = if old.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
        let new = mark.to_owned() + &change(&program::text::decode(&old)?)?;
        let write = || {
            let folder = real.parent().unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(new.as_bytes())?;
            real.metadata().iter().try_for_each(|it| file.as_file().set_permissions(it.permissions()))?;
            file.as_file().sync_all()?;
            file.persist(&real).map(drop).map_err(|it| it.error)
        };
        write().map_err(failed)
    };
    work().map_err(|error| error.about(format!("nothing was changed: {}", path.display())))
}
