//! The report as plain text, without the diagram and the evidence.

use program::text::shorten;

use super::outline::{EVIDENCE, Outline, REASONS, outline};
use crate::Report;

/// The widest that a column is padded to, and that any is shown.
const MAX_COLUMN: usize = 64;
const MAX_CELL: usize = 130;

pub fn terminal(report: &Report) -> String {
    let Outline { name, rationale, summary, parts } = outline(report);
    let mut text = format!("{name}\n{summary}\n\n{}. {rationale}\n", report.verdict.classification.label());
    for part in parts.iter().filter(|part| part.title != EVIDENCE) {
        let count = part.columns.iter().filter(|column| **column != EVIDENCE).count();
        let width = |column: usize| {
            part.rows
                .iter()
                .map(|row| row[column].text().chars().count())
                .filter(|it| *it <= MAX_COLUMN)
                .max()
        };
        let widths: Vec<_> = (0..count).map(|column| width(column).unwrap_or(0)).collect();
        text += &format!("\n{}\n", part.title);
        text.extend(part.note.iter().map(|it| format!("  {it}\n")));
        for row in &part.rows {
            if let (REASONS, [id, severity, claim, quotes]) = (part.title, &row[..]) {
                text += &format!(
                    "  {:4} {:6}  {}\n               {}\n",
                    id.text(),
                    severity.text(),
                    claim.text(),
                    quotes.text()
                );
                continue;
            }
            let line = String::from_iter(
                row.iter()
                    .zip(&widths)
                    .map(|(cell, width)| format!("  {:width$}", shorten(&cell.text(), MAX_CELL))),
            );
            text += line.trim_end();
            text.push('\n');
        }
    }
    text
}
