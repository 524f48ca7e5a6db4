//! The files and the text that a script holds in Base64 or hex.

use std::io::Read;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use program::Result;
use regex::Regex;

use super::{Container, head};
use crate::format;

const MAX_LAYERS: usize = 256;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Bytes one by one, or else digits of either kind in full lines and a last one.
static ENCODED: LazyLock<Regex> = LazyLock::new(|| {
    let listed = r"(?:(?:\\x|0x|%)[0-9a-fA-F]{2}[,\t\r\n ]*){12,}";
    let wrapped = r"(?:(?:[A-Za-z0-9+/]{4}){15,}\r?\n[\t ]*)+[A-Za-z0-9+/]*";
    Regex::new(&format!("({listed})|{wrapped}|[A-Za-z0-9+/]{{24,}}")).expect("the pattern is valid")
});

fn is_readable(text: &str) -> bool {
    text.chars().all(|it| it.is_whitespace() || !(it.is_control() || it == char::REPLACEMENT_CHARACTER))
}

/// The bytes, if they are text or a file that is worth a look. PowerShell's text is in UTF-16.
fn meaningful(bytes: Vec<u8>) -> Option<Vec<u8>> {
    let is_wide = 10 * bytes.iter().skip(1).step_by(2).filter(|it| **it == 0).count() >= 4 * bytes.len();
    match format(&bytes) {
        "unknown" if is_wide => Some(encoding_rs::UTF_16LE.decode(&bytes).0)
            .filter(|it| is_readable(it))
            .map(|it| it.as_bytes().into()),
        "text" => is_readable(&String::from_utf8_lossy(&bytes)).then_some(bytes),
        "unknown" | "image" | "media" => None,
        _ => Some(bytes),
    }
}

/// What a bare stream of deflate holds, if that is text or a program.
fn inflated(bytes: &[u8], limit: u64) -> Option<Vec<u8>> {
    let open = || flate2::bufread::DeflateDecoder::new(bytes);
    let (start, mut whole) = (head(open()), Vec::new());
    (start.len() >= 24 && format(&start) != "unknown").then_some(())?;
    open().take(limit.saturating_add(1)).read_to_end(&mut whole).ok()?;
    if whole.len() as u64 > limit { Some(whole) } else { meaningful(whole) }
}

pub fn list<'a>(file: &'a [u8], all: &mut Container<'a>) -> Result<()> {
    let (text, mut line, mut counted) = (encoding_rs::UTF_8.decode(file).0, 1, 0);
    for found in ENCODED.captures_iter(&text) {
        let whole = found.get_match();
        let digits = match found.get(1) {
            Some(list) => list.as_str().replace("0x", "").replace(|it: char| !it.is_ascii_hexdigit(), ""),
            None => String::from_iter(whole.as_str().split_whitespace()),
        };
        // What follows the last full line may be the script's next word.
        let full = whole.as_str().rsplit_once('\n').map(|it| String::from_iter(it.0.split_whitespace()));
        let base64 = |digits: &String| {
            let bytes = BASE64.decode(digits).ok()?;
            inflated(&bytes, all.room).or_else(|| meaningful(bytes))
        };
        let decoded = (hex::decode(&digits).ok().and_then(meaningful).map(|it| ("hex", it)))
            .or_else(|| Some(("Base64", [digits].iter().chain(&full).find_map(base64)?)));
        let Some((encoding, bytes)) = decoded else { continue };
        if all.members.len() >= MAX_LAYERS {
            return Err(crate::unsupported(format!("only its first {MAX_LAYERS} encoded parts are listed")));
        }
        line += text[counted..whole.start()].matches('\n').count();
        counted = whole.start();
        all.add(format!("{encoding} in line {line}"), bytes)?;
    }
    Ok(())
}
