//! A method as pseudo-code in the manner of Java or C#. `docs/managed.md` says how to read it.

mod expression;
mod fold;
mod structure;
#[cfg(test)]
mod tests;
mod typing;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use program::text::{one_line, quoted, shorten};
use program::{Address, Arch, Decompiled, Linked, Referent, VariableId};

use self::expression::{LOOSEST, Text};
use self::fold::{Statement, Variable};
use self::structure::{Leap, Line};
use self::typing::Kind;
use crate::module::{Body, Method, Module, legible};
use crate::ops::{Action, Catches, Code, Op};
use crate::space::Space;

const INDENT: &str = "  ";
const MAX_DECODED_SHOWN: usize = 1000;

pub struct Subject<'s> {
    pub arch: Arch,
    pub module: &'s Module,
    pub space: &'s Space<'s>,
    pub method: &'s Method,
    /// The strings that calls at these addresses are known to give.
    pub decoded: BTreeMap<Address, Vec<String>>,
}

struct Printer<'p> {
    subject: &'p Subject<'p>,
    module: &'p Module,
    space: &'p Space<'p>,
    method: &'p Method,
    code: &'p Code,
    statements: &'p [Statement],
    places: &'p [usize],
    kinds: Vec<Kind>,
    /// The variables that have been printed, each with its number among those.
    shown: RefCell<BTreeMap<u32, u32>>,
    wanted_labels: RefCell<BTreeSet<usize>>,
    /// For the line in hand.
    remarks: RefCell<Vec<String>>,
}

/// A line's depth and text, or else the place that it may label.
type Row = (usize, Result<Text, usize>);

