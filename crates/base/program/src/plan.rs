//! Everything that the decompiler is told about one function. Its output depends on nothing else
//! but the image's bytes, which is why the order of requests cannot change it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::syntax::{Intrinsic, Repeated};
use crate::{Address, Constant, Definition, Prototype, Slot, Storage, Switch, Type, VariableId, Warning};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub entry: Address,
    pub thumb: bool,
    /// Registers that hold one value throughout the function, and those that hold one at its entry.
    pub pinned: Vec<(u8, Address)>,
    pub at_entry: Vec<(u8, Address)>,
    /// x86's string instructions go upwards throughout.
    pub has_one_direction: bool,
    /// The function itself, and each function that it calls or mentions.
    pub functions: Vec<Callee>,
    /// The calls whose callees do not say what they take, and the instructions that are shown as calls. Sorted.
    pub calls: Vec<Call>,
    pub frame: Frame,
    pub data: Vec<Data>,
    /// The types of the results of single calls, for where the callee's own says nothing.
    pub received: Vec<Data>,
    /// Its declared variables on the stack. None overlaps another.
    pub locals: Vec<StackVariable>,
    /// The types that people and agents have given its variables.
    pub typed: Vec<(VariableId, Type)>,
    /// The names that debug information or its symbol gives its variables, by their definitions.
    pub described: BTreeMap<VariableId, String>,
    /// The pairs of them that they have given one name.
    pub joined: Vec<[VariableId; 2]>,
    /// The names that they have given its numbers. Those for one instruction come first.
    pub named: Vec<NamedNumbers>,
    /// The values of `errno`, if it asks for that.
    pub errors: Vec<Constant>,
    pub definitions: BTreeMap<String, Definition>,
    /// The names of those that are inferred, and so may be smaller than the real thing. Sorted.
    pub inferred: Vec<String>,
    /// Sorted.
    pub counted_strings: Vec<CountedString>,
    /// Every address that it takes, sorted. For an import, that of its slot.
    pub mentioned: Vec<Address>,
    pub rewrites: Vec<(Address, Rewrite)>,
    pub switches: Vec<Switch>,
    pub exceptions: crate::exceptions::Exceptions,
    /// Numbers in its code that are no addresses, and that the decompiler might take for some. Sorted.
    pub numbers: Vec<u32>,
    /// The blocks that call or store, and would be missed if the decompiler left them out. Sorted.
    pub effects: Vec<Address>,
    /// What analysis already knows to be guessed or left out.
    pub warnings: Vec<Warning>,
}

/// The decompiler sees a position-independent image this far from where it is, with the low half on a 32-bit
/// processor. Its addresses then look like no other numbers, whatever is added to them.
pub const DISPLACEMENT: u64 = 0x5b3_5b30_0000;
/// The low halves of all that the decompiler takes for addresses, by their values alone.
pub const ADDRESS_LIKE: std::ops::Range<u32> = 0x5b00_0000..0x6800_0000;
/// A lower address that nothing maps is a null pointer's member, and no device's register.
pub const LOWEST_DEVICE: u64 = 0x1000;

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub site: Address,
    /// Its prototype is `Unknown` if nothing is known of it.
    pub callee: Callee,
    /// The arguments after those that the callee's prototype has.
    pub more: Vec<Slot>,
    /// There are no others for the decompiler to find.
    pub is_complete: bool,
    /// Where a structure starts that it passes by value.
    pub structure: Option<Storage>,
    /// What it is shown as, if it is an instruction and no real call.
    pub intrinsic: Option<Intrinsic>,
}

/// Where a call has its arguments, as far as analysis knows them.
pub struct Passing {
    pub slots: Vec<Slot>,
    /// The positions of the words of a structure.
    pub structure: Vec<usize>,
    /// That of [`Callee::result_address`].
    pub result_address: Option<usize>,
}

