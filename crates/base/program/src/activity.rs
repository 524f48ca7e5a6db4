//! What a program's own code does, as far as that shows without running it.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Address;
use crate::emulation::Bytes;
use crate::text::{quoted, shorten};

const MAX_ARGUMENT_SHOWN: usize = 400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// Sorted.
    pub deeds: Vec<Deed>,
    /// Which of its own functions calls which, or takes its address. Sorted.
    pub edges: Vec<(Address, Address)>,
    pub function_count: usize,
    /// How many of those functions the emulator has been in.
    pub emulated_count: usize,
    /// Why hidden strings may have been missed.
    pub shortfall: Option<String>,
}

impl Activity {
    pub fn of(&self, function: Address) -> &[Deed] {
        let rest = &self.deeds[self.deeds.partition_point(|it| it.function < function)..];
        &rest[..rest.partition_point(|it| it.function == function)]
    }

    pub fn callees(&self, function: Address) -> impl Iterator<Item = Address> {
        let rest = &self.edges[self.edges.partition_point(|it| it.0 < function)..];
        rest.iter().take_while(move |it| it.0 == function).map(|it| it.1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Deed {
    pub function: Address,
    pub address: Address,
    pub kind: Kind,
    /// The callee's name, the string, the number in hex, or the instruction.
    pub subject: String,
    pub arguments: Vec<Argument>,
}

impl Deed {
    pub fn new((function, address): (Address, Address), kind: Kind, subject: impl Into<String>) -> Self {
        Self { function, address, kind, subject: subject.into(), arguments: Vec::new() }
    }

    /// What reports quote.
    pub fn text(&self) -> Cow<'_, str> {
        if self.kind != Kind::Call {
            return self.subject.as_str().into();
        }
        let arguments = Vec::from_iter(self.arguments.iter().map(Argument::to_string));
        format!("{}({})", self.subject, arguments.join(", ")).into()
    }

    /// The string, or the texts among the arguments.
    pub fn strings(&self) -> impl Iterator<Item = &str> {
        let own = (self.kind == Kind::String || self.kind.is_hidden()).then_some(self.subject.as_str());
        own.into_iter().chain(self.arguments.iter().filter_map(|it| it.text.as_deref()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Of an import, a library function or the kernel.
    Call,
    /// One that the file has as it is.
    String,
    /// Put together on the stack, piece by piece.
    StackString,
    /// Computed by a loop or a function of the program's own.
    DecodedString,
    /// Made at run time, with no sign that it was hidden: joined, formatted, or printable by chance.
    BuiltString,
    Constant,
    Instruction,
    /// It runs code that it has written, or makes an executable file in memory.
    Unpacking,
    /// The first of those in a table that it reads, in hex.
    Bytes,
    /// The name of a GUID that it uses.
    Com,
    /// A match of one of capa's rules.
    Capability,
}

impl Kind {
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::StackString | Self::DecodedString | Self::BuiltString)
    }
}

/// What is known of one. It may be nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Argument {
    pub number: Option<u64>,
    /// What it points to: a string, a socket's address, or a program's arguments.
    pub text: Option<String>,
    /// What the number means, such as `O_WRONLY|O_CREAT` or `socket`.
    pub label: Option<String>,
    /// For a handle: the function that has opened it, a space, and what that has opened.
    pub source: Option<String>,
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.text, &self.label, self.number) {
            (Some(text), ..) => f.write_str(&quoted(&shorten(text, MAX_ARGUMENT_SHOWN))),
            (_, Some(label), _) => f.write_str(label),
            (.., Some(number @ ..10)) => write!(f, "{number}"),
            (.., Some(number)) => write!(f, "{number:#x}"),
            _ => f.write_str("?"),
        }
    }
}

/// Functions that nearly every program calls, and whose arguments say nothing about it.
pub fn is_routine(name: &str) -> bool {
    const STARTS: &str = "mem wmem Py _Py _Z ?? __cxa_ _Unwind_ __stack_chk __ctype __errno __assert __aeabi pthread_mutex \
        pthread_cond g_ Heap Tls Fls Interlocked operator_ std::basic_string std::__ __gmon _ITM __tls";
    const NAMES: &str = "malloc calloc realloc free strlen wcslen strdup strchr strrchr strerror abort exit _exit fflush \
        gettext dgettext dcgettext fputc putc putchar close fclose CloseHandle GetLastError SetLastError \
        EnterCriticalSection LeaveCriticalSection _errno __acrt_iob_func __iob_func __memcpy_chk __memset_chk";
    STARTS.split(' ').any(|start| name.starts_with(start)) && !name.starts_with("memfd")
        || NAMES.split(' ').any(|it| it == name)
}

/// Functions that show their text to whoever runs the program. Those that take a stream may write to a file instead.
pub fn prints(name: &str) -> Option<Printing> {
    const SHOWING: &str = "puts printf wprintf vprintf putws perror warn warnx err errx error syslog gettext dcgettext dgettext \
        MessageBoxA MessageBoxW WriteConsoleA WriteConsoleW OutputDebugStringA OutputDebugStringW mingw_printf";
    const STARTS: [&str; 6] = [
        "fmt.Print",
        "log.",
        "System.Console.Write",
        "java.io.PrintStream.print",
        "android.util.Log.",
        "std::operator<<",
    ];
    const WRITING: &str = "fputs fputws fprintf fwprintf vfprintf fwrite fputs_unlocked mingw_fprintf fmt.Fprintf fmt.Fprintln fmt.Fprint";
    let name = name.trim_start_matches('_').trim_end_matches("_chk");
    let is_in = |names: &str| names.split(' ').any(|it| it == name);
    let shows = is_in(SHOWING) || STARTS.iter().any(|it| name.starts_with(it));
    shows.then_some(Printing::Shows).or(is_in(WRITING).then_some(Printing::ToStream))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Printing {
    Shows,
    ToStream,
}

/// What a program has made by the time that it runs code of its own writing, or ends.
#[derive(Debug, Default)]
pub struct Unpacking {
    /// Where that code starts, and the image or the allocation that holds it.
    pub code: Option<(Address, Bytes)>,
    /// Slots of the image that it has filled, each with a library and a function. Sorted.
    pub imports: Vec<(Address, String, String)>,
    /// Memory that it has written and that starts like an executable file.
    pub files: Vec<Vec<u8>>,
    /// Why the run ended.
    pub ending: String,
}
