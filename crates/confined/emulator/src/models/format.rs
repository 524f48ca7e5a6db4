//! `printf` and its kin. What is printed is kept for the report.

use program::calling::Scalar;
use program::{Arch, Platform};

use super::{Call, Table};
use crate::{Flow, unsupported};

const MAX_WIDTH: usize = 1 << 16;
const MAX_LISTED: usize = 32;

pub const MODELS: Table = &[
    ("printf", |call| print(call, 0)),
    ("fprintf __printf_chk", |call| print(call, 1)),
    ("__fprintf_chk", |call| print(call, 2)),
    ("sprintf wsprintf*", |call| call.words().and_then(|[to]| write(call, to, u64::MAX))),
    ("__sprintf_chk", |call| call.words().and_then(|[to, _, _]| write(call, to, u64::MAX))),
    ("snprintf _snprintf sprintf_s +_snwprintf +swprintf_s", |call| {
        call.words().and_then(|[to, size]| write(call, to, size))
    }),
    ("__snprintf_chk", |call| call.words().and_then(|[to, size, _, _]| write(call, to, size))),
    ("vsprintf wvsprintf*", |call| {
        call.words().and_then(|[to, pattern, list]| write_listed(call, (to, u64::MAX), pattern, list))
    }),
    ("vsnprintf _vsnprintf vsprintf_s +_vsnwprintf", |call| {
        call.words().and_then(|[to, size, pattern, list]| write_listed(call, (to, size), pattern, list))
    }),
    ("__vsnprintf_chk", |call| {
        call.words().and_then(|[to, size, _, _, pattern, list]| write_listed(call, (to, size), pattern, list))
    }),
    (
        "__stdio_common_vsprintf __stdio_common_vsprintf_s +__stdio_common_vswprintf +__stdio_common_vswprintf_s",
        |call| {
            call.next(Scalar::integer(8))?;
            call.words()
                .and_then(|[to, size, pattern, _, list]| write_listed(call, (to, size), pattern, list))
        },
    ),
    ("puts", |call| call.text().map(|text| call.print(&[text, vec![10]].concat()))),
    ("fputs fputs_unlocked OutputDebugString*", |call| call.text().map(|text| call.print(&text))),
    ("putchar fputc putc fputc_unlocked putc_unlocked", |call| {
        call.word().map(|c| call.print(&[c as u32]) * (c & 0xff))
    }),
    ("fwrite fwrite_unlocked", |call| {
        let [from, size, count] = call.words()?;
        let bytes = call.machine.memory.bytes(from, size.saturating_mul(count))?;
        call.machine.steps += bytes.len() as i64 / 32;
        call.print(&Vec::from_iter(bytes.into_iter().map(u32::from)));
        Ok(count)
    }),
    ("fflush", |_| Ok(0)),
    ("gettext", |call| call.word()),
    ("dgettext dcgettext", |call| call.words().map(|[_, text]| text)),
];

fn print(call: &mut Call, skipped: usize) -> Flow<u64> {
    (0..skipped).try_for_each(|_| call.word().map(drop))?;
    let pattern = call.word()?;
    format(call, pattern).map(|text| call.print(&text))
}

fn write(call: &mut Call, to: u64, size: u64) -> Flow<u64> {
    call.word().and_then(|pattern| put(call, (to, size), pattern))
}

/// Most conventions have the arguments in a row. Two have those that came in registers apart from the rest.
fn write_listed(call: &mut Call, buffer: (u64, u64), pattern: u64, list: u64) -> Flow<u64> {
    let (image, word) = (call.machine.subject.memory.image, call.machine.word());
    let mut field = |offset, size| call.machine.number(list.wrapping_add(offset), size);
    let (saved, rest) = match (image.arch, image.platform) {
        (Arch::X86_64, Platform::Unix | Platform::Apple) => {
            (field(16, 8)?.wrapping_add(field(0, 4)?)..field(16, 8)?.wrapping_add(48), field(8, 8)?)
        }
        (Arch::AArch64, Platform::Unix) => {
            (field(8, 8)?.wrapping_add_signed((field(24, 4)? as i32).into())..field(8, 8)?, field(0, 8)?)
        }
        (Arch::PowerPc, _) => return unsupported("PowerPC's `va_list` is not modelled"),
        _ => (0..0, list),
    };
    let places = saved.step_by(word as usize).chain((0..).map(|index| rest.wrapping_add(index * word)));
    call.listed = Some(places.take(MAX_LISTED).map_while(|at| call.machine.number(at, word).ok()).collect());
    put(call, buffer, pattern)
}

fn put(call: &mut Call, (to, size): (u64, u64), pattern: u64) -> Flow<u64> {
    let text = format(call, pattern)?;
    let kept = &text[..(text.len() as u64).min(size.saturating_sub(1)) as usize];
    (size > 0).then(|| call.machine.put_text(to, kept, call.width)).transpose()?;
    Ok(text.len() as u64)
}

