//! The report as one HTML file that loads nothing and runs nothing.

use program::text::shorten;

use super::FOOTER;
use super::flow::{Node, parent};
use super::outline::{Cell, EVIDENCE, Outline, Part, outline};
use crate::Report;
use crate::report::spelling;

const STYLE: &str = include_str!("report.css");
/// The diagram's measures, in pixels.
const ROW: usize = 32;
const INDENT: usize = 30;
const CHARACTER: f64 = 7.3;

pub fn html(report: &Report) -> String {
    let Outline { name, rationale, summary, parts } = outline(report);
    let [name, rationale, summary, engine] =
        [&name, &rationale, &summary, &report.engine].map(|it| escape(it));
    let (class, verdict) = (spelling(report.verdict.classification), report.verdict.classification.label());
    let page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{name} · reswarm</title>\n<style>\n{STYLE}</style>\n\
         <header>\n<h1>{name}</h1>\n<p>{summary}</p>\n\
         <div class=\"verdict {class}\"><strong>{verdict}</strong><span>{rationale}</span></div>\n</header>\n"
    );
    let sections = String::from_iter(parts.iter().map(section));
    format!(
        "{page}{sections}<footer>Made by reswarm {engine}. <code>reswarm verify report.json FILE</code> {FOOTER}</footer>\n</html>\n"
    )
}

fn section(part: &Part) -> String {
    let mut body =
        String::from_iter(part.note.iter().map(|it| format!("<p class=\"note\">{}</p>\n", escape(it))))
            + &diagram(&part.flow);
    if !part.rows.is_empty() {
        body += "<table>\n<tr>";
        body.extend(part.columns.iter().map(|column| format!("<th>{column}</th>")));
        for row in &part.rows {
            body += &if part.title == EVIDENCE {
                format!("</tr>\n<tr id=\"{}\">", escape(&row[0].text()))
            } else {
                "</tr>\n<tr>".into()
            };
            body.extend(row.iter().map(|it| format!("<td>{}</td>", cell(it))));
        }
        body += "</tr>\n</table>\n";
    }
    match escape(part.title) {
        title if part.is_appendix => format!(
            "<details>\n<summary>{title} <small>{}</small></summary>\n{body}</details>\n",
            part.rows.len()
        ),
        title => format!("<section>\n<h2>{title}</h2>\n{body}</section>\n"),
    }
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Prose(text) => escape(text),
        Cell::Code(text) => format!("<code>{}</code>", escape(text)),
        Cell::Severity(_) => format!("<span class=\"badge {0}\">{0}</span>", cell.text()),
        Cell::Evidence(all) => {
            let quote = |(call, quote): &(String, String)| {
                format!(
                    "<div class=\"quote\"><a href=\"#{0}\">{0}</a><code>{1}</code></div>",
                    escape(call),
                    escape(quote)
                )
            };
            all.iter().map(quote).collect()
        }
    }
}

fn diagram(nodes: &[Node]) -> String {
    let (mut shapes, mut width) = (String::new(), 0);
    for (index, node) in nodes.iter().enumerate() {
        let (label, x, y) = (shorten(&node.label, 90), 1 + node.depth * INDENT, 1 + index * ROW);
        let (size, class) = (
            (label.chars().count() as f64 * CHARACTER) as usize + 20,
            node.severity.map_or("step".into(), spelling),
        );
        shapes.extend(
            parent(nodes, index).map(|above| {
                format!("<path d=\"M{} {}V{}H{x}\"/>", x + 12 - INDENT, 25 + above * ROW, y + 12)
            }),
        );
        shapes += &format!(
            "<g class=\"{class}\"><rect x=\"{x}\" y=\"{y}\" width=\"{size}\" height=\"24\" rx=\"5\"/><text x=\"{}\" y=\"{}\">{}</text></g>\n",
            x + 10,
            y + 16,
            escape(&label)
        );
        width = width.max(x + size + 1);
    }
    if nodes.is_empty() {
        return shapes;
    }
    format!(
        "<figure><svg role=\"img\" aria-label=\"Which function does what\" width=\"{width}\" height=\"{}\">\n{shapes}</svg></figure>\n",
        nodes.len() * ROW
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
