//! Memory, sorting, numbers and threads of the C library.

use program::Platform;
use program::calling::Scalar;

use super::{Call, Table};
use crate::memory::pages_of;
use crate::{Flow, unsupported};

pub const MODELS: Table = &[
    ("malloc _Znwm _Znam _Znwy _Znay _Znwj _Znaj ??2@YAPAXI@Z ??2@YAPEAX_K@Z CoTaskMemAlloc", |call| {
        call.word().and_then(|size| call.machine.allocate(size))
    }),
    ("calloc", |call| {
        call.words().and_then(|[count, size]| call.machine.allocate(count.saturating_mul(size)))
    }),
    ("realloc", |call| call.words().and_then(|[old, size]| call.resize(old, size))),
    ("reallocarray", |call| {
        call.words().and_then(|[old, count, size]| call.resize(old, count.saturating_mul(size)))
    }),
    ("free _ZdlPv _ZdaPv _ZdlPvm _ZdlPvy _ZdlPvj _ZdaPvm ??3@YAXPAX@Z ??3@YAXPEAX@Z CoTaskMemFree", |call| {
        call.word().and_then(|it| call.free(it))
    }),
    ("aligned_alloc memalign", |call| {
        call.words().and_then(|[_, size]| call.machine.reserve("mapped", size))
    }),
    ("posix_memalign", |call| {
        let [place, _, size] = call.words()?;
        let address = call.machine.reserve("mapped", size)?;
        call.machine.put_number(place, address, call.machine.word()).map(|()| 0)
    }),
    ("mmap mmap64", |call| match call.words()? {
        [_, size, _, _, file] if file as i32 == -1 => call.machine.reserve("mapped", size),
        _ => unsupported("only anonymous memory is modelled"),
    }),
    ("mprotect", |call| {
        call.words().map(|[at, size, rights]| {
            if call.machine.memory.protect(pages_of(at, size), rights & 2 != 0) { 0 } else { u64::MAX }
        })
    }),
    ("munmap pthread_mutex_lock pthread_mutex_unlock pthread_mutex_init pthread_mutex_destroy", |_| Ok(0)),
    (
        "memcpy memmove +wmemcpy +wmemmove __aeabi_memcpy __aeabi_memcpy4 __aeabi_memcpy8 __aeabi_memmove RtlMoveMemory RtlCopyMemory",
        |call| {
            call.words().and_then(|[to, from, count]| call.copy(to, from, count.saturating_mul(call.width)))
        },
    ),
    ("mempcpy", |call| call.words().and_then(|[to, from, size]| Ok(call.copy(to, from, size)? + size))),
    ("bcopy", |call| call.words().and_then(|[from, to, size]| call.copy(to, from, size))),
    ("memset", |call| call.words().and_then(|[to, byte, size]| call.fill(to, byte, size))),
    ("__aeabi_memset RtlFillMemory", |call| {
        call.words().and_then(|[to, size, byte]| call.fill(to, byte, size))
    }),
    ("bzero __bzero explicit_bzero __aeabi_memclr __aeabi_memclr4 __aeabi_memclr8 RtlZeroMemory", |call| {
        call.words().and_then(|[to, size]| call.fill(to, 0, size))
    }),
    ("qsort", sort),
    ("bsearch", search),
    ("abs", |call| Ok((call.word()? as i32).wrapping_abs() as u64)),
    ("htonl ntohl", |call| {
        call.word().map(|it| if call.machine.slots.is_big { it } else { (it as i32).swap_bytes() as u64 })
    }),
    ("htons ntohs", |call| {
        call.word()
            .map(|it| if call.machine.slots.is_big { it as u16 } else { (it as u16).swap_bytes() }.into())
    }),
    (
        "sqrt sqrtf floor floorf ceil ceilf trunc truncf round roundf rint rintf fabs fabsf fmod fmodf fmin fminf fmax fmaxf",
        mathematics,
    ),
    (
        "sin sinf cos cosf tan tanf atan atanf atan2 atan2f exp expf log logf log2 log2f log10 log10f pow powf",
        mathematics,
    ),
    ("__errno_location __errno _errno __error", |call| call.made("errno", |machine| machine.allocate(8))),
    ("localeconv", |call| {
        call.made("locale", |machine| {
            let (point, table) = (machine.allocate(2)?, machine.allocate(0x100)?);
            machine.memory.write(point, b".")?;
            machine.put_words(table, &[point, point + 1, point + 1, point + 1, point + 1]).map(|()| table)
        })
    }),
    ("__cxa_guard_acquire", |call| {
        call.word().and_then(|guard| Ok((call.machine.number(guard, 4)? == 0).into()))
    }),
    ("__cxa_guard_release", |call| call.word().and_then(|guard| call.fill(guard, 1, 4))),
    ("__tls_get_addr", |call| call.word().and_then(|pair| thread_variable(call, pair))),
    ("___tls_get_addr", |call| {
        let pair = call.machine.register("eax");
        thread_variable(call, pair)
    }),
    ("__tls_descriptor", |call| {
        let word = Scalar::integer(call.machine.convention.word);
        let descriptor = call.machine.fetch(&call.machine.convention.result(word), word)?;
        call.machine.number(descriptor + call.machine.word(), call.machine.word())
    }),
    ("_tlv_bootstrap", |call| {
        let (descriptor, image) = (call.word()?, call.machine.subject.memory.image);
        let starts = image
            .sections
            .iter()
            .filter(|it| it.name.contains("__thread_data") || it.name.contains("__thread_bss"))
            .map(|it| it.span.start.0);
        let start = starts
            .min()
            .filter(|_| image.platform == Platform::Apple)
            .map_or_else(|| unsupported("there is no thread-local data"), Ok)?;
        Ok(start.wrapping_add(call.machine.number(descriptor.wrapping_add(16), 8)?))
    }),
];

