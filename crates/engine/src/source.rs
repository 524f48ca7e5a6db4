//! Decompiled C with today's names and comments in it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use program::text::one_line;
use program::{
    Address, Arch, Decompiled, Entity, ErrorCode, Function, Kind, Referent, Result, Variable, Warning,
};

use crate::View;

#[derive(Clone)]
pub struct Source {
    pub entry: Address,
    pub name: String,
    pub language: &'static str,
    /// Which one wrote it.
    pub decompiler: &'static str,
    pub lines: Vec<String>,
    /// For each instruction that shows in the text, the first line it shows in. Sorted by address.
    pub anchors: Vec<(Address, u32)>,
    pub variables: Vec<Variable>,
    /// Every address that the text names.
    pub mentions: BTreeSet<Address>,
    /// The type as which each global without one of its own is used.
    pub globals: Vec<(Address, String)>,
    pub warnings: Vec<Warning>,
}

/// A stretch of a line, and what it names.
pub type Piece = (String, Option<Referent>);

fn spell<'n>(
    referent: Referent,
    variables: &'n [Variable],
    name: &dyn Fn(Address) -> Cow<'n, str>,
) -> Cow<'n, str> {
    match referent {
        Referent::Global(address) => name(address),
        Referent::Member(address) => name(address).rsplit('.').next().unwrap_or_default().to_owned().into(),
        Referent::Variable(index) => variables.get(index as usize).map_or("?", |it| &it.name).into(),
    }
}

impl View {
    /// `timeout` defaults to the engine's. A failure concerns this function only.
    pub fn decompile(&self, function: &Function, timeout: Option<Duration>) -> Result<Source> {
        self.decompile_as(function, timeout, &|address| self.name(address))
    }

    /// As [`Self::decompile`], with `name` naming what has an address.
    pub fn decompile_as<'n>(
        &self,
        function: &Function,
        timeout: Option<Duration>,
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> Result<Source> {
        Ok(self.source(function, self.named(function.entry, timeout)?, name))
    }

    /// As [`Self::decompile`], with each line cut at its names.
    pub fn decompile_in_pieces(&self, function: &Function) -> Result<(Source, Vec<Vec<Piece>>)> {
        let (decompiled, name) = (self.named(function.entry, None)?, |address| self.name(address));
        let (lines, numbers) = self.render(function, &decompiled, &name);
        let mut pieces = Vec::from_iter(lines.into_iter().map(|line| vec![(line, None)]));
        for (linked, number) in decompiled.lines.iter().zip(numbers) {
            let piece = |(text, referent): (&str, Option<Referent>)| {
                let text =
                    referent.map_or(text.into(), |it| spell(it, &decompiled.variables, &|at| self.name(at)));
                (!text.is_empty()).then(|| (one_line(&text).into_owned(), referent))
            };
            pieces[number as usize] = linked.pieces().filter_map(piece).collect();
        }
        Ok((self.source(function, decompiled, &name), pieces))
    }

    /// Has today's names, but the types that it had when it was last decompiled, if it ever was. What it
    /// gives depends on the cache, so it cannot be cited.
    pub fn glance(&self, function: &Function) -> Result<Source> {
        let cache = &self.program.cache;
        let Some(mut earlier) = cache.latest(function.entry).and_then(|(_, digest)| cache.function(digest))
        else {
            return self.decompile(function, None);
        };
        self.name_variables(function.entry, &mut earlier.variables);
        Ok(self.source(function, earlier, &|address| self.name(address)))
    }

    fn source<'n>(
        &self,
        function: &Function,
        mut decompiled: Decompiled,
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> Source {
        let (lines, first_lines) = self.render(function, &decompiled, name);
        let named = decompiled.lines.iter().flat_map(|line| &line.names);
        let mentions: BTreeSet<_> = named
            .filter_map(|it| {
                if let Referent::Global(address) | Referent::Member(address) = it.1 {
                    Some(address)
                } else {
                    None
                }
            })
            .collect();
        decompiled
            .anchors
            .retain_mut(|anchor| first_lines.get(anchor.1 as usize).map(|line| anchor.1 = *line).is_some());
        let Decompiled { anchors, variables, globals, warnings, .. } = decompiled;
        Source {
            entry: function.entry,
            name: name(function.entry).into_owned(),
            language: match self.image().arch {
                Arch::Cil => "pseudo-csharp",
                Arch::Dalvik | Arch::Jvm => "pseudo-java",
                _ => "c",
            },
            decompiler: Source::OWN,
            lines,
            anchors,
            variables,
            mentions,
            globals,
            warnings,
        }
    }

