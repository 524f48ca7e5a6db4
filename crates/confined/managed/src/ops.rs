//! Instructions as operations on registers. CIL and JVM code get there through [`crate::stack`].

use program::{Address, Span, Warning};
use smallvec::SmallVec;

use crate::module::{FieldId, MethodId, Primitive, SignatureId, TextId, TypeId};

pub type Register = u32;
/// An offset while a method is being decoded, and then an index into its operations.
pub type Target = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    Register(Register),
    Number(i32),
    /// So many slots on top of the stack. None is left once the method is decoded.
    Stack(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Null,
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Text(TextId),
    Type(TypeId),
    Method(MethodId),
    Field(FieldId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    Left,
    Right,
    Equal,
    Unequal,
    Less,
    AtLeast,
    Greater,
    AtMost,
    /// Gives -1, 0 or 1.
    Compare,
}

impl Operator {
    pub fn is_relation(self) -> bool {
        matches!(
            self,
            Self::Equal | Self::Unequal | Self::Less | Self::AtLeast | Self::Greater | Self::AtMost
        )
    }
}

/// How an operator takes its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// For floating-point values, that a relation also holds if one is not a number.
    pub is_unsigned: bool,
    /// It throws on overflow.
    pub is_checked: bool,
    pub is_float: bool,
}

