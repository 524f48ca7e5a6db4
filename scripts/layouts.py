"""The structures and named constants of the prototype tables, which differ between processors.

`prototypes.py` uses this, and describes the lines that it makes.
"""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Index, TranslationUnit, Type, TypeKind

ALL_BITS = 0xFFFFFFFF
MAX_GROUP = 200
MAX_FIELDS = 128
# Types that have some constants, but whose values are mostly something else.
NOT_CONSTANTS = re.compile("BOOL|HANDLE|HWND|PC?W?STR|SOCKET|HRESULT|NTSTATUS")
SIMPLE = {
    TypeKind.VOID: "void",
    TypeKind.BOOL: "bool",
    TypeKind.CHAR_S: "char",
    TypeKind.CHAR_U: "char",
    TypeKind.FLOAT: "f4",
    TypeKind.DOUBLE: "f8",
    TypeKind.FUNCTIONPROTO: "code",
    TypeKind.FUNCTIONNOPROTO: "code",
}
UNSIGNED = {TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
SIGNED = {TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG, TypeKind.ENUM}


@dataclass(frozen=True)
class Group:
    """Macros that some parameters take, as `function:number`. One of `choices` fills `mask`, and
    `flags` are added to it. With a `header`, only its own macros count."""

    parameters: str
    choices: str = ""
    flags: str = ""
    mask: int = ALL_BITS
    header: str = ""


UNIX_GROUPS = {
    "open": Group(
        "open:1 open64:1 openat:2 openat64:2 __open_2:1 __open64_2:1 __openat_2:2 __openat64_2:2 shm_open:1",
        "O_(RDONLY|WRONLY|RDWR)",
        "O_(CREAT|EXCL|NOCTTY|TRUNC|APPEND|NONBLOCK|SYNC|DSYNC|DIRECT|DIRECTORY|NOFOLLOW|NOATIME|CLOEXEC|PATH|TMPFILE)",
        3,
    ),
    "descriptor": Group("pipe2:1 dup3:2", flags="O_(CLOEXEC|NONBLOCK)"),
    "directory": Group(
        "openat:0 openat64:0 fstatat:0 fstatat64:0 unlinkat:0 faccessat:0 statx:0 mkdirat:0", "AT_FDCWD"
    ),
    "at": Group(
        "fstatat:3 fstatat64:3 statx:2 fchownat:4 utimensat:3",
        flags="AT_(SYMLINK_NOFOLLOW|EMPTY_PATH|NO_AUTOMOUNT)",
    ),
    "access": Group("access:1 faccessat:2 euidaccess:1 eaccess:1", flags="[RWXF]_OK"),
    "seek": Group("lseek:2 lseek64:2 fseek:2 fseeko:2 fseeko64:2", "SEEK_(SET|CUR|END|DATA|HOLE)"),
    "fcntl": Group(
        "fcntl:1 fcntl64:1", "F_(DUPFD|DUPFD_CLOEXEC|[GS]ET(FD|FL|LK|OWN|PIPE_SZ)|SETLKW|ADD_SEALS)"
    ),
    "flock": Group("flock:1", flags="LOCK_(SH|EX|NB|UN)"),
    "ioctl": Group("ioctl:1", "TIOC([GS]WINSZ|[GS]PGRP|SCTTY|NOTTY)|FIO(NREAD|NBIO|CLEX)|SIOC[GS]IF[A-Z]+"),
    "protection": Group("mmap:2 mmap64:2 mprotect:2", flags="PROT_(NONE|READ|WRITE|EXEC)"),
    "mapping": Group(
        "mmap:3 mmap64:3",
        flags="MAP_(SHARED|PRIVATE|FIXED|ANONYMOUS|NORESERVE|POPULATE|STACK|LOCKED|HUGETLB|JIT)",
    ),
    "advice": Group("madvise:2", r"MADV_\w+"),
    "family": Group(
        "socket:0 socketpair:0 inet_pton:0 inet_ntop:0",
        "AF_(UNSPEC|UNIX|INET6?|NETLINK|PACKET|BLUETOOTH|CAN|ALG|VSOCK)",
    ),
    "socket": Group(
        "socket:1 socketpair:1", "SOCK_(STREAM|DGRAM|RAW|SEQPACKET)", "SOCK_(CLOEXEC|NONBLOCK)", 15
    ),
    "level": Group("setsockopt:1 getsockopt:1", "SOL_SOCKET|IPPROTO_(IP|TCP|UDP|IPV6)"),
    "message": Group(
        "send:3 recv:3 sendto:3 recvfrom:3 sendmsg:2 recvmsg:2",
        flags="MSG_(OOB|PEEK|DONTWAIT|WAITALL|NOSIGNAL|MORE|TRUNC)",
    ),
    "shutdown": Group("shutdown:1", "SHUT_(RD|WR|RDWR)"),
    "epoll": Group("epoll_ctl:1", r"EPOLL_CTL_\w+"),
    "signal": Group(
        "signal:0 __sysv_signal:0 sigaction:0 kill:1 killpg:1 raise:0 sigaddset:1 sigdelset:1 sigismember:1 pthread_kill:1",
        "SIG(?!STKSZ|IOT|CLD|POLL|RT)[A-Z12]+",
    ),
    "blocking": Group("sigprocmask:0 pthread_sigmask:0", "SIG_(BLOCK|UNBLOCK|SETMASK)"),
    "wait": Group("waitpid:2 wait3:1 wait4:2", flags="W(NOHANG|UNTRACED|CONTINUED)"),
    "ptrace": Group(
        "ptrace:0",
        "PTRACE_(TRACEME|(PEEK|POKE)(TEXT|DATA|USER)|CONT|KILL|SINGLESTEP|[GS]ETREGS(ET)?|ATTACH|DETACH|SYSCALL|SEIZE)",
    ),
    "prctl": Group(
        "prctl:0", "PR_[GS]ET_(NAME|DUMPABLE|PDEATHSIG|SECCOMP|NO_NEW_PRIVS|KEEPCAPS|CHILD_SUBREAPER)"
    ),
    "limit": Group("getrlimit:0 setrlimit:0 getrlimit64:0 setrlimit64:0", "RLIMIT_(?!OFILE|NLIMITS)[A-Z]+"),
    "clock": Group(
        "clock_gettime:0 clock_getres:0 clock_nanosleep:0 timer_create:0",
        "CLOCK_(REALTIME|MONOTONIC|BOOTTIME|[A-Z]+_CPUTIME_ID)(_RAW|_COARSE)?",
    ),
    "sysconf": Group(
        "sysconf:0", "_SC_(PAGESIZE|CLK_TCK|OPEN_MAX|ARG_MAX|NPROCESSORS_[A-Z]+|(AV)?PHYS_PAGES|NGROUPS_MAX)"
    ),
    "dlopen": Group("dlopen:1", flags="RTLD_(LAZY|NOW|GLOBAL|NOLOAD|NODELETE|DEEPBIND)"),
    "locale": Group("setlocale:0 dcgettext:2", "LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME)"),
    "buffering": Group("setvbuf:2", "_IO[FLN]BF"),
    "terminal": Group("tcsetattr:1", "TCSA(NOW|DRAIN|FLUSH)"),
    "priority": Group("syslog:0 __syslog_chk:0", "LOG_(EMERG|ALERT|CRIT|ERR|WARNING|NOTICE|INFO|DEBUG)"),
    "errno": Group("strerror:0 strerror_r:0 error:1", "E[A-Z0-9]+", header="errno.h"),
    "syscall": Group("syscall:0", "SYS_[a-z0-9_]+"),
}
# Parameters that Microsoft's metadata leaves as plain numbers, and the groups that they take.
WINDOWS_EXTRA = {
    "GENERIC_ACCESS_RIGHTS+FILE_ACCESS_RIGHTS": "CreateFileA:1 CreateFileW:1",
    "ADDRESS_FAMILY": "socket:0 WSASocketA:0 WSASocketW:0",
    "PROCESS_ACCESS_RIGHTS": "OpenProcess:0",
}


def parse(source: str, options: list[str]) -> TranslationUnit:
    """A unit, with its macros."""
    keep_macros = (
        TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD | TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    )
    return Index.create().parse("all.c", args=options, unsaved_files=[("all.c", source)], options=keep_macros)


class Records:
    """The structures of one target."""

    def __init__(self, unit: TranslationUnit, wanted: set[str]) -> None:
        """Reads those that are wanted, and all that they hold by value."""
        self.lines: dict[str, str] = {}
        self.wanted = wanted
        kinds = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL, CursorKind.TYPEDEF_DECL)
        for cursor in unit.cursor.get_children():
            name = cursor.spelling.strip("_")
            if (
                cursor.kind in kinds
                and name in wanted
                and cursor.type.get_canonical().kind == TypeKind.RECORD
            ):
                self.add(name, cursor.type.get_canonical())

    def add(self, name: str, record: Type) -> None:
        """Adds a structure. Bit fields are left out."""
        fields = [it for it in record.get_fields() if not it.is_bitfield() and it.type.get_size() > 0]
        if f"#{name}" in self.lines or not 0 < len(fields) <= MAX_FIELDS:
            return
        self.lines[f"#{name}"] = ""
        union = "u" if record.get_declaration().kind == CursorKind.UNION_DECL else ""
        members = [self.field(name, number, it) for number, it in enumerate(fields)]
        self.lines[f"#{name}"] = f"{union}{record.get_size()}:" + ",".join(filter(None, members))

    def field(self, outer: str, number: int, field: Cursor) -> str:
        """One member, or nothing if its type cannot be written."""
        name = field.spelling if field.spelling.isidentifier() else f"member{number}"
        spelled = self.spell(field.type, f"{outer}_{name.strip('_')}", by_value=True)
        return spelled and f"{spelled} {name} {field.get_field_offsetof() // 8}"

    def spell(self, kind: Type, fallback: str, *, by_value: bool) -> str:
        """A type with the sizes that it has on this target."""
        real = kind.get_canonical()
        if real.kind == TypeKind.POINTER:
            if real.get_pointee().kind == TypeKind.USHORT and re.search("WSTR|WCHAR|wchar", kind.spelling):
                return "wchar*"
            return (self.spell(real.get_pointee(), "", by_value=False) or "void") + "*"
        if real.kind == TypeKind.CONSTANTARRAY:
            element = kind.element_type if kind.kind == real.kind else real.element_type
            inner = self.spell(element, fallback, by_value=by_value)
            return inner and f"{inner}[{real.element_count}]"
        if real.kind == TypeKind.RECORD:
            return self.spell_record(kind, fallback, by_value=by_value)
        if real.kind in UNSIGNED or real.kind in SIGNED:
            sign = "u" if real.kind in UNSIGNED else "i"
            return "wchar" if kind.spelling in ("WCHAR", "wchar_t") else f"{sign}{real.get_size()}"
        return SIMPLE.get(real.kind, "")

    def spell_record(self, kind: Type, fallback: str, *, by_value: bool) -> str:
        """By the name that prototypes use for it, if they do."""
        real = kind.get_canonical()
        names = [
            it.strip("_")
            for it in (kind.spelling, real.get_declaration().spelling, fallback)
            if it.isidentifier()
        ]
        name = next((it for it in names if it in self.wanted), names[0] if names else "")
        if by_value:
            self.add(name, real)
        return name and f"#{name}"


