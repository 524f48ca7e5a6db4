"""Makes the tables of library functions in crates/base/signatures/tables, from registries' packages.

Usage: signatures.py RESWARM [TABLE...]

`scripts/setup signatures` installs the tools. Each library is linked whole into a program that is never run, since
linkers change code, and `reswarm signatures make` reads those programs. They are kept in target/signatures.

The benchmark measures on builds that must stay out of the tables: Debian 11's, Zig's musl for x86-64, and Rust 1.83.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import debian

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
WORK = TARGET / "signatures"
TABLES = ROOT / "crates/base/signatures/tables"

# With the version of GCC in each.
RELEASES = {"bookworm": 12, "trixie": 14}
LENIENT = [
    "--allow-multiple-definition",
    "--unresolved-symbols=ignore-all",
    "--noinhibit-exec",
    "--strip-debug",
]


@dataclass(frozen=True)
class Linux:
    """A port of Debian. Of one that a release lacks, there are only the cross compiler's libraries."""

    architecture: str
    linker: str
    releases: tuple[str, ...] = tuple(RELEASES)

    def root(self, release: str) -> Path:
        folder, gcc = WORK / f"{release}-{self.architecture}", RELEASES[release]
        packages = ["libc6", "libc6-dev", f"libgcc-{gcc}-dev", f"libstdc++-{gcc}-dev"]
        if release in self.releases:
            return debian.unpack(release, self.architecture, folder, [*packages, "musl-dev", "zlib1g-dev"])
        return debian.unpack(release, "amd64", folder, [f"{it}-{self.architecture}-cross" for it in packages])


# Byte order changes no feature, so one of each pair of MIPS ports is enough.
PORTS = [
    Linux("amd64", "ld"),
    Linux("i386", "i686-linux-gnu-ld"),
    Linux("arm64", "aarch64-linux-gnu-ld"),
    Linux("armhf", "arm-linux-gnueabihf-ld"),
    Linux("armel", "arm-linux-gnueabi-ld", ("bookworm",)),
    Linux("mipsel", "mips-linux-gnu-ld -EL", ("bookworm",)),
    Linux("mips64el", "mips64el-linux-gnuabi64-ld -melf64ltsmip", ("bookworm",)),
    Linux("ppc64el", "ld.lld-19", ("bookworm",)),
    Linux("ppc64", "powerpc64-linux-gnu-ld", ()),
    Linux("powerpc", "ld.lld-19", ()),
    Linux("riscv64", "ld.lld-19", ("trixie",)),
    Linux("sparc64", "sparc64-linux-gnu-ld", ()),
]

# Many static programs are built on Red Hat's systems, whose glibc conda-forge has.
RED_HAT_GLIBC = ["2.17", "2.28", "2.34"]

# By the name in a compiler's package, and that in a folder.
MINGW = {"x86-64": "x86_64-w64-mingw32", "i686": "i686-w64-mingw32"}
CORTEX = ["thumb/v6-m/nofp", "thumb/v7-m/nofp", "thumb/v7e-m+fp/hard"]

RUST = {
    "x86_64-unknown-linux-gnu": ["1.70.0", "1.75.0", "1.80.1", "1.86.0", "1.89.0", "1.92.0", "1.95.0"],
    "aarch64-unknown-linux-gnu": ["1.80.0", "1.94.0"],
    "x86_64-pc-windows-msvc": ["1.70.0", "1.80.1", "1.86.0", "1.90.0", "1.95.0"],
    "aarch64-apple-darwin": ["1.85.1", "1.94.0"],
}
# What a plain program does not link.
RUST_TOOLS = (
    "libtest",
    "libproc_macro",
    "libgetopts",
    "libpanic_abort",
    "libprofiler",
    "librustc-",
    "libunicode",
)
RUST_SAMPLE_FLAGS = [
    "-Copt-level=0",
    "-Copt-level=3",
    "-Copt-level=3 -Clto",
    "-Copt-level=z -Clto -Cpanic=abort",
]

