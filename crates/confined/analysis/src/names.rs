//! Chooses the name that each address goes by.

use program::text::is_name_character;
use program::{Address, Name, Span, SymbolKind, Unwind};
use rayon::prelude::*;

use crate::flow::Known;

/// The longest mangled name that is demangled, and the longest name that is shown.
const MAX_MANGLED: usize = 2048;
const MAX_SHOWN: usize = 160;
/// How many earlier names of one address are searched for a symbol.
const MAX_ALIASES: usize = 64;

/// Operators, longest first, and the words that stand for them in a name.
const OPERATORS: &[(&str, &str)] = &[
    ("<=>", "compare"),
    ("<<", "shl"),
    (">>", "shr"),
    ("==", "eq"),
    ("!=", "ne"),
    ("<=", "le"),
    (">=", "ge"),
    ("->", "arrow"),
    ("++", "inc"),
    ("--", "dec"),
    ("()", "call"),
    ("[]", "index"),
    ("<", "lt"),
    (">", "gt"),
    ("=", "assign"),
    ("+", "add"),
    ("-", "sub"),
    ("*", "mul"),
    ("/", "div"),
    ("%", "mod"),
    ("&", "and"),
    ("|", "or"),
    ("^", "xor"),
    ("!", "not"),
];

/// Whether the symbol marks the rarely run part of a function that the compiler moved away.
pub fn is_cold_part(name: &str) -> bool {
    name.ends_with(".cold") || name.contains(".cold.")
}

/// The unwind table's extents, with the sizes of function symbols filling in where it has none.
pub fn extents(hints: &program::Hints, corrections: &program::Corrections) -> Vec<Unwind> {
    let mut extents = hints.unwind.clone();
    for symbol in hints.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
        let (span, fragment) = (Span::new(symbol.address, symbol.size), is_cold_part(&symbol.name));
        let next = hints.unwind.partition_point(|unwind| unwind.span.end <= span.start);
        match hints.unwind.get(next) {
            Some(unwind) if unwind.span.start == span.start => extents[next].fragment = fragment,
            Some(unwind) if unwind.span.start < span.end => {}
            _ if symbol.size > 0 => extents.push(Unwind { span, fragment }),
            _ => {}
        }
    }
    let given: Vec<_> =
        corrections.ends.iter().map(|(start, end)| Span { start: *start, end: *end }).collect();
    let overruled = Span::merge([&given[..], &corrections.data].concat());
    let splits: Vec<_> =
        corrections.entries().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let corrected = |extent: Unwind| {
        let inside = &splits[splits.partition_point(|at| *at < extent.span.start)
            ..splits.partition_point(|at| *at < extent.span.end)];
        let parts = Span::subtract(&[extent.span], &overruled).into_iter().flat_map(move |part| {
            let edges: Vec<_> = [part.start]
                .into_iter()
                .chain(inside.iter().copied().filter(|at| part.start < *at && *at < part.end))
                .chain([part.end])
                .collect();
            Vec::from_iter(edges.windows(2).map(|pair| Span { start: pair[0], end: pair[1] }))
        });
        let continues = move |at| {
            (extent.fragment || at != extent.span.start || corrections.forbids(at)) && !inside.contains(&at)
        };
        parts.map(move |span| Unwind { span, fragment: continues(span.start) })
    };
    let places = splits.iter().chain(corrections.functions.keys()).map(|at| Span::new(*at, 1));
    let touched = Span::merge(places.chain(overruled.iter().copied()).collect());
    let cut = Vec::from_iter(extents.extract_if(.., |it| it.span.overlaps_any(&touched)).flat_map(corrected));
    extents.extend(cut.into_iter().chain(given.iter().map(|span| Unwind { span: *span, fragment: false })));
    extents.sort_by_key(|extent| extent.span);
    extents.dedup_by(|next, kept| next.span.start < kept.span.end);
    extents
}

/// Of several names for one function, that with the least is shown.
pub fn obscurity(name: &str) -> usize {
    const OLD_ALIASES: &[&str] = &["bcmp", "cfree", "index", "rindex"];
    name.bytes().take_while(|byte| *byte == b'_').count().min(3) + usize::from(OLD_ALIASES.contains(&name))
}