def spell_group(constants: dict[str, tuple[int, int]]) -> str:
    """Takes each name's value and mask. Of several names for one value, the shortest is kept."""
    kept: dict[tuple[int, int], str] = {}
    for name in sorted(constants, key=lambda name: (len(name), name)):
        kept.setdefault(constants[name], name)
    masked = {
        name: f"{value:x}" if mask == value else f"{value:x}/{mask:x}"
        for (value, mask), name in sorted(kept.items())
    }
    return ",".join(f"{name}={value}" for name, value in masked.items())


def unix_groups(source: str, options: list[str], unit: TranslationUnit) -> dict[str, str]:
    """The groups' lines for one target. The compiler works out each macro's value."""

    def macros(of: TranslationUnit) -> set[str]:
        return {it.spelling for it in of.cursor.get_children() if it.kind == CursorKind.MACRO_DEFINITION}

    everywhere = macros(unit)
    own = {
        key: macros(parse(f"#include <{group.header}>", options)) if group.header else everywhere
        for key, group in UNIX_GROUPS.items()
    }
    wanted = {
        name
        for key, group in UNIX_GROUPS.items()
        for name in own[key]
        if re.fullmatch(f"{group.choices}|{group.flags}", name)
    }
    probes = "".join(f"enum {{ probe_{name} = (unsigned)({name}) }};\n" for name in sorted(wanted))
    enums = [
        it for it in parse(source + probes, options).cursor.get_children() if it.kind == CursorKind.ENUM_DECL
    ]
    members = [
        it
        for enum in enums
        for it in enum.get_children()
        if it.spelling.startswith("probe_") and any(it.get_children())
    ]
    values = {it.spelling.removeprefix("probe_"): it.enum_value & ALL_BITS for it in members}
    lines = {}
    for key, group in UNIX_GROUPS.items():
        constants = {
            name: (value, group.mask)
            for name, value in values.items()
            if name in own[key] and re.fullmatch(group.choices, name)
        }
        constants |= {
            name: (value, value or ALL_BITS)
            for name, value in values.items()
            if re.fullmatch(group.flags, name)
        }
        lines[f"%{key}"] = spell_group(constants)
    return lines


