//! Colours C, listings and JSON alike: strings, numbers, comments and keywords.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use regex::{Captures, Regex};

const TOKENS: &[(&str, Style)] = &[
    (r#""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\[^'\n]{1,4}|\\')'"#, AnsiColor::Green.on_default()),
    (r"(?m:^ *// .*)", Style::new().dimmed()),
    (r"(?m:^[A-Z][a-z]+(?: [a-z]+)?$)", Style::new().bold()),
    (r"(?-u:\b)0x[0-9a-f]+(?-u:\b)", AnsiColor::Cyan.on_default()),
    (
        r"(?m:^ +(?:\} )?(?:else )?(?:if|else|for|while|do|switch|case|default|break|continue|goto|return)(?-u:\b))",
        AnsiColor::Magenta.on_default(),
    ),
    (
        r"(?-u:\b)(?:u?int[0-9]+_t|size_t|wchar_t|void|bool|char|float|double)(?-u:\b)",
        AnsiColor::Blue.on_default(),
    ),
];

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let groups: Vec<_> = TOKENS.iter().map(|(pattern, _)| format!("({pattern})")).collect();
    Regex::new(&groups.join("|")).expect("the patterns are valid")
});

pub fn highlight(text: &str) -> String {
    let paint = |found: &Captures| {
        let style = TOKENS
            .iter()
            .zip(1..)
            .find(|(_, group)| found.get(*group).is_some())
            .map(|((_, style), _)| *style);
        let style = style.unwrap_or_default();
        format!("{style}{}{style:#}", &found[0])
    };
    PATTERN.replace_all(text, paint).into_owned()
}
