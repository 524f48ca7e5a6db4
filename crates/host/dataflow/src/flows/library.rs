//! What the functions of the system's libraries do with their arguments, which count from 1. The result is 0.

#[derive(Clone, Copy)]
pub enum Effect {
    /// It fills a buffer with input, of at most the length that another argument gives.
    Fills(usize, Option<usize>),
    /// It fills the buffers of a `msghdr`.
    FillsMessage(usize),
    /// It fills those of an array of structures, which have the pointer as their first word or their second.
    FillsVector(usize, u8),
    /// It points an argument's target at new memory, and fills that.
    FillsNew(usize),
    /// Its result is input, or a length that input decides.
    Gives,
    /// Its result points to input.
    GivesText,
    /// To, from and the length.
    Copies(usize, usize, usize),
    CopiesText(usize, usize),
    /// It makes text of a format and the arguments after that.
    Formats(usize, usize),
    /// It reads its first argument's text into all that follow its second.
    Scans,
    /// Its result depends on an argument's text.
    Measures(usize),
    /// Its result points into its first argument's text.
    Finds,
    /// Its result is its first argument, or is computed from that.
    Passes,
    Allocates,
}

use Effect::*;

const EFFECTS: &[(&str, &[Effect])] = &[
    (
        "recv recvfrom read pread pread64 SSL_read BIO_read gzread mbedtls_ssl_read",
        &[Fills(2, Some(3)), Gives],
    ),
    ("recvmsg", &[FillsMessage(2), Gives]),
    ("readv preadv", &[FillsVector(2, 0), Gives]),
    ("WSARecv WSARecvFrom", &[FillsVector(2, 1), Fills(4, None)]),
    ("ReadFile InternetReadFile WinHttpReadData", &[Fills(2, Some(3)), Fills(4, None)]),
    ("fread fread_unlocked", &[Fills(1, None), Gives]),
    ("fgets fgets_unlocked", &[Fills(1, Some(2)), Passes]),
    ("gets", &[Fills(1, None), Passes]),
    ("getline getdelim", &[FillsNew(1), Gives]),
    ("fgetc getc getchar getc_unlocked IO_getc", &[Gives]),
    ("scanf", &[Fills(2, None), Fills(3, None), Fills(4, None)]),
    ("fscanf", &[Fills(3, None), Fills(4, None), Fills(5, None)]),
    ("getenv secure_getenv GetCommandLine", &[GivesText]),
    ("GetEnvironmentVariable", &[Fills(2, Some(3))]),
    (
        "memcpy memmove mempcpy RtlMoveMemory RtlCopyMemory aeabi_memcpy aeabi_memmove",
        &[Copies(1, 2, 3), Passes],
    ),
    ("bcopy", &[Copies(2, 1, 3)]),
    (
        "strcpy stpcpy strncpy stpncpy strlcpy strcat strncat strlcat wcscpy wcsncpy wcscat lstrcpy lstrcpyn lstrcat",
        &[CopiesText(1, 2), Passes],
    ),
    ("strdup strndup wcsdup", &[Allocates, CopiesText(0, 1)]),
    ("realpath", &[Allocates, CopiesText(0, 1), CopiesText(2, 1)]),
    ("sprintf wsprintf", &[Formats(1, 2)]),
    ("snprintf swprintf sprintf_s", &[Formats(1, 3)]),
    ("sscanf", &[Scans]),
    (
        "strlen strnlen wcslen lstrlen strspn strcspn atoi atol atoll strtol strtoul strtoll strtoull strtoimax strtoumax strtod inet_addr",
        &[Measures(1)],
    ),
    (
        "strchr strrchr strchrnul memchr memrchr strstr strcasestr strpbrk strtok strtok_r basename dirname",
        &[Finds],
    ),
    (
        "ntohs ntohl htons htonl abs labs llabs tolower toupper byteswap_ushort byteswap_ulong memset",
        &[Passes],
    ),
    (
        "malloc calloc aligned_alloc mmap mmap64 HeapAlloc LocalAlloc GlobalAlloc VirtualAlloc operator_new",
        &[Allocates],
    ),
    ("realloc reallocarray", &[Allocates, Passes]),
    // Nothing that these are given comes back.
    (
        "free close fclose strcmp strncmp strcasecmp strncasecmp memcmp bcmp printf fprintf puts fputs putchar fputc putc fwrite write send \
         sendto sendmsg syslog perror exit open open64 fopen fopen64 stat access unlink system popen",
        &[],
    ),
];

