//! .NET assemblies, DEX and class files, and their packages, with what their code does.

#![no_main]

use program::OpenOptions;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(Ok(program)) = managed::Program::load(input, &OpenOptions::default()) {
        program.activity();
    }
});
