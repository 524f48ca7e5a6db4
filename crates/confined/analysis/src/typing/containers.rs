//! Knows the standard library's vectors, and GNU's and Microsoft's strings, by how their members are used. Most of their
//! methods are inlined, so no call has their names.

use std::collections::BTreeSet;

use program::{Definition, Facts, Field, Platform, Type};
use rustc_hash::FxHashMap;

use super::Headings;
use super::classes::{Class, Classes, Member};
use super::evidence::{Node, Way};
use super::solve::{Constraints, Solver};

/// How many bytes of text a string holds in itself.
const SHORT_BYTES: i32 = 16;

#[derive(Clone, Copy)]
pub enum Container {
    /// With one of the pointers to its elements.
    Vector(Option<Node>),
    /// By our name for it.
    String(&'static str),
}

impl Container {
    pub fn size(self, word: u8) -> i32 {
        match self {
            Self::Vector(_) => 3 * i32::from(word),
            Self::String(_) => SHORT_BYTES + 2 * i32::from(word),
        }
    }
}

/// All three libraries have this layout.
pub fn vector(pointer: &Type, word: u8) -> Definition {
    let field = |(index, name): (u32, &str)| Field {
        name: name.into(),
        offset: index * u32::from(word),
        ty: pointer.clone(),
        bits: None,
    };
    let fields = (0..).zip(["begin", "end", "end_of_storage"]).map(field).collect();
    Definition::Record { size: 3 * u32::from(word), alignment: None, is_union: false, fields }
}

pub struct Containers<'c> {
    classes: &'c Classes,
    headings: &'c Headings,
    word: u8,
    has_vectors: bool,
    has_strings: bool,
    /// For GNU's strings: each class with an offset at which it has a pointer to what lies two words on.
    pointing_inward: BTreeSet<(Node, i32)>,
}

impl<'c> Containers<'c> {
    /// A program that has them has the messages that they throw.
    pub fn of(facts: &Facts, solver: &'c Solver, constraints: &Constraints, headings: &'c Headings) -> Self {
        let (classes, word) = (&solver.classes, i32::from(solver.word));
        let says =
            |wanted: &dyn Fn(&str) -> bool| facts.strings.iter().any(|it| it.size < 64 && wanted(&it.text));
        let is_libcxx = facts
            .image
            .imports
            .iter()
            .any(|it| it.name.starts_with("_ZNSt3__1") || it.name.starts_with("_ZNSt6__ndk1"));
        let is_gnu = says(&|it| it.starts_with("basic_string::")) && !is_libcxx;
        let stored = solver.moves.iter().filter(|it| is_gnu && it.way == Way::Memory);
        let stored =
            FxHashMap::from_iter(stored.map(|it| (it.to, (classes.root(it.from), it.offset - 2 * word))));
        let points_inward = |(base, member): &(Node, Member)| {
            stored.get(&member.value?).copied().filter(|it| *it == (classes.root(*base), member.offset))
        };
        Self {
            pointing_inward: constraints.accesses.iter().filter_map(points_inward).collect(),
            classes,
            headings,
            word: facts.image.arch.pointer_size(),
            has_vectors: is_libcxx
                || says(&|it| {
                    it.starts_with("vector::") || (it.starts_with("vector") && it.ends_with(" too long"))
                }),
            has_strings: facts.image.platform == Platform::Windows && says(&|it| it == "string too long"),
        }
    }

    /// If the class's values point to nothing but one.
    pub fn whole(&self, root: Node) -> Option<Container> {
        let class = self.classes.get(root);
        match class.name.map(|it| &self.headings.classes[it as usize]) {
            Some(name) => {
                let arguments = ["std::vector<", "std::__1::vector<", "std::__ndk1::vector<"]
                    .iter()
                    .find_map(|it| name.strip_prefix(it))?;
                let elements =
                    [1, 0, 2].iter().find_map(|it| self.word_at(class, it * i32::from(self.word))?.value);
                (!arguments.starts_with("bool,") && arguments.ends_with('>') && !arguments.contains(">::"))
                    .then_some(Container::Vector(elements))
            }
            None => self.at(root, 0).filter(|it| {
                class.extent() <= it.size(self.word)
                    && [0, it.size(self.word)].contains(&(class.element as i32))
            }),
        }
    }

    /// By their offsets. None overlaps another.
    pub fn inside(&self, root: Node) -> Vec<(i32, Container)> {
        let (mut found, mut free) = (Vec::new(), 0);
        for member in &self.classes.get(root).members {
            if let Some(container) = (member.offset >= free).then(|| self.at(root, member.offset)).flatten() {
                found.push((member.offset, container));
                free = member.offset + container.size(self.word);
            }
        }
        found
    }

    fn word_at(&self, class: &'c Class, offset: i32) -> Option<&'c Member> {
        class
            .members
            .iter()
            .find(|it| it.offset == offset && it.size == self.word && it.stride == 0 && !it.is_float())
    }

    fn at(&self, root: Node, offset: i32) -> Option<Container> {
        let (classes, class, word) = (self.classes, self.classes.get(root), i32::from(self.word));
        if self.pointing_inward.contains(&(root, offset)) && self.word_at(class, offset + word).is_some() {
            return Some(Container::String(crate::std_string::GNUS));
        }
        let first = self
            .word_at(class, offset)
            .filter(|_| (self.has_vectors || self.has_strings) && offset % word == 0)?;
        self.vector_at(root, offset).or_else(|| {
            let is_number = |into: i32| {
                self.word_at(class, offset + into)
                    .is_some_and(|it| it.value.is_none_or(|it| classes.get(it).is_opaque()))
            };
            let mut short =
                class.members.iter().filter(|it| (offset..offset + SHORT_BYTES).contains(&it.offset));
            let holds_text = short.clone().any(|it| it.offset == offset && it.size == 1);
            let is_bytes = |it: Node| {
                classes.root(it) == root
                    || classes.get(it).members.iter().all(|it| it.size == 1 || it.exact == 0)
            };
            let is_one = self.has_strings
                && holds_text
                && is_number(SHORT_BYTES)
                && is_number(SHORT_BYTES + word)
                && first.value.is_none_or(is_bytes);
            (is_one && short.all(|it| it.offset == offset || it.size == 1 || it.exact == 0))
                .then_some(Container::String(crate::std_string::MICROSOFTS))
        })
    }

    /// The second of three pointers goes through an array, and the others point to the same or to nothing known. The links of a
    /// tree are no such thing.
    fn vector_at(&self, root: Node, offset: i32) -> Option<Container> {
        let (classes, class) = (self.classes, self.classes.get(root));
        let member = |index: i32| {
            self.word_at(class, offset + index * i32::from(self.word)).filter(|_| self.has_vectors)
        };
        let ([begin, last], end) = ([member(0)?, member(2)?], member(1)?.value?);
        let (elements, is_same) = (classes.get(end), |it: Node| classes.root(it) == classes.root(end));
        let fits = |it: &Member| {
            it.value.is_none_or(|it| is_same(it) || (!classes.get(it).is_number() && classes.agree(it, end)))
        };
        let steps = elements.element > 0 || elements.steps > 0;
        let is_one = steps
            && elements.is_pointer
            && classes.root(end) != root
            && fits(begin)
            && fits(last)
            && begin.value.is_some_and(|it| !classes.get(it).is_opaque() || is_same(it));
        is_one.then_some(Container::Vector(Some(end)))
    }
}
