//! The flow diagram: a tree from the sample, through the files and the functions in it, to what they do.

use crate::report::{Finding, FindingKind, Report, Severity};

const MAX_BEHAVIOURS: usize = 40;

/// A node's children follow it.
pub struct Node {
    pub depth: usize,
    pub label: String,
    /// Only a behaviour has one.
    pub severity: Option<Severity>,
}

/// The index of a node's parent.
pub fn parent(nodes: &[Node], index: usize) -> Option<usize> {
    nodes[..index].iter().rposition(|it| it.depth < nodes[index].depth)
}

fn path<'r>(report: &'r Report, finding: &'r Finding) -> Vec<&'r str> {
    let file = |sha256: &str| report.files().find(|it| it.sha256 == sha256);
    let files = std::iter::successors(file(&finding.artifact), |it| file(it.parent.as_ref()?))
        .take(report.recovered.len() + 1);
    let mut names = Vec::from_iter(files.map(|it| it.file_name.as_str()));
    names.reverse();
    // Not every finding says how its function is reached, and a function is drawn once.
    let is_beside = |it: &&Finding| it.artifact == finding.artifact && it.function == finding.function;
    let reached =
        report.findings.iter().filter(is_beside).find(|it| !it.callers.is_empty()).unwrap_or(finding);
    names.extend(reached.callers.iter().chain(&finding.function).map(String::as_str));
    names
}

pub fn flow(report: &Report, show: impl Fn(&str) -> String) -> Vec<Node> {
    let behaviours =
        report.of_kind(FindingKind::Behavior).filter(|it| it.severity > Severity::Info).take(MAX_BEHAVIOURS);
    let (mut leaves, mut nodes, mut last) =
        (Vec::from_iter(behaviours.map(|it| (path(report, it), it))), Vec::new(), &[][..]);
    leaves.sort_by(|a, b| a.0.cmp(&b.0));
    for (path, finding) in &leaves {
        let shared = path.iter().zip(last).take_while(|(a, b)| a == b).count();
        nodes.extend(path.iter().enumerate().skip(shared).map(|(depth, name)| Node {
            depth,
            label: show(name),
            severity: None,
        }));
        nodes.push(Node { depth: path.len(), label: show(&finding.claim), severity: Some(finding.severity) });
        last = path;
    }
    nodes
}
