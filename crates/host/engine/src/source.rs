//! Decompiled C with today's names and comments in it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use program::text::one_line;
use program::{
    Address, Arch, Code, Decompiled, Entity, ErrorCode, Function, Kind, Listing, Referent, Result, Type,
    Variable, VariableId, Warning, syntax,
};
use render::Style;

use crate::View;

#[derive(Clone)]
pub struct Source {
    pub entry: Address,
    pub name: String,
    pub language: &'static str,
    /// Which one wrote it.
    pub decompiler: &'static str,
    /// Native code has one. The lines are printed from it.
    pub tree: Option<Arc<syntax::Function>>,
    pub lines: Vec<String>,
    /// The numbers of the lines that are warnings or someone's comments, in order.
    pub comment_lines: Vec<u32>,
    /// Those of them that are warnings.
    pub warning_lines: Vec<u32>,
    /// Whether the decompiler has added comments of its own.
    pub has_remarks: bool,
    /// Which lines name each thing that has an address.
    pub mentions: BTreeMap<Address, Vec<u32>>,
    /// For each instruction that shows in the text, the first line it shows in. Sorted by address.
    pub anchors: Vec<(Address, u32)>,
    pub variables: Vec<Variable>,
    /// The type as which each global without one of its own is used.
    pub globals: Vec<(Address, Type)>,
    pub warnings: Vec<Warning>,
}

