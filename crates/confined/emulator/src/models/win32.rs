//! Memory, modules and text of Win32.

use super::{Call, PROCESS_HEAP, Table};
use crate::Flow;
use crate::memory::pages_of;
use crate::process::windows::file_name;

const READ_WRITE: u64 = 4;
const EXECUTE_READ: u64 = 0x20;
/// The protections that allow writing.
const WRITABLE: u64 = 0xcc;

pub const MODELS: Table = &[
    ("VirtualAlloc", |call| call.words().and_then(|[at, size]| reserve(call, at, size))),
    ("VirtualAllocEx", |call| call.words().and_then(|[_, at, size]| reserve(call, at, size))),
    ("NtAllocateVirtualMemory ZwAllocateVirtualMemory", |call| {
        let ([_, place, _, size], word) = (call.words()?, call.machine.word());
        let (at, size) = (call.machine.number(place, word)?, call.machine.number(size, word)?);
        let address = reserve(call, at, size)?;
        call.machine.put_number(place, address, word).map(|()| 0)
    }),
    ("VirtualProtect", |call| {
        let [at, size, protection, old] = call.words()?;
        let was_writable = call.machine.memory.region(at).is_some_and(|it| it.is_writable);
        call.machine.put_number(old, if was_writable { READ_WRITE } else { EXECUTE_READ }, 4)?;
        Ok(call.machine.memory.protect(pages_of(at, size), protection & WRITABLE != 0).into())
    }),
    ("VirtualFree FlushInstructionCache FreeLibrary HeapDestroy GlobalUnlock CloseHandle", |_| Ok(1)),
    (
        "InitializeCriticalSection EnterCriticalSection LeaveCriticalSection DeleteCriticalSection Sleep IsDebuggerPresent",
        |_| Ok(0),
    ),
    ("GetProcessHeap HeapCreate", |_| Ok(PROCESS_HEAP)),
    ("GetCurrentProcess", |_| Ok(u64::MAX)),
    ("HeapAlloc RtlAllocateHeap", |call| call.words().and_then(|[_, _, size]| call.machine.allocate(size))),
    ("HeapReAlloc RtlReAllocateHeap", |call| {
        call.words().and_then(|[_, _, old, size]| call.resize(old, size))
    }),
    ("HeapFree RtlFreeHeap", |call| call.words().and_then(|[_, _, at]| call.free(at))),
    ("HeapSize", |call| call.words().and_then(|[_, _, at]| call.size_of_block(at))),
    ("LocalAlloc GlobalAlloc", |call| call.words().and_then(|[_, size]| call.machine.allocate(size))),
    ("LocalFree GlobalFree", |call| call.word().and_then(|at| call.free(at)).map(|_| 0)),
    ("GlobalLock EncodePointer DecodePointer", |call| call.word()),
    ("GetLastError", |call| Ok(call.machine.state.last_error)),
    ("SetLastError", |call| call.word().inspect(|code| call.machine.state.last_error = code & 0xffff_ffff)),
    ("LoadLibrary* LoadLibraryEx*", |call| {
        name(call).and_then(|name| call.machine.module(&file_name(&name)))
    }),
    ("GetModuleHandle*", |call| match call.word()? {
        0 => Ok(call.machine.subject.memory.image.base.0),
        at => call.text_at(at).map(|it| {
            call.machine.state.made.get(&format!("module {}", file_name(&string(it)))).copied().unwrap_or(0)
        }),
    }),
    ("GetProcAddress", |call| {
        let [module, at] = call.words()?;
        let name = if at < 0x1_0000 { format!("module_ordinal_{at}") } else { string(call.text_at(at)?) };
        if module == 0 { Ok(0) } else { call.machine.procedure(module, &name) }
    }),
    ("MultiByteToWideChar", |call| {
        let [_, _, from, count, to, room] = call.words()?;
        let text = String::from_utf8_lossy(&Vec::from_iter(
            counted(call, from, count, 1)?.into_iter().map(|it| it as u8),
        ))
        .into_owned();
        deliver(call, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)), (to, room), 2)
    }),
    ("WideCharToMultiByte", |call| {
        let [_, _, from, count, to, room] = call.words()?;
        let text = String::from_utf16_lossy(&Vec::from_iter(
            counted(call, from, count, 2)?.into_iter().map(|it| it as u16),
        ));
        deliver(call, text.into_bytes(), (to, room), 1)
    }),
];

fn string(text: Vec<u32>) -> String {
    text.into_iter().filter_map(char::from_u32).collect()
}

fn name(call: &mut Call) -> Flow<String> {
    call.text().map(string)
}

/// All of it is writable, whatever was asked.
fn reserve(call: &mut Call, at: u64, size: u64) -> Flow<u64> {
    if at == 0 {
        return call.machine.reserve("mapped", size);
    }
    let span = pages_of(at, size);
    call.machine.map_missing(span, "mapped");
    Ok(span.start.0)
}

/// A count of -1 means up to and including the zero. Every code page is taken for UTF-8.
fn counted(call: &mut Call, from: u64, count: u64, width: u64) -> Flow<Vec<u32>> {
    match u64::try_from(count as i32) {
        Ok(count) => (0..call.machine.memory.check_size(count)? as u64)
            .map(|index| call.machine.number(from.wrapping_add(index * width), width).map(|it| it as u32))
            .collect(),
        Err(_) => Ok([call.machine.text(from, width, u64::MAX)?, vec![0]].concat()),
    }
}

fn deliver(call: &mut Call, bytes: Vec<u8>, (to, room): (u64, u64), width: u64) -> Flow<u64> {
    let count = bytes.len() as u64 / width;
    call.machine.steps += count as i64;
    match room & 0xffff_ffff {
        0 => Ok(count),
        room if room < count => Ok(0),
        _ => call.machine.memory.write(to, &bytes).map(|()| count),
    }
}