/// Places on the stack count from the stack pointer at entry.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Frame {
    /// The lowest place that it uses.
    pub bottom: i32,
    /// Where it keeps its caller's registers and the stack protector's value. Sorted.
    pub reserved: Vec<i32>,
    /// It keeps every variable there, as code does that is not optimised.
    pub has_all_variables: bool,
    /// It was most likely compiled so, and then has the source's own branches.
    pub is_unoptimised: bool,
    pub unnamed: Option<Unnamed>,
    /// The part of its caller's frame that it uses as its own, or only for its results.
    pub homes: std::ops::Range<i32>,
    /// Where the stack pointer is when the function rounds it down. The C takes that to change nothing.
    pub aligned_at: Option<i32>,
}

/// Where a variadic function has its unnamed arguments.
#[derive(Clone, Debug, Serialize)]
pub struct Unnamed {
    /// The first of those that lie in a row up into the caller's frame.
    pub on_stack: i32,
    /// The registers that it saves, and where.
    pub saved: Vec<(u8, i32)>,
    /// If those are apart from the rest: where their area starts and ends, and the place that a `va_list` counts from.
    pub area: Option<(std::ops::Range<i32>, i32)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Callee {
    pub address: Address,
    /// The slot of the import that it is, or is a thunk for.
    pub import: Option<Address>,
    pub prototype: Prototype,
    /// The registers of a result that takes several.
    pub results: Vec<Slot>,
    /// Where a declared result comes back, if not where the calling convention says.
    pub result_register: Option<u8>,
    /// Where it is given the address for a structure that it returns, if that is unlike any other argument.
    pub result_address: Option<Storage>,
    pub returns: bool,
    /// One bit for each register that it leaves alone although its convention need not.
    pub preserves: u64,
    /// See [`crate::Signature::gaps`].
    pub gaps: u64,
    /// How many bytes of arguments it takes off the stack, where that varies and is known.
    pub pops: Option<u16>,
    /// The types that single parameters of an inferred prototype have been given, and then those that their use shows.
    pub parameter_types: Vec<(Storage, Type)>,
    /// Likewise for its result.
    pub result_type: Option<Type>,
    /// The parameters that are one value of Go's or Rust's.
    pub groups: Vec<crate::composites::Group>,
    /// Its last two results are one of Go's errors.
    pub returns_error: bool,
}

impl Callee {
    /// One of which nothing is known.
    pub fn unknown(address: Address) -> Self {
        Self {
            address,
            import: None,
            prototype: Prototype::Unknown,
            results: Vec::new(),
            result_register: None,
            result_address: None,
            returns: true,
            preserves: 0,
            gaps: 0,
            pops: None,
            parameter_types: Vec::new(),
            result_type: None,
            groups: Vec::new(),
            returns_error: false,
        }
    }

    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.prototype.types().chain(self.parameter_types.iter().map(|it| &it.1)).chain(&self.result_type)
    }

    /// The positions of the parameters that only fill gaps.
    pub fn gap_positions(&self) -> Vec<usize> {
        let Prototype::Inferred { parameters, .. } = &self.prototype else { return Vec::new() };
        let is_gap = |slot: &Slot| matches!(slot.storage, Storage::Register(it) if self.gaps >> it & 1 == 1);
        (0..parameters.len()).filter(|position| is_gap(&parameters[*position])).collect()
    }
}

impl Plan {
    pub fn callee(&self, address: Address) -> Option<&Callee> {
        self.functions.iter().find(|it| it.address == address)
    }

