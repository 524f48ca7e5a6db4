//! What a file states about itself, in terms that do not depend on its format.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Arch, FileOffset, Platform, Rva, Span, Variant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Elf,
    Pe,
    #[serde(rename = "macho")]
    MachO,
    Raw,
    IntelHex,
    Apk,
    Dex,
    Jar,
    Class,
    Coff,
    /// UEFI's terse executable.
    Te,
    SRecord,
    Uf2,
    #[serde(rename = "uimage")]
    UImage,
    Esp,
}

impl Format {
    /// Whether it says little more than where its bytes go.
    pub fn is_firmware(self) -> bool {
        matches!(self, Self::Raw | Self::IntelHex | Self::SRecord | Self::Uf2 | Self::UImage | Self::Esp)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Elf => "ELF",
            Self::Pe => "PE",
            Self::MachO => "Mach-O",
            Self::Raw => "raw",
            Self::IntelHex => "Intel HEX",
            Self::Apk => "APK",
            Self::Dex => "DEX",
            Self::Jar => "JAR",
            Self::Class => "class",
            Self::Coff => "COFF",
            Self::Te => "TE",
            Self::SRecord => "S-record",
            Self::Uf2 => "UF2",
            Self::UImage => "uImage",
            Self::Esp => "ESP",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Executable,
    Library,
    Driver,
    /// Compiled, but not linked.
    Object,
    Firmware,
    StaticLibrary,
    Uefi,
    CoreDump,
}

impl FileKind {
    pub fn is_unlinked(self) -> bool {
        matches!(self, Self::Object | Self::StaticLibrary)
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Executable => "executable",
            Self::Library => "library",
            Self::Driver => "driver",
            Self::Object => "object file",
            Self::Firmware => "firmware",
            Self::StaticLibrary => "static library",
            Self::Uefi => "UEFI module",
            Self::CoreDump => "core dump",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    pub write: bool,
    pub execute: bool,
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["r--", "r-x", "rw-", "rwx"][usize::from(self.write) * 2 + usize::from(self.execute)])
    }
}

/// Mapped memory. What lies past `file_size` reads as zeros.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub span: Span,
    pub offset: FileOffset,
    pub file_size: u64,
    pub permissions: Permissions,
}

impl Segment {
    /// The part that has bytes in the file.
    pub fn backed(&self) -> Span {
        Span::new(self.span.start, self.file_size)
    }
}

/// A named part of the image. Sections are advice: only segments decide what is mapped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub span: Span,
    pub permissions: Permissions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    pub name: String,
    pub library: Option<String>,
    /// Where the system's loader writes the import's address or, if `copied`, its value.
    pub slot: Address,
    pub copied: bool,
    /// Added to the import's address in the slot.
    pub addend: i64,
    pub kind: SymbolKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub address: Address,
    pub ordinal: Option<u32>,
    /// The `library.name` that really provides it.
    pub forwarded_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub format: Format,
    pub kind: FileKind,
    /// Which of the file's programs this is, if it can hold several.
    pub slice: Option<String>,
    pub arch: Arch,
    pub variant: Variant,
    pub platform: Platform,
    pub base: Address,
    pub entry: Option<Address>,
    /// Whether addresses can appear as plain numbers in its code.
    pub fixed_address: bool,
    /// Sorted, and none overlaps another.
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub libraries: Vec<String>,
    /// Sorted by slot.
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    /// What cannot change once the program runs. Sorted and merged.
    pub constant: Vec<Span>,
    /// Mapped memory where each read and write is an act in itself. Sorted and merged.
    pub devices: Vec<Span>,
    /// The functions that run before the program's own start. Sorted.
    pub early_code: Vec<(Address, Early)>,
    /// The name of the one that its strings are in, if the user has said so.
    pub code_page: Option<String>,
    pub call_guards: CallGuards,
    /// What code reaches its global data through: MIPS's and RISC-V's `gp`, x86's offset table, or the lowest
    /// address that Xtensa reaches from `LITBASE`.
    pub global_pointer: Option<Address>,
    /// Floating-point values travel in integer registers.
    pub soft_float: bool,
    pub language: Language,
    pub debug_link: Option<DebugLink>,
    pub resources: Vec<Resource>,
    /// What a Windows program's resources give as its versions. They have four numbers, as an IP address has.
    pub versions: Vec<String>,
    /// What follows everything that the headers describe.
    pub overlay: Option<FileRange>,
    pub linkage: Linkage,
    pub sources: Sources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Early {
    /// Windows calls it before the entry point, and again for each thread. It has its number in their list.
    TlsCallback(u32),
    Initializer,
}