pub const SOURCES: [(&str, &str); 3] = [
    (
        "network",
        "recv recvfrom recvmsg SSL_read BIO_read mbedtls_ssl_read WSARecv WSARecvFrom InternetReadFile WinHttpReadData",
    ),
    (
        "files",
        "read pread pread64 readv preadv gzread ReadFile fread fread_unlocked fgets fgets_unlocked gets getline getdelim fgetc getc \
         getchar getc_unlocked IO_getc scanf fscanf",
    ),
    ("environment", "main:2 getenv secure_getenv GetEnvironmentVariable GetCommandLine"),
];

/// The length of a string's copy is that of its source.
pub const SINKS: [(&str, &str); 5] = [
    (
        "copies",
        "memcpy:3 memmove:3 mempcpy:3 bcopy:3 memset:3 RtlMoveMemory:3 RtlCopyMemory:3 aeabi_memcpy:3 aeabi_memmove:3 strncpy:3 \
         stpncpy:3 strncat:3 wcsncpy:3 lstrcpyn:3 strcpy:2 stpcpy:2 strcat:2 wcscpy:2 wcscat:2 lstrcpy:2 lstrcat:2 sprintf:2+ wsprintf:2+",
    ),
    (
        "commands",
        "system:1 popen:1 execl execlp execle execv execvp execve WinExec:1 CreateProcess:1 CreateProcess:2 ShellExecute",
    ),
    (
        "formats",
        "printf:1 fprintf:2 sprintf:2 snprintf:3 syslog:2 vprintf:1 vfprintf:2 vsprintf:2 vsnprintf:3",
    ),
    (
        "allocations",
        "malloc:1 calloc realloc:2 reallocarray:2+ HeapAlloc:3 LocalAlloc:2 VirtualAlloc:2 operator_new:1",
    ),
    (
        "paths",
        "open:1 open64:1 openat:2 fopen:1 fopen64:1 unlink:1 rename mkdir:1 chdir:1 CreateFile:1 DeleteFile:1",
    ),
];

/// The name without what a header or a linker adds: `__isoc99_sscanf` is `sscanf`, and `lstrcpyW` is `lstrcpy`.
pub fn stem(name: &str) -> &str {
    let name = name.trim_start_matches('_');
    let name = ["isoc99_", "isoc23_", "libc_"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    let name = name.strip_suffix("_chk").or(name.strip_suffix("_2")).unwrap_or(name);
    name.strip_suffix(['A', 'W']).filter(|it| it.ends_with(|c: char| c.is_ascii_lowercase())).unwrap_or(name)
}

/// Where an argument of the plain function is in a call of `name`, which may be its fortified form.
pub fn position(name: &str, argument: usize) -> usize {
    let (first_moved, by) = match stem(name) {
        _ if !name.ends_with("_chk") => return argument,
        "printf" | "vprintf" => (1, 1),
        "fprintf" | "vfprintf" | "syslog" | "fgets" | "fread" => (2, 1),
        "sprintf" | "vsprintf" => (2, 2),
        "snprintf" | "vsnprintf" => (3, 2),
        _ => return argument,
    };
    argument + if argument >= first_moved { by } else { 0 }
}

pub fn effects(name: &str) -> Option<&'static [Effect]> {
    EFFECTS.iter().find(|it| it.0.split_whitespace().any(|it| it == stem(name))).map(|it| it.1)
}
