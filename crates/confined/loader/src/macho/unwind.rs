//! The exception tables that a Mach-O file's compact unwind information points to.

use program::ExceptionTable;

use crate::builder::{Builder, MAX_SYMBOLS};

/// An index of pages says where each page's tables are listed, and those lists follow each other.
pub fn read(builder: &mut Builder) -> Option<()> {
    let start = builder.image.sections.iter().find(|it| it.name == "__unwind_info")?.span.start;
    let (memory, base) = (builder.memory(), builder.image.base);
    let number = |offset: u64| memory.number(start + offset, 4);
    let (index, last) = (number(20)?, number(24)?.checked_sub(1)?);
    let table = |at: u64| Some(ExceptionTable { code: base + number(at)?, data: base + number(at + 4)? });
    let tables =
        (number(index + 8)?..number(index + 12 * last + 8)?).step_by(8).take(MAX_SYMBOLS).map_while(table);
    builder.hints.exception_tables = tables.collect();
    Some(())
}