pub(crate) fn spell<'n>(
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
        Ok(self.source(function, self.named(function.entry, timeout)?, Style::Reading, name).0)
    }

    /// As [`Self::decompile_as`], in C that a compiler takes. `change` sees the tree before it is printed.
    pub fn decompile_for_compiling<'n>(
        &self,
        function: &Function,
        change: impl FnOnce(&mut syntax::Function),
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> Result<Source> {
        let mut decompiled = self.named(function.entry, None)?;
        if let Code::C(tree) = &mut decompiled.code {
            change(tree);
        }
        Ok(self.source(function, decompiled, Style::Compiling, name).0)
    }

    /// As [`Self::decompile`], with a warning if `check` finds a difference.
    pub fn decompile_checked(&self, function: &Function) -> Result<Source> {
        self.checked_source(function).map(|it| it.0)
    }

    pub(crate) fn checked_source(&self, function: &Function) -> Result<(Source, Listing)> {
        let mut decompiled = self.named(function.entry, None)?;
        decompiled.warnings.extend(self.known_difference(function));
        Ok(self.source(function, decompiled, Style::Reading, &|address| self.name(address)))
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
        self.avoid_globals(&mut earlier);
        Ok(self.source(function, earlier, Style::Reading, &|address| self.name(address)).0)
    }

    /// Also returns the lines with their names left open.
    fn source<'n>(
        &self,
        function: &Function,
        decompiled: Decompiled,
        style: Style,
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> (Source, Listing) {
        let Decompiled { code, variables, globals, warnings, .. } = decompiled;
        let (listing, tree, has_remarks) = match code {
            Code::C(tree) => (render::print(&tree, &variables, style), Some(tree.into()), false),
            Code::Pseudo { listing, has_remarks } => (listing, None, has_remarks),
        };
        let shown = if tree.is_some() { &warnings[..] } else { &[] };
        let (lines, numbers, warning_lines) = self.with_comments(function, &listing, &variables, shown, name);
        let mut mentions = BTreeMap::<_, Vec<_>>::new();
        for (line, number) in listing.lines.iter().zip(&numbers) {
            for (_, referent) in &line.names {
                if let Referent::Global(address) | Referent::Member(address) = referent {
                    mentions.entry(*address).or_default().push(*number);
                }
            }
        }
        let moved = |(address, line): &(Address, u32)| Some((*address, *numbers.get(*line as usize)?));
        let anchors = listing.anchors.iter().filter_map(moved).collect();
        let comment_lines = (0..lines.len() as u32).filter(|it| numbers.binary_search(it).is_err()).collect();
        let source = Source {
            entry: function.entry,
            name: name(function.entry).into_owned(),
            language: match self.image().arch {
                Arch::Cil => "pseudo-csharp",
                Arch::Dalvik | Arch::Jvm => "pseudo-java",
                _ => "c",
            },
            decompiler: Source::OWN,
            tree,
            lines,
            comment_lines,
            warning_lines,
            has_remarks,
            anchors,
            variables,
            mentions,
            globals,
            warnings,
        };
        (source, listing)
    }

    pub fn variables(&self, function: &Function) -> Result<Vec<Variable>> {
        Ok(self.named(function.entry, None)?.variables)
    }

    pub(crate) fn named(&self, entry: Address, timeout: Option<Duration>) -> Result<Decompiled> {
        let mut decompiled = self
            .decompiled(entry, timeout.unwrap_or(self.program.shared.settings.timeout))
            .map_err(|error| {
                let retry = if error.code == ErrorCode::Timeout { ", or allow more time" } else { "" };
                error
                    .about(format!("cannot decompile {}", self.name(entry)))
                    .hint(format!("read it with `disassemble` at {entry}{retry}"))
            })?;
        self.name_variables(entry, &mut decompiled.variables);
        self.avoid_globals(&mut decompiled);
        Ok(decompiled)
    }

    /// A local, whoever named it, must not hide a function or a global that the code uses. It gets an underscore.
    fn avoid_globals(&self, Decompiled { code, variables, .. }: &mut Decompiled) {
        let Code::C(tree) = code else { return };
        let mut used = BTreeSet::new();
        tree.each_expression(&mut |it| {
            if let syntax::ExpressionKind::Global { address, .. } = it.kind {
                used.insert(address);
            }
        });
        let names = BTreeSet::from_iter(used.into_iter().map(|it| self.name(it)));
        for index in 0..variables.len() {
            let mut name = variables[index].name.clone();
            if names.contains(name.as_str()) {
                while names.contains(name.as_str()) || variables.iter().any(|it| it.name == name) {
                    name.push('_');
                }
                variables[index].name = name;
            }
        }
    }

    /// The variables under the names that the decompiler gave them, or none if it has not run.
    pub fn cached_variables(&self, entry: Address) -> Vec<Variable> {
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
            let earlier = std::mem::replace(&mut variable.id.0, (*id).into());
            variable.aliases.extend((earlier != *id).then_some(VariableId(earlier)));
            if let Some(name) = self.knowledge.get(&Entity::keyed(Kind::VariableName, rva, *id)) {
                variable.name = name.to_owned();
            }
        }
    }

    /// A value that was named can since have been folded into its use, or merged with another that has a name.
    fn names_without_variables<'s>(
        &'s self,
        entry: Address,
        variables: &'s [Variable],
    ) -> impl Iterator<Item = (Address, String)> + 's {
        let given = self.knowledge.keyed(Kind::VariableName, self.image().rva(entry));
        let shows = |variable: &Variable, name: &str| {
            variable.name.strip_prefix(name).is_some_and(|rest| rest.bytes().all(|it| it == b'_'))
        };
        given.filter(move |(_, name)| !variables.iter().any(|it| shows(it, name))).map(move |(id, name)| {
            let address = entry.offset(VariableId(id.into()).distance().unwrap_or(0));
            (address, format!("`{name}` names {id}, which has no variable of its own"))
        })
    }

    /// Also returns where each of the decompiler's lines went.
    fn with_comments<'n>(
        &self,
        function: &Function,
        listing: &Listing,
        variables: &[Variable],
        warnings: &[Warning],
        name: &dyn Fn(Address) -> Cow<'n, str>,
    ) -> (Vec<String>, Vec<u32>, Vec<u32>) {
        // A comment goes above the first line that shows its instruction, or failing that a later one.
        let line_of =
            |address| if address == function.entry { 0 } else { line_of(&listing.anchors, address) };
        let comments = function.chunks.iter().flat_map(|chunk| self.comments_in(*chunk));
        let mut comments: Vec<_> = comments.map(|(address, text)| (line_of(address), text, false)).collect();
        let warnings = Vec::from_iter(
            warnings.iter().map(|it| (it.address.map_or(0, line_of), format!("warning: {}", it.message))),
        );
        let names = self.names_without_variables(function.entry, variables);
        let names = Vec::from_iter(names.map(|(address, text)| (line_of(address), text)));
        comments.extend(warnings.iter().map(|(line, text)| (*line, text.as_str(), true)));
        comments.extend(names.iter().map(|(line, text)| (*line, text.as_str(), false)));
        comments.sort_by_key(|(line, ..)| *line);
        // The heading does not say where the parameters are.
        let is_placed = |text: &&str| {
            let parsed = cdecl::prototype(text, &mut cdecl::Target::of(self.image()));
            parsed.is_ok_and(|(_, signature)| signature.places_values())
        };
        let placed = self
            .value(Kind::Prototype, function.entry)
            .filter(is_placed)
            .map(|text| format!("Declared as {text}"));
        comments.splice(..0, placed.as_deref().map(|text| (0, text, false)));
        let mut comments = comments.into_iter().peekable();

        let (mut lines, mut numbers) = (Vec::with_capacity(listing.lines.len()), Vec::new());
        let mut warning_lines = Vec::new();
        for (number, linked) in listing.lines.iter().enumerate() {
            let line = linked.fill(|referent| spell(referent, variables, &|at| name(at)));
            let indent = &line[..line.len() - line.trim_start().len()];
            while let Some((_, text, is_warning)) = comments.next_if(|(at, ..)| *at <= number) {
                warning_lines.extend(is_warning.then_some(lines.len() as u32));
                lines.extend(text.lines().map(|text| format!("{indent}{}", Source::comment(text))));
            }
            numbers.push(lines.len() as u32);
            lines.push(if let Cow::Owned(escaped) = one_line(&line) { escaped } else { line });
        }
        (lines, numbers, warning_lines)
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

    /// The lines that are no comments, each with its number.
    pub fn code_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.lines.iter().map(String::as_str).enumerate();
        lines.filter(|(number, _)| self.comment_lines.binary_search(&(*number as u32)).is_err())
    }

    /// The line that has its prototype, which is the first to name it.
    pub fn heading(&self) -> &str {
        let named = self.mentions.get(&self.entry).and_then(|lines| self.lines.get(*lines.first()? as usize));
        named.map(String::as_str).or_else(|| Some(self.code_lines().next()?.1)).unwrap_or_default()
    }

    /// A C comment that ends with its line, whatever the text is.
    pub fn comment(text: &str) -> String {
        let text = one_line(text.trim_end());
        // A last backslash, also as a trigraph, would make the next line part of the comment.
        let guard = if text.ends_with('\\') || text.ends_with("??/") { " //" } else { "" };
        format!("// {text}{guard}").trim_end().to_owned()
    }
}