/// Callers reach an indirect function through a stub, so that gets its names. Each is a stub, its slot and its resolver.
pub fn move_to_stubs(names: &mut Vec<Name>, indirect: &[[Address; 3]]) {
    let at = |names: &[Name], address| {
        names.partition_point(|it| it.address < address)..names.partition_point(|it| it.address <= address)
    };
    let (mut moved, mut resolvers) = (Vec::new(), std::collections::BTreeSet::new());
    for &[stub, _, resolver] in indirect.iter().filter(|it| at(names, it[0]).is_empty()) {
        if resolvers.insert(resolver) {
            moved.extend(names[at(names, resolver)].iter().map(|it| Name {
                address: stub,
                size: 0,
                ..it.clone()
            }));
        } else {
            moved.extend(names[at(names, resolver)].first().map(|it| Name {
                address: stub,
                size: 0,
                ..it.clone()
            }));
        }
    }
    for resolver in resolvers {
        let own = at(names, resolver);
        names[own].iter_mut().for_each(|it| (it.name, it.symbol) = (format!("{}_resolver", it.name), None));
    }
    if !moved.is_empty() {
        names.extend(moved);
        names.sort_by_key(|it| it.address);
    }
}

/// `recognised` are names that analysis found, which yield to the file's own. `earlier` are those of an earlier
/// analysis, which need no demangling again.
pub fn collect(world: &Known, recognised: &[(Address, String)], earlier: &[Name]) -> Vec<Name> {
    let image = world.memory.image;
    let symbols = world.hints.symbols.iter().map(|symbol| {
        let rank = (
            0,
            symbol.kind == SymbolKind::Unknown,
            symbol.name != "main",
            !symbol.global,
            obscurity(&symbol.name),
        );
        (symbol.address, rank, symbol.name.as_str(), symbol.size)
    });
    let imports =
        image.imports.iter().filter(|import| import.copied || world.import_in(import.slot).is_some());
    let imports =
        imports.map(|it| (it.slot, (-i8::from(!it.copied), true, true, true, 3), it.name.as_str(), 0));
    let found =
        recognised.iter().map(|(address, name)| (*address, (1, true, true, true, 3), name.as_str(), 0));

    let mut all: Vec<_> = symbols.chain(imports).chain(found).collect();
    all.sort_unstable();
    all.dedup_by_key(|(address, _, name, _)| (*address, *name));
    let name = |(address, _, symbol, size): (Address, _, &str, u64)| {
        let here = &earlier[earlier.partition_point(|it| it.address < address)..];
        let mut here = here.iter().take_while(|it| it.address == address).take(MAX_ALIASES);
        let known = here.find(|it| it.symbol.as_ref().unwrap_or(&it.name) == symbol);
        let name = known.map_or_else(|| display_name(symbol), |it| it.name.clone());
        Name { address, size, symbol: (name != symbol).then(|| symbol.to_owned()), name }
    };
    all.into_par_iter().map(name).collect()
}

/// A symbol as it is shown in code: demangled, without template arguments and parameters, and made
/// only of characters that cannot be mistaken for more code.
pub fn display_name(symbol: &str) -> String {
    let text = demangle(symbol).unwrap_or_else(|| symbol.to_owned());
    let text = if text != symbol || text.contains("::") { abridge(&text) } else { text };
    identifier(text)
}

/// The same for a class, from its whole name.
pub fn class_name(whole: &str) -> String {
    identifier(abridge(&whole.replace("(anonymousnamespace)::", "")))
}

fn identifier(text: String) -> String {
    // Go writes a method as `package.(*Type).name`.
    let text = if text.contains(".(*") { text.replace(".(*", ".").replace(").", ".") } else { text };
    let mut name = String::with_capacity(text.len());
    for part in text.split(|c| !is_name_character(c)).filter(|part| !part.is_empty()) {
        if !name.is_empty() && !name.ends_with(':') && !part.starts_with(':') {
            name.push('_');
        }
        name.push_str(part);
    }
    if name.chars().next().is_none_or(|first| first.is_numeric()) {
        name.insert(0, '_');
    }
    name.truncate(name.floor_char_boundary(MAX_SHOWN));
    name
}

