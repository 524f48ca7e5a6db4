//! What analysis computes from the bytes. Facts are cached, and can always be computed again.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Corrections, Image, Span, Unwind, Warning};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub image: Image,
    /// Sorted by entry.
    pub functions: Vec<Function>,
    /// Sorted by address; of several at one address, the one to show comes first.
    pub names: Vec<Name>,
    /// Sorted by address.
    pub strings: Vec<FoundString>,
    /// The extents that were trusted while functions were followed. Sorted.
    pub extents: Vec<Unwind>,
    /// Sorted by address.
    pub gaps: Vec<Gap>,
    /// Sorted by name.
    pub classes: Vec<Class>,
    pub debug_format: Option<DebugFormat>,
    /// What the analysis was told.
    pub corrections: Corrections,
    pub warnings: Vec<Warning>,
    pub managed: Option<crate::managed::Managed>,
}

impl Facts {
    pub fn function(&self, entry: Address) -> Option<&Function> {
        let index = self.functions.binary_search_by_key(&entry, |function| function.entry).ok()?;
        Some(&self.functions[index])
    }

    pub fn class(&self, name: &str) -> Option<&Class> {
        let index = self.classes.binary_search_by(|class| class.name.as_str().cmp(name)).ok()?;
        Some(&self.classes[index])
    }

    /// The nearest name at or before `address` whose object reaches it.
    pub fn name_around(&self, address: Address) -> Option<&Name> {
        let last = self.names[..self.names.partition_point(|name| name.address <= address)].last()?;
        let first = self.names.get(self.names.partition_point(|name| name.address < last.address))?;
        (address - first.address < first.size.max(1)).then_some(first)
    }

    pub fn name_at(&self, address: Address) -> Option<&Name> {
        let first = self.names.get(self.names.partition_point(|name| name.address < address))?;
        (first.address == address).then_some(first)
    }

    /// Where the program's own code starts, if that is known.
    pub fn main(&self) -> Option<Address> {
        if self.managed.is_some() {
            return self.image.entry;
        }
        let mains = self
            .names
            .iter()
            .filter(|name| ["main", "wmain", "WinMain", "main.main"].contains(&name.name.as_str()));
        mains.map(|name| name.address).find(|address| self.function(*address).is_some())
    }

    pub fn string_around(&self, address: Address) -> Option<&FoundString> {
        Span::find(&self.strings, address, FoundString::span)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    Code,
    Thunk,
    Library,
}

impl fmt::Display for FunctionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Code => "code",
            Self::Thunk => "thunk",
            Self::Library => "library",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub entry: Address,
    /// The code that belongs to it, sorted. Two functions may share some.
    pub chunks: Vec<Span>,
    pub kind: FunctionKind,
    /// There is one exactly if that is its kind.
    pub library: Option<Library>,
    /// The function or import slot that a thunk passes control to.
    pub thunk_to: Option<Address>,
    pub returns: bool,
    pub thumb: bool,
    pub signature: Signature,
    pub switches: Vec<Switch>,
}

/// What a function is recognised as a part of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Library {
    pub name: String,
    /// Its place or a part of its code says so, and the rest could be the program's own.
    pub is_doubtful: bool,
}

impl Function {
    /// Whether it is not known to be only a library's code, or a thunk.
    pub fn may_be_own(&self) -> bool {
        self.library.as_ref().map_or(self.kind == FunctionKind::Code, |it| it.is_doubtful)
    }

    pub fn size(&self) -> u64 {
        self.chunks.iter().fold(0, |total, chunk| total.saturating_add(chunk.size()))
    }

    pub fn contains(&self, address: Address) -> bool {
        self.chunks.iter().any(|chunk| chunk.contains(address))
    }
}

/// Where a value is passed. Registers are numbered as the processor's decoder numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Storage {
    Register(u8),
    /// Counted from the stack pointer at the function's entry.
    Stack(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub storage: Storage,
    pub size: u8,
    pub float: bool,
}