fn thread_variable(call: &mut Call, pair: u64) -> Flow<u64> {
    let word = call.machine.word();
    match call.machine.number(pair, word)? {
        0 => unsupported("the variable belongs to another module"),
        block => Ok(block.wrapping_add(call.machine.number(pair.wrapping_add(word), word)?)),
    }
}

/// A merge sort, so that equal items keep their order, as with glibc. The callback sees them where they were.
fn sort(call: &mut Call) -> Flow<u64> {
    let [base, count, size, compare] = call.words()?;
    let bytes = call.machine.memory.bytes(base, count.saturating_mul(size))?;
    let (mut order, mut run) = (Vec::from_iter(0..if size == 0 { 0 } else { count }), 1);
    while run < order.len() {
        let mut merged = Vec::with_capacity(order.len());
        for pair in order.chunks(2 * run) {
            let (mut left, mut right) = pair.split_at(run.min(pair.len()));
            while let (Some(a), Some(b)) = (left.first(), right.first()) {
                let side =
                    if call.machine.call_guest(compare, &[base + a * size, base + b * size])? as i32 <= 0 {
                        &mut left
                    } else {
                        &mut right
                    };
                merged.extend(side.split_off_first());
            }
            merged.extend([left, right].concat());
        }
        (order, run) = (merged, 2 * run);
    }
    let sorted = Vec::from_iter(
        order.into_iter().flat_map(|index| &bytes[(index * size) as usize..][..size as usize]).copied(),
    );
    call.machine.memory.write(base, &sorted).map(|()| 0)
}

fn search(call: &mut Call) -> Flow<u64> {
    let ([key, base, mut high, size, compare], mut low) = (call.words()?, 0);
    while low < high {
        let middle = low.midpoint(high);
        let item = base.wrapping_add(middle.wrapping_mul(size));
        match call.machine.call_guest(compare, &[key, item])? as i32 {
            0 => return Ok(item),
            ..0 => high = middle,
            _ => low = middle + 1,
        }
    }
    Ok(0)
}

/// Those that cannot be exact may differ from the real library's in the last bit.
fn mathematics(call: &mut Call) -> Flow<u64> {
    let name = call.name.strip_suffix('f');
    call.result = Scalar { size: if name.is_some() { 4 } else { 8 }, is_float: true };
    let (x, name) = (f64::from_bits(call.next(call.result)?), name.unwrap_or(call.name));
    let y = if ["fmod", "fmin", "fmax", "atan2", "pow"].contains(&name) {
        f64::from_bits(call.next(call.result)?)
    } else {
        0.0
    };
    let result = match name {
        "sqrt" => x.sqrt(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "trunc" => x.trunc(),
        "round" => x.round(),
        "rint" => x.round_ties_even(),
        "fabs" => x.abs(),
        "fmod" => x % y,
        "fmin" => x.min(y),
        "fmax" => x.max(y),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "atan" => x.atan(),
        "atan2" => x.atan2(y),
        "exp" => x.exp(),
        "log" => x.ln(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        _ => x.powf(y),
    };
    Ok(result.to_bits())
}
