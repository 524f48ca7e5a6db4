//! The control-flow graph of a function's C, for the source and for each decompiler alike.
//!
//! Statements are never read, so two functions have one graph if they branch in the same way. `&&`, `||` and `?:` are
//! branches, a constant condition is none, and each `return` is an exit of its own. Straight runs are merged.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use petgraph::graph::{DiGraph, NodeIndex};
use tree_sitter::Node;

use super::text::children;

/// Each node has a digest of its surroundings, which keeps the search for an isomorphism short.
pub struct Graph(DiGraph<u64, ()>);

/// The nodes that control can have just left.
type Open = Vec<usize>;

#[derive(Default)]
struct Builder<'t> {
    text: &'t str,
    successors: Vec<BTreeSet<usize>>,
    /// The nodes that only stand for a place, such as a label.
    places: BTreeSet<usize>,
    labels: HashMap<&'t str, usize>,
    breaks: Vec<usize>,
    continues: Vec<usize>,
    /// The head of each open `switch`, and whether it has a `default`.
    switches: Vec<(usize, bool)>,
}

impl Graph {
    pub fn of(body: Node, text: &str) -> Self {
        let mut builder = Builder { text, ..Builder::default() };
        let entry = builder.step(Open::new());
        let open = builder.statement(body, vec![entry]);
        builder.step(open);
        Self(with_digests(merged(builder.without_places())))
    }

    pub fn size(&self) -> usize {
        self.0.node_count()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let digests = |it: &Self| {
            let mut all = Vec::from_iter(it.0.node_weights().copied());
            all.sort_unstable();
            all
        };
        digests(self) == digests(other)
            && petgraph::algo::is_isomorphic_matching(&self.0, &other.0, |a, b| a == b, |(), ()| true)
    }
}