impl Printer<'_> {
    fn is_java(&self) -> bool {
        self.subject.arch != Arch::Cil
    }

    fn variable(&self, variable: u32) -> Text {
        let mut shown = self.shown.borrow_mut();
        let next = shown.len() as u32;
        Text::name(Referent::Variable(*shown.entry(variable).or_insert(next)))
    }

    fn note_decoded(&self, op: &Op) {
        let texts =
            self.subject.decoded.get(&self.code.address(op)).filter(|_| op.size > 0).into_iter().flatten();
        self.remarks.borrow_mut().extend(texts.map(|it| quoted(&shorten(it, MAX_DECODED_SHOWN))));
    }

    /// Says what an import is, if the program calls it by another name.
    fn note_import(&self, op: &Op) {
        if let Action::Call(id, _) = op.action
            && let method = self.subject.module.target(id)
            && let Body::Invoke(library, name) = &method.body
            && *name != method.name
        {
            self.remarks.borrow_mut().push(one_line(&shorten(&format!("{library}!{name}"), 200)).into());
        }
    }

    fn label(&self, place: usize) -> String {
        let first = self.code.ops.get(self.places.partition_point(|it| *it < place));
        format!("label_{:x}", first.map_or(self.code.span.end, |it| self.code.address(it)).0)
    }

    fn goto(&self, place: usize) -> Text {
        self.wanted_labels.borrow_mut().insert(place);
        Text::plain(self.label(place))
    }

    fn leap(&self, leap: Leap) -> Text {
        // A `finally` on the way could change what is returned.
        let is_direct = || {
            self.code
                .guards
                .iter()
                .take(64)
                .flat_map(|it| &it.handlers)
                .all(|it| it.catches != Catches::Finally)
                && self.code.guards.len() < 64
        };
        let returns = |it: &&Statement| {
            self.code.ops[it.node.op].action == Action::Return && it.only_leaves(self.code) && is_direct()
        };
        match leap {
            Leap::Goto(place) if let Some(last) = self.statements.get(place).filter(returns) => {
                self.node(&last.node, Kind::Unknown).and(";")
            }
            Leap::Goto(place) => Text::plain("goto ").with(self.goto(place), LOOSEST).and(";"),
            Leap::Break => Text::plain("break;"),
            Leap::Continue => Text::plain("continue;"),
        }
    }

    fn statement(&self, statement: &Statement) -> Option<Text> {
        let Some(variable) = statement.output else {
            let is_idle = self.code.ops[statement.node.op].action == Action::Caught;
            return (!is_idle).then(|| self.node(&statement.node, Kind::Unknown).and(";"));
        };
        let target = self.variable(variable).and(" = ");
        Some(target.with(self.node(&statement.node, self.kinds[variable as usize]), LOOSEST).and(";"))
    }

    fn catches(&self, catches: Catches, variable: Option<u32>) -> Text {
        let named =
            |ty: Text| variable.iter().fold(ty, |ty, it| ty.and(" ").with(self.variable(*it), LOOSEST));
        match catches {
            Catches::Type(ty) => Text::plain("catch").list(" (", [named(self.ty(ty))], ")"),
            Catches::All => Text::plain("catch").list(" (", [named(Text::plain("Throwable"))], ")"),
            Catches::Filtered(_) => Text::plain("filter"),
            Catches::Finally => Text::plain("finally"),
            Catches::Fault => Text::plain("fault"),
        }
    }

    /// A line's text, and how it changes the depth before and after itself.
    fn line(&self, line: &Line) -> Option<(isize, Text, isize)> {
        let tested = |word: &str, condition| Text::plain(word).list(" (", [self.condition(condition)], ")");
        Some(match line {
            Line::Label(_) => return None,
            Line::Statement(place) => (0, self.statement(&self.statements[*place])?, 0),
            Line::Leap(leap) => (0, self.leap(*leap), 0),
            Line::LeapIf(condition, leap) => {
                (0, tested("if", condition).and(" ").with(self.leap(*leap), LOOSEST), 0)
            }
            Line::If(condition) => (0, tested("if", condition).and(" {"), 1),
            Line::Else => (-1, Text::plain("} else {"), 1),
            Line::While(Some(condition)) => (0, tested("while", condition).and(" {"), 1),
            Line::While(None) => (0, Text::plain("while (true) {"), 1),
            Line::Do => (0, Text::plain("do {"), 1),
            Line::DoWhile(condition) => (-1, tested("} while", condition).and(";"), 0),
            Line::Switch(place) => (
                0,
                Text::plain("switch").list(
                    " (",
                    [self.term(&self.statements[*place].node.inputs[0], Kind::Unknown)],
                    ") {",
                ),
                1,
            ),
            Line::Case(Some(key)) => {
                (-1, Text::plain(format!("case {}:", crate::listing::number((*key).into()))), 1)
            }
            Line::Case(None) => (-1, Text::plain("default:"), 1),
            Line::Try => (0, Text::plain("try {"), 1),
            Line::Catch(catches, taker) => (
                -1,
                Text::plain("} ")
                    .with(self.catches(*catches, taker.and_then(|it| self.statements[it].output)), LOOSEST)
                    .and(" {"),
                1,
            ),
            Line::Accepted => (-1, Text::plain("} catch {"), 1),
            Line::Guarded(end, catches, handler) => {
                let until = Text::plain("try until ").with(self.goto(*end), LOOSEST).and(" ");
                (
                    0,
                    until
                        .with(self.catches(*catches, None), LOOSEST)
                        .and(" ")
                        .with(self.leap(Leap::Goto(*handler)), LOOSEST),
                    0,
                )
            }
            Line::End => (-1, Text::plain("}"), 0),
        })
    }

    fn rows(&self, lines: &[Line]) -> Vec<Row> {
        let (mut rows, mut depth) = (Vec::new(), 1_usize);
        for (index, line) in lines.iter().enumerate() {
            let is_implied = matches!(line, Line::Statement(place) if match self.code.ops[self.statements[*place].node.op].action {
                Action::Stop("endfinally") => depth > 1 && matches!(lines.get(index + 1), Some(Line::End)),
                Action::Return => place + 1 == self.statements.len() && depth == 1 && self.statements[*place].node.inputs.is_empty(),
                _ => false,
            });
            if let Line::Label(place) = line {
                rows.push((depth - 1, Err(*place)));
            } else if let Some((before, text, after)) = self.line(line).filter(|_| !is_implied) {
                let remarks = self.remarks.take();
                let text = if remarks.is_empty() { text } else { text.and(" // ").and(&remarks.join(", ")) };
                rows.push((depth.saturating_add_signed(before), Ok(text)));
                depth = depth.saturating_add_signed(before + after);
            }
        }
        rows
    }

    fn kind_text(&self, kind: Kind) -> Text {
        match kind {
            Kind::Of(ty) => self.ty(ty),
            Kind::ArrayOf(ty) => self.ty(ty).and("[]"),
            Kind::Primitive(primitive) => Text::plain(self.keyword(primitive)),
            Kind::Text => Text::plain(if self.is_java() { "String" } else { "string" }),
            Kind::Unknown => Text::plain("var"),
        }
    }

    fn declaration(&self, variable: u32) -> Text {
        self.kind_text(self.kinds[variable as usize]).and(" ").with(self.variable(variable), LOOSEST)
    }

    fn heading(&self) -> Text {
        let (method, parameters) = (self.method, &self.code.parameters);
        let words = match method.body {
            Body::Absent => "abstract ",
            Body::Invoke(..) | Body::Machine(_) => "extern ",
            Body::Jni => "native ",
            _ => "",
        };
        Text::plain(if method.has_this { "" } else { "static " })
            .and(words)
            .with(self.ty(self.module[method.signature].result), LOOSEST)
            .and(" ")
            .with(Text::name(Referent::Global(method.address)), LOOSEST)
            .list("(", parameters.iter().skip(method.has_this.into()).map(|it| self.declaration(*it)), ")")
    }

    /// Their ids are stored with the names that people give them, so the forms are fixed.
    fn variables(&self, variables: &[Variable]) -> Vec<program::Variable> {
        let mut shown = Vec::from_iter(self.shown.borrow().iter().map(|it| (*it.1, *it.0)));
        shown.sort_unstable();
        let (code, mut taken, mut count) = (self.code, BTreeSet::new(), 0);
        let describe = |(_, number): (u32, u32)| {
            let Variable { origin, local, .. } = variables[number as usize];
            let position = code.parameters.iter().position(|it| *it == number);
            let own = position.map(|it| it.wrapping_sub(self.method.has_this.into()));
            let stated = local
                .and_then(|it| code.locals[it].name.as_deref())
                .or(own.and_then(|it| Some(&**self.method.parameter_names.get(it)?)));
            let mut name = match (own, stated.and_then(legible)) {
                (Some(usize::MAX), _) => "this".into(),
                (_, Some(name)) => name.replace(['.', ':'], "_"),
                (Some(index), _) => format!("p{}", index + 1),
                _ => {
                    count += 1;
                    format!("v{count}")
                }
            };
            if !taken.insert(name.clone()) {
                name += &format!("_{number}");
            }
            let id = match (position, origin.definition) {
                (Some(position), _) => format!("arg{position}@entry"),
                (_, Some(op)) => format!("r{}@+{:#x}", origin.register, code.ops[op].offset),
                _ => format!("r{}", origin.register),
            };
            let kind = self.kinds[number as usize];
            let type_name = match kind {
                Kind::Of(ty) if self.module[ty].class.is_some() || self.module[ty].element.is_some() => {
                    self.module[ty].name.to_string()
                }
                Kind::ArrayOf(ty) => format!("{}[]", self.module[ty].name),
                _ => self.kind_text(kind).0.text,
            };
            let size = self.primitive(kind).unwrap_or_default().size() as u32;
            program::Variable {
                id: VariableId(id),
                aliases: Vec::new(),
                name,
                ty: program::Type::Record(type_name),
                size,
                is_parameter: position.is_some(),
            }
        };
        shown.into_iter().map(describe).collect()
    }
}