# Microsoft's libraries are in no registry, but this package has programs with their PDBs.
DEBUGPY = ["1.6.7", "1.8.8", "1.8.17"]
# The functions of those programs themselves.
NOT_MSVC = r"^(w?main|DllMain|RunCodeInThread|DataToFree|NotificationHelper)"


def run(*command: str | Path) -> None:
    """Linkers have much to say about programs that are not meant to run."""
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if ran.returncode != 0:
        sys.exit(f"{ran.stdout[-2000:]}{command[0]} failed")


def find(root: Path, pattern: str, inside: str = "") -> list[Path]:
    """musl's files lie beside glibc's, and are found only if `inside` says so."""
    found = (it for it in sorted(root.rglob(pattern)) if inside in str(it.relative_to(root)) and it.is_file())
    return [it for it in found if "musl" in inside or "musl" not in str(it.relative_to(root))]


def archives(root: Path, *patterns: str, inside: str = "") -> list[Path]:
    """Some are only scripts that name others."""
    found = (it for pattern in patterns for it in find(root, pattern, inside))
    return [it for it in found if it.read_bytes().startswith(b"!<arch>")]


def link(name: str, linker: str, whole: list[Path], rest: list[Path], *flags: str) -> Path:
    output = WORK / "linked" / name
    if not output.exists():
        objects, libraries = (
            [it for it in rest if it.suffix == ".o"],
            [it for it in rest if it.suffix != ".o"],
        )
        parts: list[str | Path] = [*objects, "--whole-archive", *whole, "--no-whole-archive"]
        run(
            *linker.split(),
            *LENIENT,
            *flags,
            "-o",
            output,
            *parts,
            "--start-group",
            *libraries,
            "--end-group",
        )
    return output


def each_port() -> Iterator[tuple[str, Linux, Path]]:
    return ((release, port, port.root(release)) for port in PORTS for release in RELEASES)


def on_libc(name: str, port: Linux, root: Path, whole: list[Path], *flags: str) -> Path:
    """The C library is a shared one, so that the program has the names of its functions and not their code."""
    rest = [
        *find(root, "crtbeginS.o")[:1],
        *find(root, "crtendS.o")[:1],
        *find(root, "libc.so.6"),
        *find(root, "libm.so.6"),
    ]
    rest += archives(root, "libc_nonshared.a", "libgcc.a", "libgcc_eh.a")
    return link(name, port.linker, whole, rest, "--entry=0", "--eh-frame-hdr", "-zrelro", "-znow", *flags)


def start_up(root: Path, inside: str = "") -> list[Path]:
    return [it for name in ("crt1.o", "crti.o", "crtn.o") for it in find(root, name, inside)]


def each_mingw() -> Iterator[tuple[str, str, Path]]:
    for release in RELEASES:
        compilers = [f"{tool}-mingw-w64-{it}-win32" for tool in ("gcc", "g++") for it in MINGW]
        packages = [*compilers, *(f"mingw-w64-{it}-dev" for it in MINGW), "libz-mingw-w64-dev"]
        root = debian.unpack(release, "amd64", WORK / f"{release}-mingw", packages)
        yield from ((release, triple, root) for triple in MINGW.values())


def on_mingw(name: str, triple: str, root: Path, whole: list[str], objects: str = "crt2.o") -> Path:
    system = ["libmingw32.a", "libgcc.a", "libgcc_eh.a", "libmingwex.a", "libmsvcrt.a", "libkernel32.a"]
    rest = [*find(root, objects, triple), *archives(root, *system, inside=triple)]
    return link(f"{name}.exe", f"{triple}-ld", archives(root, *whole, inside=triple), rest)


def libgcc() -> Iterator[Path]:
    for release, port, root in each_port():
        yield on_libc(
            f"libgcc-{release}-{port.architecture}", port, root, archives(root, "libgcc.a", "libgcc_eh.a")
        )
    for release, triple, root in each_mingw():
        yield on_mingw(f"libgcc-{release}-{triple}", triple, root, ["libgcc.a", "libgcc_eh.a"], "none")
    root = debian.unpack("bookworm", "amd64", WORK / "bookworm-bare-gcc", ["gcc-arm-none-eabi"])
    for variant in CORTEX:
        whole = archives(root, "libgcc.a", inside=variant)
        yield link(f"libgcc-{variant.replace('/', '-')}", "arm-linux-gnueabi-ld", whole, [], "--entry=0")


