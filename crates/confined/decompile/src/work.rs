//! A function on its way through the passes.

use program::plan::Plan;
use program::syntax::{Expression, ExpressionKind, Function, Integer, TypeId, Typing, Unary};
use program::{Address, FileKind, Image, Segment, Type, Variable, VariableId, Warning};

pub struct Work<'w> {
    pub function: Function,
    pub variables: Vec<Variable>,
    /// For each of the core's variables, the one that holds its value now, if any does.
    pub successors: Vec<Option<u32>>,
    /// The type as which each global without one of its own is used.
    pub globals: Vec<(Address, Type)>,
    pub warnings: Vec<Warning>,
    pub plan: &'w Plan,
    pub image: &'w Image,
}

/// How a variable is used, or any part of it.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub reads: u32,
    pub writes: u32,
    /// How often its address is taken, or an index that is no constant is applied to it.
    pub escapes: u32,
    /// The first instruction that reads it.
    pub first_read: Option<Address>,
}

impl<'w> Work<'w> {
    pub fn new(output: ghidra::Output, plan: &'w Plan, image: &'w Image) -> Self {
        let ghidra::Output { function, variables, warnings, .. } = output;
        let successors = (0..variables.len() as u32).map(Some).collect();
        Self { function, variables, successors, globals: Vec::new(), warnings, plan, image }
    }

    pub fn typing(&self) -> Typing<'w> {
        Typing { word: self.function.word, definitions: &self.plan.definitions }
    }

    /// Whether what it reads may be a device's register. Firmware can be an ELF file, with its RAM where a Cortex-M has that.
    pub fn has_devices(&self) -> bool {
        let is_in_sram = |it: &Segment| (0x2000_0000..0x4000_0000).contains(&it.span.start.0);
        let is_bare = self.image.arch.is_arm() && self.image.imports.is_empty();
        let mut has_bare_address = false;
        self.function.each_expression(&mut |it| {
            has_bare_address |= matches!(&it.kind, ExpressionKind::Unary(Unary::Dereference, pointer)
                if matches!(pointer.uncast().kind, ExpressionKind::Integer(it) if it.magnitude >= program::plan::LOWEST_DEVICE));
        });
        has_bare_address
            || !self.image.devices.is_empty()
            || matches!(self.image.kind, FileKind::Firmware | FileKind::Driver | FileKind::Uefi)
            || (is_bare && self.image.segments.iter().any(is_in_sram))
    }

    /// Its place from the stack pointer at entry, if it is in the function's own frame.
    pub fn frame_offset(&self, variable: usize) -> Option<i32> {
        let Variable { id, is_parameter, .. } = &self.variables[variable];
        id.stack_offset().filter(|offset| *offset < self.image.arch.stack_bias() && !is_parameter)
    }

    /// Whether a person or debug information has given it its type or its name.
    pub fn is_stated(&self, variable: usize) -> bool {
        let Variable { id, aliases, .. } = &self.variables[variable];
        self.plan.typed.iter().any(|it| it.0 == *id || aliases.contains(&it.0))
            || aliases.iter().any(|it| self.plan.described.contains_key(it))
            || self.plan.locals.iter().any(|it| Some(it.offset) == id.stack_offset())
    }

    /// The id of a variable at this place on the stack, and how deep in the frame that is.
    pub fn stack_name(&self, offset: i32) -> (String, i32) {
        let sign = if offset < 0 { '-' } else { '+' };
        (format!("stack{sign}{:#x}", offset.unsigned_abs()), self.image.arch.stack_bias() - offset)
    }

    pub fn add_variable(&mut self, id: String, name: String, ty: Type) -> u32 {
        let size = self.typing().value_size(&ty);
        self.variables.push(Variable {
            id: VariableId(id),
            aliases: Vec::new(),
            name,
            ty,
            size,
            is_parameter: false,
        });
        self.variables.len() as u32 - 1
    }

    pub fn uses(&mut self) -> Vec<Uses> {
        let mut counter =
            Counter { variables: &self.variables, uses: vec![Uses::default(); self.variables.len()] };
        self.function.each_whole_expression_mut(&mut |whole| counter.count(whole, Use::Read));
        counter.uses
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Address,
}

struct Counter<'c> {
    variables: &'c [Variable],
    uses: Vec<Uses>,
}

impl Counter<'_> {
    fn is_array(&self, expression: &Expression) -> bool {
        let ExpressionKind::Variable(index) = expression.kind else { return false };
        matches!(self.variables[index as usize].ty.plain(), Type::Array(..))
    }

    /// Counts a use of the place that an expression is, or else of all that it reads.
    fn count(&mut self, expression: &Expression, how: Use) {
        program::nesting::with_stack(|| match &expression.kind {
            ExpressionKind::Variable(_) if self.is_array(expression) => self.note(expression, Use::Address),
            ExpressionKind::Variable(_) => self.note(expression, how),
            ExpressionKind::Bytes { of, .. } | ExpressionKind::Member { of, through_pointer: false, .. } => {
                if self.is_array(of) {
                    self.note(of, how)
                } else {
                    self.count(of, how)
                }
            }
            ExpressionKind::Index(array, index) if self.is_array(array) => {
                let is_fixed = matches!(index.kind, ExpressionKind::Integer(_));
                self.note(array, if is_fixed { how } else { Use::Address });
                self.count(index, Use::Read);
            }
            ExpressionKind::Unary(Unary::AddressOf, place) => self.count(place, Use::Address),
            ExpressionKind::Assign(operator, place, value) => {
                self.count(place, Use::Write);
                if operator.is_some() {
                    self.count(place, Use::Read);
                }
                self.count(value, Use::Read);
            }
            _ => expression.each_operand(&mut |operand| self.count(operand, Use::Read)),
        });
    }

    fn note(&mut self, variable: &Expression, how: Use) {
        let ExpressionKind::Variable(index) = variable.kind else { return };
        let uses = &mut self.uses[index as usize];
        match how {
            Use::Read => {
                (uses.reads, uses.first_read) = (uses.reads + 1, uses.first_read.or(variable.address))
            }
            Use::Write => uses.writes += 1,
            Use::Address => uses.escapes += 1,
        }
    }
}

/// A number that is added to an address.
pub fn distance(bytes: i64, word: u8, types: &mut Vec<Type>) -> Expression {
    Expression::new(
        ExpressionKind::Integer(Integer::new(bytes.into())),
        Some(TypeId::of(&Type::Signed(word), types)),
    )
}

/// A pointer to bytes, moved by so many.
pub fn moved(pointer: Expression, bytes: i64, word: u8, types: &mut Vec<Type>) -> Expression {
    if bytes == 0 {
        return pointer;
    }
    let sum = pointer.binary(program::syntax::Binary::Add, distance(bytes, word, types), None);
    Expression { code: Some(program::ssa::Opcode::PtrAdd), ..sum }
}
