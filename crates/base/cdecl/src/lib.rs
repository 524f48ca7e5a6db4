//! Reads and writes C declarations, as analysts write them.
//!
//! That is more than C: IDA's `@<register>`, MSVC's conventions, the inheritance in Il2CppDumper's
//! headers, and type names that nothing in the text defines. Parsers for standard C take none of these.
//!
//! Tags and typedefs share one set of names, because the decompiler prints both bare.

mod expression;
mod layout;
mod parse;
mod preprocess;
mod print;
mod scope;
mod spell;
mod syntax;
mod target;
mod tokens;

pub use crate::parse::{Environment, declarations, prototype, readable_declarations, type_name};
pub use crate::preprocess::has_includes;
pub use crate::print::{declare_incomplete, number};
pub use crate::scope::{Outside, Scope};
pub use crate::spell::{declare, define_alias};
pub use crate::syntax::{Argument, Body, Signature, Ty, Unit};
pub use crate::target::Target;
