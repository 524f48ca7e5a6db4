//! Every format, with the debug information and Go tables inside it. The input's length chooses the options.

#![no_main]

use program::{Address, Arch, Layout, OpenOptions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut bytes, choice) = (input.to_vec(), input.len());
    let options = OpenOptions {
        arch: Arch::all().nth(choice / 4 % 32).filter(|_| choice % 4 == 1),
        base: (choice % 8 == 2).then_some(Address(0x7000_0000)),
        layout: (choice % 8 == 3).then_some(Layout::Memory),
        ..OpenOptions::default()
    };
    if let Ok(mut loaded) = loader::load(&mut bytes, &options) {
        assert!(loaded.image.segments.is_sorted_by(|a, b| a.span.end <= b.span.start));
        loaded.read_declarations(&bytes, &[]);
    }
});