impl Slot {
    /// The positions of the words of a structure that starts here. Nothing shows where it ends, so it is taken to have
    /// all later general registers, and all that is on the stack.
    pub fn of_structure(slots: &[Self], start: Option<Storage>) -> Vec<usize> {
        let is_word = |slot: &Self| match (start, slot.storage) {
            (Some(Storage::Register(first)), Storage::Register(own)) => own >= first && !slot.float,
            (Some(Storage::Stack(first)), Storage::Stack(own)) => own >= first,
            (Some(_), Storage::Stack(_)) => true,
            _ => false,
        };
        (0..slots.len()).filter(|position| is_word(&slots[*position])).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Returns {
    /// No caller is seen to use a result.
    #[default]
    Unknown,
    In(Slot),
    /// It computes no result, and no caller is seen to use one.
    Nothing,
    /// Callers read two registers.
    Pair(Slot, Slot),
    /// A structure of floating-point values of one size, each in a register.
    Floats {
        count: u8,
        size: u8,
    },
    /// Go's results, or a quotient and a remainder, in this many of the registers that arguments use.
    Several(u8),
    /// Go's results in so many words of the caller's stack.
    OnStack {
        offset: i32,
        words: u8,
    },
}

/// How a function is called, judged from which registers it and its callers read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<Slot>,
    /// Where a Go function has the part of its caller's stack that is for neither arguments nor results, and what that ends at.
    pub homes: Option<(i32, i32)>,
    /// It has results on the stack besides those in registers.
    pub has_more_results: bool,
    /// It may take more than `parameters`.
    pub open: bool,
    /// It does, as one that is declared with `...`.
    pub variadic: bool,
    /// Where a structure starts that it takes by value. See [`Slot::of_structure`].
    pub structure: Option<Storage>,
    pub result: Returns,
    /// One bit for each register that the convention lets it change, but that it leaves alone.
    pub preserves: u64,
    /// One bit for each register among its parameters that only fills a gap between others, and that callers need not set.
    pub gaps: u64,
    /// How many bytes of arguments it takes off the stack.
    pub pops: u16,
}

/// A jump through a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub jump: Address,
    /// The bytes of the tables that it reads.
    pub tables: Vec<Span>,
    /// Values of the index and where they lead, in order. A value that cannot occur is left out.
    pub cases: Vec<(u32, Address)>,
    /// One of these lies on every path to the jump. Empty if no single index selects the target.
    pub index: Vec<IndexSite>,
}

/// An instruction before which the low `size` bytes of a register hold a switch's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexSite {
    pub before: Address,
    pub register: u8,
    pub size: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub address: Address,
    /// Zero if unknown.
    pub size: u64,
    /// Safe to print inside code.
    pub name: String,
    /// The file's own spelling, where that differs.
    pub symbol: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DebugFormat {
    Dwarf,
    Pdb,
}

/// Bytes among the code that no function claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub span: Span,
    pub guess: GapGuess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapGuess {
    /// Instructions that start no function.
    Code,
    Padding,
    Text,
    Pointers,
    /// Compressed or encrypted.
    HighEntropy,
    Data,
}

impl GapGuess {
    pub fn name(self) -> &'static str {
        match self {
            Self::Code => "code",
            Self::Padding => "padding",
            Self::Text => "text",
            Self::Pointers => "pointers",
            Self::HighEntropy => "high_entropy",
            Self::Data => "data",
        }
    }
}

/// A C++ class, as its run-time type information describes it, or a managed one, whose one table has its methods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    /// Of its type information, or without that of its table.
    pub address: Address,
    /// The classes that it inherits from directly.
    pub bases: Vec<String>,
    pub tables: Vec<VirtualTable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VirtualTable {
    /// What objects point to, which is the first method's slot.
    pub address: Address,
    /// How far into an object that pointer is.
    pub offset: u64,
    /// A function, the slot itself for an import, or zero.
    pub methods: Vec<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Encoding {
    #[serde(rename = "ascii")]
    Ascii,
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "utf-16le")]
    Utf16Le,
    #[serde(rename = "utf-16be")]
    Utf16Be,
    #[serde(rename = "utf-32le")]
    Utf32Le,
    #[serde(rename = "utf-32be")]
    Utf32Be,
    /// The one that the file was opened with.
    #[serde(rename = "code-page")]
    CodePage,
}

impl Encoding {
    /// How many bytes an ASCII character takes.
    pub fn unit(self) -> u8 {
        match self {
            Self::Ascii | Self::Utf8 | Self::CodePage => 1,
            Self::Utf16Le | Self::Utf16Be => 2,
            Self::Utf32Le | Self::Utf32Be => 4,
        }
    }

    pub fn is_wide(self) -> bool {
        self.unit() > 1
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundString {
    pub address: Address,
    /// In bytes, without a terminator.
    pub size: u32,
    pub encoding: Encoding,
    pub text: String,
}

impl FoundString {
    pub fn span(&self) -> Span {
        Span::new(self.address, u64::from(self.size))
    }

    /// Its text from an address in it on, since a linker lets one string be the end of another.
    pub fn text_from(&self, address: Address) -> Option<&str> {
        let skipped = (address - self.address) as usize / usize::from(self.encoding.unit());
        match self.encoding {
            Encoding::Ascii | Encoding::Utf8 => self.text.get(skipped..),
            // How many bytes each character has there is not known here.
            Encoding::CodePage if skipped > 0 && self.text.chars().count() != self.size as usize => None,
            _ => self.text.char_indices().nth(skipped).map(|(at, _)| &self.text[at..]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    Call,
    /// A tail call, or a jump through a table. Plain branches inside a function are not recorded.
    Jump,
    Read,
    Write,
    /// Code takes the address.
    Address,
    /// Data holds the address.
    Pointer,
}

impl ReferenceKind {
    pub const ALL: [Self; 6] =
        [Self::Call, Self::Jump, Self::Read, Self::Write, Self::Address, Self::Pointer];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.to_string() == name)
    }
}

impl fmt::Display for ReferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Call => "call",
            Self::Jump => "jump",
            Self::Read => "read",
            Self::Write => "write",
            Self::Address => "address",
            Self::Pointer => "pointer",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reference {
    pub from: Address,
    pub to: Address,
    pub kind: ReferenceKind,
}
