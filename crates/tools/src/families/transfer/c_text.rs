//! Turns the decompiler's notation into C that a compiler takes.

use std::sync::LazyLock;

use program::Variable;
use regex::{Captures, Regex};

macro_rules! pattern {
    ($name:ident, $text:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("it is valid"));
    };
}

pattern!(LITERAL, r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//.*"#);
pattern!(PART, r"\._(\d+)_(\d+)_");
pattern!(BYTES, r"\buint8_t (?:(\(\*+\)|\(\*+\w+\)|\w+) )?\[(\d+)\]");
pattern!(CALL, r"\b([A-Za-z_]\w*)\(");
pattern!(HELPER, r"^(CONCAT|SUB|ZEXT|SEXT|CARRY|SCARRY|SBORROW|results|u?int)(\d+)(?:_t)?$");

pub fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

/// Whether the standard headers that ours includes define the type.
pub fn is_standard(name: &str) -> bool {
    ["size_t", "ptrdiff_t", "intptr_t", "uintptr_t", "intmax_t", "uintmax_t", "wchar_t"].contains(&name)
        || name.starts_with("__") && name.contains("int")
}

/// The line with each literal and comment blanked out, byte for byte.
pub fn without_literals(line: &str) -> String {
    LITERAL.replace_all(line, |found: &Captures| "\"".repeat(found[0].len())).into_owned()
}

/// Changes what is outside literals and comments.
fn in_code(line: &str, change: impl Fn(&str) -> String) -> String {
    let (mut changed, mut done) = (String::new(), 0);
    for literal in LITERAL.find_iter(line) {
        changed.extend([&change(&line[done..literal.start()]), literal.as_str()]);
        done = literal.end();
    }
    changed + &change(&line[done..])
}

/// The type with each array of bytes that the decompiler uses as one value made an integer.
pub fn scalar(text: &str) -> String {
    let integer = |found: &Captures| {
        let rest = found.get(1).map_or("", |it| it.as_str()).replace(['(', ')'], "");
        format!("uint{}_t {rest}", found[2].parse::<u64>().unwrap_or(1).saturating_mul(8))
            .trim_end()
            .to_owned()
    };
    BYTES.replace_all(text, integer).into_owned()
}

pub fn compilable(lines: &[String], variables: &[Variable]) -> Vec<String> {
    let is_assigned = |name: &str| {
        lines.iter().any(|line| line.contains(&format!("{name} = ")) || line.contains(&format!(" = {name};")))
    };
    let arrays = variables.iter().filter(|it| it.type_name.starts_with("uint8_t [") && it.size <= 64);
    let values: Vec<_> = arrays
        .filter(|it| !it.id.0.starts_with("stack-") || is_assigned(&it.name))
        .map(|it| &it.name)
        .collect();
    let indexed = Regex::new(&format!(
        r"\b({})\[",
        Vec::from_iter(values.iter().map(|name| regex::escape(name))).join("|")
    ))
    .ok();
    let convert = |code: &str| {
        let is_buffer = |found: &Captures| {
            found.get(1).is_some_and(|name| {
                !name.as_str().starts_with('(') && !values.iter().any(|it| *it == name.as_str())
            })
        };
        let code =
            BYTES.replace_all(
                code,
                |found: &Captures| if is_buffer(found) { found[0].into() } else { scalar(&found[0]) },
            );
        let code = indexed
            .as_ref()
            .filter(|_| !values.is_empty())
            .map_or(code.clone(), |it| it.replace_all(&code, "((uint8_t *)&$1)["));
        code.replace("::", "__")
    };
    let mut lines: Vec<_> = lines.iter().map(|line| with_parts(in_code(line, convert))).collect();
    // C wants a statement after a label.
    for index in 1..lines.len() {
        if lines[index].trim() == "}" && lines[index - 1].ends_with(':') && !lines[index - 1].contains("//") {
            lines[index - 1].push(';');
        }
    }
    lines
}

/// Writes `x._4_2_` as `PART(x, 4, uint16_t)`.
fn with_parts(mut line: String) -> String {
    loop {
        let code = without_literals(&line);
        let Some(found) = PART.captures(&code) else { return line };
        let (span, mut depth) = (found.get_match().range(), 0);
        let ends = |(at, c): &(usize, char)| {
            depth += i32::from(matches!(c, ')' | ']')) - i32::from(matches!(c, '(' | '['));
            let is_arrow = code[*at..].starts_with("->") || (*c == '>' && code[..*at].ends_with('-'));
            // A cast in front is no part of it.
            let is_cast = *c == ')'
                && depth == 1
                && code[at + 1..]
                    .starts_with(|next: char| next.is_alphanumeric() || matches!(next, '_' | '('));
            is_cast
                || depth < 0
                || (depth == 0 && !c.is_alphanumeric() && !matches!(c, '_' | '.' | '(' | '[') && !is_arrow)
        };
        let start = code[..span.start].char_indices().rev().find(ends).map_or(0, |(at, c)| at + c.len_utf8());
        let bits = found[2].parse::<u64>().unwrap_or(1).saturating_mul(8);
        line = format!(
            "{}PART({}, {}, uint{bits}_t){}",
            &line[..start],
            &line[start..span.start],
            &found[1],
            &line[span.end..]
        );
    }
}

/// The names that a line without literals calls, with how many arguments.
pub fn calls(code: &str) -> impl Iterator<Item = (&str, usize)> {
    CALL.captures_iter(code).filter_map(move |found| {
        let (name, mut depth) = (found.get(1)?, 0);
        let inside = code[name.end() + 1..].chars().map_while(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            (depth >= 0).then_some(if depth == 0 { c } else { 'x' })
        });
        let inside: String = inside.collect();
        Some((
            name.as_str(),
            if matches!(inside.as_str(), "" | "void") { 0 } else { inside.matches(',').count() + 1 },
        ))
    })
}

