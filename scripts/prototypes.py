"""Generates the prototype tables in crates/confined/analysis/data from C headers.

It needs what `scripts/setup test` installs:

    target/python/bin/python scripts/prototypes.py

Each table is sorted, so that it can be searched without being parsed. Its lines are

    =NAME <tab> TYPE                                   a typedef
    #TAG <tab> TARGETS:SIZE:TYPE NAME OFFSET,... ...   a structure, or with `u` before SIZE a union
    %GROUP <tab> TARGETS:NAME=VALUE/MASK,... ...       named constants, in hex; a flag has no mask
    NAME <tab> FLAGS <tab> TYPE <tab> TYPE NAME,...    a function; a `%GROUP` may follow a NAME
    @NAME <tab> BASE <tab> NAME:TYPE:TYPE,... ...      a COM interface, and the methods that it adds
    @BYTES <tab> NAME                                  a GUID, in hex

Structures and groups have a field for each set of TARGETS that agree, whose names are joined by `+`.

A TYPE is a base, then `*` for each pointer and `[N]` for each array. A base is a typedef, `#TAG` for a structure,
`void`, `bool`, `char`, `wchar`, `code`, or `i`, `u` or `f` with a size in bytes or `P` for a
pointer's size. FLAGS, joined by commas: `noreturn`, `variadic`, `stdcall`, and `print=N`, `scan=N`
or `translate=N` for the parameter that holds a format.
"""

import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

import interfaces
import layouts
from clang.cindex import Cursor, CursorKind, Diagnostic, Index, Type, TypeKind, conf
from layouts import SIGNED, SIMPLE, UNSIGNED

OUTPUT = Path(__file__).resolve().parent.parent / "crates" / "confined" / "analysis" / "data"

UNIX_HEADERS = """
    argp argz assert crypt ctype dirent dlfcn err errno error execinfo fcntl fenv fnmatch fts ftw getopt
    glob grp iconv ifaddrs inttypes langinfo libgen libintl link locale malloc math mntent mqueue netdb
    obstack poll pthread pty pwd regex resolv sched search semaphore setjmp shadow signal spawn stdio
    stdio_ext stdlib string strings syslog termios threads time ucontext unistd utime utmp utmpx wchar
    wctype wordexp arpa/inet gnu/libc-version net/if netinet/ether sys/auxv sys/epoll sys/eventfd
    sys/file sys/fsuid sys/inotify sys/io sys/ioctl sys/klog sys/mman sys/mount sys/msg sys/personality
    sys/prctl sys/ptrace sys/random sys/reboot sys/resource sys/select sys/sem sys/sendfile sys/shm
    sys/signalfd sys/socket sys/stat sys/statfs sys/statvfs sys/swap sys/syscall sys/sysinfo
    sys/sysmacros sys/time sys/timerfd sys/times sys/timex sys/uio sys/utsname sys/wait sys/xattr
"""
WINDOWS_HEADERS = """
    winsock2 ws2tcpip windows winternl bcrypt dbghelp iphlpapi psapi shellapi shlobj shlwapi
    tlhelp32 urlmon userenv wincrypt winhttp wtsapi32
    assert ctype direct errno fcntl io locale malloc math process setjmp signal stdio stdlib string
    sys/stat time wchar
"""
# Where Debian keeps each processor's headers, by our name for it.
UNIX_TARGETS = {
    "x86": "i686-linux-gnu",
    "arm": "arm-linux-gnueabihf",
    "aarch64": "aarch64-linux-gnu",
    "mips": "mips-linux-gnu",
    "powerpc": "powerpc-linux-gnu",
    "riscv64": "riscv64-linux-gnu",
    "sparc64": "sparc64-linux-gnu",
}
# These two define the same names.
WINDOWS_SECOND_UNIT = "windows wininet"

