//! The syntax tree of a decompiled function. Passes rewrite it, and printers make text of it.
//!
//! It has no names for variables, functions or data: those are filled in when it is shown. Its operators mean what
//! they do in C, with the types of their operands, and brackets are left to the printers.

mod walk;

use serde::{Deserialize, Serialize};

pub use self::walk::{Part, PartMut};
use crate::nesting::nested;
use crate::{Address, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub entry: Address,
    /// Each type that the tree has, once.
    pub types: Vec<Type>,
    pub result: TypeId,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub body: Vec<Statement>,
}

/// An index into [`Function::types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub ty: TypeId,
    pub variable: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub kind: StatementKind,
    /// The instruction that does it: the store, the call or the jump. See also [`Self::instructions`].
    pub address: Option<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StatementKind {
    Expression(Expression),
    Return(Option<Expression>),
    If {
        condition: Expression,
        #[serde(deserialize_with = "nested")]
        then: Vec<Statement>,
        #[serde(deserialize_with = "nested")]
        otherwise: Vec<Statement>,
    },
    While {
        condition: Expression,
        #[serde(deserialize_with = "nested")]
        body: Vec<Statement>,
    },
    DoWhile {
        #[serde(deserialize_with = "nested")]
        body: Vec<Statement>,
        condition: Expression,
    },
    For {
        start: Option<Box<Expression>>,
        condition: Expression,
        step: Box<Expression>,
        #[serde(deserialize_with = "nested")]
        body: Vec<Statement>,
    },
    Switch {
        value: Expression,
        #[serde(deserialize_with = "nested")]
        cases: Vec<Case>,
    },
    Label(Label),
    Goto(Label),
    Break,
    Continue,
}

/// Its body falls through to the next, unless it ends in a jump.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// There are none for `default`.
    pub values: Vec<Expression>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    /// The code at this address, which may have been given a name.
    At(Address),
    /// A block that the decompiler has made of two equal ones.
    Joined(Address),
    /// Its copy of the block at this address.
    Copy(Address),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expression {
    #[serde(deserialize_with = "nested")]
    pub kind: ExpressionKind,
    /// Known for variables, literals, casts, calls and arithmetic.
    pub ty: Option<TypeId>,
    /// The instruction that computes or uses it.
    pub address: Option<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExpressionKind {
    /// An index into [`crate::Decompiled::variables`].
    Variable(u32),
    /// A function or data. An import is known by its slot, and `offset` is how far into it this is.
    Global {
        address: Address,
        offset: u32,
    },
    /// The stack at this offset from the entry's stack pointer, where no variable is.
    Frame(i64),
    /// A register, or a place in another of the processor's spaces, that is no variable.
    Register(String),
    Integer(Integer),
    Float {
        value: f64,
        size: u8,
    },
    Character {
        code: u32,
        is_wide: bool,
    },
    Text {
        text: String,
        is_wide: bool,
        is_cut: bool,
    },
    Bool(bool),
    Null,
    /// An enumerator, or one of the system's named numbers.
    Constant(String),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<Expression>, Box<Expression>),
    /// With an operator, it is `+=` or the like.
    Assign(Option<Binary>, Box<Expression>, Box<Expression>),
    Cast(TypeId, Box<Expression>),
    /// A widening that C does by itself.
    Promotion(Box<Expression>),
    /// The same bits as another type.
    BitCast(TypeId, Box<Expression>),
    Member {
        of: Box<Expression>,
        name: String,
        through_pointer: bool,
    },
    /// Some bytes of a value that are no member of it.
    Bytes {
        of: Box<Expression>,
        offset: u32,
        size: u32,
    },
    Index(Box<Expression>, Box<Expression>),
    Call(Box<Expression>, Vec<Expression>),
    Intrinsic(Intrinsic, Vec<Expression>),
    /// C's comma operator.
    Sequence(Vec<Expression>),
}

/// With how it is best written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Integer {
    pub magnitude: u64,
    pub is_negative: bool,
    pub is_hex: bool,
    /// Without its suffix, C would give it a type that changes the result.
    pub is_unsigned: bool,
    pub longs: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unary {
    Negate,
    Complement,
    Not,
    AddressOf,
    Dereference,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

/// An operation that C has no operator for. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Intrinsic {
    Concatenate {
        high: u32,
        low: u32,
    },
    /// Its second argument says how many of the low bytes are dropped.
    Truncate {
        from: u32,
        to: u32,
    },
    ZeroExtend {
        from: u32,
        to: u32,
    },
    SignExtend {
        from: u32,
        to: u32,
    },
    Carry(u32),
    SignedCarry(u32),
    SignedBorrow(u32),
    IsNan,
    Abs,
    Sqrt,
    Ceil,
    Floor,
    Round,
    PopCount,
    LeadingZeros,
    Trap,
    /// One that only the processor's description has a name for.
    Other(String),
}

impl Function {
    /// It is `void` for an id that the function does not have, which only a worker that has gone wrong sends.
    pub fn ty(&self, id: TypeId) -> &Type {
        self.types.get(id.0 as usize).unwrap_or(&Type::Void)
    }
}

impl Expression {
    /// What is inside any casts.
    pub fn uncast(&self) -> &Self {
        let mut inner = self;
        while let ExpressionKind::Cast(_, operand) | ExpressionKind::Promotion(operand) = &inner.kind {
            inner = operand;
        }
        inner
    }
}

/// The name of the structure that holds so many results of a Go function.
pub fn results_name(count: usize) -> String {
    format!("results{count}")
}