/// What a program says that it was built from, as Go's and Rust's do. Both lists are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// Modules or crates, each with its version if that is known.
    pub modules: Vec<(String, Option<String>)>,
    /// Without those of the standard library.
    pub files: Vec<String>,
}

/// What only running the code needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Linkage {
    pub thread_storage: Option<ThreadStorage>,
    /// Each with the offset of a variable in that storage.
    pub thread_slots: Vec<(Address, ThreadSlot, u64)>,
    /// Each with the function whose result it gets. On ARM that has its Thumb bit.
    pub indirect_slots: Vec<(Address, Address)>,
    /// Exports that are such functions.
    pub indirect_exports: Vec<Address>,
    pub thumb_exports: Vec<Address>,
    /// Code calls an import's slot itself, and no stub that jumps through it.
    pub calls_slots: bool,
    /// The slots of imports that may be missing, and are then null. Sorted.
    pub weak_slots: Vec<Address>,
    /// The names of thread-local variables, by their offsets. Sorted.
    pub thread_names: Vec<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStorage {
    /// What each thread's copy starts with. Zeros follow.
    pub initial: Span,
    pub size: u64,
    pub alignment: u64,
}

/// What the dynamic linker puts in a slot, so that code can find a thread's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadSlot {
    Module,
    Offset,
    FromPointer,
    /// A function, and the argument for which it returns the offset from the thread's pointer.
    Descriptor,
}

/// The languages whose strings or calling conventions are not C's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    C,
    Rust,
    /// Older releases, and some processors, pass everything on the stack.
    Go {
        uses_registers: bool,
    },
}

/// What a file says about the separate file that has its debug information.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DebugLink {
    /// Without any folder. May be empty.
    pub name: String,
    /// An ELF build id, a PDB's GUID or a Mach-O UUID. May be empty.
    pub id: Vec<u8>,
    pub crc32: Option<u32>,
    /// The files that hold parts of its DWARF, each as a name and a build id that may be empty.
    pub parts: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub kind: String,
    pub name: String,
    pub language: u32,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileRange {
    pub offset: FileOffset,
    pub size: u64,
}

/// The pointers through which Control Flow Guard sends indirect calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallGuards {
    /// Called before the real call.
    pub check: Option<Address>,
    /// Called instead of the real call, and makes it.
    pub dispatch: Option<Address>,
}

impl Image {
    /// An image with nothing in it yet.
    pub fn new(format: Format, arch: Arch, platform: Platform) -> Self {
        Self {
            format,
            kind: FileKind::Executable,
            slice: None,
            arch,
            variant: Variant::Plain,
            platform,
            base: Address(0),
            entry: None,
            fixed_address: true,
            segments: Vec::new(),
            sections: Vec::new(),
            libraries: Vec::new(),
            imports: Vec::new(),
            exports: Vec::new(),
            constant: Vec::new(),
            devices: Vec::new(),
            early_code: Vec::new(),
            code_page: None,
            call_guards: CallGuards::default(),
            global_pointer: None,
            soft_float: false,
            language: Language::C,
            debug_link: None,
            resources: Vec::new(),
            versions: Vec::new(),
            overlay: None,
            linkage: Linkage::default(),
            sources: Sources::default(),
        }
    }

    pub fn rva(&self, address: Address) -> Rva {
        Rva(address - self.base)
    }

    pub fn address(&self, rva: Rva) -> Address {
        self.base + rva.0
    }

    pub fn segment(&self, address: Address) -> Option<&Segment> {
        Span::find(&self.segments, address, |segment| segment.span)
    }

    pub fn is_mapped(&self, address: Address) -> bool {
        self.segment(address).is_some()
    }

