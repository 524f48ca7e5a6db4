//! The syntax tree of a decompiled function. Passes rewrite it, and printers make text of it.
//!
//! It has no names for variables, functions or data: those are filled in when it is shown. Its operators mean what
//! they do in C, with the types of their operands, and brackets are left to the printers. Signed arithmetic wraps, and
//! `char` is signed.

mod records;
mod typing;
pub mod vectors;
mod walk;

use serde::{Deserialize, Serialize};

pub use self::records::{own_members, results_name, word_count, words_type};
pub use self::typing::{IntegerType, Typing};
pub use self::walk::{Part, PartMut};
use crate::exceptions::Catch;
use crate::nesting::nested;
use crate::ssa::Opcode;
use crate::{Address, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub entry: Address,
    /// Each type that the tree has, once.
    pub types: Vec<Type>,
    pub result: TypeId,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// Such as `__stdcall`, if it is not the platform's usual one.
    pub convention: Option<String>,
    /// Which parameter has the address for a structure that it returns, and likewise which argument of each of these calls.
    /// They are here only where C would pass an ordinary pointer in another way.
    pub result_address: Option<u32>,
    pub result_addresses: Vec<(Address, u32)>,
    /// The size of a pointer.
    pub word: u8,
    /// Stack variables that one address can reach, and that are therefore shown as the members of one structure.
    pub objects: Vec<Object>,
    /// If the address of any stack variable is taken, all of them. Where one object ends is a guess, so the C for
    /// compiling keeps each in its place.
    pub frame: Option<Object>,
    /// For Go and Rust.
    pub composites: Option<crate::composites::Composites>,
    pub body: Vec<Statement>,
}

/// A stretch of the stack, and the variables in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// The one that stands for all of it. The frame has none.
    pub variable: Option<u32>,
    /// From the stack pointer at entry.
    pub start: i32,
    pub size: u32,
    /// In order. None overlaps another.
    pub members: Vec<ObjectMember>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectMember {
    pub variable: u32,
    pub offset: u32,
    /// As C has it.
    pub size: u32,
}

/// An index into [`Function::types`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// An exception in the body goes to the first handler that takes it.
    Try {
        #[serde(deserialize_with = "nested")]
        body: Vec<Statement>,
        #[serde(deserialize_with = "nested")]
        handlers: Vec<Handler>,
    },
    Label(Label),
    Goto(Label),
    Break,
    Continue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handler {
    pub catch: Catch,
    /// Where the tables have its code start. Each call may have its own way there.
    pub starts: Vec<Address>,
    pub body: Vec<Statement>,
}

/// Its body falls through to the next, unless it ends in a jump.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// There are none for `default`.
    pub values: Vec<Expression>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    /// That of its code, which may have been given a name.
    pub address: Address,
    /// The decompiler copies some blocks, so several labels can have one address. They count from zero.
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expression {
    #[serde(deserialize_with = "nested")]
    pub kind: ExpressionKind,
    /// Its type in C. A call has none if its result is not used.
    pub ty: Option<TypeId>,
    /// The instruction that computes or uses it.
    pub address: Option<Address>,
    /// The p-code operation that an operator or a cast stands for, until a pass has made the C mean just that.
    #[serde(skip)]
    pub code: Option<Opcode>,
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
    /// The memory that the loader puts an import's address in, as opposed to the import.
    Slot(Address),
    /// What each thread has at this offset in its copy of the program's thread-local data.
    ThreadLocal {
        offset: u32,
        name: String,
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
        /// There is none for text that the function's own instructions spell out.
        address: Option<Address>,
    },
    Bool(bool),
    Null,
    /// An enumerator, or one of the system's named numbers.
    Constant(String),
    /// A number that is read by its names, of which there is at least one. Their bits together are the number's.
    Named(Vec<String>, Box<Expression>),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<Expression>, Box<Expression>),
    /// `a ? b : c`.
    Conditional(Box<Expression>, Box<Expression>, Box<Expression>),
    /// With an operator, it is `+=` or the like.
    Assign(Option<Binary>, Box<Expression>, Box<Expression>),
    Cast(TypeId, Box<Expression>),
    /// An argument that its callee's prototype converts to this expression's type.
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
    /// To the nearest, and a half to even.
    Round,
    RoundAway,
    RoundTowardZero,
    PopCount,
    LeadingZeros,
    /// These have the size of their first operand. A count is taken modulo its bits.
    TrailingZeros(u32),
    SwapBytes(u32),
    ReverseBits(u32),
    RotateLeft(u32),
    RotateRight(u32),
    Trap,
    /// With the kernel's name and number for it. If those are not known, the number is the first argument.
    SystemCall(Option<(String, u64)>),
    Repeated(Repeated),
    ThreadPointer,
    /// In a handler, its exception.
    Caught,
    /// These two last only until the handlers have their places. The first is which of a
    /// [`Throw`](crate::exceptions::Throw)'s clauses is taken, from one, or else zero. The second is that clause's own number.
    Thrown,
    Selector,
    /// These take the last named parameter. They give where the unnamed arguments on the stack start, and where those
    /// in registers have been saved.
    UnnamedOnStack,
    UnnamedInRegisters,
    VaStart,
    /// A structure of the expression's type, made of so many operands. Any members that it lacks are zero.
    Words(u32),
    /// One that only the processor's description has a name for.
    Other(String),
}

