//! Puts a format's conversions back where the emulator has filled them with numbers of its own, such as a process's id or a
//! loop's count: `job0_17` is shown as `job%lu_%d`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use program::activity::{Deed, Kind};
use regex::Regex;

const MAX_FORMAT_BYTES: usize = 300;
const MAX_FORMATS: usize = 2000;
/// A format with fewer letters of its own would fit by chance, or may well spell an address.
const MIN_LETTERS: usize = 2;

static CONVERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%[-+#0-9.*]*(?:hh?|ll?|z|I64|I32|w)?[diuxXpsSc]").expect("the pattern is valid")
});

struct Format<'t> {
    /// The longest of its plain parts.
    mark: &'t str,
    pattern: String,
    /// Each has a group in the pattern.
    numbers: Vec<&'t str>,
    compiled: std::cell::OnceCell<Option<Regex>>,
}

impl<'t> Format<'t> {
    fn of(text: &'t str) -> Option<Self> {
        let (parts, mut numbers) = (Vec::from_iter(CONVERSION.split(text)), Vec::new());
        let mut pattern = format!("(?s){}", regex::escape(parts[0]));
        for (conversion, part) in CONVERSION.find_iter(text).map(|it| it.as_str()).zip(&parts[1..]) {
            let is_text = conversion.ends_with(['s', 'S', 'c']);
            numbers.extend((!is_text).then_some(conversion));
            // A number that the program has spelled itself, from what was assumed, is `%s` already.
            pattern += match conversion.ends_with(['d', 'i', 'u']) {
                _ if is_text => ".*?",
                true => " *(-?[0-9]*%s[0-9]*|-?[0-9]+)",
                false => " *((?:0x)?(?:%s|[0-9a-fA-F])+)",
            };
            pattern += &regex::escape(part);
        }
        let letters = parts.concat().chars().filter(|it| it.is_alphabetic()).count();
        let mark = parts.into_iter().max_by_key(|it| it.len())?;
        (!numbers.is_empty() && letters >= MIN_LETTERS).then(|| Self {
            mark,
            pattern,
            numbers,
            compiled: Default::default(),
        })
    }

    /// A port stays, since that is seldom anything but a constant.
    fn restore(&self, text: &str) -> Option<String> {
        text.contains(self.mark).then_some(())?;
        let found = self.compiled.get_or_init(|| Regex::new(&self.pattern).ok()).as_ref()?.captures(text)?;
        let mut restored = text.to_owned();
        for (index, conversion) in self.numbers.iter().enumerate().rev() {
            let number = found.get(index + 1)?;
            let is_port =
                text[..number.start()].ends_with(':') && text.contains("://") && number.as_str() != "0";
            let is_octet = text[number.end()..].starts_with('.') || text[..number.start()].ends_with('.');
            if !(is_port || is_octet && self.numbers.len() >= 4) {
                restored.replace_range(number.range(), conversion);
            }
        }
        Some(restored).filter(|it| it != text)
    }
}

pub fn restore(deeds: &mut [Deed]) {
    let is_literal = |it: &&Deed| matches!(it.kind, Kind::String | Kind::StackString | Kind::DecodedString);
    let literals = BTreeSet::from_iter(deeds.iter().filter(is_literal).map(|it| it.subject.clone()));
    let plain =
        BTreeSet::from_iter(deeds.iter().filter(|it| it.kind == Kind::String).map(|it| it.subject.clone()));
    let formats = literals
        .iter()
        .filter(|it| it.len() <= MAX_FORMAT_BYTES && it.contains('%'))
        .filter_map(|it| Format::of(it));
    let formats = Vec::from_iter(formats.take(MAX_FORMATS));
    let template = |text: &str| {
        let has_number = text.contains(|it: char| it.is_ascii_hexdigit());
        formats.iter().filter(|_| has_number).find_map(|it| it.restore(text))
    };
    let hidden = deeds.iter().filter(|it| matches!(it.kind, Kind::StackString | Kind::DecodedString));
    // What a program formats changes from one call to the next, and what it hides does not.
    let mut templates = Vec::from_iter(hidden.clone().filter_map(|it| template(&it.subject)));
    templates.sort_unstable();
    let repeats = |template: &String| {
        templates.partition_point(|it| it <= template) > templates.partition_point(|it| it < template) + 1
    };
    let is_secret = |text: &String| template(text).is_none_or(|it| !repeats(&it));
    let secrets = BTreeSet::from_iter(hidden.map(|it| it.subject.clone()).filter(is_secret));
    for deed in deeds {
        if deed.kind.is_hidden()
            && !secrets.contains(&deed.subject)
            && let Some(template) = template(&deed.subject)
        {
            (deed.subject, deed.kind) = (template, Kind::BuiltString);
        }
        let texts = deed.arguments.iter_mut().filter_map(|it| it.text.as_mut());
        for text in texts.filter(|it| !plain.contains(*it) && !secrets.contains(*it)) {
            *text = template(text).unwrap_or_else(|| std::mem::take(text));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_numbers_of_a_format_become_conversions_again() {
        let restored = |format: &str, text: &str| Format::of(format)?.restore(text);
        assert_eq!(restored("%sjob%lu_%d", r"%TEMP%\job0_17").unwrap(), r"%TEMP%\job%lu_%d");
        assert_eq!(restored("_MEI%08x", "/tmp/_MEIffffffffXXXXXX").unwrap(), "/tmp/_MEI%08xXXXXXX");
        assert_eq!(restored("http://%s:%d/a?id=%d", "http://h:81/a?id=0").unwrap(), "http://h:81/a?id=%d");
        assert_eq!(restored("http://%d.%d.%d.%d/", "http://203.0.113.7/"), None);
        assert_eq!(restored("%d.%d", "1.2"), None);
    }
}
