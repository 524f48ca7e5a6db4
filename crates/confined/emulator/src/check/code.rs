//! A function's C with every type worked out, and its statements as jumps.

use program::calling::{Location, Scalar};
use program::syntax::{Binary, Unary};
use program::{Address, Span};

use super::value::Kind;
use crate::operation::Wide;

/// Numbers a place in the code that makes up values.
pub type Source = u32;
/// Numbers a comparison.
pub type Test = u32;

/// Takes some bits, a count that is below their width, and that width.
pub type OnBits = fn(u64, u32, u32) -> u64;

pub enum Node {
    Constant(u128),
    /// A variable whose address is never needed.
    Get(usize),
    Set(usize, Box<Node>),
    Load(Source, Access, Box<Node>),
    /// The address, and the value.
    Store(Access, Box<Node>, Box<Node>),
    Convert(Kind, Kind, Box<Node>),
    Unary(Unary, Kind, Box<Node>),
    Binary(Binary, Kind, Box<Node>, Box<Node>),
    Compare(Test, Binary, Kind, Box<Node>, Box<Node>),
    /// `&&` or `||`, on two truth values.
    Logical(Binary, Box<Node>, Box<Node>),
    /// A truth value, and what it gives if that holds and if it does not.
    Choice(Box<Node>, Box<[Node; 2]>),
    Wide(Wide, Vec<Node>),
    /// With the width, and the operands.
    OnBits(OnBits, u32, Vec<Node>),
    Sequence(Vec<Node>),
    /// A truth value, and what is done for as long as that holds.
    While(Box<Node>, Box<Node>),
    /// An index into [`Code::calls`], the target and the arguments.
    Call(usize, Box<Node>, Vec<Node>),
    Trap,
    /// With the reason.
    Unknown(String),
}

#[derive(Clone, Copy)]
pub struct Access {
    pub kind: Kind,
    /// Fewer than its kind has, for a part of an odd size.
    pub size: u8,
    /// It is to a variable by its name, and not through a pointer.
    pub is_direct: bool,
    /// Whether the machine code must store it too.
    pub is_compared: bool,
}

pub enum Step {
    Do(Node),
    /// Unless the node is true. The flag says whether it is a loop's test.
    Branch(Node, usize, bool),
    Jump(usize),
    /// Each case is a test, from this one on. Last comes the default.
    Switch(Node, Kind, Test, Vec<(u128, usize)>, usize),
    Return(Option<Node>),
}

/// Where a value, or one member of it, is passed.
#[derive(Clone)]
pub struct Passed {
    pub location: Location,
    pub scalar: Scalar,
    pub kind: Kind,
    /// How many bits of the whole are below it.
    pub shift: u32,
}

pub struct Call {
    pub site: Option<Address>,
    pub is_system_call: bool,
    pub arguments: Vec<Passed>,
    pub results: Vec<(Source, Passed)>,
    pub returns: bool,
    /// The registers that it leaves alone although its convention need not.
    pub preserves: u64,
    pub pops: u16,
}

/// What an address on the stack can lead to.
pub struct Reachable {
    pub span: Span,
    /// Its variables.
    pub members: Vec<Span>,
}

#[derive(Default)]
pub struct Code {
    pub steps: Vec<Step>,
    pub calls: Vec<Call>,
    /// Each with where the C has it: a variable, or else memory.
    pub parameters: Vec<(Source, Passed, Result<usize, u64>)>,
    pub results: Vec<Passed>,
    pub variables: usize,
    pub sources: Source,
    /// For each, whether it is about order, so that its boundary matters.
    pub tests: Vec<bool>,
    /// Sorted.
    pub objects: Vec<Reachable>,
    /// Where a variadic function saves registers, which its C does not show.
    pub save_area: Option<Span>,
}