# What compilers call but no header declares.
UNIX_RUNTIME = """
    int __libc_start_main(void (*main)(), int argc, char **argv, void (*init)(), void (*fini)(),
                          void (*rtld_fini)(), void *stack_end);
    int __cxa_atexit(void (*function)(), void *argument, void *dso);
    void __cxa_finalize(void *dso);
    void *__cxa_allocate_exception(size_t size);
    void __cxa_free_exception(void *exception);
    void *__cxa_begin_catch(void *exception);
    void *__cxa_get_exception_ptr(void *exception);
    void __cxa_end_catch(void);
    int __cxa_guard_acquire(void *guard);
    void __cxa_guard_release(void *guard);
    void *__dynamic_cast(void *object, void *from, void *to, long hint);
    void *__tls_get_addr(void *index);
    void __gmon_start__(void);
    _Noreturn void __stack_chk_fail(void);
    _Noreturn void __cxa_throw(void *exception, void *type, void (*destructor)());
    _Noreturn void __cxa_rethrow(void);
    _Noreturn void __cxa_bad_cast(void);
    _Noreturn void __cxa_bad_typeid(void);
    _Noreturn void __cxa_pure_virtual(void);
    _Noreturn void __cxa_call_unexpected(void *exception);
    _Noreturn void __cxa_throw_bad_array_new_length(void);
    _Noreturn void _Unwind_Resume(void *exception);
    _Noreturn void __longjmp_chk(void *environment, int value);
    void *_Znwm(size_t size);
    void *_Znam(size_t size);
    void _ZdlPv(void *pointer);
    void _ZdaPv(void *pointer);
    void _ZdlPvm(void *pointer, size_t size);
    void _ZdaPvm(void *pointer, size_t size);
    void *__memcpy_chk(void *dest, const void *src, size_t n, size_t room);
    void *__memmove_chk(void *dest, const void *src, size_t n, size_t room);
    void *__mempcpy_chk(void *dest, const void *src, size_t n, size_t room);
    void *__memset_chk(void *dest, int c, size_t n, size_t room);
    char *__strcpy_chk(char *dest, const char *src, size_t room);
    char *__stpcpy_chk(char *dest, const char *src, size_t room);
    char *__strcat_chk(char *dest, const char *src, size_t room);
    char *__strncpy_chk(char *dest, const char *src, size_t n, size_t room);
    char *__strncat_chk(char *dest, const char *src, size_t n, size_t room);
    int __xstat(int version, const char *path, struct stat *buf);
    int __lxstat(int version, const char *path, struct stat *buf);
    int __fxstat(int version, int fd, struct stat *buf);
    int __open_2(const char *file, int oflag);
    int __open64_2(const char *file, int oflag);
    int __openat_2(int fd, const char *file, int oflag);
    int __openat64_2(int fd, const char *file, int oflag);
    int __xpg_strerror_r(int errnum, char *buf, size_t buflen);
    int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void *dso);
    int __cxa_thread_atexit_impl(void (*function)(), void *argument, void *dso);
    #undef basename
    char *basename(const char *path);
"""
WINDOWS_RUNTIME = """
    _Noreturn void __stack_chk_fail(void);
    _Noreturn void __stdcall _CxxThrowException(void *exception, void *type);
    _Noreturn void _amsg_exit(int code);
    _Noreturn void _invalid_parameter_noinfo_noreturn(void);
    _Noreturn void terminate(void);
    _Noreturn void __std_terminate(void);
    void _initterm(void *first, void *last);
    int _initterm_e(void *first, void *last);
    int __stdio_common_vfprintf(unsigned long long options, FILE *stream, const char *format,
                                void *locale, va_list arguments);
    int __stdio_common_vsprintf(unsigned long long options, char *buffer, size_t size,
                                const char *format, void *locale, va_list arguments);
    int __stdio_common_vsscanf(unsigned long long options, const char *buffer, size_t size,
                               const char *format, void *locale, va_list arguments);
"""