fn demangle(symbol: &str) -> Option<String> {
    if symbol.len() > MAX_MANGLED {
        return None;
    }
    if symbol.starts_with('?') {
        return msvc_demangler::demangle(symbol, msvc_demangler::DemangleFlags::NAME_ONLY).ok();
    }
    if let Some(rust) = demangle_rust(symbol) {
        return Some(rust);
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let mut text = Capped(String::new());
    parsed.structured_demangle(&mut text, &options).ok().map(|()| text.0)
}

/// A C++ function's name with its scopes and template arguments, and then all of its heading.
pub fn demangle_whole(symbol: &str) -> Option<[String; 2]> {
    let name = demangle(symbol).filter(|_| demangle_rust(symbol).is_none())?;
    if symbol.starts_with('?') {
        return Some([name, msvc_demangler::demangle(symbol, msvc_demangler::DemangleFlags::COMPLETE).ok()?]);
    }
    let (mut whole, options) = (Capped(String::new()), cpp_demangle::DemangleOptions::new().no_return_type());
    cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut whole, &options).ok()?;
    Some([name, whole.0])
}

fn demangle_rust(symbol: &str) -> Option<String> {
    // Rust's older scheme is C++'s with a hash at the end.
    let is_rust = symbol.starts_with("_R") || (symbol.starts_with("_ZN") && symbol.contains("17h"));
    let rust =
        (is_rust && symbol.len() <= MAX_MANGLED).then(|| rustc_demangle::try_demangle(symbol).ok())??;
    let mut text = Capped(String::new());
    std::fmt::write(&mut text, format_args!("{rust:#}")).ok().map(|()| text.0)
}

/// A symbol as it is in every build. Rust's have a hash of the compiler and its options, so those are demangled.
pub fn without_rust_hash(symbol: &str) -> std::borrow::Cow<'_, str> {
    demangle_rust(symbol).map_or(symbol.into(), Into::into)
}

/// Back-references let a short symbol demangle to gigabytes.
struct Capped(String);

impl std::fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 16 * MAX_MANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Drops template arguments and ABI tags, and spells operators as words.
fn abridge(demangled: &str) -> String {
    let (mut short, mut rest) = (String::new(), demangled.replace("(anonymous namespace)::", ""));
    rest = rest
        .replace("[abi:cxx11]", "")
        .replace("__cxx11::", "")
        .replace("new[]", "new array")
        .replace("delete[]", "delete array");
    let (mut rest, mut depth) = (rest.as_str(), 0_usize);
    while let Some(c) = rest.chars().next() {
        let follows_operator =
            depth == 0 && (short.ends_with("operator") || short.contains("operator_") && c == '=');
        if let Some((sign, word)) =
            OPERATORS.iter().find(|(sign, _)| follows_operator && rest.starts_with(sign))
        {
            short = format!("{short}_{word}");
            rest = &rest[sign.len()..];
            continue;
        }
        match c {
            // Rust's `<Type as Trait>::method` opens with the bracket, and needs what is in it.
            '<' if depth == 0 && short.is_empty() => {}
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => short.push(c),
            _ => {}
        }
        rest = &rest[c.len_utf8()..];
    }
    short.replace("::::", "::")
}

#[cfg(test)]
mod tests {
    use super::display_name;

    #[test]
    fn names_are_short_and_cannot_pass_for_code() {
        for (symbol, shown) in [
            ("luaV_execute.part.0", "luaV_execute.part.0"),
            ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"),
            ("_ZNSolsEi", "std::ostream::operator_shl"),
            ("_ZN3FoopLERKS_", "Foo::operator_add_assign"),
            ("_Znam", "operator_new_array"),
            ("?run@Engine@@QEAAXH@Z", "Engine::run"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("x); system(\"sh\"); /*\n\x1b", "x_system_sh"),
            ("net/http.(*Client).Get", "net_http.Client.Get"),
            ("0x10", "_0x10"),
        ] {
            assert_eq!(display_name(symbol), shown);
        }
    }
}