def glibc() -> Iterator[Path]:
    for release, port, root in each_port():
        whole = archives(root, "libc.a", "libm.a", "libm-*.a", "libresolv.a")
        rest = [*start_up(root), *archives(root, "libgcc.a", "libgcc_eh.a")]
        # Members that no static program links refer to these, which nothing defines.
        missing = [
            f"--defsym={it}=malloc" for it in ("_DYNAMIC", "__memcpy_ppc", "__strcmp_ppc", "__strlen_ppc")
        ]
        yield link(f"glibc-{release}-{port.architecture}", port.linker, whole, rest, "-static", *missing)
    gcc = archives(PORTS[0].root("bookworm"), "libgcc.a", "libgcc_eh.a")
    for version in RED_HAT_GLIBC:
        root = conda(f"sysroot_linux-64={version}") / "x86_64-conda-linux-gnu/sysroot/usr/lib64"
        whole = archives(
            root, "libc.a", "libm.a", "libm-*.a", "libpthread.a", "libdl.a", "librt.a", "libresolv.a"
        )
        yield link(f"glibc-red-hat-{version}", "ld.lld-19", whole, [*start_up(root), *gcc], "-static")


def musl() -> Iterator[Path]:
    for release, port, root in each_port():
        if whole := archives(root, "libc.a", inside="musl"):
            rest = [*start_up(root, "musl"), *archives(root, "libgcc.a")]
            yield link(f"musl-{release}-{port.architecture}", port.linker, whole, rest, "-static")


def newlib() -> Iterator[Path]:
    for release in RELEASES:
        root = debian.unpack(release, "amd64", WORK / f"{release}-newlib", ["libnewlib-arm-none-eabi"])
        for variant in CORTEX:
            for name, libraries in {"full": ["libc.a", "libm.a"], "nano": ["libc_nano.a"]}.items():
                whole = archives(root, *libraries, inside=variant)
                output = f"newlib-{release}-{variant.replace('/', '-')}-{name}"
                yield link(output, "arm-linux-gnueabi-ld", whole, [], "--entry=0")


def mingw_w64() -> Iterator[Path]:
    for release, triple, root in each_mingw():
        whole = ["libmingw32.a", "libmingwex.a", "libmsvcrt.a", "libwinpthread.a"]
        yield on_mingw(f"mingw-{release}-{triple}", triple, root, whole)
        for start in ("crt2u.o", "dllcrt2.o"):
            yield on_mingw(f"mingw-{release}-{triple}-{start}", triple, root, [], start)


def libstdcxx() -> Iterator[Path]:
    for release, port, root in each_port():
        yield on_libc(f"libstdc++-{release}-{port.architecture}", port, root, archives(root, "libstdc++.a"))
    for release, triple, root in each_mingw():
        yield on_mingw(f"libstdc++-{release}-{triple}", triple, root, ["libstdc++.a"], "none")


def zlib() -> Iterator[Path]:
    for release, port, root in each_port():
        if whole := archives(root, "libz.a"):
            yield on_libc(f"zlib-{release}-{port.architecture}", port, root, whole)
    for release, triple, root in each_mingw():
        yield on_mingw(f"zlib-{release}-{triple}", triple, root, ["libz.a"], "none")


def conda(package: str) -> Path:
    folder = WORK / package
    if not folder.exists():
        run(TARGET / "python/bin/python", Path(__file__).with_name("conda.py"), "--no-deps", folder, package)
    return folder