POINTER_SIZED = re.compile(r"(_PTR|^s?size_t|intptr_t|ptrdiff_t|^time_t)$")
FIXED_WIDTH = re.compile(r"^_*u?int(8|16|32|64)_t$")
PRINTS = re.compile(r"printf|^(__)?syslog|^(err|warn)x?$|^error(_at_line)?$")
TRANSLATES = {"gettext": 0, "dgettext": 1, "dcgettext": 1, "ngettext": 0, "dngettext": 1, "dcngettext": 1}
ARRAYS = {TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.VARIABLEARRAY}
STDCALL = 2
BUILTINS = subprocess.check_output(["clang-19", "-print-resource-dir"], text=True).strip()
COMMON = ["-fno-builtin", "-idirafter", f"{BUILTINS}/include", "-ferror-limit=0"]


class UnsupportedError(Exception):
    """A type that the table cannot express, such as a large structure passed by value."""


def typedef_names(kind: Type) -> list[str]:
    """The chain of typedefs that a type is spelled through."""
    names = []
    while kind.kind in (TypeKind.ELABORATED, TypeKind.TYPEDEF):
        if kind.kind == TypeKind.ELABORATED:
            kind = kind.get_named_type()
        else:
            names.append(kind.get_declaration().spelling)
            kind = kind.get_declaration().underlying_typedef_type
    return names


