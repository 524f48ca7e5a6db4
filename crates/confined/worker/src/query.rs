//! What a worker can be asked. Each query is a type that names its answer, and has one method in a handler's trait,
//! so that neither end can forget one or take it for another.
//!
//! A worker first answers queries about its file as it is. [`Load`] and then [`Analyse`], [`Revise`] or [`Adopt`] make
//! that a program, and from then on it answers queries about the program.

use std::collections::BTreeMap;

use program::emulation::{Run, Setup, Value};
use program::inspection::{self, Block, Defined, Sighting, Sought, Statement, Understood};
use program::makeup::{Makeup, Match, Part};
use program::{
    Address, Corrections, Decompiled, Definition, Entity, FileOffset, Instruction, OpenOptions, Reference,
    Result, Span, Warning, calling, patch,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::protocol::{self, Encoded, Message, Outline, Probed, Recovered, Side, as_bytes, encode};
use crate::watch::Stage;

pub trait Query: Serialize {
    /// Precedes it in a message.
    const NAME: &'static str;
    const STAGE: Stage = Stage::Other;
    type Answer: DeserializeOwned;
}

macro_rules! queries {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$life:lifetime>)? $(($($(#[$coding:meta])* $field:ty),*))? -> $answer:ty $(, $stage:ident)?;
    )*) => {$(
        $(#[$doc])*
        #[derive(Serialize, Deserialize)]
        pub struct $name $(<$life>)? $(($($(#[$coding])* pub $field),*))?;

        impl $(<$life>)? Query for $name $(<$life>)? {
            const NAME: &'static str = stringify!($name);
            $(const STAGE: Stage = Stage::$stage;)?
            type Answer = $answer;
        }
    )*};
}

/// Declares queries, and a trait with a method for each.
macro_rules! handled_by {
    ($handler:ident: $(
        $(#[$doc:meta])*
        $method:ident: $name:ident $(<$life:lifetime>)? $(($($(#[$coding:meta])* $field:ty),*))? -> $answer:ty $(, $stage:ident)?;
    )*) => {
        queries! { $($(#[$doc])* $name $(<$life>)? $(($($(#[$coding])* $field),*))? -> $answer $(, $stage)?;)* }

        pub(crate) trait $handler {
            $(fn $method(&mut self, query: $name) -> Result<$answer>;)*

            /// The encoded answer, or `None` if the message is not one of these queries.
            fn answer(&mut self, message: Message) -> Option<Vec<u8>> {
                $(if let Some(query) = message.decode::<$name>() {
                    return Some(encode(&self.$method(query)));
                })*
                None
            }
        }
    };
}

handled_by! {
    FileHandler:
    /// No more than so many bytes are unpacked.
    identify: Identify(u64) -> Makeup;
    file_strings: FileStrings -> Vec<program::FoundString>;
    /// The bytes of a part, if there are no more than this.
    extract: Extract(Part, u64) -> Vec<u8>;
    /// The member at a path, with symbolic links followed. Both of these take the limit that [`Identify`] does.
    member_at: MemberAt(String, u64) -> Option<program::makeup::Inner>;
    /// The members of a name in any folder, the likeliest to be a library first.
    members_named: MembersNamed(String, u64) -> Vec<program::makeup::Inner>;
    /// Takes the name and the text of each file of YARA rules, and answers the bytes that [`Scan`] takes.
    compile_rules: CompileRules(Vec<(String, String)>) -> Vec<u8>;
    scan: Scan<'a>(#[serde(serialize_with = "as_bytes")] &'a [u8]) -> Vec<Match>;
    /// Where patches can put new code and data.
    room: Room(OpenOptions) -> patch::Room;
    /// The patched file's bytes.
    rewrite: Rewrite(OpenOptions, Vec<patch::Patch>) -> (Vec<u8>, Vec<Warning>);
    /// The named functions of a program with this debug file, or of each member of an archive.
    sample: Sample<'a>(#[serde(borrow)] Option<Side<'a>>) -> Vec<(signatures::Target, Vec<signatures::Sampled>)>, Analysing;
    /// Tries what a worker must not be able to do.
    probe: Probe(protocol::Probe) -> Probed;
}

queries! {
    Load(OpenOptions, Vec<patch::Patch>) -> Outline, Analysing;
    /// Takes the facts from an earlier analysis, and any revision of them.
    Adopt<'a>(#[serde(borrow)] Encoded<'a>, #[serde(borrow)] Option<Encoded<'a>>) -> ();
    /// Of the file as it is. Its answer is large and is not copied, so it is asked with [`crate::Worker::analyse`].
    Analyse<'a>(#[serde(borrow)] Vec<Side<'a>>) -> (), Analysing;
    /// Answers how the facts differ from that analysis under the corrections and the patches. It is asked with
    /// [`crate::Worker::revise`], of a worker that was started with the analysis's files. If one of those is missing or
    /// damaged, the error's code is `Storage`.
    Revise<'a>(#[serde(borrow)] Vec<Side<'a>>, Corrections) -> (), Analysing;
}

handled_by! {
    ProgramHandler:
    /// Those of managed code, in order. Native code's come with its facts.
    references: References -> Vec<Reference>, Analysing;
    /// Starts the decompiler, so that doing so does not count against a function's deadline.
    prepare: Prepare -> (), Decompiling;
    /// Answers the bytes that [`Assume`] takes. It is asked of a worker that has the file as it is, and knows of no edits.
    infer: Infer -> Vec<u8>, Analysing;
    /// Lays inferred types under all that it learns.
    assume: Assume<'a>(#[serde(serialize_with = "as_bytes")] &'a [u8]) -> ();
    /// Replaces the knowledge that decompiling depends on.
    learn: Learn(Vec<(Entity, String)>) -> ();
    /// What [`Decompile`] would give for a function, if it read these bytes.
    digest: Digest(Address, Vec<Span>) -> protocol::Digest;
    decompile: Decompile(Address) -> (protocol::Digest, Decompiled), Decompiling;
    /// What an outside decompiler needs for a managed method.
    unit: Unit(Address) -> inspection::Unit;
    pcode: Pcode(Address) -> program::ssa::Pcode, Decompiling;
    /// Compares each tree, with its variables, with its function's machine code.
    check: Check(Vec<(program::syntax::Function, Vec<program::Variable>)>) -> Vec<program::checking::Checked>, Decompiling;
    blocks: Blocks(Address) -> Vec<Block>;
    features: Features(Vec<Address>) -> Vec<inspection::Features>;
    /// The sightings in each of the functions.
    find_in_code: FindInCode(Vec<Address>, Sought) -> Vec<Vec<Sighting>>, Searching;
    /// At most this many matches of a regular expression, in one segment.
    find_bytes: FindBytes(String, Span, u32) -> Vec<(Address, Vec<u8>)>, Searching;
    understand: Understand(Vec<Statement>) -> Vec<Result<Understood>>;
    /// The names of the program's own types.
    type_names: TypeNames -> Vec<String>;
    /// Those of the inferred types, and of the system's that it uses.
    used_type_names: UsedTypeNames -> Vec<String>;
    /// Those of the functions whose C can have this type.
    using_type: UsingType(Vec<Address>, String) -> Vec<Address>, Searching;
    /// Calls through pointers and what they may reach: those in these spans, or else those to this function.
    possible_calls: PossibleCalls(Vec<Span>, Option<Address>) -> Vec<(Address, Address)>;
    /// The name and the value of each constant that a system function in the program takes.
    constants: Constants -> Vec<(String, u64)>;
    /// Each of the words that is a type and, with the flag, all that those need.
    define: Define(Vec<String>, bool) -> Vec<Defined>;
    /// The C that defines a type of this name with this layout.
    spell: Spell(String, Definition) -> String;
    /// What is at each address, under the name beside it.
    declared: Declared(Vec<(Address, String)>) -> Vec<inspection::Declared>;
    list_function: ListFunction(Address) -> Vec<Instruction>;
    /// At most this many instructions in a straight line.
    list_from: ListFrom(Address, u32) -> Vec<Instruction>;
    /// What a [`Side`] for this library holds, for a program that imports these functions.
    offer: Offer(Vec<(String, Address)>) -> Vec<u8>;
    /// As many of these bytes of the file as there are.
    read_file: ReadFile(FileOffset, u32) -> Vec<u8>;
    /// As many of these bytes as are mapped.
    read: Read(Address, u32) -> Vec<u8>;
    /// How the function is called.
    shape: Shape(Address) -> calling::Shape;
    /// The names of well-known functions and DLLs.
    system_names: SystemNames -> Vec<String>;
    system_functions: SystemFunctions(Vec<String>) -> Vec<(inspection::Declared, calling::Shape)>;
    /// One run for each list of arguments. The sides are the libraries themselves.
    emulate: Emulate<'a>(Setup, Vec<Vec<Value>>, #[serde(borrow)] Vec<Side<'a>>) -> Vec<Run>, Emulating;
    /// Takes the callers of the function, and of those.
    register_use: RegisterUse(Address, BTreeMap<Address, Vec<Address>>) -> patch::RegisterUse;
    /// The address of each word there that the system's loader changes.
    relocated: Relocated(Span) -> Vec<Address>;
    /// Of the x86 instruction there.
    position_dependence: PositionDependence(Address) -> patch::PositionDependence;
    activity: Activity -> program::activity::Activity, Surveying;
    /// Takes capa's rules, encoded, and the strings and calls that only emulation shows.
    capabilities: Capabilities<'a>(#[serde(serialize_with = "as_bytes")] &'a [u8], Vec<program::activity::Deed>) -> Vec<capabilities::Capability>, Surveying;
    /// Emulates the program until it has unpacked itself.
    unpack: Unpack -> Recovered, Emulating;
}
