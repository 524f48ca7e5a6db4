//! How much of the libraries in a stripped program is recognised, and how much of its own code is taken for them.

use fixtures::{Subject, Target};

use crate::tools::{self, Reswarm};
use crate::{heading, is_chosen, row, share};

const C: Subject = Subject::Own("linked.c");
const CXX: Subject = Subject::Own("streams.cc");
const RUST: Subject = Subject::Own("tally.rs");

const PROCESSORS: [(&str, &str); 7] = [
    ("x86", "i686-linux-gnu"),
    ("ARM", "arm-linux-gnueabihf"),
    ("AArch64", "aarch64-linux-gnu"),
    ("MIPS", "mips-linux-gnu"),
    ("PowerPC", "powerpc-linux-gnu"),
    ("RISC-V 64", "riscv64-linux-gnu"),
    ("SPARC64", "sparc64-linux-gnu"),
];

/// A label, and how the program is built.
type Build = (String, Subject, Target, String);

/// Where `scripts/setup` has unpacked some of Debian's packages.
fn unpacked(name: &str) -> String {
    fixtures::target_folder().join("debian").join(name).display().to_string()
}

fn glibc(root: &str, triple: &str) -> String {
    let root = unpacked(root);
    let headers = format!("-isystem {root}/usr/include -isystem {root}/usr/include/{triple}");
    // The compiler's own unwinder asks for a function that an older glibc lacks.
    format!(
        "-O2 -static -Wl,--defsym=_dl_find_object=abort --sysroot={root} {headers} -B{root}/usr/lib/{triple} -L{root}/usr/lib/{triple}"
    )
}

fn musl(root: &str) -> String {
    let [headers, code] =
        ["include", "lib"].map(|it| format!("{}/usr/{it}/x86_64-linux-musl", unpacked(root)));
    format!(
        "-O2 -static -nostdinc -nostdlib -isystem {headers} {code}/crt1.o {code}/crti.o -- {code}/libc.a {code}/crtn.o -lgcc"
    )
}

fn newlib(root: &str) -> String {
    let root = unpacked(root);
    let code = format!("{root}/usr/lib/arm-none-eabi/newlib/thumb/v7-m/nofp");
    let processor = "-mthumb -mcpu=cortex-m3 -mfloat-abi=soft -fno-pic -U__linux__";
    let link = "-static -nostdlib -Wl,-e,main,--unresolved-symbols=ignore-all,--no-warn-mismatch";
    format!("-O2 {processor} {link} -isystem {root}/usr/include/newlib -- {code}/libm.a {code}/libc.a")
}

fn in_the_tables() -> Vec<Build> {
    let build = |label: &str, subject, target, flags: &str| (label.into(), subject, target, flags.into());
    let cross = PROCESSORS.map(|(name, triple)| {
        build(&format!("glibc, {name}"), C, Target::Cross(triple), "-O2 -static -- -lm")
    });
    let others = [
        build("musl", C, Target::Gcc, &musl("bookworm-amd64")),
        build("newlib, Cortex-M3", C, Target::Cross("arm-linux-gnueabihf"), &newlib("bookworm-amd64")),
        build("mingw-w64, in Lua", Subject::Lua, Target::Mingw, "-O2"),
        build("mingw-w64, x86", C, Target::Cross("i686-w64-mingw32"), "-O2"),
        build("libstdc++ and glibc", CXX, Target::Gcc, "-O2 -static"),
        build(
            "zlib",
            C,
            Target::Gcc,
            &format!("-O2 -DWITH_ZLIB -- -lm {}/usr/lib/x86_64-linux-gnu/libz.a", unpacked("bookworm-amd64")),
        ),
        build("Rust", RUST, Target::Rust, "--edition=2021 -O"),
        build("Rust, not optimised", RUST, Target::Rust, "--edition=2021"),
    ];
    let first = [
        build("glibc, in Lua", Subject::Lua, Target::Gcc, "-O2 -static"),
        build("glibc, in SQLite", Subject::Sqlite, Target::Gcc, "-O2 -static"),
    ];
    first.into_iter().chain(cross).chain(others).collect()
}

/// These are for measuring only.
fn others() -> Vec<Build> {
    let build = |label: &str, subject, target, flags: &str| (label.into(), subject, target, flags.into());
    let old = unpacked("bullseye-amd64");
    let cxx = format!(
        "-nostdinc++ -isystem {old}/usr/include/c++/10 -isystem {old}/usr/include/x86_64-linux-gnu/c++/10"
    );
    let cxx = format!(
        "-std=c++17 {cxx} -L{old}/usr/lib/gcc/x86_64-linux-gnu/10 {}",
        glibc("bullseye-amd64", "x86_64-linux-gnu")
    );
    let mingw = format!(
        "-O2 -B{old}/usr/x86_64-w64-mingw32/lib -L{old}/usr/x86_64-w64-mingw32/lib -isystem {old}/usr/share/mingw-w64/include"
    );
    let on = |root, triple| format!("{} -- -lm", glibc(root, triple));
    vec![
        build("glibc 2.31, in Lua", Subject::Lua, Target::Gcc, &glibc("bullseye-amd64", "x86_64-linux-gnu")),
        build("glibc 2.31, x86", C, Target::Cross("i686-linux-gnu"), &on("bullseye-i386", "i386-linux-gnu")),
        build(
            "glibc 2.31, ARM",
            C,
            Target::Cross("arm-linux-gnueabihf"),
            &on("bullseye-armhf", "arm-linux-gnueabihf"),
        ),
        build(
            "glibc 2.31, AArch64",
            C,
            Target::Cross("aarch64-linux-gnu"),
            &on("bullseye-arm64", "aarch64-linux-gnu"),
        ),
        build("musl 1.2.2 by GCC 10", C, Target::Gcc, &musl("bullseye-amd64")),
        build("musl by Zig's clang, in Lua", Subject::Lua, Target::Musl("x86_64-linux-musl"), "-O2"),
        build("newlib by GCC 8", C, Target::Cross("arm-linux-gnueabihf"), &newlib("bullseye-amd64")),
        build("mingw-w64 8", C, Target::Mingw, &mingw),
        build("libstdc++ 10 and glibc 2.31", CXX, Target::Gcc, &cxx),
        build(
            "zlib 1.2.11",
            C,
            Target::Gcc,
            &format!("-O2 -DWITH_ZLIB -- -lm {old}/usr/lib/x86_64-linux-gnu/libz.a"),
        ),
        build("Rust 1.83", RUST, Target::OlderRust, "--edition=2021 -O -Clinker=gcc"),
    ]
}

pub fn measure() {
    let columns = [
        "Libraries",
        "Functions",
        "Marked",
        "With doubt",
        "Named rightly",
        "Wrongly",
        "Own functions",
        "Marked",
    ];
    for (title, builds) in
        [("Library builds that are in the tables", in_the_tables()), ("Other library builds", others())]
    {
        heading(title, &columns);
        for (label, subject, target, flags) in
            builds.into_iter().filter(|it| is_chosen(&format!("{title} {}", it.0)))
        {
            let fixture = fixtures::build(subject, target, &flags);
            let listed = Reswarm::cold("functions", &fixture.stripped, &["--json", "--limit", "10000"])
                .expect("it opens");
            let it = fixtures::linked::judge(subject, &fixture, &tools::list(&listed, "items"));
            let shares =
                [it.marked, it.doubtful, it.named, it.misnamed.len()].map(|count| share(count, it.library));
            row([label, it.library.to_string()]
                .into_iter()
                .chain(shares)
                .chain([it.own, it.own_marked.len()].map(|it| it.to_string())));
        }
    }
}
