//! What a C++ symbol says of its function's parameters.
//!
//! An Itanium name says neither whether there is a `this` nor whether the result's address is passed, so that is left to
//! the caller.

use program::{Image, Platform, Type};

use crate::names::demangle_whole;

#[derive(Clone, Debug, PartialEq)]
pub enum Passed {
    Plain(Type),
    /// The address of an object of this class, by its whole name.
    Object(String),
    /// A class or an enumeration by value, which can take any number of registers.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub struct Heading {
    /// A class or a namespace.
    pub scope: Option<String>,
    pub has_this: Option<bool>,
    pub may_return_object: bool,
    pub parameters: Vec<Passed>,
}

pub fn heading(image: &Image, symbol: &str) -> Option<Heading> {
    // A compiler's copies, such as `.isra.0`, take other parameters. Thunks and Rust's symbols have none to go by.
    let is_plain = !symbol.contains(['.', '$']) || symbol.starts_with('?');
    (is_plain && !symbol.starts_with("_ZT") && !symbol.starts_with("??_")).then_some(())?;
    let [name, whole] = demangle_whole(symbol)?;
    let after = &whole[whole.find(&format!("{name}("))? + name.len() + 1..];
    let (before, list) =
        (&whole[..whole.len() - after.len() - name.len() - 1], outermost(after, ')').next()?);
    let (scope, own) = split_scope(&name);
    let class = scope.map(|it| split_scope(it).1).and_then(|it| it.split('<').next());
    let is_special = own.starts_with('~') || own.split(['<', '[']).next() == class;
    let is_member_only = is_special
        || after[list.len()..].contains("const")
        || ["=", "()", "[]", "->"].iter().any(|it| own.strip_prefix("operator") == Some(it));
    let (has_this, may_return_object) = match symbol.starts_with('?') {
        true => {
            let is_member = ["public:", "protected:", "private:"].iter().any(|it| before.starts_with(it));
            let result = before.rsplit_once(" __").map_or("", |it| it.0);
            (
                Some(is_member && !before.contains("static ")),
                !result.ends_with(['*', '&'])
                    && ["class ", "struct ", "union "].iter().any(|it| result.contains(it)),
            )
        }
        false => (if scope.is_none() { Some(false) } else { is_member_only.then_some(true) }, !is_special),
    };
    let listed = outermost(list, ',').map(str::trim).filter(|it| !["", "void", "..."].contains(it));
    Some(Heading {
        scope: scope.map(canonical),
        has_this,
        may_return_object,
        parameters: listed.map(|it| passed(image, it)).collect(),
    })
}

/// The parts between the separators that are inside no brackets.
fn outermost(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c: char| {
        let is_separator = depth == 0 && c == separator;
        depth += i32::from(matches!(c, '<' | '(' | '['))
            - i32::from(matches!(c, '>' | ')' | ']') && !is_separator);
        is_separator
    })
}

fn split_scope(name: &str) -> (Option<&str>, &str) {
    let before_operator = name.find("operator").map_or(name, |at| &name[..at]);
    let own = outermost(before_operator, ':').last().map_or(0, str::len) + name.len() - before_operator.len();
    (name[..name.len() - own].strip_suffix("::"), &name[name.len() - own..])
}

/// One spelling for a class, wherever it is named.
fn canonical(class: &str) -> String {
    ["class ", "struct ", "union ", " "].iter().fold(class.to_owned(), |text, it| text.replace(it, ""))
}

