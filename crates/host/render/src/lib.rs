//! Makes text of a syntax tree. This is the only place where C is written, and nothing reads it back.
//!
//! Names are left open, as [`program::Linked`] text, so that the same print serves the command line, the page's
//! tokens and an export with names of its own.

pub mod compiling;
mod composites;
mod expressions;
pub mod literals;
mod marks;
mod objects;
mod printer;
mod statements;

use program::syntax::Function;
use program::{Listing, Type, Variable};

pub use self::marks::{Mark, Marks};

/// Goes before an import's name, for the memory that the loader puts its address in.
pub const SLOT_PREFIX: &str = "ptr_";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// With the notation that docs/c.md explains.
    Reading,
    /// As a compiler takes it, after the declarations in [`compiling`].
    Compiling,
}

pub fn print(function: &Function, variables: &[Variable], style: Style) -> Listing {
    let mut printer = printer::Printer::new(function, variables, style);
    printer.function();
    printer.finish()
}

/// For the lines that [`print`] gives for reading.
pub fn marks(function: &Function, variables: &[Variable]) -> Marks {
    let mut printer = printer::Printer::new(function, variables, Style::Reading);
    printer.marks = Some(Marks::default());
    printer.function();
    printer.marks.unwrap_or_default()
}

/// As in a cast.
pub fn type_name(ty: &Type) -> String {
    cdecl::declare(ty, "")
}
