//! Adds to a graph what a call of a library's function does.

use super::building::Called;
use super::graph::{Graph, Node, Rule};
use super::library::{self, Effect};
use super::places::Extent;

/// Only the start of a string is read or written, so that the members after it in a structure are left alone.
pub const TEXT: Extent = Extent::Bytes(4);
/// A copy of no more is made word by word, which keeps a structure's members apart.
const MAX_STRUCTURE_BYTES: u64 = 256;

impl Graph {
    fn moved(&mut self, pointer: Node, by: i64) -> Node {
        let node = self.node(None);
        self.add_rule(pointer, Rule::Move(node, by));
        node
    }

    /// The pointers in the word at this index, of each element of so many words.
    fn member(&mut self, pointer: Node, index: u8, words: u32) -> Node {
        let (word, element, found) = (self.layout.word, self.node(None), self.node(None));
        self.add_rule(
            pointer,
            if words == 0 { Rule::Pass(element) } else { Rule::Index(element, words * word) },
        );
        let place = self.moved(element, i64::from(index) * i64::from(word));
        self.add_rule(place, Rule::Read(found, Extent::Bytes(word)));
        found
    }
}

impl Called {
    pub fn value(&self, number: usize) -> Option<Node> {
        self.values.get(library::position(&self.name, number)).map(|it| it.0)
    }

    fn number(&self, number: usize) -> Option<u64> {
        self.numbers.get(library::position(&self.name, number)).copied().flatten()
    }

    pub fn input(&mut self, graph: &mut Graph) -> Node {
        *self.input.get_or_insert_with(|| graph.node(Some(self.site)))
    }

    fn read(&self, graph: &mut Graph, pointer: Node, extent: Extent) -> Node {
        let node = graph.node(Some(self.site));
        graph.add_rule(pointer, Rule::Read(node, extent));
        node
    }

    pub fn apply_effects(&mut self, graph: &mut Graph) {
        match library::effects(&self.name) {
            Some(effects) => effects.iter().for_each(|it| _ = self.apply(graph, *it)),
            None => graph.allocate(self.values[0].0, true),
        }
    }

    /// It does nothing if the call lacks an argument.
    pub fn apply(&mut self, graph: &mut Graph, effect: Effect) -> Option<()> {
        let result = self.values[0].0;
        match effect {
            Effect::Fills(buffer, length) => {
                let (value, to) = (self.input(graph), self.value(buffer)?);
                let known = length.and_then(|it| self.number(it));
                graph.add_rule(
                    to,
                    Rule::Write(value, known.map_or(Extent::Rest, |it| Extent::Bytes(it as u32))),
                );
                graph.add_rule(self.value(length?)?, Rule::Length { to, value });
            }
            Effect::FillsMessage(header) => {
                let vector = graph.member(self.value(header)?, 2, 0);
                self.fill_vector(graph, vector, 0);
            }
            Effect::FillsVector(vector, index) => self.fill_vector(graph, self.value(vector)?, index),
            Effect::FillsNew(place) => {
                let (value, block) = (self.input(graph), graph.node(None));
                graph.allocate(block, false);
                graph.add_rule(block, Rule::Write(value, Extent::Rest));
                graph.add_rule(self.value(place)?, Rule::Write(block, Extent::Bytes(graph.layout.word)));
            }
            Effect::Gives => {
                let input = self.input(graph);
                graph.influence(input, result);
            }
            Effect::GivesText => {
                let input = self.input(graph);
                graph.allocate(result, false);
                graph.add_rule(result, Rule::Write(input, Extent::Rest));
            }
            Effect::Copies(to, from, length) => {
                self.copy(graph, self.value(to)?, self.value(from)?, self.number(length))
            }
            Effect::CopiesText(to, from) => {
                let text = self.read(graph, self.value(from)?, TEXT);
                graph.add_rule(self.value(to)?, Rule::Write(text, TEXT));
            }
            Effect::Formats(to, format) => {
                let text = graph.node(Some(self.site));
                for (argument, _) in self.values.get(library::position(&self.name, format)..)? {
                    let part = self.read(graph, *argument, TEXT);
                    [part, *argument].into_iter().for_each(|it| graph.influence(it, text));
                }
                graph.influence(text, result);
                graph.add_rule(self.value(to)?, Rule::Write(text, TEXT));
            }
            Effect::Scans => {
                let text = self.read(graph, self.value(1)?, TEXT);
                self.values.get(3..)?.iter().for_each(|it| graph.add_rule(it.0, Rule::Write(text, TEXT)));
            }
            Effect::Measures(text) => {
                let text = self.read(graph, self.value(text)?, TEXT);
                graph.influence(text, result);
            }
            Effect::Finds => {
                graph.add_rule(self.value(1)?, Rule::Index(result, 1));
                self.apply(graph, Effect::Measures(1));
            }
            Effect::Passes => graph.link(self.value(1)?, result),
            Effect::Allocates => graph.allocate(result, false),
        }
        Some(())
    }

    fn fill_vector(&mut self, graph: &mut Graph, vector: Node, index: u8) {
        let (value, to, length) =
            (self.input(graph), graph.member(vector, index, 2), graph.member(vector, 1 - index, 2));
        graph.add_rule(to, Rule::Write(value, Extent::Rest));
        graph.add_rule(length, Rule::Length { to, value });
    }

    fn copy(&self, graph: &mut Graph, to: Node, from: Node, length: Option<u64>) {
        let Some(length) = length.filter(|it| *it <= MAX_STRUCTURE_BYTES) else {
            let extent = length.map_or(Extent::Rest, |it| Extent::Bytes(it as u32));
            let bytes = self.read(graph, from, extent);
            return graph.add_rule(to, Rule::Write(bytes, extent));
        };
        for offset in (0..length).step_by(4) {
            let (extent, [from, to]) = (
                Extent::Bytes((length - offset).min(4) as u32),
                [from, to].map(|it| graph.moved(it, offset as i64)),
            );
            let bytes = self.read(graph, from, extent);
            graph.add_rule(to, Rule::Write(bytes, extent));
        }
    }
}
