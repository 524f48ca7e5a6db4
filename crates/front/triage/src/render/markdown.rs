//! The report as GitHub-flavoured Markdown.

use program::text::shorten;

use super::FOOTER;
use super::flow::{Node, parent};
use super::outline::{Cell, Outline, outline};
use crate::Report;

pub fn markdown(report: &Report) -> String {
    let (Outline { name, rationale, summary, parts }, verdict) =
        (outline(report), report.verdict.classification.label());
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text =
        format!("# {}\n\n**{verdict}.** {}\n\n{}\n", code(&name), escape(&rationale), escape(&summary));
    for part in parts {
        text += &format!("\n## {}\n", part.title);
        text.extend(part.note.iter().map(|it| format!("\n{}\n", escape(it))));
        text += &diagram(&part.flow);
        if !part.rows.is_empty() {
            text += "\n";
            text += &row(part.columns.iter().map(|column| (*column).to_owned()).collect());
            text += &row(vec!["---".into(); part.columns.len()]);
            text.extend(part.rows.iter().map(|cells| row(cells.iter().map(cell).collect())));
        }
    }
    text + &format!(
        "\nMade by reswarm {}. `reswarm verify report.json FILE` {FOOTER}\n",
        escape(&report.engine)
    )
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Code(text) => code(text),
        Cell::Evidence(all) => {
            Vec::from_iter(all.iter().map(|(call, quote)| format!("{} {}", escape(call), code(quote))))
                .join("; ")
        }
        _ => escape(&cell.text()),
    }
}

fn code(text: &str) -> String {
    // Renderers disagree on where a code span with these in it ends, or let a tag through.
    if text.is_empty() || text.contains(['`', '|', '<']) { escape(text) } else { format!("`{text}`") }
}

/// In Mermaid's language, where a number between `#` and `;` is a character.
fn diagram(nodes: &[Node]) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || " .,".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    let line = |(index, node): (usize, &Node)| {
        let (label, from) = (
            String::from_iter(shorten(&node.label, 90).chars().map(plain)),
            parent(nodes, index).map(|it| format!("n{it} --> ")),
        );
        let (open, close) = if node.severity.is_some() { ("([", "])") } else { ("[", "]") };
        format!("  {}n{index}{open}\"{label}\"{close}\n", from.unwrap_or_default())
    };
    if nodes.is_empty() {
        String::new()
    } else {
        format!("\n```mermaid\nflowchart LR\n{}```\n", String::from_iter(nodes.iter().enumerate().map(line)))
    }
}

/// Nothing in the result can open markup or become a link.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        let inside_word = characters.peek().is_some_and(|next| !next.is_whitespace());
        match c {
            '<' | '>' | '&' | '|' | '`' | '\\' => escaped += &format!("&#{};", u32::from(c)),
            '*' | '[' | ']' | '~' | '$' | '@' => escaped.extend(['\\', c]),
            ':' if inside_word => escaped.extend(['\\', c]),
            '.' if escaped.ends_with("www") => escaped.extend(['\\', c]),
            '_' if !(inside_word && escaped.ends_with(char::is_alphanumeric)) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