fn passed(image: &Image, text: &str) -> Passed {
    let (mut base, mut stars) = (text, 0);
    while let Some((rest, sign)) = ["&&", "&", "*", "const", "volatile", "__ptr64", "__restrict"]
        .iter()
        .find_map(|it| Some((base.trim_end().strip_suffix(it)?, it)))
    {
        if rest.ends_with(|c: char| c.is_alphanumeric() || c == '_') && !sign.ends_with(['&', '*']) {
            break;
        }
        (base, stars) = (rest, stars + usize::from(sign.ends_with(['&', '*'])));
    }
    let base = base.trim().trim_start_matches("const ");
    let pointers = |ty: Type| (0..stars.min(4)).fold(ty, |ty, _| ty.pointer());
    match (scalar(image, base), stars) {
        _ if base.ends_with(')') && !base.contains("::*") => Passed::Plain(Type::Code.pointer()),
        (Some(Type::Void), 0) => Passed::Unknown,
        (Some(ty), _) => Passed::Plain(pointers(ty)),
        _ if base.starts_with("enum ") => Passed::Plain(pointers(Type::Signed(4))),
        _ if base.ends_with([')', ']', ':']) => Passed::Unknown,
        (None, 1) => Passed::Object(canonical(base)),
        // These have destructors, so a copy's address is passed.
        (None, 0)
            if image.arch.pointer_size() == 8
                && ["basic_string<", "vector<"]
                    .iter()
                    .any(|it| base.contains("std::") && split_scope(base).1.starts_with(it)) =>
        {
            Passed::Object(canonical(base))
        }
        (None, 0) => Passed::Unknown,
        (None, _) => Passed::Plain(pointers(Type::Void)),
    }
}

fn scalar(image: &Image, name: &str) -> Option<Type> {
    let is_windows = image.platform == Platform::Windows;
    let size = match name.trim_start_matches("unsigned ").trim_start_matches("signed ") {
        "void" => return Some(Type::Void),
        "bool" => return Some(Type::Bool),
        "float" => return Some(Type::Float(4)),
        "double" => return Some(Type::Float(8)),
        "wchar_t" => return Some(Type::Char(if is_windows { 2 } else { 4 })),
        _ if name == "char" => return Some(Type::Char(1)),
        "char" => 1,
        "short" => 2,
        "int" => 4,
        "long" if is_windows => 4,
        "long" => image.arch.pointer_size(),
        "long long" | "__int64" | "int64_t" => 8,
        "uint64_t" => return Some(Type::Unsigned(8)),
        _ => return None,
    };
    Some(if name.starts_with("unsigned ") { Type::Unsigned(size) } else { Type::Signed(size) })
}

#[cfg(test)]
mod tests {
    use program::{Arch, Format};

    use super::*;

    #[test]
    fn both_schemes_give_the_scope_and_the_parameters() {
        let image = Image::new(Format::Elf, Arch::X86_64, Platform::Unix);
        let (text, node) = (Passed::Plain(Type::Char(1).pointer()), Passed::Object("net::Node".into()));
        for (symbol, scope, has_this, may_return_object, parameters) in [
            (
                "_ZNK3net4Node4findEPKcRS0_",
                Some("net::Node"),
                Some(true),
                true,
                vec![text.clone(), node.clone()],
            ),
            (
                "_ZN3net4NodeC2Ej",
                Some("net::Node"),
                Some(true),
                false,
                vec![Passed::Plain(Type::Unsigned(4))],
            ),
            ("_ZN3net4NodelsES0_", Some("net::Node"), None, true, vec![Passed::Unknown]),
            (
                "_Z4sortPFiiiEd",
                None,
                Some(false),
                true,
                vec![Passed::Plain(Type::Code.pointer()), Passed::Plain(Type::Float(8))],
            ),
            ("_ZN3BoxIPiE3putEv", Some("Box<int*>"), None, true, vec![]),
            ("?find@Node@net@@QEBAHPEBDAEAV12@@Z", Some("net::Node"), Some(true), false, vec![text, node]),
            ("?make@Node@net@@SA?AV12@XZ", Some("net::Node"), Some(false), true, vec![]),
        ] {
            let expected = Heading { scope: scope.map(Into::into), has_this, may_return_object, parameters };
            assert_eq!(heading(&image, symbol), Some(expected), "{symbol}");
        }
        assert_eq!(heading(&image, "_ZN3net4Node4findEi.isra.0"), None);
    }
}