/// A prototype or, if calls disagree with it on the number of arguments, a declaration that takes any.
pub fn callable_with(prototype: &str, name: &str, range: Option<(usize, usize)>) -> String {
    let declared = calls(prototype).find(|call| call.0 == name).map_or(0, |call| call.1);
    let is_variadic = prototype.ends_with("...)");
    let fits = |(fewest, most): (usize, usize)| {
        if is_variadic { fewest + 1 >= declared } else { (fewest, most) == (declared, declared) }
    };
    match prototype.split_once(&format!("{name}(")).filter(|_| !range.is_none_or(fits)) {
        Some((result, _)) => format!("{result}{name}()"),
        None => prototype.into(),
    }
}

/// The definition of one of the decompiler's operations, odd types or places on the stack, by its name.
pub fn helper(word: &str) -> Option<String> {
    if word
        .strip_prefix("caller_")
        .unwrap_or(word)
        .strip_prefix("frame_")
        .is_some_and(|it| u64::from_str_radix(it, 16).is_ok())
    {
        return Some(format!("extern uint8_t {word};"));
    }
    let found = HELPER.captures(word)?;
    let digits = &found[2];
    let number: u32 = digits.parse().ok()?;
    // In `SUB164`, the sizes are 16 and 4, and in `ZEXT816` they are 8 and 16.
    let split = if digits.len() == 3 && matches!(&found[1], "ZEXT" | "SEXT")
        || digits.len() == 3 && !digits.starts_with(['1', '2', '3'])
    {
        1
    } else {
        digits.len().div_ceil(2)
    };
    let (first, second) =
        (digits[..split].parse::<u32>().unwrap_or(8), digits[split..].parse::<u32>().unwrap_or(8));
    let unsigned = |bytes: u32| {
        if bytes > 8 { "uwide_t".into() } else { format!("uint{}_t", 8 * bytes.next_power_of_two()) }
    };
    let signed = |bytes: u32| unsigned(bytes)[1..].to_owned();
    let overflows = |operation: &str, ty: String| {
        format!(
            "#define {word}(a, b) ({{ {ty} r_; __builtin_{operation}_overflow(({ty})(a), ({ty})(b), &r_); }})"
        )
    };
    Some(match &found[1] {
        "CONCAT" => format!(
            "#define {word}(a, b) (({0})(a) << {1} | ({0})(b) & ((({0})1 << {1}) - 1))",
            unsigned(first + second),
            8 * second
        ),
        "SUB" => {
            format!("#define {word}(x, n) (({})(({})(x) >> 8 * (n)))", unsigned(second), unsigned(first))
        }
        "ZEXT" => format!("#define {word}(x) (({})({})(x))", unsigned(second), unsigned(first)),
        "SEXT" => format!("#define {word}(x) (({})({})(x))", signed(second), signed(first)),
        "CARRY" => overflows("add", unsigned(number)),
        "SCARRY" => overflows("add", signed(number)),
        "SBORROW" => overflows("sub", signed(number)),
        "results" => format!(
            "typedef struct {{ uintptr_t {}; }} {word};",
            Vec::from_iter((0..number.clamp(1, 32)).map(|it| format!("r{it}"))).join(", ")
        ),
        _ if matches!(number, 8 | 16 | 32 | 64) || !word.ends_with("_t") => return None,
        "uint" => format!("typedef {} {word};", unsigned(number / 8)),
        _ => format!("typedef {} {word};", signed(number / 8)),
    })
}
