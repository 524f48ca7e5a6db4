//! How arguments and the contents of memory are written.

use program::calling::Scalar;
use program::emulation::{StandIn, Value};
use program::text::{parse_hex, parse_signed, shorten};
use program::{Endian, Error, Platform, Result};

use crate::View;

const FORMS: &str =
    "write 42, 0x2a, a name, i32:-1, i64:5, f32:1.5, f64:1.5, str:text, wstr:text, hex:00ff or buf:64";

/// A number, or the address of a target. A Thumb function's has its lowest bit set, as a pointer to it would.
pub fn number(view: &View, text: &str) -> Result<u64> {
    let address =
        |at: program::Address| at.0 | u64::from(view.facts().function(at).is_some_and(|it| it.thumb));
    parse_signed(text.trim()).map_or_else(|| view.resolve(text).map(address), Ok)
}

pub fn scalar(text: &str) -> Option<Scalar> {
    let (kind, bits) = text.split_at_checked(1)?;
    let size = bits.parse::<u8>().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? / 8;
    Some(Scalar { size, is_float: kind == "f" })
        .filter(|_| kind == "i" || kind == "u" || (kind == "f" && size >= 4))
}

pub fn value(view: &View, text: &str) -> Result<Value> {
    let (image, wrong) =
        (view.image(), |why: &str| Error::invalid(format!("`{}` {why}", shorten(text, 60))).hint(FORMS));
    let (kind, rest) = text.split_once(':').unwrap_or_default();
    Ok(match (kind, scalar(kind)) {
        ("str", _) => Value::Bytes([rest.as_bytes(), &[0]].concat()),
        ("wstr", _) if image.platform == Platform::Windows => {
            Value::Bytes(rest.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect())
        }
        ("wstr", _) => {
            let bytes = if image.arch.endian() == Endian::Big { u32::to_be_bytes } else { u32::to_le_bytes };
            Value::Bytes(rest.chars().map(u32::from).chain([0]).flat_map(bytes).collect())
        }
        ("hex", _) => Value::Bytes(parse_hex(rest).ok_or_else(|| wrong("is not whole bytes of hex"))?),
        ("buf", _) => Value::Zeros(
            parse_signed(rest).and_then(|it| it.try_into().ok()).ok_or_else(|| wrong("has no size"))?,
        ),
        (_, Some(Scalar { size, is_float: true })) => {
            Value::Float(rest.trim().parse().map_err(|_| wrong("is not a number"))?, size)
        }
        (_, Some(Scalar { size, .. })) => Value::Integer(number(view, rest)?, Some(size)),
        _ => Value::Integer(
            number(view, text).map_err(|error| wrong(&format!("is no value: {}", error.message)))?,
            None,
        ),
    })
}

/// Puts an item of `each` where an argument has `{}`, its words where it has `{0}` and so on, and its length
/// where it has `{length}`.
pub fn fill(template: &str, item: &str) -> String {
    let Some((before, (key, after))) =
        template.split_once('{').and_then(|it| Some((it.0, it.1.split_once('}')?)))
    else {
        return template.into();
    };
    let own = match key {
        "" => item.into(),
        "length" => item.len().to_string(),
        _ => key
            .parse()
            .ok()
            .and_then(|index| item.split_whitespace().nth(index))
            .map_or_else(|| format!("{{{key}}}"), String::from),
    };
    format!("{before}{own}{}", fill(after, item))
}

/// Reads `NAME=VALUE`.
pub fn pair(text: &str) -> Result<(&str, &str)> {
    let (name, value) = text
        .rsplit_once('=')
        .ok_or_else(|| Error::invalid(format!("`{}` is not NAME=VALUE", shorten(text, 60))))?;
    Ok((name.trim(), value.trim()))
}

/// Reads `NAME=RESULT` or `NAME=RESULT/BYTES`. A name that the program lacks may be one that it looks up as it runs.
pub fn stand_in(view: &View, text: &str) -> Result<StandIn> {
    let (name, rest) = pair(text)?;
    let (result, pops) = rest.split_once('/').map_or((rest, None), |(result, pops)| (result, Some(pops)));
    let pops = pops
        .map(|it| {
            parse_signed(it)
                .and_then(|it| it.try_into().ok())
                .ok_or_else(|| Error::invalid(format!("`{it}` is not a number of bytes")))
        })
        .transpose()?;
    let real = view.resolve(name).ok().and_then(|at| view.through_thunks(at).last());
    let import = real.and_then(|at| view.image().import_at(at));
    Ok(StandIn {
        name: import.map_or(name, |it| &it.name).into(),
        address: real.filter(|_| import.is_none()),
        result: number(view, result)?,
        pops,
    })
}