def uses(listed: dict[str, str]) -> dict[tuple[str, int], str]:
    """The group of each function's parameter, from lists of `function:number`."""
    pairs = ((group, item.split(":")) for group, items in listed.items() for item in items.split())
    return {(function, int(number)): group for group, (function, number) in pairs}


def windows_groups() -> tuple[dict[str, str], dict[tuple[str, int], str]]:
    """The groups' lines and their uses, from Microsoft's metadata as the `windows-sys` crate has it."""
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1"], text=True)
    packages = json.loads(metadata)["packages"]
    manifest = next(
        it["manifest_path"]
        for it in packages
        if it["name"] == "windows-sys" and it["version"].startswith("0.61.")
    )
    text = "".join(
        path.read_text() for path in sorted(Path(manifest).parent.glob("src/Windows/Win32/**/mod.rs"))
    )
    values: dict[str, dict[str, int]] = defaultdict(dict)
    for name, group, value in re.findall(
        r"pub const (\w+): (?:\w+::)*([A-Z]\w+) = (-?\d+)[iu](?:16|32)", text
    ):
        values[group][name] = int(value) & ALL_BITS
    used = uses(WINDOWS_EXTRA)
    for function, parameters in re.findall(r"link!\(.*? fn (\w+)\((.*?)\)", text):
        for number, parameter in enumerate(parameters.split(", ")):
            group = parameter.split()[-1].split("::")[-1] if parameter and "*" not in parameter else ""
            if 1 < len(values.get(group, ())) <= MAX_GROUP and not NOT_CONSTANTS.fullmatch(group):
                used.setdefault((function, number), group)
    lines = {}
    for group in set(used.values()):
        named = {name: value for part in group.split("+") for name, value in values[part].items()}
        named.pop("FILE_ADD_FILE", None)  # What FILE_WRITE_DATA means for a folder.
        distinct = set(named.values()) - {0}
        are_flags = 2 * sum(value.bit_count() == 1 for value in distinct) > len(distinct) or group.endswith(
            ("FLAGS", "STYLE")
        )
        lines[f"%{group}"] = spell_group(
            {name: (value, (value if are_flags else 0) or ALL_BITS) for name, value in named.items()}
        )
    return lines, used


def merge(by_target: dict[str, dict[str, str]]) -> dict[str, str]:
    """One line for each key, with a field for each set of targets that agree."""
    variants: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for target, lines in by_target.items():
        for key, line in lines.items():
            if line:
                variants[key][line].append(target)
    return {
        key: "\t".join(f"{'+'.join(targets)}:{line}" for line, targets in each.items())
        for key, each in variants.items()
    }