impl Mode {
    pub const PLAIN: Self = Self { is_unsigned: false, is_checked: false, is_float: false };
    pub const FLOAT: Self = Self { is_float: true, ..Self::PLAIN };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Takes the object.
    Field(FieldId),
    Static(FieldId),
    /// Takes the array and the index.
    Element(Primitive),
    /// Takes the pointer.
    Pointee(Primitive),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Static,
    Virtual,
    /// On an object, but not by its class.
    Direct,
    /// Makes the object too.
    Construct,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    Copy,
    Constant(Constant),
    AddressOf(Register),
    Negate,
    Complement,
    Binary(Operator, Mode),
    Convert(Primitive, Mode),
    Cast(TypeId),
    /// Gives null if it is not one.
    As(TypeId),
    Is(TypeId),
    Call(MethodId, Call),
    /// The last input is the function.
    CallPointer(SignatureId),
    /// A call site that a bootstrap method links: its name, and what that method is given.
    Dynamic(Box<(String, SignatureId, Vec<Constant>)>),
    New(TypeId),
    /// Takes each length. The type is that of an element.
    NewArray(TypeId),
    ArrayOf(TypeId),
    /// Gives an array the elements of this size that are there.
    Fill(Span, u8),
    Length,
    Load(Place),
    /// The last input is the value.
    Store(Place),
    Address(Place),
    Caught,
    /// Shown as a call of this name.
    Other(&'static str, Option<TypeId>),
    /// Pops so many slots, and pushes these of them. None is left once the method is decoded.
    Shuffle(u8, &'static [u8]),
    Jump(Target),
    /// With one input, it is compared with zero or null.
    Branch(Operator, Mode, Target),
    Switch(Vec<(i32, Target)>),
    Return,
    Throw,
    /// Control does not go on to the next instruction.
    Stop(&'static str),
}

#[derive(Clone, Debug)]
pub struct Op {
    /// From the start of the code.
    pub offset: u32,
    /// Zero for one that only completes its neighbour.
    pub size: u32,
    pub mnemonic: &'static str,
    /// Empty unless the method was decoded for a listing.
    pub operands: String,
    pub action: Action,
    pub inputs: SmallVec<[Slot; 3]>,
    pub output: Option<Slot>,
}

impl Op {
    pub fn new(action: Action, inputs: &[Slot], output: Option<Slot>) -> Self {
        Self {
            offset: 0,
            size: 0,
            mnemonic: "",
            operands: String::new(),
            action,
            inputs: inputs.into(),
            output,
        }
    }

    pub fn bad() -> Self {
        Self { mnemonic: "(bad)", ..Self::new(Action::Stop("invalid_instruction"), &[], None) }
    }

    pub fn falls(&self) -> bool {
        !matches!(self.action, Action::Jump(_) | Action::Return | Action::Throw | Action::Stop(_))
    }

    pub fn targets(&self) -> impl Iterator<Item = Target> {
        let (one, cases) = match &self.action {
            Action::Jump(target) | Action::Branch(.., target) => (Some(*target), &[][..]),
            Action::Switch(cases) => (None, &cases[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(cases.iter().map(|it| it.1))
    }

    pub fn reads(&self) -> impl Iterator<Item = Register> {
        self.inputs.iter().filter_map(|it| if let Slot::Register(it) = it { Some(*it) } else { None })
    }

    pub fn writes(&self) -> Option<Register> {
        if let Some(Slot::Register(it)) = self.output { Some(it) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Catches {
    Type(TypeId),
    All,
    /// What the code from here on accepts.
    Filtered(Target),
    Finally,
    Fault,
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub catches: Catches,
    pub start: Target,
    /// Only CIL says.
    pub end: Option<Target>,
}

impl Handler {
    pub fn first(&self) -> Target {
        if let Catches::Filtered(filter) = self.catches { filter } else { self.start }
    }
}

#[derive(Clone, Debug)]
pub struct Guard {
    pub start: Target,
    pub end: Target,
    pub handlers: Vec<Handler>,
}

/// A variable that the file declares.
pub struct Local {
    pub register: Register,
    pub name: Option<String>,
    pub ty: Option<TypeId>,
    /// Its offsets.
    pub scope: std::ops::Range<u32>,
}

#[derive(Default)]
pub struct Code {
    pub start: Address,
    /// With the header.
    pub span: Span,
    /// What a listing shows for the header.
    pub header: String,
    pub ops: Vec<Op>,
    pub guards: Vec<Guard>,
    /// With `this`.
    pub parameters: Vec<Register>,
    pub locals: Vec<Local>,
    /// The registers below this are variables of the source, and the rest only hold values on their way.
    pub kept: Register,
    /// Each of those is one variable throughout.
    pub is_declared: bool,
    pub register_count: u32,
    pub warnings: Vec<Warning>,
}

impl Code {
    pub fn address(&self, op: &Op) -> Address {
        self.start + op.offset.into()
    }

    /// Turns offsets into indices. What leads nowhere leads to a last operation that says so.
    pub fn finish(&mut self) {
        let end = self.ops.last().map_or(0, |it| it.offset + it.size);
        let places = Vec::from_iter(
            self.ops.iter().map(|it| (it.offset, it.size == 0 && it.action == Action::Caught)),
        );
        let (count, mut is_astray) = (places.len() as u32, self.ops.last().is_none_or(Op::falls));
        let first = |offset: u32| places.partition_point(|it| it.0 < offset) as u32;
        let mut resolve = |target: &mut Target, is_jump: bool| {
            let index = first(*target);
            let found = places.get(index as usize).filter(|it| it.0 == *target);
            is_astray |= found.is_none();
            *target = found.map_or(count, |it| index + u32::from(is_jump && it.1));
        };
        for op in &mut self.ops {
            match &mut op.action {
                Action::Jump(target) | Action::Branch(.., target) => resolve(target, true),
                Action::Switch(cases) => cases.iter_mut().for_each(|it| resolve(&mut it.1, true)),
                _ => {}
            }
        }
        for guard in &mut self.guards {
            (guard.start, guard.end) = (first(guard.start), first(guard.end));
            for handler in &mut guard.handlers {
                resolve(&mut handler.start, false);
                handler.end = handler.end.map(first);
                if let Catches::Filtered(filter) = &mut handler.catches {
                    resolve(filter, false);
                }
            }
        }
        self.guards.retain(|it| it.start < it.end);
        self.ops.extend(
            is_astray.then(|| Op { offset: end, ..Op::new(Action::Stop("outside_the_code"), &[], None) }),
        );
        let bad = self.ops.iter().find(|it| it.mnemonic == "(bad)").map(|it| self.address(it));
        self.warnings.extend(bad.map(|it| Warning::at(it, "this is no valid instruction")));
        let taken = self
            .ops
            .iter()
            .filter_map(|it| if let Action::AddressOf(it) = it.action { Some(it) } else { None });
        let used = self.ops.iter().flat_map(|it| it.reads().chain(it.writes())).chain(taken);
        self.register_count = used.chain(self.parameters.iter().copied()).max().map_or(0, |it| it + 1);
    }
}