    /// Nothing, unless the call goes to a function whose prototype is inferred or unknown.
    pub fn passing(&self, site: Option<Address>, callee: Option<Address>) -> Option<Passing> {
        let call = site.and_then(|it| self.call_at(it));
        let callee = call.map(|it| &it.callee).or_else(|| self.callee(callee?))?;
        let named = match &callee.prototype {
            Prototype::Declared { .. } => return None,
            Prototype::Inferred { parameters, .. } => &parameters[..],
            Prototype::Unknown => &[],
        };
        let slots = [named, call.map_or(&[], |it| &it.more)].concat();
        let structure =
            Slot::of_structure(&slots, call.map_or(callee.prototype.structure(), |it| it.structure));
        let result_address = match callee.result_address {
            // The core may have found all the arguments by itself.
            Some(Storage::Stack(_)) => Some(0),
            register => slots.iter().position(|it| Some(it.storage) == register),
        };
        Some(Passing { slots, structure, result_address })
    }

    pub fn call_at(&self, site: Address) -> Option<&Call> {
        self.calls.binary_search_by_key(&site, |it| it.site).ok().map(|index| &self.calls[index])
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Data {
    pub address: Address,
    pub ty: Type,
}

#[derive(Clone, Debug, Serialize)]
pub struct NamedNumbers {
    /// They are for just this instruction, and for just this number.
    pub site: Option<Address>,
    pub number: Option<u64>,
    pub constants: Vec<Constant>,
}

/// A string that the core cannot read itself: one without a terminator, as Go and Rust have, or one in a code page.
#[derive(Clone, Debug, Serialize)]
pub struct CountedString {
    /// What the code takes: the text, or else a pointer to it that its length follows.
    pub address: Address,
    pub is_header: bool,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct StackVariable {
    pub name: String,
    /// From the stack pointer at entry.
    pub offset: i32,
    pub ty: Type,
}

/// What an instruction means, where its p-code alone would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Rewrite {
    /// A call or tail call that is known to reach this function.
    Call(Address),
    /// A call to the address in this register.
    CallRegister(u8),
    /// A jump that leaves the function.
    TailCall,
    /// A call after which the function does not go on.
    NoReturn,
    /// A branch whose other side only reports a smashed stack.
    Always,
    Never,
    /// Has no effect that a reader cares about.
    Skip,
    /// Does nothing but put this address in this register.
    Assign(u8, Address),
    /// Faults on purpose.
    Trap,
    /// Stores the stack protector's value.
    Canary,
    /// A jump to a thunk or an epilogue that returns.
    Return,
    SystemCall,
    /// An x86 instruction with `rep`, and the size of its elements.
    Repeats(Repeated, u8),
    /// One that copies so many words to the top of the stack does so one by one, since they are a call's arguments.
    CopiesWords(u8),
    /// Does nothing but copy the second register to the first.
    Copy(u8, u8),
    /// A call that takes this register's value off the stack pointer.
    LowersStack(u8),
    /// It lowers the stack pointer by an amount that is not known before it runs. The C calls `alloca` instead.
    Allocates {
        /// Holds the new stack pointer too.
        copy: Option<u8>,
        /// Holds how far a loop of probes would have lowered it already.
        probed_to: Option<u8>,
    },
    /// It reads the stack pointer to find that memory, which starts this far above.
    FindsAllocation(u16),
    /// An x87 instruction that rounds by a mode which the function has set.
    Rounds(Rounding),
    /// Calls `__tls_get_addr`, with its argument in the first register and its result in the second.
    FindsThreadLocal(u8, u8),
    /// Calls the function of the thread-local descriptor that this register points to.
    CallsDescriptor(u8),
    /// Before it, ARM's flag for a negative number is this register's sign.
    KnowsSign(u8),
    /// It ends one of Xtensa's loops, which starts at this address.
    LoopsBack(Address),
    /// Pushes a register that holds nothing, or pops that again.
    MakesRoom,
    /// Calls one of ARM's helpers for division, and may then return.
    Divides {
        size: u8,
        is_signed: bool,
        returns: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Rounding {
    Down,
    Up,
    TowardZero,
}

/// A parameter that holds a format string, or passes one through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub style: FormatStyle,
    pub parameter: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FormatStyle {
    Print,
    Scan,
    /// The function returns a translation of the parameter, as `gettext` does.
    Translate,
}
