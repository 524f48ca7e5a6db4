//! Finds one method in the source of its class.

use std::ops::Range;

use program::inspection::Unit;

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The last word of each parameter's type, if the line declares something of this name.
fn declared<'l>(line: &'l str, name: &str) -> Option<Vec<&'l str>> {
    let (head, rest) = line.trim().split_once('(')?;
    let head = head.strip_suffix('>').and_then(|it| it.rsplit_once('<')).map_or(head, |it| it.0);
    let before = head.strip_suffix(name).filter(|it| it.is_empty() || it.ends_with(' '))?;
    let is_statement = before.contains(['=', '"'])
        || ["return ", "new ", "throw ", "else ", "await "].iter().any(|it| before.contains(it));
    let (mut depth, list) = (0, rest.split_once(')').filter(|_| !is_statement && !rest.ends_with(';'))?.0);
    let parameters = list.split(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == ',' && depth == 0
    });
    let types = parameters.filter_map(|it| {
        it.trim().split(['<', '=']).next()?.trim().rsplit(' ').nth(usize::from(!it.contains('<')))
    });
    Some(types.map(last_word).collect())
}

fn last_word(ty: &str) -> &str {
    ty.split('<')
        .next()
        .unwrap_or(ty)
        .trim_end_matches(['.', '[', ']', '&'])
        .rsplit(['.', '$'])
        .next()
        .unwrap_or(ty)
}

/// Its lines, if just one declaration fits. Decompilers end a body with a brace that is as far in as its heading.
pub fn find(lines: &[&str], unit: &Unit) -> Option<Range<usize>> {
    let own = unit.class.rsplit(['/', '.', '$']).next()?.split('`').next()?;
    let name = if ["<init>", ".ctor"].contains(&unit.method.as_str()) { own } else { &unit.method };
    let is_class = |line: &&str| {
        ["class ", "struct ", "enum ", "interface ", "record "]
            .iter()
            .any(|it| line.split(it).nth(1).is_some_and(|it| it.split([' ', '<', '(']).next() == Some(own)))
    };
    let class = lines.iter().position(is_class)?;
    let end_of = |start: usize| {
        Some(
            start
                + lines[start..]
                    .iter()
                    .position(|it| it.trim() == "}" && indent(it) == indent(lines[start]))?
                + 1,
        )
    };
    let depth = lines[class + 1..]
        .iter()
        .filter(|it| !it.trim().is_empty())
        .map(|it| indent(it))
        .find(|it| *it > indent(lines[class]))?;
    let members = (class..end_of(class)?).filter(|it| indent(lines[*it]) == depth);
    let mut found = Vec::from_iter(
        members
            .filter_map(|it| Some((it, declared(lines[it], name)?)))
            .filter(|it| it.1.len() == unit.parameters.len()),
    );
    if found.len() > 1 {
        found.retain(|it| it.1.iter().zip(&unit.parameters).all(|(shown, ty)| *shown == last_word(ty)));
    }
    let [(start, _)] = found[..] else { return None };
    Some(start..end_of(start)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_overloads_inner_classes_and_calls_apart() {
        let source = "class A {\n  class B {\n    void f(int x) {\n    }\n  }\n  void f(int x) {\n    f(x);\n  }\n  \
            <T> T f(final Map<T, int[]> m) {\n  }\n  A() {\n  }\n}";
        let lines = Vec::from_iter(source.lines());
        let find = |class: &str, method: &str, parameters: &[&str]| {
            let parameters = parameters.iter().map(|it| it.to_string()).collect();
            find(&lines, &Unit { class: class.into(), method: method.into(), parameters, files: Vec::new() })
        };
        assert_eq!(find("p/A", "f", &["int"]), Some(5..8));
        assert_eq!(find("p/A", "f", &["java.util.Map"]), Some(8..10));
        assert_eq!(find("p/A$B", "f", &["int"]), Some(2..4));
        assert_eq!(find("p/A", "<init>", &[]), Some(10..12));
        assert_eq!(find("p/A", "g", &[]), None);
    }
}
