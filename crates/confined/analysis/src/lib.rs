//! Computes facts from an image: functions, references, strings and names.
//!
//! Nothing here decompiles. [`analyse`] runs once for a file, and [`revise`] goes on from there for each set of
//! corrections and patches. An [`Inspector`] then looks at single functions, to list their instructions or to brief
//! the decompiler.
//!
//! The work is shared among rayon's threads, and its result does not depend on how many there are.

mod activity;
mod capabilities;
mod changes;
mod classes;
mod com;
mod composites;
mod discover;
mod exceptions;
mod flow;
mod gaps;
mod go;
mod inspector;
mod isa;
mod kept;
mod leftovers;
mod library;
mod mangled;
mod names;
mod plan;
mod pointers;
mod prototypes;
mod registers;
mod rust;
mod shapes;
mod signature;
mod stated;
mod std_string;
mod strings;
mod survey;
mod tails;
mod typing;
mod whole;

use std::hash::{BuildHasher, Hash};

pub use crate::activity::{Surveyed, label as label_arguments};
pub use crate::changes::changed_bytes;
pub use crate::inspector::{Inspector, find_bytes};
pub use crate::isa::x86_position_dependence;
pub use crate::prototypes::{system_call, system_functions};
pub use crate::whole::{Analysis, Subject, Workings, analyse, revise, sample};

/// Stands for a value where only whether it has changed matters. A file that makes two collide spoils only the
/// analysis of its own patched versions.
fn digest(value: &impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}
