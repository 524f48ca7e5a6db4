//! Turns assembly and C into the bytes of a patch. LLVM's tools do the work, in a jail.
//!
//! Whatever the program's format is, they make ELF objects, which are linked at the addresses that the code will
//! have. Nothing here reads a sample: a [`Host`] answers for it.

mod adapters;
mod assemble;
mod compile;
mod displace;
mod link;
mod place;
mod processor;

use std::collections::BTreeMap;

use program::calling::Shape;
use program::patch::{AddedImport, Content, PositionDependence, Write};
use program::{Address, Error, Image, Result, Rva, Span};

pub use crate::compile::{Compiled, Heading};
pub use crate::place::{Hook, Replaced};
pub use crate::processor::Processor;

/// What a name in a patch's source stands for.
#[derive(Clone, Debug)]
pub enum Meaning {
    Code {
        address: Address,
        is_thumb: bool,
    },
    Data(Address),
    /// A library's function for which the program has no stub that new code can call. Without a slot, the
    /// import has to be added.
    Import {
        name: String,
        library: Option<String>,
        slot: Option<Address>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// It can be read, too.
    Code,
    Data,
}

/// The program that is being patched.
pub trait Host {
    fn image(&self) -> &Image;
    /// What the program itself has by this name, if anything.
    fn known(&self, name: &str) -> Option<Meaning>;
    /// Also a function that can be imported. The error says why there is none.
    fn meaning(&self, name: &str) -> Result<Meaning>;
    /// How the function of this name is called.
    fn shape(&self, name: &str) -> Result<Shape>;
    fn read(&self, span: Span) -> Result<Vec<u8>>;
    /// Of an x86 instruction.
    fn position_dependence(&self, instruction: Address) -> Result<PositionDependence>;
    /// Space that nothing else will get, at a multiple of 16.
    fn reserve(&self, area: Area, size: u64) -> Result<Address>;
}

/// The parts of a patch that its source leads to.
#[derive(Default)]
pub struct Built {
    pub writes: Vec<Write>,
    pub pointers: Vec<(Rva, Rva)>,
    pub imports: Vec<AddedImport>,
    /// Every address that a name in the source stood for.
    pub mentions: Vec<Address>,
}

pub struct Builder<'h> {
    host: &'h dyn Host,
    processor: Processor,
    shop: toolchain::WorkFolder,
    /// The address of each name that has been linked, and whether it is a function's and Thumb's.
    symbols: BTreeMap<String, link::Symbol>,
    built: Built,
}

impl<'h> Builder<'h> {
    pub fn new(host: &'h dyn Host, processor: Processor) -> Result<Self> {
        Ok(Self {
            host,
            processor,
            shop: toolchain::WorkFolder::new()?,
            symbols: BTreeMap::new(),
            built: Built::default(),
        })
    }

    pub fn finish(self) -> Built {
        self.built
    }

    fn write(&mut self, address: Address, bytes: Vec<u8>, content: Content) {
        let (rva, is_thumb) = (self.host.image().rva(address), self.processor.is_thumb);
        self.built.writes.extend((!bytes.is_empty()).then_some(Write { rva, bytes, content, is_thumb }));
    }

    fn check_supported(&self, deed: &str) -> Result<()> {
        if Processor::takes_c(self.processor.arch) {
            return Ok(());
        }
        let message =
            format!("{deed} works on x86, x86-64, ARM and AArch64, and this is {}", self.processor.arch);
        Err(Error::invalid(message)
            .hint("inject assembly without a hook, and jump to it with an assembly patch"))
    }
}