impl<'t> Builder<'t> {
    fn spelling(&self, node: Node) -> &'t str {
        &self.text[node.byte_range()]
    }

    fn link(&mut self, open: &[usize], to: usize) {
        for from in open {
            self.successors[*from].insert(to);
        }
    }

    fn step(&mut self, open: Open) -> usize {
        self.successors.push(BTreeSet::new());
        self.link(&open, self.successors.len() - 1);
        self.successors.len() - 1
    }

    fn place(&mut self, open: Open) -> usize {
        let node = self.step(open);
        self.places.insert(node);
        node
    }

    fn label(&mut self, statement: Node) -> usize {
        let name = statement.child_by_field_name("label").map_or("", |it| self.spelling(it));
        let node = self.labels.get(name).copied().unwrap_or_else(|| self.place(Open::new()));
        *self.labels.entry(name).or_insert(node)
    }

    fn part(&mut self, of: Node, field: &str, open: Open) -> Open {
        match of.child_by_field_name(field) {
            Some(part) => self.statement(part, open),
            None => open,
        }
    }

    fn jump(&mut self, open: &[usize], to: Option<usize>) -> Open {
        to.into_iter().for_each(|to| self.link(open, to));
        Open::new()
    }

    fn statement(&mut self, node: Node, mut open: Open) -> Open {
        match node.kind() {
            "compound_statement" | "else_clause" | "expression_statement" => {
                children(node).fold(open, |open, it| self.statement(it, open))
            }
            "if_statement" => {
                let (then, otherwise) = self.branch(node.child_by_field_name("condition"), open);
                [self.part(node, "consequence", then), self.part(node, "alternative", otherwise)].concat()
            }
            "while_statement" | "for_statement" | "do_statement" => self.repeat(node, open),
            "switch_statement" => {
                let open = self.part(node, "condition", open);
                let (head, end) = (self.step(open), self.place(Open::new()));
                self.switches.push((head, false));
                self.breaks.push(end);
                let mut open = self.part(node, "body", Open::new());
                self.breaks.pop();
                open.extend(self.switches.pop().filter(|(_, has_default)| !has_default).map(|it| it.0));
                self.link(&open, end);
                vec![end]
            }
            "case_statement" => {
                let value = node.child_by_field_name("value");
                if let Some((head, has_default)) = self.switches.last_mut() {
                    *has_default |= value.is_none();
                    open.push(*head);
                }
                children(node).filter(|it| Some(*it) != value).fold(open, |open, it| self.statement(it, open))
            }
            "labeled_statement" => {
                let label = self.label(node);
                self.link(&open, label);
                children(node).skip(1).fold(vec![label], |open, it| self.statement(it, open))
            }
            "goto_statement" => {
                let label = self.label(node);
                self.jump(&open, Some(label))
            }
            "break_statement" => self.jump(&open, self.breaks.last().copied()),
            "continue_statement" => self.jump(&open, self.continues.last().copied()),
            "return_statement" => {
                let open = self.value(node, open);
                self.step(open);
                Open::new()
            }
            "declaration" if children(node).all(|it| it.kind() != "init_declarator") => open,
            "comment" | "type_definition" => open,
            // What an assertion leaves when it is turned off.
            _ if self.spelling(node).replace(['(', ')', ' '], "") == "void0" => open,
            _ => {
                let open = self.value(node, open);
                vec![self.step(open)]
            }
        }
    }

    fn repeat(&mut self, node: Node, open: Open) -> Open {
        let open = self.part(node, "initializer", open);
        let (start, next, end) = (self.place(open), self.place(Open::new()), self.place(Open::new()));
        let condition = node.child_by_field_name("condition");
        let (first, last) = if node.kind() == "do_statement" { (None, condition) } else { (condition, None) };
        let (inside, early) = self.branch(first, vec![start]);
        self.breaks.push(end);
        self.continues.push(next);
        let open = self.part(node, "body", inside);
        self.breaks.pop();
        self.continues.pop();
        self.link(&open, next);
        let open = self.part(node, "update", vec![next]);
        let (again, late) = self.branch(last, open);
        self.link(&again, start);
        self.link(&[early, late].concat(), end);
        vec![end]
    }

    fn operator(&self, node: Node) -> &'t str {
        node.child_by_field_name("operator").map_or("", |it| self.spelling(it))
    }

    /// Returns the ways on if the condition holds, and if it does not. A missing one always holds.
    fn branch(&mut self, condition: Option<Node>, open: Open) -> (Open, Open) {
        let Some(node) = condition else { return (open, Open::new()) };
        let field = |name| node.child_by_field_name(name);
        match (node.kind(), self.operator(node)) {
            ("parenthesized_expression", _) => self.branch(children(node).last(), open),
            ("false", _) => (Open::new(), open),
            ("number_literal", _) if self.spelling(node) == "0" => (Open::new(), open),
            ("true" | "number_literal", _) => (open, Open::new()),
            ("unary_expression", "!") => {
                let (yes, no) = self.branch(field("argument"), open);
                (no, yes)
            }
            ("binary_expression", "&&") => {
                let (yes, first_no) = self.branch(field("left"), open);
                let (yes, no) = self.branch(field("right"), yes);
                (yes, [first_no, no].concat())
            }
            ("binary_expression", "||") => {
                let (first_yes, no) = self.branch(field("left"), open);
                let (yes, no) = self.branch(field("right"), no);
                ([first_yes, yes].concat(), no)
            }
            ("comma_expression", _) => {
                let open = self.part(node, "left", open);
                self.branch(field("right"), open)
            }
            _ => {
                let open = self.value(node, open);
                let test = self.step(open);
                (vec![test], vec![test])
            }
        }
    }

    /// Adds the branches inside an expression.
    fn value(&mut self, node: Node, open: Open) -> Open {
        match (node.kind(), self.operator(node)) {
            ("sizeof_expression", _) => open,
            ("compound_statement", _) => self.statement(node, open),
            ("conditional_expression", _) => {
                let (yes, no) = self.branch(node.child_by_field_name("condition"), open);
                [self.part(node, "consequence", yes), self.part(node, "alternative", no)].concat()
            }
            ("binary_expression", operator @ ("&&" | "||")) => {
                let (yes, no) = self.branch(node.child_by_field_name("left"), open);
                let (undecided, decided) = if operator == "&&" { (yes, no) } else { (no, yes) };
                [self.part(node, "right", undecided), decided].concat()
            }
            _ => children(node).fold(open, |open, it| self.value(it, open)),
        }
    }

    /// The successors of each node that the entry leads to.
    fn without_places(&self) -> Vec<BTreeSet<usize>> {
        let beyond_places = |mut node: usize| {
            for _ in 0..self.places.len() {
                match self.successors[node].first().filter(|_| self.places.contains(&node)) {
                    Some(next) => node = *next,
                    None => break,
                }
            }
            node
        };
        let mut all = vec![BTreeSet::new(); self.successors.len()];
        let (mut pending, mut seen) = (vec![0], BTreeSet::from([0]));
        while let Some(node) = pending.pop() {
            all[node] = self.successors[node].iter().map(|it| beyond_places(*it)).collect();
            pending.extend(all[node].iter().filter(|it| seen.insert(**it)));
        }
        all
    }
}

