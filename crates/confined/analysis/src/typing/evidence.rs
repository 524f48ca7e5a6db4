//! What one function shows of its values.

use program::{Address, Storage, Type};

/// Numbers a value.
pub type Node = u32;

/// A value that several functions share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shared {
    Parameter(Address, Storage),
    Result(Address),
    /// The word at this address.
    Variable(Address),
    /// This address itself.
    Object(Address),
    /// A pointer to the C++ class that has this number in [`super::Headings`].
    Class(u32),
}

/// A word that a call may have written, and that may then be one of COM's interfaces.
#[derive(Clone)]
pub struct Output {
    pub value: Node,
    /// The function, and the place on its stack.
    pub slot: Option<(Address, i32)>,
    /// Unless a GUID has said what it is: the object, the method's offset in its table, and the argument's position.
    pub method: Option<(Node, i32, usize)>,
}

/// Some bytes that a pointer leads to.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub base: Node,
    pub offset: i32,
    /// If an index is added too: the bytes that each step of that makes.
    pub stride: u32,
    pub size: u8,
    /// The code computes with just these bytes. A copy or a constant often covers several members at once.
    pub is_exact: bool,
    pub is_float: bool,
    pub is_signed: bool,
    pub is_unsigned: bool,
    /// What it reads or writes, if that is a word.
    pub value: Option<Node>,
    pub site: Address,
}

/// From the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It is one variable, on two paths.
    Join,
    Argument,
    Returned,
    /// From a callee's result to where its caller has that.
    Received,
    Memory,
}

/// `to` holds `from` with the offset added.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub from: Node,
    pub offset: i32,
    pub to: Node,
    pub way: Way,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Sign {
    Pointer,
    Number,
    /// It starts from zero or one, as a counter does. So does a pointer that is null at first.
    StartsLow,
    /// It is moved by multiples of this.
    Steps(u32),
    /// A declaration has it point to this.
    PointsTo(Type),
}

#[derive(Default)]
pub struct Evidence {
    pub nodes: u32,
    pub shared: Vec<(Node, Shared)>,
    pub accesses: Vec<Access>,
    pub flows: Vec<Flow>,
    pub signs: Vec<(Node, Sign)>,
    /// The first is the sum of the others, of which either could be the pointer.
    pub sums: Vec<[Node; 3]>,
    /// The values that are functions' addresses, and those that instructions call.
    pub functions: Vec<(Node, Address)>,
    pub calls: Vec<(Node, Address)>,
    /// What those calls pass: the value that is called, an argument's place, and the argument.
    pub passed: Vec<(Node, Storage, Node)>,
    /// Calls that look virtual: the value that is called, the table, and the slot's offset.
    pub dispatched: Vec<(Node, Node, i32)>,
    /// The results of calls, each with its instruction and its callee.
    pub received: Vec<(Node, Address, Address)>,
    pub outputs: Vec<Output>,
}
