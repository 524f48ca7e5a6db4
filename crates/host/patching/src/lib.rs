//! Builds a patch for an open program, checks it, and compares the code before and after.
//!
//! `patch` turns assembly and C into bytes, `engine` keeps patches in the journal, and a worker writes them into the
//! file with `rewrite`.

mod build;
mod checks;
mod compare;
mod declarations;
mod host;
mod inputs;
mod notation;
mod preview;

pub use preview::{Previewed, Versions, preview, show_applied};
use program::patch::Level;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Placement {
    Segment,
    Cave,
}

#[derive(Deserialize, JsonSchema)]
pub struct Request {
    /// bytes and assembly overwrite the target. inject adds code that runs before it. function replaces its function.
    #[schemars(with = "String", extend("enum" = ["bytes", "assembly", "inject", "function"]))]
    kind: Level,
    /// Hex; assembly (Intel's syntax on x86); or a C function. inject takes assembly or C. The program's names, types
    /// and libc's functions need no declaration.
    source: String,
    /// The bytes that are at the target now, in hex. For assembly, it replaces exactly these.
    expect: Option<String>,
    /// Why, for the list of patches.
    reason: Option<String>,
    /// For inject. If false, the code is added as a function that nothing calls yet.
    hook: Option<bool>,
    /// Where new code goes: a new segment (the default), or a cave of unused bytes in the program.
    place: Option<Placement>,
    /// More inputs to compare on. Each is one call's arguments as emulate takes them, with commas between them.
    #[serde(default)]
    inputs: Vec<String>,
    /// Library functions to import that are not C's own, each as `kernel32.dll!Sleep`.
    #[serde(default)]
    imports: Vec<String>,
}