/// Its entry is the node with the weight 1.
fn merged(mut successors: Vec<BTreeSet<usize>>) -> DiGraph<u64, ()> {
    let mut arrivals = vec![0; successors.len()];
    successors.iter().flatten().for_each(|to| arrivals[*to] += 1);
    for node in 0..successors.len() {
        while let Some(next) = successors[node].first().copied()
            && successors[node].len() == 1
            && arrivals[next] == 1
            && next != node
        {
            successors[node] = std::mem::take(&mut successors[next]);
            arrivals[next] = 0;
        }
    }
    // A loop at the very start has nothing before it in some texts, and declarations in others.
    let entry = successors[0].first().copied().filter(|_| successors[0].len() == 1).unwrap_or(0);
    let mut graph = DiGraph::new();
    let kept = Vec::from_iter((0..successors.len()).filter(|it| *it == entry || arrivals[*it] > 0));
    let indices: HashMap<_, _> = kept.iter().map(|it| (*it, graph.add_node((*it == entry).into()))).collect();
    for from in kept {
        for to in &successors[from] {
            graph.add_edge(indices[&from], indices[to], ());
        }
    }
    graph
}

fn with_digests(mut graph: DiGraph<u64, ()>) -> DiGraph<u64, ()> {
    const ROUNDS: usize = 12;
    fn digest(value: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
    }
    for _ in 0..ROUNDS {
        let around = |node: NodeIndex, direction| {
            graph
                .neighbors_directed(node, direction)
                .fold(0, |sum: u64, it| sum.wrapping_add(digest(graph[it])))
        };
        graph = graph.map(
            |node, own| digest((own, around(node, petgraph::Incoming), around(node, petgraph::Outgoing))),
            |_, ()| (),
        );
    }
    graph
}

#[cfg(test)]
mod tests {
    use super::super::text::functions;

    fn are_same(first: &str, second: &str) -> bool {
        let graph = |body: &str| functions(&format!("int f() {{ {body} }}")).remove(0).graph;
        graph(first).is_same_as(&graph(second))
    }

    #[test]
    fn the_way_of_writing_a_branch_does_not_count() {
        assert!(are_same("if (a && b) x(); y();", "if (!a) goto l; if (b) { x(); x(); } l: y();"));
        assert!(are_same("for (i = 0; a; i++) x(); y();", "while (1) { if (!a) break; x(); } y();"));
        assert!(are_same("x(a ? b : c);", "if (a) v = b; else v = c; x(v);"));
    }

    #[test]
    fn other_branches_do() {
        assert!(!are_same("if (a) return 1; return 2;", "if (a) v = 1; else v = 2; return v;"));
        assert!(!are_same("while (a) x(); y();", "if (a) do x(); while (a); y();"));
        assert!(!are_same(
            "switch (a) { case 1: x(); break; case 2: y(); }",
            "if (a == 1) x(); else if (a == 2) y();"
        ));
    }
}
