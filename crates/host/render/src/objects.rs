//! Stack variables that are the members of one structure.
//!
//! The C for reading has a structure for what one address seems to reach. The C for compiling has one for the whole
//! frame, so that it is right however far an address reaches.

use program::syntax::{Function, Object};
use program::{Referent, Type, Variable};

use crate::Style;
use crate::printer::Printer;

const FRAME: &str = "stack_frame";

pub fn homes<'f>(function: &'f Function, variables: &[Variable], style: Style) -> Vec<Option<&'f Object>> {
    let objects = if style == Style::Compiling { function.frame.as_slice() } else { &function.objects };
    let mut homes = vec![None; variables.len()];
    for object in objects {
        for member in &object.members {
            homes.get_mut(member.variable as usize).into_iter().for_each(|home| *home = Some(object));
        }
    }
    homes
}

impl Printer<'_> {
    pub fn variable(&mut self, index: u32) {
        if let Some(Some(object)) = self.homes.get(index as usize) {
            self.object_name(object);
            self.text(".");
        }
        self.name(Referent::Variable(index));
    }

    fn object_name(&mut self, object: &Object) {
        match object.variable {
            Some(index) => self.name(Referent::Variable(index)),
            None => self.text(FRAME),
        }
    }

    pub fn declare_locals(&mut self, locals: &[u32]) {
        let function = self.function;
        for index in locals {
            match function.objects.iter().find(|it| it.variable == Some(*index)) {
                Some(object) if self.style == Style::Reading => self.declare_object(object),
                None if self.homes[*index as usize].is_none() => {
                    self.new_line();
                    self.declare_variable(*index);
                    self.text(";");
                }
                _ => {}
            }
        }
        if let Some(frame) = function.frame.as_ref().filter(|_| self.style == Style::Compiling) {
            self.declare_object(frame);
        }
    }

    fn declare_object(&mut self, object: &Object) {
        let alignment = |index: u32| {
            let layers = self.variables.get(index as usize).map(|it| it.ty.layers());
            let element = layers.and_then(|mut all| all.find(|it| !matches!(it, Type::Array(..))));
            element.map_or(1, |it| it.size(self.function.word, &|_| 8).next_power_of_two().min(16)) as u32
        };
        let is_aligned = object.members.iter().all(|it| it.offset % alignment(it.variable) == 0);
        self.new_line();
        self.text(match object.variable {
            None => "struct __attribute__((packed, aligned(16))) {",
            Some(_) if is_aligned => "struct {",
            Some(_) => "struct __attribute__((packed)) {",
        });
        self.depth += 1;
        let mut end = 0;
        for member in &object.members {
            self.gap(end, member.offset);
            self.new_line();
            self.declare_variable(member.variable);
            self.text(";");
            end = member.offset.saturating_add(member.size);
        }
        self.gap(end, object.size);
        self.close_block();
        self.text(" ");
        self.object_name(object);
        self.text(";");
    }

    fn gap(&mut self, start: u32, end: u32) {
        if start < end {
            self.new_line();
            self.text(&format!("uint8_t gap_{start:x}[{}];", end - start));
        }
    }
}
