//! The Makefile, which builds the project for the processor and the system of the original.

use std::collections::BTreeSet;

use engine::View;
use program::{Arch, FileKind, Format, Image};

use super::names::Names;

/// Optimising would make use of what C leaves undefined and the machine does not.
const OPTIONS: &str =
    "-std=gnu17 -O0 -w -fwrapv -fno-strict-aliasing -fno-builtin -fno-stack-protector -fmerge-constants";
/// What the new program gets from the C library's start-up code, besides names that start with two underscores.
const START_UP: &[&str] = &[
    "_start",
    "_init",
    "_fini",
    "_IO_stdin_used",
    "data_start",
    "_edata",
    "_end",
    "_DYNAMIC",
    "_GLOBAL_OFFSET_TABLE_",
];

/// As Debian's cross-compilers have it.
fn triple(image: &Image) -> &'static str {
    match (image.arch, image.format) {
        (Arch::X86_64, Format::Pe) => "x86_64-w64-mingw32",
        (Arch::X86, Format::Pe) => "i686-w64-mingw32",
        (Arch::Arm, _) if image.soft_float => "arm-linux-gnueabi",
        (arch, _) => program::processor::Processor::of(arch).triple,
    }
}

pub fn text(view: &View, names: &Names) -> String {
    let (image, facts) = (view.image(), view.facts());
    let (is_pe, is_executable) = (image.format == Format::Pe, image.kind == FileKind::Executable);
    // Make and the shell would act on other characters.
    let is_plain = |name: &&str| {
        name.starts_with(|c: char| c != '-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
    };
    let library = |name: &str| match is_pe {
        true => format!(" -l{}", name.to_lowercase().trim_end_matches(".dll")),
        false => format!(" -l:{name}"),
    };
    let libraries =
        image.libraries.iter().map(String::as_str).filter(is_plain).filter(|_| image.format != Format::MachO);
    let libraries = String::from_iter(
        libraries.filter(|it| !it.starts_with("ld-") && !it.starts_with("libc.so")).map(library),
    );

    let own = facts
        .names
        .iter()
        .map(|it| it.address)
        .filter(|at| names.import(*at).is_none())
        .map(|at| names.of(at));
    let clashing = BTreeSet::from_iter(
        own.filter(|name| name.is_ascii() && (name.starts_with("__") || START_UP.contains(&&**name))),
    );
    let mut renames =
        String::from_iter(clashing.iter().map(|name| format!(" \\\n  -D{name}=original{name}")));
    let main = facts.main().map(|at| names.of(at)).filter(|name| name != "main" && name.is_ascii());
    renames.extend(main.map(|name| format!(" \\\n  -D{name}=main")));

    let (target, linking) = match image.kind {
        _ if is_executable && image.fixed_address && !is_pe => ("program", "-fno-pie -no-pie"),
        _ if is_executable => ("program", ""),
        FileKind::Library if !is_pe => ("program.so", "-fPIC -shared"),
        _ => ("program.o", "-r -nostdlib"),
    };
    // That compiler adds a suffix of its own.
    let finish = if is_pe && is_executable { "\tcp $@.exe $@\n" } else { "" };
    format!(
        "# {}.\nTRIPLE = {}\nCC = $(if $(shell command -v $(TRIPLE)-gcc),$(TRIPLE)-gcc,cc)\nCFLAGS = {OPTIONS}\n\
         LDFLAGS = {linking}\nLDLIBS ={libraries} -lm\n\
         # The new program has start-up code and compiler's helpers of its own.\nRENAMES ={renames}\n\n\
         # The functions are compiled as one, so that the header is read once.\n\
         {target}: program.h data.c $(wildcard functions/*.c)\n\
         \tprintf '#include \"%s\"\\n' functions/*.c | \\\n\
         \t  $(CC) $(CFLAGS) $(RENAMES) $(LDFLAGS) -o $@ -x c - data.c $(LDLIBS)\n{finish}",
        crate::MARK,
        triple(image)
    )
}