    pub fn is_constant(&self, address: Address) -> bool {
        Span::find(&self.constant, address, |span| *span).is_some()
    }

    pub fn is_device(&self, address: Address) -> bool {
        Span::find(&self.devices, address, |span| *span).is_some()
    }

    pub fn import_at(&self, slot: Address) -> Option<&Import> {
        self.imports.binary_search_by_key(&slot, |import| import.slot).ok().map(|index| &self.imports[index])
    }

    /// Each import once, by the slot that calls go through if it has several.
    pub fn distinct_imports(&self) -> Vec<&Import> {
        let mut imports: Vec<_> = self.imports.iter().collect();
        imports.sort_by_key(|it| {
            (&it.name, &it.library, !self.is_constant(it.slot), std::cmp::Reverse(it.slot))
        });
        imports.dedup_by_key(|import| (&import.name, &import.library));
        imports.sort_by_key(|import| import.slot);
        imports
    }

    /// The sections or, if there are none, the segments.
    pub fn layout(&self) -> Vec<Section> {
        let as_section = |(number, segment): (usize, &Segment)| Section {
            name: format!("segment{number}"),
            span: segment.span,
            permissions: segment.permissions,
        };
        if self.sections.is_empty() {
            self.segments.iter().enumerate().map(as_section).collect()
        } else {
            self.sections.clone()
        }
    }

    /// Whether its segments are the members of an archive, inflated, so that they are nowhere in the file.
    pub fn is_package(&self) -> bool {
        matches!(self.format, Format::Apk | Format::Jar)
    }

    pub fn file_offset(&self, address: Address) -> Option<FileOffset> {
        let segment =
            self.segment(address).filter(|it| it.backed().contains(address) && !self.is_package())?;
        Some(FileOffset(segment.offset.0.wrapping_add(address - segment.span.start)))
    }

    pub fn address_of(&self, offset: FileOffset) -> Option<Address> {
        self.segments.iter().filter(|_| !self.is_package()).find_map(|segment| {
            let inside =
                offset.0.checked_sub(segment.offset.0).filter(|inside| *inside < segment.file_size)?;
            Some(segment.span.start + inside)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SymbolKind {
    Function,
    Data,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub name: String,
    pub address: Address,
    /// Zero if the file does not say.
    pub size: u64,
    pub kind: SymbolKind,
    pub global: bool,
}

/// A stretch of code that an unwind table describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unwind {
    pub span: Span,
    /// It begins with a frame already set up, so it continues some function instead of starting one.
    pub fragment: bool,
}

/// Where a function's handlers are listed, in a form that depends on its compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExceptionTable {
    /// The start of the function, or of its part.
    pub code: Address,
    pub data: Address,
}

/// What the file says that only analysis needs.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub symbols: Vec<Symbol>,
    /// Sorted, and none overlaps another.
    pub unwind: Vec<Unwind>,
    /// Sorted.
    pub exception_tables: Vec<ExceptionTable>,
    /// From each of these places on, an exception takes so many bytes of arguments off the stack. Sorted.
    pub pushed_arguments: Vec<(Address, u32)>,
    /// Code that the system calls: initialisers, finalisers and the like.
    pub entries: Vec<Address>,
    /// The symbols and entries that are Thumb code. Sorted.
    pub thumb: Vec<Address>,
    /// Arrays of pointers to such code.
    pub entry_tables: Vec<Span>,
    /// Stubs that the loader made, with the slot of each one's import.
    pub stubs: Vec<(Address, Address)>,
    /// Places that a relocation marks as holding a pointer into the image. Sorted.
    pub pointers: Vec<Address>,
    /// Whether `pointers` lists them all, so that no other number in the data is one.
    pub pointers_are_complete: bool,
    /// The format's own tables, which are neither code nor the program's data.
    pub metadata: Vec<Span>,
    /// What is certainly text, in memory that does not say where its code is. Sorted and merged.
    pub text: Vec<Span>,
    /// Code of a kind that is not decoded. Sorted and merged.
    pub foreign_code: Vec<Span>,
    /// Where names and types were read from, beyond the file's symbols.
    pub debug_format: Option<crate::DebugFormat>,
}
