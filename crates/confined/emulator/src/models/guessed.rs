//! What a sweep makes of imports whose true answers depend on the machine. A path comes back as the name of a
//! variable, so that what is built from it reads as it would in a script.

use std::net::Ipv4Addr;

use program::Platform;

use super::{Call, Model, Table};
use crate::Flow;

/// Every socket has this descriptor, so that it is known wherever it is passed.
pub const SOCKET: u64 = 0x3c7;
/// A file's descriptor is one of so many from here.
pub const FIRST_FILE: u64 = 0x351;
pub const FILES: u64 = 0x40;

const MODELS: Table = &[
    ("socket accept accept4 WSASocket* WSAAccept", |_| Ok(SOCKET)),
    ("open open64 openat creat memfd_create mkstemp _open", |call| {
        Ok(FIRST_FILE + call.machine.state.sources.len() as u64 % FILES)
    }),
    ("fork vfork daemon", |_| Ok(0)),
    ("getenv secure_getenv +_wgetenv", |call| {
        let value = variable(call)?;
        let address = call.machine.allocate(4 * (value.len() as u64 + 1))?;
        give(call, address, &value).map(|_| address)
    }),
    ("GetEnvironmentVariable*", |call| {
        let (value, to) = (variable(call)?, call.word()?);
        give(call, to, &value)
    }),
    ("ExpandEnvironmentStrings*", |call| {
        let (text, to) = (string(call)?, call.word()?);
        give(call, to, &text)
    }),
    ("GetTempPath*", |call| call.words().and_then(|[_, to]| give(call, to, "%TEMP%\\"))),
    ("GetWindowsDirectory*", |call| call.word().and_then(|to| give(call, to, "%WINDIR%"))),
    ("GetSystemDirectory*", |call| call.word().and_then(|to| give(call, to, "%WINDIR%\\System32"))),
    ("GetModuleFileName*", |call| call.words().and_then(|[_, to]| give(call, to, "%SELF%"))),
    ("readlink", |call| call.words().and_then(|[_, to]| give(call, to, "$SELF"))),
    ("SHGetFolderPath*", |call| {
        call.words().and_then(|[_, which, _, _, to]| give(call, to, folder(which)).map(|_| 0))
    }),
    ("SHGetSpecialFolderPath*", |call| call.words().and_then(|[_, to, which]| give(call, to, folder(which)))),
    ("PathAppend*", |call| {
        let to = call.word()?;
        let (start, end) = (call.text_at(to)?, call.text()?);
        call.machine.put_text(to, &[start, vec![b'\\'.into()], end].concat(), call.width).map(|()| 1)
    }),
    ("inet_addr", |call| {
        let octets = address(call)?;
        Ok((if call.machine.slots.is_big { u32::from_be_bytes(octets) } else { u32::from_le_bytes(octets) })
            .into())
    }),
    ("inet_aton", put_address),
    ("inet_pton InetPton*", |call| call.word().and_then(|_| put_address(call))),
    ("dlsym", |call| {
        let name = call.word().and_then(|_| string(call))?;
        call.machine.procedure(0, &name)
    }),
    ("mmap mmap64 mmap2", |call| match call.words()? {
        [at, size, _, flags] if flags & 0x10 != 0 => {
            call.machine.map_missing(crate::memory::pages_of(at, size), "mapped");
            Ok(at)
        }
        [_, size, ..] => call.machine.reserve("mapped", size),
    }),
];

pub fn find(name: &str, platform: Platform) -> Option<(Model, u64)> {
    super::find_in(&[MODELS], name, platform).or_else(|| Some((super::std_string::find(name)?, 1)))
}

/// Whether its answer is the name of a variable, in place of a path.
pub fn gives_placeholder(name: &str) -> bool {
    let is_asking =
        name.starts_with("Get") || name.starts_with("SHGet") || name.contains("getenv") || name == "readlink";
    is_asking && find(name, Platform::Windows).is_some()
}

fn string(call: &mut Call) -> Flow<String> {
    call.text().map(|text| text.into_iter().filter_map(char::from_u32).collect())
}

fn variable(call: &mut Call) -> Flow<String> {
    let is_windows = call.machine.subject.memory.image.platform == Platform::Windows;
    string(call).map(|name| if is_windows { format!("%{name}%") } else { format!("${name}") })
}

fn give(call: &mut Call, to: u64, text: &str) -> Flow<u64> {
    let text = Vec::from_iter(text.chars().map(u32::from));
    call.machine.put_text(to, &text, call.width).map(|()| text.len() as u64)
}

fn folder(csidl: u64) -> &'static str {
    match csidl & 0xff {
        0x05 => "%USERPROFILE%\\Documents",
        0x07 => "%APPDATA%\\Microsoft\\Windows\\Start Menu\\Programs\\Startup",
        0x18 => "%PROGRAMDATA%\\Microsoft\\Windows\\Start Menu\\Programs\\Startup",
        0x1a => "%APPDATA%",
        0x1c => "%LOCALAPPDATA%",
        0x23 => "%PROGRAMDATA%",
        0x24 => "%WINDIR%",
        0x25 => "%WINDIR%\\System32",
        0x28 => "%USERPROFILE%",
        _ => "%FOLDER%",
    }
}

fn address(call: &mut Call) -> Flow<[u8; 4]> {
    string(call).map(|text| text.parse().unwrap_or(Ipv4Addr::BROADCAST).octets())
}

fn put_address(call: &mut Call) -> Flow<u64> {
    let (octets, to) = (address(call)?, call.word()?);
    call.machine.memory.write(to, &octets).map(|()| 1)
}
