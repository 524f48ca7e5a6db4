//! Strings and characters, narrow and wide, in the C locale.

use program::Platform;
use program::calling::Scalar;

use super::{Call, Table};
use crate::Flow;
use crate::machine::Machine;

pub const MODELS: Table = &[
    ("strlen +wcslen lstrlen*", |call| Ok(call.text()?.len() as u64)),
    ("strnlen +wcsnlen", |call| {
        call.words().and_then(|[at, most]| Ok(call.machine.text(at, call.width, most)?.len() as u64))
    }),
    ("strcpy +wcscpy lstrcpy*", |call| {
        call.words().and_then(|[to, from]| append(call, to, from, u64::MAX).map(|_| to))
    }),
    ("stpcpy", |call| call.words().and_then(|[to, from]| append(call, to, from, u64::MAX))),
    ("lstrcpyn*", |call| {
        call.words().and_then(|[to, from, most]| {
            append(call, to, from, (most as u32).saturating_sub(1).into()).map(|_| to)
        })
    }),
    ("strcat +wcscat lstrcat*", |call| call.words().and_then(|[to, from]| join(call, to, from, u64::MAX))),
    ("strncat +wcsncat", |call| call.words().and_then(|[to, from, most]| join(call, to, from, most))),
    ("strncpy +wcsncpy", |call| {
        let [to, from, count] = call.words()?;
        let size = call.machine.text(from, call.width, count)?.len() as u64 * call.width;
        call.copy(to, from, size)?;
        call.fill(to + size, 0, count.saturating_mul(call.width) - size).map(|_| to)
    }),
    ("strdup _strdup __strdup +wcsdup +_wcsdup", |call| {
        call.word().and_then(|from| duplicate(call, from, u64::MAX))
    }),
    ("strndup", |call| call.words().and_then(|[from, most]| duplicate(call, from, most))),
    ("strcmp strcoll +wcscmp", |call| call.words().and_then(|[a, b]| compare(call, a, b, u64::MAX, false))),
    ("strncmp +wcsncmp", |call| call.words().and_then(|[a, b, most]| compare(call, a, b, most, false))),
    ("strcasecmp _stricmp _strcmpi +_wcsicmp +wcscasecmp lstrcmpi*", |call| {
        call.words().and_then(|[a, b]| compare(call, a, b, u64::MAX, true))
    }),
    ("strncasecmp _strnicmp +_wcsnicmp", |call| {
        call.words().and_then(|[a, b, most]| compare(call, a, b, most, true))
    }),
    ("lstrcmp*", |call| {
        call.words().and_then(|[a, b]| Ok((compare(call, a, b, u64::MAX, false)? as i64).signum() as u64))
    }),
    ("memcmp bcmp", |call| {
        let [a, b, size] = call.words()?;
        let (a, b) = (call.machine.memory.bytes(a, size)?, call.machine.memory.bytes(b, size)?);
        call.machine.steps += size as i64 / 32;
        Ok(a.iter().zip(&b).find(|(a, b)| a != b).map_or(0, |(a, b)| u64::from(*a).wrapping_sub((*b).into())))
    }),
    ("memchr", |call| {
        let [start, byte, size] = call.words()?;
        // A sweep reads zeros where nothing is mapped, so no fault would end the search.
        let is_endless =
            |machine: &Machine, at| machine.memory.is_lenient && machine.memory.region(at).is_none();
        for at in start..start.saturating_add(size) {
            call.machine.steps += i64::from(at % 8 == 0);
            if is_endless(call.machine, at) || call.machine.steps > call.machine.max_steps {
                break;
            }
            if call.machine.number(at, 1)? == byte & 0xff {
                return Ok(at);
            }
        }
        Ok(0)
    }),
    ("strchr +wcschr strrchr +wcsrchr", |call| {
        let [start, wanted] = call.words()?;
        let (text, wanted) = (
            [call.text_at(start)?, vec![0]].concat(),
            (wanted & crate::slots::mask(call.width as u32)) as u32,
        );
        let index = if call.name.ends_with("srchr") || call.name == "strrchr" {
            text.iter().rposition(|it| *it == wanted)
        } else {
            text.iter().position(|it| *it == wanted)
        };
        Ok(index.map_or(0, |index| start + index as u64 * call.width))
    }),
    ("strstr +wcsstr StrStr*", |call| {
        let start = call.word()?;
        let (text, part) = (call.text_at(start)?, call.text()?);
        call.machine.steps += (text.len() * part.len() / 64) as i64;
        let index =
            if part.is_empty() { Some(0) } else { text.windows(part.len()).position(|it| it == part) };
        Ok(index.map_or(0, |index| start + index as u64 * call.width))
    }),
    ("strspn strcspn strpbrk", |call| {
        let start = call.word()?;
        let (text, set): (_, std::collections::BTreeSet<_>) =
            (call.text_at(start)?, call.text()?.into_iter().collect());
        let count = text.iter().take_while(|it| set.contains(it) == (call.name == "strspn")).count();
        Ok(if call.name != "strpbrk" {
            count as u64
        } else if count < text.len() {
            start + count as u64
        } else {
            0
        })
    }),
    ("tolower towlower", |call| Ok(lower(call.word()? as u32) as i32 as u64)),
    ("toupper towupper", |call| Ok(upper(call.word()? as u32) as i32 as u64)),
    (
        "isupper islower isalpha isdigit isxdigit isspace isprint isgraph isblank iscntrl ispunct isalnum",
        |call| {
            let bit = CLASSES.iter().position(|it| it.0 == &call.name[2..]).unwrap_or(0);
            Ok((classes(call.word()? as u32) >> bit & 1).into())
        },
    ),
    // glibc's table has its bits in the order of the network, whatever the processor's is.
    ("__ctype_b_loc", |call| {
        table(call, 2, |machine, c| {
            if machine.slots.is_big { classes(c) } else { classes(c).swap_bytes() }.into()
        })
    }),
    ("__ctype_tolower_loc", |call| table(call, 4, |_, c| lower(c))),
    ("__ctype_toupper_loc", |call| table(call, 4, |_, c| upper(c))),
    ("atoi atol +_wtoi", |call| call.word().and_then(|at| parse(call, at, 0, 10))),
    ("strtol strtoul strtoll strtoull _strtoi64 _strtoui64 +wcstol +wcstoul", |call| {
        call.words().and_then(|[at, end, base]| parse(call, at, end, base as u32))
    }),
];

