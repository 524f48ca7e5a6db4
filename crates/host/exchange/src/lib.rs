//! What is known of a program, to and from files: our own JSON, a folder of C, and other tools' formats.

pub mod c_project;
pub mod foreign;
pub mod notes;

/// Python for IDA and Ghidra. [`notes::script`] puts the notes into those that apply them.
pub mod scripts {
    pub const TO_IDA: &str = include_str!("scripts/to_ida.py");
    pub const TO_GHIDRA: &str = include_str!("scripts/to_ghidra.py");
    pub const FROM_IDA: &str = include_str!("scripts/from_ida.py");
    pub const FROM_GHIDRA: &str = include_str!("scripts/from_ghidra.py");
}

/// Tells a reader where a file came from.
const MARK: &str = "Written by reswarm";