def rust_library(triple: str, version: str) -> Path:
    found = find(conda(f"rust-std-{triple}={version}"), "*.rlib")
    whole, name = [it for it in found if not it.name.startswith(RUST_TOOLS)], f"rust-{version}-{triple}"
    output = WORK / "linked" / name
    if "linux" in triple:
        port = Linux("amd64" if triple.startswith("x86_64") else "arm64", "ld.lld-19")
        return on_libc(name, port, port.root("bookworm"), whole, "-pie")
    if output.exists():
        return output
    if "apple" in triple:
        options = ["-arch", "arm64", "-platform_version", "macos", "11", "11", "-undefined", "dynamic_lookup"]
        run("ld64.lld-19", *options, "-dylib", "-all_load", "-w", "-S", "-o", output, *whole)
    else:
        system = [
            "kernel32",
            "advapi32",
            "ws2_32",
            "userenv",
            "ntdll",
            "bcrypt",
            "dbghelp",
            "ucrt",
            "mingw32",
        ]
        _, mingw, root = next(each_mingw())
        imports = archives(root, *(f"lib{it}.a" for it in system), inside=mingw)
        # Some members are imports, which must not be linked whole.
        objects = output.with_name(f"{name}-objects")
        objects.mkdir(exist_ok=True)
        for archive in whole:
            run("llvm-ar-19", "x", f"--output={objects}", archive)
        options = ["/dll", "/noentry", "/force", "/debug:symtab", "/opt:noref", "/nodefaultlib"]
        run("lld-link-19", *options, f"/out:{output}", *sorted(objects.glob("*.o")), *whole, *imports)
    return output


def rust() -> Iterator[Path]:
    yield from (rust_library(triple, version) for triple, versions in RUST.items() for version in versions)
    # Most of the library is generic, and becomes code only in a program that uses it.
    for number, flags in enumerate(RUST_SAMPLE_FLAGS):
        output = WORK / "linked" / f"rust-generics-{number}"
        if not output.exists():
            run("rustc", "--edition=2021", *flags.split(), "-o", output, ROOT / "scripts/generics.rs")
        yield output


def msvc() -> Iterator[Path]:
    for version in DEBUGPY:
        folder = WORK / f"debugpy-{version}"
        if not folder.exists():
            options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--platform=win_amd64"]
            pip = [sys.executable, "-m", "pip", "install", *options, "--python-version=3.11"]
            run(*pip, f"--target={folder}", f"debugpy=={version}")
        yield from (*find(folder, "inject_dll_*.exe"), *find(folder, "run_code_on_dllmain_*.dll"))


# What the compiler adds to every program is recognised without a table.
START_UP = "^(main|_init|_fini|atexit|frame_dummy|(de)?register_tm_clones|__do_global_dtors_aux)$"

# Each table's name, the name that is shown, its programs, and the functions in those that are not the library's.
LIBRARIES: dict[str, tuple[str, Callable[[], Iterator[Path]], str]] = {
    "libgcc": ("libgcc", libgcc, START_UP),
    "glibc": ("glibc", glibc, "^main$"),
    "musl": ("musl", musl, "^main$"),
    "newlib": ("newlib", newlib, "^main$"),
    "mingw-w64": ("mingw-w64", mingw_w64, "^(w?main|w?WinMain|DllMain)$"),
    "msvc": ("MSVC", msvc, NOT_MSVC),
    "libstdc++": ("libstdc++", libstdcxx, f"{START_UP}|^_GLOBAL__sub_I"),
    "zlib": ("zlib", zlib, START_UP),
    "rust": ("Rust", rust, f"{START_UP}|^<?generics::"),
}


def make(reswarm: str, table: str, programs: list[Path]) -> None:
    name, _, own = LIBRARIES[table]
    output = TABLES / f"{table}.sig"
    run(
        reswarm,
        "signatures",
        "make",
        f"--name={name}",
        f"--except={own}",
        "--force",
        f"--output={output}",
        *programs,
    )


def main() -> None:
    (WORK / "linked").mkdir(parents=True, exist_ok=True)
    programs = {table: list(LIBRARIES[table][1]()) for table in sys.argv[2:] or LIBRARIES}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda table: make(sys.argv[1], table, programs[table]), programs))


if __name__ == "__main__":
    main()
