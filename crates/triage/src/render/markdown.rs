//! The report as GitHub-flavoured Markdown.

use super::{Cell, code, outline};
use crate::Report;

pub fn markdown(report: &Report) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = format!("# {}\n", cell(&code(&report.sample.file_name)));
    for table in outline(report) {
        text += &format!("\n## {}\n\n", table.title);
        text += &row(table.columns.iter().map(|column| (*column).to_owned()).collect());
        text += &row(vec!["---".into(); table.columns.len()]);
        text.extend(table.rows.iter().map(|cells| row(cells.iter().map(cell).collect())));
    }
    text + &format!(
        "\nMade by reswarm {}. `reswarm verify report.json FILE` replays the evidence.\n",
        report.engine
    )
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Code(text) if text.is_empty() => String::new(),
        // Renderers disagree on where a code span with these in it ends, or let a tag through.
        Cell::Code(text) if !text.contains(['`', '|', '<']) => format!("`{text}`"),
        _ => escape(cell.text()),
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