/// What an x86 instruction with `rep` does. Each goes upwards, an element at a time, and takes what its namesake in the C
/// library does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Repeated {
    Memcpy,
    Memset,
    /// As `memset`, with a value of so many bytes and a count of those.
    Fill(u8),
    Strlen,
    /// It gives -1, 0 or 1.
    Memcmp,
}

impl Function {
    /// It is `void` for an id that the function does not have, which only a worker that has gone wrong sends.
    pub fn ty(&self, id: TypeId) -> &Type {
        self.types.get(id.0 as usize).unwrap_or(&Type::Void)
    }
}

impl Intrinsic {
    /// The operations of the processors' descriptions that only order or hint at accesses to memory.
    pub const BARRIERS: &[&str] = &[
        "DataMemoryBarrier",
        "DataSynchronizationBarrier",
        "InstructionSynchronizationBarrier",
        "LOAcquire",
        "LORelease",
        "ClearExclusiveLocal",
        "Hint_Prefetch",
        "HintPreloadData",
        "HintPreloadDataForWrite",
        "SYNC",
        "sync",
        "fence",
        "enforceInOrderExecutionIO",
        "instructionSynchronize",
    ];

    /// Those that the compilers for small processors have by these names, and that have no other effects.
    const OF_COMPILERS: &[&str] = &[
        "pgm_read_byte",
        "pgm_read_byte_far",
        "sleep_cpu",
        "wdt_reset",
        "__bis_SR_register",
        "__bic_SR_register",
        "load_byte",
        "load_half",
        "load_word",
        "peekb",
        "peek",
        "peekl",
        "pokeb",
        "poke",
        "pokel",
    ];

    /// For a step of ARM's exclusive loads and stores, what it gives if no other thread comes between them.
    pub fn when_undisturbed(&self) -> Option<u8> {
        match self {
            Self::Other(name) if name == "hasExclusiveAccess" || name == "ExclusiveMonitorPass" => Some(1),
            Self::Other(name) if name == "ExclusiveAccess" || name == "ExclusiveMonitorsStatus" => Some(0),
            _ => None,
        }
    }

    /// Whether C has a definition for it.
    pub fn has_meaning(&self) -> bool {
        const DEFINED: &[&str] =
            &["LOCK", "UNLOCK", "alloca", "builtin_strncpy", "builtin_wcsncpy", "builtin_memcpy"];
        let Self::Other(name) = self else { return true };
        DEFINED.contains(&name.as_str())
            || Self::BARRIERS.contains(&name.as_str())
            || Self::OF_COMPILERS.contains(&name.as_str())
            || vectors::find(name).is_some()
    }
}

impl TypeId {
    /// Adds the type to a function's, unless it is among them.
    pub fn of(ty: &Type, types: &mut Vec<Type>) -> Self {
        let index = types.iter().position(|known| known == ty).unwrap_or_else(|| {
            types.push(ty.clone());
            types.len() - 1
        });
        Self(index as u32)
    }
}

impl Integer {
    /// In the base that suits its size.
    pub fn new(value: i128) -> Self {
        let magnitude = value.unsigned_abs() as u64;
        Self { magnitude, is_negative: value < 0, is_hex: magnitude > 10, ..Self::default() }
    }
}

impl Expression {
    pub fn new(kind: ExpressionKind, ty: Option<TypeId>) -> Self {
        Self { kind, ty, address: None, code: None }
    }

    pub fn cast(self, ty: TypeId) -> Self {
        Self::new(ExpressionKind::Cast(ty, Box::new(self)), Some(ty))
    }

    pub fn unary(self, operator: Unary, ty: Option<TypeId>) -> Self {
        Self::new(ExpressionKind::Unary(operator, Box::new(self)), ty)
    }

    pub fn binary(self, operator: Binary, right: Self, ty: Option<TypeId>) -> Self {
        Self::new(ExpressionKind::Binary(operator, Box::new(self), Box::new(right)), ty)
    }

    /// Leaves something in its place that must be overwritten.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(ExpressionKind::Null, None))
    }

    /// What is inside any casts.
    pub fn uncast(&self) -> &Self {
        let mut inner = self;
        while let ExpressionKind::Cast(_, operand) | ExpressionKind::Promotion(operand) = &inner.kind {
            inner = operand;
        }
        inner
    }

    /// Whether the two are written the same, whichever instructions they come from.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let bare = |expression: &Self| {
            let mut bare = expression.clone();
            bare.visit_mut(&mut |it| it.address = None);
            (bare.kind, bare.code)
        };
        std::mem::discriminant(&self.kind) == std::mem::discriminant(&other.kind) && bare(self) == bare(other)
    }
}
