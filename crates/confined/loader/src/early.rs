//! Lists the code that runs before a program's own start.

use program::{Address, Early, Image, Memory, Span};

const MAX_FUNCTIONS: usize = 100_000;

/// `tables` have pointers to it, and `bytes` have been relocated.
pub fn list(image: &Image, bytes: &[u8], tables: &[(Span, Early)]) -> Vec<(Address, Early)> {
    let (memory, word) = (Memory { image, bytes }, image.arch.pointer_size());
    let is_code = |address: &Address| image.segment(*address).is_some_and(|it| it.permissions.execute);
    let mode_bit = image.arch.mode_bit();
    let own = |&(table, kind): &(Span, Early)| {
        let pointers =
            (0..table.size()).step_by(word.into()).map_while(move |at| memory.pointer(table.start + at));
        let addresses = pointers.take(MAX_FUNCTIONS).map(move |it| Address(it.0 & !mode_bit));
        let numbered =
            move |number| if kind == Early::Initializer { kind } else { Early::TlsCallback(number) };
        addresses.zip((0..).map(numbered)).filter(|(address, _)| address.0 != 0 && is_code(address))
    };
    let mut all = Vec::from_iter(tables.iter().flat_map(own));
    all.sort_by_key(|it| it.0);
    all.dedup_by_key(|it| it.0);
    all
}
