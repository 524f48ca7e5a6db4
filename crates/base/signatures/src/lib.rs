//! What library functions are known by, and the matching of a program's functions with them.
//!
//! A [`Set`] has the [`Features`], names and callees of one library's functions, for one processor. It holds no code.
//! Several builds of the library share a set, so one name can have several entries.

mod built_in;
mod features;
mod file;
mod making;
pub mod matching;

pub use built_in::{BuiltIn, built_in};
pub use features::{Features, Numbers, UNKNOWN_SYSTEM_CALL, mix, of_string, of_system_call};
pub use file::{MAGIC, Set, Target, read, write};
pub use making::{Maker, Sampled};
