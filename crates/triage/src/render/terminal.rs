//! The report as plain text, without the list of calls.

use program::text::{one_line, shorten};

use super::{EVIDENCE, outline};
use crate::Report;

/// The widest that a column is padded to, and that the last one is shown.
const MAX_COLUMN: usize = 48;
const MAX_LAST_COLUMN: usize = 110;

pub fn terminal(report: &Report) -> String {
    let mut text = format!("{}\n", one_line(&report.sample.file_name));
    for table in outline(report).iter().filter(|table| table.title != EVIDENCE) {
        let count = table.columns.iter().filter(|column| **column != EVIDENCE).count();
        let width = |column: usize| {
            table
                .rows
                .iter()
                .map(|row| row[column].text().chars().count())
                .filter(|it| *it <= MAX_COLUMN)
                .max()
        };
        let widths: Vec<_> = (0..count - 1).map(|column| width(column).unwrap_or(0)).collect();
        text += &format!("\n{}\n", table.title);
        for row in &table.rows {
            text.extend(
                row.iter()
                    .zip(&widths)
                    .map(|(cell, width)| format!("  {:width$}", shorten(cell.text(), MAX_LAST_COLUMN))),
            );
            text += &format!("  {}\n", shorten(row[count - 1].text(), MAX_LAST_COLUMN));
        }
    }
    text
}
