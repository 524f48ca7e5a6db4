//! What is measured in a function's C. tree-sitter reads it, whoever wrote it.

use std::iter::successors;

use tree_sitter::Node;

use super::graph::Graph;

pub struct Function {
    pub name: String,
    pub text: String,
    pub graph: Graph,
    pub counts: Counts,
    /// The names after its dots and arrows.
    pub members: Vec<String>,
    /// Those that are no floats. For a pointer, the spelling of what it points to.
    pub parameters: Vec<Option<String>>,
}

/// Of raw offsets, casts, gotos and locals.
pub type Counts = [usize; 4];

pub fn children(node: Node) -> impl Iterator<Item = Node> {
    successors(node.named_child(0), Node::next_named_sibling)
}

fn descendants(node: Node) -> Vec<Node> {
    let (mut all, mut next) = (vec![node], 0);
    while let Some(node) = all.get(next).copied() {
        all.extend(node.named_children(&mut node.walk()));
        next += 1;
    }
    all
}

fn declarators(node: Node) -> impl Iterator<Item = Node> {
    successors(Some(node), |it| match it.kind() {
        "parenthesized_declarator" => it.named_child(0),
        _ => it.child_by_field_name("declarator"),
    })
}

fn unbracketed(node: Node) -> Node {
    let inner = |it: &Node<'_>| it.kind() == "parenthesized_expression";
    successors(Some(node), |it| it.named_child(0).filter(|_| inner(it))).last().unwrap_or(node)
}

/// `*(T *)(p + 8)`: an access through a cast of a sum with a number.
fn is_raw_offset(node: Node) -> Option<bool> {
    let cast =
        unbracketed(node.child_by_field_name("argument").filter(|_| node.kind() == "pointer_expression")?);
    let sum = unbracketed(cast.child_by_field_name("value").filter(|_| cast.kind() == "cast_expression")?);
    Some(sum.kind() == "binary_expression" && children(sum).any(|it| it.kind() == "number_literal"))
}

fn counts(body: Node) -> Counts {
    let all = descendants(body);
    let of_kind = |kind: &'static str| all.iter().filter(move |it| it.kind() == kind);
    let declared = |it: &Node| it.children_by_field_name("declarator", &mut it.walk()).count();
    [
        all.iter().filter(|it| is_raw_offset(**it) == Some(true)).count(),
        of_kind("cast_expression").count(),
        of_kind("goto_statement").count(),
        of_kind("declaration").map(declared).sum(),
    ]
}

fn parameters(list: Node, text: &str) -> Vec<Option<String>> {
    let parameter = |node: Node| {
        let base = &text[node.child_by_field_name("type")?.byte_range()];
        let stars = declarators(node).filter(|it| it.kind().ends_with("pointer_declarator")).count();
        match stars {
            0 if base == "void" || base.starts_with("float") || base.ends_with("double") => None,
            0 => Some(None),
            _ => Some(Some(base.to_owned() + &"*".repeat(stars - 1))),
        }
    };
    children(list).filter_map(parameter).collect()
}

pub fn functions(text: &str) -> Vec<Function> {
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&tree_sitter_c::LANGUAGE.into()).expect("the grammar fits the parser");
    let tree = parser.parse(text, None).expect("parsing is not cancelled");
    let function = |node: Node| {
        let body = node.child_by_field_name("body").filter(|_| node.kind() == "function_definition")?;
        let list = declarators(node).filter_map(|it| it.child_by_field_name("parameters")).last()?;
        Some(Function {
            name: text[declarators(node).last()?.byte_range()].to_owned(),
            text: text[node.byte_range()].to_owned(),
            graph: Graph::of(body, text),
            counts: counts(body),
            members: descendants(body)
                .iter()
                .filter(|it| it.kind() == "field_identifier")
                .map(|it| text[it.byte_range()].to_owned())
                .collect(),
            parameters: parameters(list, text),
        })
    };
    let root = tree.root_node();
    root.named_children(&mut root.walk()).filter_map(function).collect()
}