@dataclass
class Table:
    """The lines for one platform."""

    windows: bool
    groups: dict[tuple[str, int], str]
    lines: dict[str, str] = field(default_factory=dict)

    def spell(self, kind: Type, *, pointed_to: bool = False) -> str:
        """A type as the table writes it. A typedef worth showing gets a line of its own."""
        names = typedef_names(kind)
        if any("va_list" in name for name in names):
            return "void*"
        plain = self.spell_plain(kind, names, pointed_to=pointed_to)
        name = names[0].lstrip("_") if names else ""
        is_telling = name.isupper() if self.windows else name.endswith("_t")
        is_scalar = plain[0] != "#" and plain not in ("char", "wchar", "void")
        if not (is_telling or name.endswith("size_t")) or not is_scalar or FIXED_WIDTH.match(name):
            return plain
        return name if self.lines.setdefault(f"={name}", plain) == plain else plain

    def spell_plain(self, kind: Type, names: list[str], *, pointed_to: bool) -> str:
        """A type without its outermost typedef."""
        real = kind.get_canonical()
        if "wchar_t" in names:
            return "wchar"
        if real.kind == TypeKind.POINTER or real.kind in ARRAYS:
            while kind.kind in (TypeKind.ELABORATED, TypeKind.TYPEDEF):
                is_typedef = kind.kind == TypeKind.TYPEDEF
                kind = kind.get_declaration().underlying_typedef_type if is_typedef else kind.get_named_type()
            written = kind if kind.kind == real.kind else real
            inner = written.get_pointee() if real.kind == TypeKind.POINTER else written.element_type
            return self.spell(inner, pointed_to=True) + "*"
        if real.kind in UNSIGNED or real.kind in SIGNED:
            return ("u" if real.kind in UNSIGNED else "i") + self.integer_size(real, names)
        if real.kind == TypeKind.RECORD:
            return self.spell_record(real, names, pointed_to=pointed_to)
        if real.kind not in SIMPLE:
            raise UnsupportedError
        return SIMPLE[real.kind]

    def integer_size(self, real: Type, names: list[str]) -> str:
        """`P` for an integer that is as wide as a pointer on every processor."""
        if self.windows:
            follows_pointer = any(POINTER_SIZED.search(name) for name in names)
        else:
            is_long = real.kind in (TypeKind.LONG, TypeKind.ULONG)
            follows_pointer = is_long and not any(re.search("64|max_t|dev_t", name) for name in names)
        return "P" if follows_pointer else str(real.get_size())

    def spell_record(self, real: Type, names: list[str], *, pointed_to: bool) -> str:
        """A structure by name or, passed by value, as the integer that it travels as."""
        if pointed_to:
            tag = (names[0] if names else real.get_declaration().spelling).strip("_")
            return f"#{tag}" if tag.isidentifier() else "void"
        if any("SOCKADDR_ARG" in name for name in names):
            return "#sockaddr*"
        if real.get_size() not in (4, 8):
            raise UnsupportedError
        return f"u{real.get_size()}"

    def add(self, function: Cursor) -> None:
        """Adds a function, under the name that the linker knows it by too."""
        kind = function.type.get_canonical()
        if kind.kind != TypeKind.FUNCTIONPROTO:
            return
        arguments = list(function.get_arguments())
        try:
            result = self.spell(function.result_type)
            types = [self.spell(argument.type) for argument in arguments]
        except UnsupportedError:
            return
        groups = [self.groups.get((function.spelling, number)) for number in range(len(arguments))]
        parameters = ",".join(
            f"{ty} {it.spelling.lstrip('_')}{f' %{group}' if group else ''}".strip()
            for ty, it, group in zip(types, arguments, groups, strict=True)
        )
        line = "\t".join([",".join(flags(function, kind)), result, parameters])
        labels = [it.spelling for it in function.get_children() if it.kind == CursorKind.ASM_LABEL_ATTR]
        for name in [function.spelling, *labels]:
            if name not in self.lines or "noreturn" in line:
                self.lines[name] = line

    def method(self, member: Cursor) -> str:
        """One of a COM interface, without its object. It has only its name if the table cannot express it."""
        function = member.type.get_pointee()
        declared = [it for it in member.get_children() if it.kind == CursorKind.PARM_DECL]
        result = re.match(r"\w+ \(", member.type.spelling)
        try:
            parameters = ",".join(self.spell(it.type) for it in declared[1:])
            is_status = result and result[0] == "HRESULT ("
            returned = "HRESULT" if is_status else self.spell(function.get_canonical().get_result())
        except UnsupportedError:
            return str(member.spelling)
        return f"{member.spelling}:{returned}:{parameters}"

    def read_interfaces(self, options: list[str]) -> None:
        """Adds every interface and GUID."""
        unit = layouts.parse(including(interfaces.HEADERS), [*options, *COMMON])
        methods = {name: [self.method(it) for it in own] for name, own in interfaces.tables(unit).items()}
        lines = interfaces.with_bases(methods) | interfaces.guids(unit)
        self.lines |= {f"@{key}": line for key, line in lines.items()}

    def read(self, headers: str, extra: str, options: list[str]) -> None:
        """Adds every function that the headers declare."""
        source = including(headers) + extra
        unit = Index.create().parse("all.c", args=[*options, *COMMON], unsaved_files=[("all.c", source)])
        for problem in unit.diagnostics:
            if problem.severity >= Diagnostic.Fatal:
                sys.exit(str(problem))
        for cursor in unit.cursor.get_children():
            is_intrinsic = cursor.location.file and cursor.location.file.name.startswith(BUILTINS)
            if (
                cursor.kind == CursorKind.FUNCTION_DECL
                and not is_intrinsic
                and not is_rpc_stub(cursor.spelling)
            ):
                self.add(cursor)

    def named(self, sign: str) -> set[str]:
        """The structures or the groups that its lines mention."""
        return {name for line in self.lines.values() for name in re.findall(rf"{sign}([\w+]+)", line)}

    def write(self, name: str) -> None:
        """Writes the sorted table."""
        text = "".join(f"{key}\t{line}".rstrip("\t") + "\n" for key, line in sorted(self.lines.items()))
        (OUTPUT / name).write_text(text, encoding="ascii")


def including(headers: str) -> str:
    """Source that includes those of the headers that there are."""
    return "".join(f"#if __has_include(<{it}.h>)\n#include <{it}.h>\n#endif\n" for it in headers.split())


def is_rpc_stub(name: str) -> bool:
    """The COM headers declare thousands of these, and no library exports them."""
    return bool(re.search(r"_(Proxy|Stub|User\w+)$", name))