    pub fn variables(&self, function: &Function) -> Result<Vec<Variable>> {
        Ok(self.named(function.entry, None)?.variables)
    }

    fn named(&self, entry: Address, timeout: Option<Duration>) -> Result<Decompiled> {
        let mut decompiled = self
            .decompiled(entry, timeout.unwrap_or(self.program.shared.settings.timeout))
            .map_err(|error| {
                let retry = if error.code == ErrorCode::Timeout { ", or allow more time" } else { "" };
                error
                    .about(format!("cannot decompile {}", self.name(entry)))
                    .hint(format!("read it with `disassemble` at {entry}{retry}"))
            })?;
        self.name_variables(entry, &mut decompiled.variables);
        Ok(decompiled)
    }

    /// The variables under the names that the decompiler gave them, or none if it has not run.
    pub(crate) fn cached_variables(&self, entry: Address) -> Vec<Variable> {
        self.cached(entry).map(|function| function.variables).unwrap_or_default()
    }

    /// A variable that has been edited keeps the id that it had then.
    pub(crate) fn name_variables(&self, entry: Address, variables: &mut [Variable]) {
        let rva = self.image().rva(entry);
        let edited = [Kind::VariableName, Kind::VariableType]
            .into_iter()
            .flat_map(|kind| self.knowledge.keyed(kind, rva));
        let ids = Vec::from_iter(edited.map(|(id, _)| id).collect::<BTreeSet<_>>());
        for (id, index) in ids.iter().zip(Variable::locate(variables, &ids)) {
            let Some(variable) = index.map(|index| &mut variables[index]) else { continue };
            variable.id.0 = (*id).into();
            if let Some(name) = self.knowledge.get(&Entity::keyed(Kind::VariableName, rva, *id)) {
                variable.name = name.to_owned();
            }
        }
    }

    /// Also returns where each of the decompiler's lines went.
    fn render<'n>(
        &self,
        function: &Function,
        decompiled: &Decompiled,
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> (Vec<String>, Vec<u32>) {
        // A comment goes above the first line that shows its instruction, or failing that a later one.
        let line_of =
            |address| if address == function.entry { 0 } else { line_of(&decompiled.anchors, address) };
        let comments = function.chunks.iter().flat_map(|chunk| self.comments_in(*chunk));
        let mut comments: Vec<_> = comments.map(|(address, text)| (line_of(address), text)).collect();
        comments.sort_by_key(|(line, _)| *line);
        // The heading does not say where the parameters are.
        let is_placed = |text: &&str| {
            text.contains("@<")
                || text.contains("call f(")
                || text.contains("_abi f(")
                || text.contains("__regparm")
        };
        let placed = self
            .value(Kind::Prototype, function.entry)
            .filter(is_placed)
            .map(|text| format!("Declared as {text}"));
        comments.splice(..0, placed.as_deref().map(|text| (0, text)));
        let mut comments = comments.into_iter().peekable();

        let (mut lines, mut numbers) = (Vec::with_capacity(decompiled.lines.len()), Vec::new());
        for (number, linked) in decompiled.lines.iter().enumerate() {
            let line = linked.fill(|referent| spell(referent, &decompiled.variables, &|at| name(at)));
            let indent = &line[..line.len() - line.trim_start().len()];
            while let Some((_, text)) = comments.next_if(|(at, _)| *at <= number) {
                lines.extend(text.lines().map(|text| format!("{indent}{}", Source::comment(text))));
            }
            numbers.push(lines.len() as u32);
            lines.push(if let Cow::Owned(escaped) = one_line(&line) { escaped } else { line });
        }
        (lines, numbers)
    }
}

fn line_of(anchors: &[(Address, u32)], address: Address) -> usize {
    anchors
        .get(anchors.partition_point(|anchor| anchor.0 < address))
        .or(anchors.last())
        .map_or(0, |anchor| anchor.1 as usize)
}

impl Source {
    pub const OWN: &str = "own";

    /// The number of the first line that shows the instruction or, failing that, a later one.
    pub fn line_of(&self, address: Address) -> usize {
        line_of(&self.anchors, address)
    }

    /// The line that has its prototype.
    pub fn heading(&self) -> &str {
        self.lines.iter().find(|line| !line.starts_with("//") && !line.is_empty()).map_or("", String::as_str)
    }

    /// A C comment that ends with its line, whatever the text is.
    pub fn comment(text: &str) -> String {
        let text = one_line(text.trim_end());
        // A last backslash, also as a trigraph, would make the next line part of the comment.
        let guard = if text.ends_with('\\') || text.ends_with("??/") { " //" } else { "" };
        format!("// {text}{guard}").trim_end().to_owned()
    }
}
