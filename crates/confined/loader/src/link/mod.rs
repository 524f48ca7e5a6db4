//! Links an object file, a kernel module or a static library on its own. Each undefined function gets a stub and a
//! slot, as a library's would, and each undefined variable some room.
//!
//! The code comes first, so that addresses in a lone object's `.text` are those that `nm` prints.

pub mod fields;
mod layout;
mod linker;
mod stubs;

use program::{Permissions, SymbolKind};

use self::fields::{Field, Value};
pub use self::linker::link;

/// What each format's reader adds an object file to. Sections and symbols are known by their index here.
#[derive(Default)]
pub struct Input {
    pub sections: Vec<Part>,
    pub symbols: Vec<Named>,
    pub relocations: Vec<Relocation>,
    /// How many the files list. One of those can be several here, or none.
    pub listed_relocations: usize,
    pub is_library: bool,
}

pub struct Part {
    pub name: String,
    /// Where its bytes are in the file. Zeros follow them.
    pub offset: u64,
    pub file_size: u64,
    pub size: u64,
    pub placement: Placement,
    pub permissions: Permissions,
    /// It has pointers to code that the system calls.
    pub is_entry_table: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// It is not loaded, as debug information is not.
    Nowhere,
    Aligned(u64),
    /// A Mach-O object's sections keep their distances. `first` is the index of its first one.
    Stated {
        first: usize,
        address: u64,
    },
}

pub struct Named {
    pub name: String,
    pub home: Home,
    pub size: u64,
    pub kind: SymbolKind,
    pub global: bool,
    /// It is none of a compiler's own labels.
    pub is_shown: bool,
}

impl Named {
    pub fn hidden(home: Home) -> Self {
        Self { name: String::new(), home, size: 0, kind: SymbolKind::Unknown, global: false, is_shown: false }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// A section, and the offset in it. That of Thumb code is odd.
    Section(usize, u64),
    Absolute(u64),
    /// A variable that the linker gives room.
    Common,
    Undefined,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub section: usize,
    pub offset: u64,
    pub symbol: usize,
    pub addend: i64,
    pub value: Value,
    pub field: Field,
    pub quirk: Quirk,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    /// A branch in Thumb code.
    FromThumb,
    /// MIPS: it is the first of a pair of instructions, so a slot has only the address of a page.
    UpperHalf,
    /// A slot holds the symbol's address with the addend.
    AddendInSlot,
}
