//! One call of a reading tool for several targets.

use program::{Error, Result};
use serde_json::{Value, json};

use crate::{Output, Reader, failure};

pub const ARGUMENT: &str = "targets";
const MAX_TARGETS: usize = 100;

struct Several {
    results: Vec<(String, Result<Box<dyn Output>>)>,
    /// Those for which a model's page had no room.
    left_out: Vec<String>,
}

/// A list as `target` means the same.
pub fn take_list(arguments: &mut Value) {
    if let Some(given) = arguments.as_object_mut().filter(|it| it.get("target").is_some_and(Value::is_array))
        && let Some(list) = given.shift_remove("target")
    {
        given.insert(ARGUMENT.into(), list);
    }
}

/// A target that fails does not keep the others from being read.
pub fn call(
    reader: Reader,
    mut arguments: Value,
    run: &dyn Fn(Value) -> Result<Box<dyn Output>>,
) -> Result<Box<dyn Output>> {
    let list = arguments.as_object_mut().and_then(|it| it.shift_remove(ARGUMENT));
    let further = list.iter().filter_map(Value::as_array).flatten();
    let targets = Vec::from_iter(
        arguments
            .get("target")
            .into_iter()
            .chain(further.clone())
            .filter_map(Value::as_str)
            .map(String::from),
    );
    match targets.len() {
        0 => return Err(Error::invalid("it needs `target`")),
        count if count > MAX_TARGETS => {
            return Err(Error::invalid(format!("{count} targets are given, and the limit is {MAX_TARGETS}")));
        }
        _ if further.count() == 0 => return run(arguments),
        _ => {}
    }
    let (mut several, mut size) = (Several { results: Vec::new(), left_out: Vec::new() }, 0);
    for target in targets {
        arguments["target"] = target.as_str().into();
        let result = (size <= reader.characters()).then(|| run(arguments.clone()));
        size += result
            .iter()
            .flatten()
            .filter(|_| reader == Reader::Model)
            .map(|it| it.text().len())
            .sum::<usize>();
        match result.filter(|_| size <= reader.characters() || several.results.is_empty()) {
            Some(result) => several.results.push((target, result)),
            None => several.left_out.push(target),
        }
    }
    Ok(Box::new(several))
}

impl Output for Several {
    fn json(&self) -> Value {
        let items = self.results.iter().map(|(_, it)| it.as_ref().map_or_else(failure, |it| it.json()));
        json!({ "items": Vec::from_iter(items), "left_out": self.left_out })
    }

    fn text(&self) -> String {
        let part = |(target, result): &(String, Result<Box<dyn Output>>)| {
            format!(
                "## {target}\n{}",
                result.as_ref().map_or_else(|error| format!("error: {error}"), |it| it.text())
            )
        };
        let rest = (!self.left_out.is_empty())
            .then(|| format!("(no room for {}; ask again for those)", self.left_out.join(", ")));
        program::text::many_lines(&Vec::from_iter(self.results.iter().map(part).chain(rest)).join("\n\n"))
            .into()
    }
}
