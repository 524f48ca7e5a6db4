//! Decompiled C with today's names and comments in it.

use std::borrow::Cow;
use std::time::Duration;

use program::text::one_line;
use program::{Address, Decompiled, Entity, ErrorCode, Function, Referent, Result, Variable, Warning};

use crate::View;

pub struct Source {
    pub entry: Address,
    pub name: String,
    pub lines: Vec<String>,
    pub variables: Vec<Variable>,
    pub warnings: Vec<Warning>,
}

impl View {
    /// `timeout` defaults to the engine's. A failure concerns this function only.
    pub fn decompile(&self, function: &Function, timeout: Option<Duration>) -> Result<Source> {
        let (entry, name) = (function.entry, self.name(function.entry).into_owned());
        let timeout = timeout.unwrap_or(self.program.shared.settings.timeout);
        let mut decompiled = self.program.decompile(entry, timeout).map_err(|error| {
            let retry = if error.code == ErrorCode::Timeout { ", or allow more time" } else { "" };
            error
                .about(format!("cannot decompile {name}"))
                .hint(format!("read it with `disassemble` at {entry}{retry}"))
        })?;
        self.name_variables(entry, &mut decompiled.variables);
        let lines = self.render(function, &decompiled);
        Ok(Source { entry, name, lines, variables: decompiled.variables, warnings: decompiled.warnings })
    }

    /// The variables under the names that the decompiler gave them.
    pub(crate) fn bare_variables(&self, entry: Address) -> Result<Vec<Variable>> {
        Ok(self.program.decompile(entry, self.program.shared.settings.timeout)?.variables)
    }

    pub(crate) fn name_variables(&self, entry: Address, variables: &mut [Variable]) {
        for variable in variables {
            let entity = Entity::VariableName { rva: self.image().rva(entry), variable: variable.id.clone() };
            if let Some(name) = self.knowledge.get(&entity) {
                variable.name = name.to_owned();
            }
        }
    }

    fn render(&self, function: &Function, decompiled: &Decompiled) -> Vec<String> {
        // A comment goes above the first line that shows its instruction, or failing that a later one.
        let line_of = |address: Address| {
            let anchors = &decompiled.anchors;
            let anchor = anchors.get(anchors.partition_point(|anchor| anchor.0 < address)).or(anchors.last());
            anchor.filter(|_| address != function.entry).map_or(0, |anchor| anchor.1 as usize)
        };
        let comments = function.chunks.iter().flat_map(|chunk| self.comments_in(*chunk));
        let mut comments: Vec<_> = comments.map(|(address, text)| (line_of(address), text)).collect();
        comments.sort_by_key(|(line, _)| *line);
        let mut comments = comments.into_iter().peekable();

        let mut lines = Vec::with_capacity(decompiled.lines.len());
        for (number, linked) in decompiled.lines.iter().enumerate() {
            let line = linked.fill(|referent| match referent {
                Referent::Global(address) => self.name(address),
                Referent::Variable(index) => {
                    Cow::from(decompiled.variables.get(index as usize).map_or("?", |it| &it.name))
                }
            });
            let indent = &line[..line.len() - line.trim_start().len()];
            while let Some((_, text)) = comments.next_if(|(at, _)| *at <= number) {
                lines.extend(text.lines().map(|text| format!("{indent}{}", Source::comment(text))));
            }
            lines.push(if let Cow::Owned(escaped) = one_line(&line) { escaped } else { line });
        }
        lines
    }
}

impl Source {
    /// A C comment that ends with its line, whatever the text is.
    pub fn comment(text: &str) -> String {
        let text = one_line(text.trim_end());
        // A last backslash, also as a trigraph, would make the next line part of the comment.
        let guard = if text.ends_with('\\') || text.ends_with("??/") { " //" } else { "" };
        format!("// {text}{guard}").trim_end().to_owned()
    }
}
