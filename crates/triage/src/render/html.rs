//! The report as one HTML file that loads nothing and runs nothing.

use program::text::one_line;

use super::{Cell, outline};
use crate::Report;

const STYLE: &str = include_str!("report.css");

pub fn html(report: &Report) -> String {
    let name = escape(&one_line(&report.sample.file_name));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{name} · reswarm</title>\n<style>\n{STYLE}</style>\n<h1>{name}</h1>\n"
    );
    for table in outline(report) {
        page += &format!("<h2>{}</h2>\n<table>\n<tr>", table.title);
        page.extend(table.columns.iter().map(|column| format!("<th>{column}</th>")));
        for row in &table.rows {
            page += "</tr>\n<tr>";
            page.extend(row.iter().map(|cell| match cell {
                Cell::Prose(text) => format!("<td>{}</td>", escape(text)),
                Cell::Code(text) => format!("<td><code>{}</code></td>", escape(text)),
            }));
        }
        page += "</tr>\n</table>\n";
    }
    let engine = escape(&report.engine);
    page + &format!(
        "<footer>Made by reswarm {engine}. <code>reswarm verify report.json FILE</code> replays the evidence.</footer>\n</html>\n"
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
