//! Plain data that describes a program. Nothing here does I/O.
//!
//! An [`Image`] is what the file states, [`Facts`] are what analysis computed from it, and
//! [`Knowledge`] is what people and agents have added.

pub mod activity;
mod address;
mod arch;
pub mod calling;
pub mod checking;
mod code;
pub mod composites;
pub mod constants;
mod corrections;
pub mod emulation;
mod error;
pub mod exceptions;
mod facts;
pub mod firmware;
mod identity;
mod image;
pub mod inferred;
pub mod inspection;
pub mod json;
mod knowledge;
pub mod makeup;
pub mod managed;
mod memory;
pub mod nesting;
pub mod patch;
pub mod plan;
pub mod processor;
mod references;
mod region;
mod revision;
pub mod ssa;
pub mod syntax;
pub mod text;
mod types;

pub use address::{Address, FileOffset, Rva, Span};
pub use arch::{Arch, Endian, Platform, Variant};
pub use code::{Code, Decompiled, Instruction, Linked, Listing, Referent, Variable, VariableId};
pub use corrections::Corrections;
pub use error::{Error, ErrorCode, Result, Warning};
pub use facts::{
    Class, DebugFormat, Encoding, Facts, FoundString, Function, FunctionKind, Gap, GapGuess, IndexSite,
    Library, Name, Reference, ReferenceKind, Returns, Signature, Slot, Storage, Switch, VirtualTable,
};
pub use identity::{BinaryId, Layout, OpenOptions, Origin, Role, SideFile};
pub use image::{
    CallGuards, DebugLink, Early, ExceptionTable, Export, FileKind, FileRange, Format, Hints, Image, Import,
    Language, Linkage, Permissions, Resource, Section, Segment, Sources, Symbol, SymbolKind, ThreadSlot,
    ThreadStorage, Unwind,
};
pub use knowledge::{Author, Change, ChangeId, Edit, Entity, Kind, Knowledge, Reach};
pub use memory::Memory;
pub use references::References;
pub use region::{Region, RegionKind};
pub use revision::Revision;
pub use types::{
    Bits, Constant, Declarations, DeclaredFunction, Definition, Field, FrameBase, FunctionType, Local,
    Parameter, Prototype, Provided, Qualifiers, RegisterLocal, Type,
};
