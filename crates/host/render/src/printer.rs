//! Lines, types and the function's heading.

use std::collections::BTreeMap;

use program::composites::{Composites, Group};
use program::syntax::{Function, Object, TypeId};
use program::{Address, Linked, Listing, Referent, Type, Variable};

use crate::{Mark, Marks, Style, compiling, objects};

const INDENT: &str = "  ";
/// Stands for the name while a declaration is spelled. No type's name has it.
const HOLE: &str = "\0";

pub struct Printer<'p> {
    pub function: &'p Function,
    pub variables: &'p [Variable],
    pub style: Style,
    /// For each variable, the structure that it is a member of.
    pub homes: Vec<Option<&'p Object>>,
    /// These two are empty in the C for compiling.
    pub composites: Option<&'p Composites>,
    pub groups: Vec<Group>,
    pub depth: usize,
    /// They are gathered only if they are wanted.
    pub marks: Option<Marks>,
    /// The spelling of each of the function's types, once it has been needed.
    type_names: Vec<Option<String>>,
    lines: Vec<Linked>,
    line: Linked,
    anchors: BTreeMap<Address, u32>,
}

impl<'p> Printer<'p> {
    pub fn new(function: &'p Function, variables: &'p [Variable], style: Style) -> Self {
        let composites = function.composites.as_ref().filter(|_| style == Style::Reading);
        Self {
            composites,
            groups: composites
                .map(|all| crate::composites::parameter_groups(function, variables, all))
                .unwrap_or_default(),
            function,
            variables,
            style,
            homes: objects::homes(function, variables, style),
            depth: 0,
            marks: None,
            type_names: vec![None; function.types.len()],
            lines: Vec::new(),
            line: Linked::default(),
            anchors: BTreeMap::new(),
        }
    }

    pub fn finish(mut self) -> Listing {
        self.lines.push(self.line);
        Listing { lines: self.lines, anchors: self.anchors.into_iter().collect() }
    }

    pub fn text(&mut self, text: &str) {
        self.line.text += text;
    }

    /// A name that is in the tree itself, such as a member's.
    pub fn word(&mut self, word: &str) {
        match self.style {
            Style::Reading => self.text(word),
            Style::Compiling => self.text(&compiling::without_scopes(word)),
        }
    }

    pub fn name(&mut self, referent: Referent) {
        self.line.push_name(referent);
    }

    pub fn new_line(&mut self) {
        self.new_line_at(self.depth);
    }

    pub fn new_line_at(&mut self, depth: usize) {
        let next = Linked { text: INDENT.repeat(depth), names: Vec::new() };
        self.lines.push(std::mem::replace(&mut self.line, next));
    }

    /// Notes that this line shows the instruction.
    pub fn anchor(&mut self, address: Option<Address>) {
        if let Some(address) = address {
            self.anchors.entry(address).or_insert(self.lines.len() as u32);
            self.show(address);
        }
    }

    /// As [`Self::anchor`], but a comment on the instruction does not come here.
    pub fn show(&mut self, address: Address) {
        if let Some(marks) = &mut self.marks {
            marks.shown.push((address, self.lines.len() as u32));
        }
    }

    pub fn marked_word(&mut self, mark: Option<Mark>, word: &str) {
        let start = self.line.text.len();
        self.word(word);
        self.mark_from(start, mark);
    }

    pub fn marked_text(&mut self, mark: Option<Mark>, text: &str) {
        let start = self.line.text.len();
        self.text(text);
        self.mark_from(start, mark);
    }

    fn mark_from(&mut self, start: usize, mark: Option<Mark>) {
        if let (Some(marks), Some(mark)) = (&mut self.marks, mark) {
            marks.stretches.push((self.lines.len() as u32, start..self.line.text.len(), mark));
        }
    }

    pub fn type_name(&mut self, id: TypeId) {
        let known = self.type_names.get_mut(id.0 as usize).and_then(Option::take);
        let name = known.unwrap_or_else(|| crate::type_name(self.function.ty(id)));
        self.marked_word(Some(Mark::Type), &name);
        if let Some(slot) = self.type_names.get_mut(id.0 as usize) {
            *slot = Some(name);
        }
    }

    fn declare(&mut self, ty: &Type, declarator: impl FnOnce(&mut Self)) {
        let whole = cdecl::declare(ty, HOLE);
        let (before, after) = whole.split_once(HOLE).unwrap_or((&whole, ""));
        self.marked_word(Some(Mark::Type), before);
        declarator(self);
        self.word(after);
    }

    pub fn declare_variable(&mut self, index: u32) {
        let Some(variable) = self.variables.get(index as usize) else { return };
        self.declare(&variable.ty, |printer| printer.name(Referent::Variable(index)));
    }

    pub fn function(&mut self) {
        let function = self.function;
        if let Some(convention) = function.convention.as_ref().filter(|_| self.style == Style::Compiling) {
            self.text(&format!("{convention} "));
        }
        let result_address = function.result_address.filter(|_| self.style == Style::Compiling);
        let result_address = result_address.and_then(|it| function.parameters.get(it as usize)?.variable);
        self.text(if result_address.is_some() { "RETURNS_STRUCTURE " } else { "" });
        self.declare(function.ty(function.result), |printer| {
            printer.name(Referent::Global(function.entry));
            printer.parameters();
        });
        self.new_line();
        self.text("{");
        self.depth += 1;
        let is_local = |index: &u32| function.parameters.iter().all(|it| it.variable != Some(*index));
        let locals = Vec::from_iter((0..self.variables.len() as u32).filter(is_local));
        self.declare_locals(&locals);
        if !locals.is_empty() {
            self.new_line_at(0);
        }
        if let Some(index) = result_address {
            self.new_line();
            self.text("TAKE_RESULT_ADDRESS(");
            self.variable(index);
            self.text(");");
        }
        self.statements(&function.body);
        self.close_block();
    }

    fn parameters(&mut self) {
        let Function { parameters, variadic, .. } = self.function;
        self.text("(");
        let mut position = 0;
        while let Some(parameter) = parameters.get(position) {
            self.text(if position > 0 { ", " } else { "" });
            position += self.composite_parameter(position).unwrap_or_else(|| {
                match parameter.variable {
                    Some(index) => self.declare_variable(index),
                    None => self.type_name(parameter.ty),
                }
                1
            });
        }
        self.text(match (parameters.is_empty(), variadic) {
            (true, false) => "void)",
            (false, true) => ", ...)",
            _ => ")",
        });
    }

    pub fn close_block(&mut self) {
        self.depth -= 1;
        self.new_line();
        self.text("}");
    }
}