/// `remarks` go above it as comments.
pub fn decompile(subject: &Subject, mut code: Code, remarks: &[String]) -> Decompiled {
    let Subject { module, space, method, .. } = *subject;
    let (statements, variables, places) = fold::fold(module, &mut code);
    let mut kinds = Vec::from_iter(
        variables.iter().map(|it| it.local.and_then(|it| code.locals[it].ty).map_or(Kind::Unknown, Kind::Of)),
    );
    let declared =
        method.has_this.then_some(&method.owner).into_iter().chain(&module[method.signature].parameters);
    code.parameters.iter().zip(declared).for_each(|(variable, ty)| kinds[*variable as usize] = Kind::Of(*ty));
    let (shown, wanted_labels, remarks_now) = Default::default();
    let (code, statements, places) = (&code, &statements[..], &places[..]);
    let mut printer = Printer {
        subject,
        module,
        space,
        method,
        code,
        statements,
        places,
        kinds,
        shown,
        wanted_labels,
        remarks: remarks_now,
    };
    printer.infer();

    let mut rows = Vec::from_iter(remarks.iter().map(|it| (0, Ok(Text::plain(format!("// {it}"))))));
    rows.push((0, Ok(printer.heading().and(if code.ops.is_empty() { ";" } else { "" }))));
    if !code.ops.is_empty() {
        let shapes = structure::structure(code, statements, places);
        let caught = BTreeSet::from_iter(shapes.iter().filter_map(|it| {
            if let Line::Catch(_, taker) = it { statements[(*taker)?].output } else { None }
        }));
        let body = printer.rows(&shapes);
        let mut locals = Vec::from_iter(
            printer
                .shown
                .borrow()
                .iter()
                .filter(|it| !code.parameters.contains(it.0) && !caught.contains(it.0))
                .map(|it| (*it.1, *it.0)),
        );
        locals.sort_unstable();
        rows.push((0, Ok(Text::plain("{"))));
        rows.extend(locals.iter().map(|it| (1, Ok(printer.declaration(it.1).and(";")))));
        rows.extend((!locals.is_empty()).then(|| (0, Ok(Text::plain("")))));
        rows.extend(body);
        rows.push((0, Ok(Text::plain("}"))));
    }
    let (mut lines, mut firsts) = (Vec::<Linked>::new(), vec![None; statements.len() + 1]);
    for (depth, row) in rows {
        let text = row.or_else(|place| {
            let is_wanted = printer.wanted_labels.borrow_mut().remove(&place);
            firsts[place].get_or_insert(lines.len() as u32 + u32::from(is_wanted));
            is_wanted.then(|| Text::plain(printer.label(place)).and(":")).ok_or(())
        });
        lines.extend(text.map(|it| Text::plain(INDENT.repeat(depth)).with(it, LOOSEST).0));
    }
    let line = |place: usize| {
        firsts[..=place].iter().rev().flatten().next().map_or(0, |it| (*it).min(lines.len() as u32 - 1))
    };
    let anchors = code
        .ops
        .iter()
        .zip(places)
        .filter(|it| it.0.size > 0)
        .map(|(op, place)| (code.address(op), line(*place)))
        .collect();
    let has_remarks =
        lines.iter().any(|it| it.text.trim_start().starts_with("//") || it.text.contains(" // \""));
    Decompiled {
        reads: Vec::new(),
        variables: printer.variables(&variables),
        code: program::Code::Pseudo { listing: program::Listing { lines, anchors }, has_remarks },
        globals: Vec::new(),
        warnings: code.warnings.clone(),
    }
}
