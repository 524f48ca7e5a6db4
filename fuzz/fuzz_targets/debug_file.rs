//! A separate DWARF or PDB file, for an image that is large enough to hold what it describes.

#![no_main]

use program::{Arch, Layout, OpenOptions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = vec![0; 0x10000];
    let options =
        OpenOptions { arch: Some(Arch::X86_64), layout: Some(Layout::Raw), ..OpenOptions::default() };
    let mut loaded = loader::load(&mut bytes, &options).expect("any bytes are firmware");
    loaded.read_declarations(&bytes, &[("input", input)]);
});