fn format(call: &mut Call, pattern: u64) -> Flow<Vec<u32>> {
    let (pattern, mut text) = (call.text_at(pattern)?, Vec::new());
    let mut rest = pattern.into_iter().map(|c| char::from_u32(c).unwrap_or('?')).peekable();
    call.arguments.is_variadic = true;
    while let Some(c) = rest.next() {
        if c != '%' || rest.next_if_eq(&'%').is_some() {
            text.push(c.into());
            continue;
        }
        let mut flags = String::from_iter(std::iter::from_fn(|| rest.next_if(|c| "-+ #0".contains(*c))));
        let mut number = |rest: &mut std::iter::Peekable<_>| match rest.next_if_eq(&'*') {
            Some(_) => call.word().map(|it| i64::from(it as i32)),
            None => Ok(String::from_iter(std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)))
                .parse()
                .unwrap_or(0)),
        };
        let width = number(&mut rest)?;
        let precision = rest
            .next_if_eq(&'.')
            .map(|_| number(&mut rest))
            .transpose()?
            .and_then(|it| usize::try_from(it).ok())
            .map(|it| it.min(MAX_WIDTH));
        flags.extend((width < 0).then_some('-'));
        let length = String::from_iter(std::iter::from_fn(|| rest.next_if(|c| "hlzjtqI64".contains(*c))));
        let (prefix, body) = convert(call, rest.next().unwrap_or('?'), &flags, &length, precision)?;
        let padding =
            (width.unsigned_abs() as usize).min(MAX_WIDTH).saturating_sub(prefix.len() + body.len());
        let (prefix, filler) =
            (Vec::from_iter(prefix.chars().map(u32::from)), |c: char| vec![u32::from(c); padding]);
        text.extend(match flags.contains('-') {
            true => [prefix, body, filler(' ')].concat(),
            false if flags.contains('0') => [prefix, filler('0'), body].concat(),
            false => [filler(' '), prefix, body].concat(),
        });
        call.machine.memory.check_size(4 * text.len() as u64)?;
    }
    call.machine.steps += text.len() as i64;
    Ok(text)
}

/// Returns what goes before any zeros, and what after.
fn convert(
    call: &mut Call,
    conversion: char,
    flags: &str,
    length: &str,
    precision: Option<usize>,
) -> Flow<(String, Vec<u32>)> {
    let (word, is_windows) =
        (call.machine.convention.word, call.machine.subject.memory.image.platform == Platform::Windows);
    let size = match length {
        _ if conversion == 'p' => word,
        "hh" => 1,
        "h" => 2,
        "" => 4,
        "l" if is_windows => 4,
        "l" | "z" | "t" | "I" => word,
        _ => 8,
    };
    let sign = |is_negative| {
        if is_negative { "-" } else { ["+", " "].into_iter().find(|it| flags.contains(it)).unwrap_or("") }
    };
    let (prefix, body) = match conversion {
        's' | 'S' => {
            let (address, wide) = (call.word()?, if is_windows { 2 } else { 4 });
            let width = if length == "l" || (conversion == 'S' && call.width == 1) {
                wide
            } else if length == "h" || conversion == 'S' {
                1
            } else {
                call.width
            };
            let text = call.machine.text(address, width, precision.map_or(u64::MAX, |it| it as u64))?;
            return Ok((String::new(), call.machine.as_template(address, width, text)));
        }
        'c' => {
            return Ok((String::new(), vec![(call.word()? & crate::slots::mask(call.width as u32)) as u32]));
        }
        'f' | 'F' => {
            let value = f64::from_bits(call.next(Scalar::DOUBLE)?);
            (
                sign(value.is_sign_negative()),
                format!("{:.*}", precision.unwrap_or(6).min(1000), value.abs()).to_lowercase(),
            )
        }
        'd' | 'i' | 'u' | 'x' | 'X' | 'o' | 'p' => {
            let (value, above) = (
                call.next(Scalar::integer(size.max(word)))? & crate::slots::mask(size.into()),
                64 - 8 * size,
            );
            let (signed, is_marked) = ((value << above) as i64 >> above, flags.contains('#') && value != 0);
            let (prefix, digits) = match conversion {
                'd' | 'i' => (sign(signed < 0), signed.unsigned_abs().to_string()),
                'u' => ("", value.to_string()),
                'o' => (if is_marked { "0" } else { "" }, format!("{value:o}")),
                'p' if is_windows => ("", format!("{value:00$X}", 2 * usize::from(word))),
                'X' => (if is_marked { "0X" } else { "" }, format!("{value:X}")),
                _ => (if is_marked || conversion == 'p' { "0x" } else { "" }, format!("{value:x}")),
            };
            (prefix, "0".repeat(precision.unwrap_or(0).saturating_sub(digits.len())) + &digits)
        }
        _ => return unsupported(format!("the conversion `%{conversion}` is not modelled")),
    };
    Ok((prefix.into(), body.chars().map(u32::from).collect()))
}
