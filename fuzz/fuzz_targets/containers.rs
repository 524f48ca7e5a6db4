//! All that `identify` and `extract` read: archives, installers, mail, shortcuts and scripts.

#![no_main]

use program::makeup::Part;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let container = unpack::Container::open(input, 1 << 20);
    for inner in container.parts().take(16) {
        if let Part::Member(number) = inner.part {
            assert!(container.member(number).map_or(true, |it| it.len() <= 1 << 20));
        }
    }
    unpack::identify(input, &container);
    unpack::strings(input);
});