type Class = (&'static str, fn(&u8) -> bool);

const CLASSES: [Class; 12] = [
    ("upper", u8::is_ascii_uppercase),
    ("lower", u8::is_ascii_lowercase),
    ("alpha", u8::is_ascii_alphabetic),
    ("digit", u8::is_ascii_digit),
    ("xdigit", u8::is_ascii_hexdigit),
    ("space", |c| c.is_ascii_whitespace() || *c == 11),
    ("print", |c| (32..127).contains(c)),
    ("graph", u8::is_ascii_graphic),
    ("blank", |c| b" \t".contains(c)),
    ("cntrl", u8::is_ascii_control),
    ("punct", u8::is_ascii_punctuation),
    ("alnum", u8::is_ascii_alphanumeric),
];

fn classes(c: u32) -> u16 {
    CLASSES
        .iter()
        .zip(0..)
        .filter(|(class, _)| u8::try_from(c).is_ok_and(|c| class.1(&c)))
        .map(|(_, bit)| 1 << bit)
        .sum()
}

fn lower(c: u32) -> u32 {
    u8::try_from(c).map_or(c, |c| c.to_ascii_lowercase().into())
}

fn upper(c: u32) -> u32 {
    u8::try_from(c).map_or(c, |c| c.to_ascii_uppercase().into())
}

/// The address of a pointer into a table that has an entry for each character from -128 to 255.
fn table(call: &mut Call, size: u64, entry: fn(&Machine, u32) -> u32) -> Flow<u64> {
    call.made(call.name, |machine| {
        let pointer = machine.allocate(8 + 384 * size)?;
        let bytes = Vec::from_iter((-128..256).flat_map(|c: i32| {
            machine.encode(entry(machine, if c < -1 { c + 256 } else { c } as u32).into(), size as usize)
        }));
        machine.memory.write(pointer + 8, &bytes)?;
        machine.put_words(pointer, &[pointer + 8 + 128 * size]).map(|()| pointer)
    })
}

/// Returns where the zero went.
fn append(call: &mut Call, to: u64, from: u64, most: u64) -> Flow<u64> {
    let text = call.machine.text(from, call.width, most)?;
    call.machine.put_text(to, &text, call.width).map(|()| to + text.len() as u64 * call.width)
}

fn join(call: &mut Call, to: u64, from: u64, most: u64) -> Flow<u64> {
    let end = to + call.text_at(to)?.len() as u64 * call.width;
    append(call, end, from, most).map(|_| to)
}

fn duplicate(call: &mut Call, from: u64, most: u64) -> Flow<u64> {
    let count = call.machine.text(from, call.width, most)?.len() as u64;
    let to = call.machine.allocate((count + 1) * call.width)?;
    append(call, to, from, most).map(|_| to)
}

fn compare(call: &mut Call, a: u64, b: u64, most: u64, ignores_case: bool) -> Flow<u64> {
    for offset in (0..most).map(|index| index * call.width) {
        let mut at = |start: u64| {
            call.machine
                .number(start.wrapping_add(offset), call.width)
                .map(|c| if ignores_case { lower(c as u32).into() } else { c })
        };
        let (a, b) = (at(a)?, at(b)?);
        call.machine.steps += i64::from(offset % 8 == 0);
        if a != b || a == 0 {
            return Ok(a.wrapping_sub(b));
        }
    }
    Ok(0)
}

fn parse(call: &mut Call, start: u64, end: u64, base: u32) -> Flow<u64> {
    let text: String =
        call.text_at(start)?.into_iter().map(|c| if c < 128 { c as u8 as char } else { '?' }).collect();
    let signed = text.trim_start();
    let (is_negative, unsigned) =
        (signed.starts_with('-'), signed.strip_prefix(['-', '+']).unwrap_or(signed));
    let hex = unsigned
        .strip_prefix("0x")
        .or(unsigned.strip_prefix("0X"))
        .filter(|it| [0, 16].contains(&base) && it.starts_with(|c: char| c.is_ascii_hexdigit()));
    let base = if hex.is_some() {
        16
    } else if base != 0 {
        base.clamp(2, 36)
    } else if unsigned.starts_with('0') {
        8
    } else {
        10
    };
    let digits = Vec::from_iter(hex.unwrap_or(unsigned).chars().map_while(|c| c.to_digit(base)));
    let used = if digits.is_empty() { 0 } else { text.len() - hex.unwrap_or(unsigned).len() + digits.len() };
    (end != 0)
        .then(|| call.machine.put_number(end, start + used as u64 * call.width, call.machine.word()))
        .transpose()?;

    let is_windows = call.machine.subject.memory.image.platform == Platform::Windows;
    let size = if call.name.ends_with("ll") || call.name.ends_with("64") {
        8
    } else if is_windows {
        4
    } else {
        call.machine.convention.word
    };
    call.result = Scalar::integer(size.max(call.machine.convention.word));
    let (value, most) = (
        digits
            .iter()
            .fold(0_i128, |value, digit| (value * i128::from(base) + i128::from(*digit)).min(1 << 65)),
        i128::from(crate::slots::mask(size.into())),
    );
    let value = if is_negative { -value } else { value };
    Ok(match call.name.contains("tou") {
        true => (if value.abs() > most { most } else { value }) as u64,
        false => value.clamp(-most / 2 - 1, most / 2) as u64,
    })
}