def flags(function: Cursor, kind: Type) -> list[str]:
    """The function's FLAGS."""
    name, found = function.spelling, []
    first_token = next(function.get_tokens(), None)
    if "noreturn" in function.type.spelling or (first_token and first_token.spelling == "_Noreturn"):
        found.append("noreturn")
    if conf.lib.clang_getFunctionTypeCallingConv(kind) == STDCALL:
        found.append("stdcall")
    if name in TRANSLATES:
        found.append(f"translate={TRANSLATES[name]}")
    if kind.is_function_variadic():
        found.append("variadic")
        parameters = list(kind.argument_types())
        takes_format = (
            bool(parameters) and parameters[-1].kind == TypeKind.POINTER and not name.endswith("_l")
        )
        if takes_format and PRINTS.search(name):
            found.append(f"print={len(parameters) - 1}")
        elif takes_format and name.endswith("scanf"):
            found.append(f"scan={len(parameters) - 1}")
    return found


def write_unix() -> None:
    """The prototypes are those of x86-64, with sizes that suit any processor."""
    table = Table(
        windows=False, groups=layouts.uses({key: it.parameters for key, it in layouts.UNIX_GROUPS.items()})
    )
    table.read(UNIX_HEADERS, UNIX_RUNTIME, ["-D_GNU_SOURCE", "-O2", "-D_FORTIFY_SOURCE=2"])
    targets: dict[str, list[str]] = {"x86_64": []}
    for name, it in UNIX_TARGETS.items():
        targets[name] = [f"--target={it}", "-nostdinc", "-isystem", f"/usr/{it}/include"]
    apple = next(Path(sysconfig.get_path("purelib")).glob("ziglang/lib/libc/include/any-darwin-any"))
    targets["apple"] = ["--target=arm64-apple-macos13", "-nostdinc", "-isystem", str(apple)]
    by_target = {}
    for name, own in targets.items():
        source, options = including(UNIX_HEADERS), [*own, "-D_GNU_SOURCE", *COMMON]
        unit = layouts.parse(source, options)
        by_target[name] = layouts.Records(unit, table.named("#")).lines | layouts.unix_groups(
            source, options, unit
        )
    table.lines |= layouts.merge(by_target)
    table.write("unix.tsv")


def write_windows() -> None:
    """The prototypes are those of x86, which has the calling conventions."""
    groups, used = layouts.windows_groups()
    table = Table(windows=True, groups=used)
    options = [
        "-nostdinc",
        "-isystem",
        "/usr/share/mingw-w64/include",
        "-D__USE_MINGW_ANSI_STDIO=0",
        "-D_WIN32_WINNT=0x0a00",
    ]
    table.read(WINDOWS_HEADERS, WINDOWS_RUNTIME, ["--target=i686-w64-mingw32", *options])
    table.read(WINDOWS_SECOND_UNIT, "", ["--target=i686-w64-mingw32", *options])
    table.read_interfaces(["--target=i686-w64-mingw32", *options])
    records = {it for it in table.named("#") if f"@{it}" not in table.lines}
    by_target = {}
    for name, triple in {"32": "i686-w64-mingw32", "64": "x86_64-w64-mingw32"}.items():
        by_target[name] = {f"%{group}": groups[f"%{group}"] for group in sorted(table.named("%"))}
        for headers in (interfaces.HEADERS, WINDOWS_SECOND_UNIT, WINDOWS_HEADERS):
            unit = layouts.parse(including(headers), [f"--target={triple}", *options, *COMMON])
            by_target[name] |= layouts.Records(unit, records).lines
    is_com = re.compile(r"#(\w+?)(Vtbl)?")
    for key, line in layouts.merge(by_target).items():
        if not ((found := is_com.fullmatch(key)) and f"@{found[1]}" in table.lines):
            table.lines[key] = line
    table.write("windows.tsv")


if __name__ == "__main__":
    write_unix()
    write_windows()
