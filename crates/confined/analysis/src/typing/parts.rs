//! Structures that lie inside others. `f(&s->inner)` and `g(&s->inner)` take one type, and what is known of its members
//! is known of those bytes of `s`.
//!
//! The inner one gets no members from the outer: where it ends is not known, and a wrong one would spread to all that hold it.

use super::classes::Member;
use super::evidence::{Node, Way};
use super::solve::Solver;

/// An address inside a structure that is handed on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    whole: Node,
    offset: i32,
    inner: Node,
}

impl Solver {
    pub fn follow_parts(&mut self) {
        for same in self.parts().chunk_by(|a, b| (a.whole, a.offset) == (b.whole, b.offset)) {
            same[1..].iter().for_each(|it| self.classes.unify(same[0].inner, it.inner));
        }
        for Part { whole, offset, inner } in self.parts() {
            if self.classes.fits_inside(whole, offset, inner) {
                let own = self.classes.get(inner).members.iter().filter(|it| it.offset >= 0);
                let moved = Vec::from_iter(own.map(|it| Member { offset: it.offset + offset, ..*it }));
                moved.into_iter().for_each(|it| self.classes.borrow_member(whole, it));
            }
        }
    }

    /// By their roots, and sorted.
    fn parts(&self) -> Vec<Part> {
        let classes = &self.classes;
        let moves = self.moves.iter().filter(|it| it.offset > 0 && it.way != Way::Join);
        let mut parts = Vec::from_iter(moves.map(|it| Part {
            whole: classes.root(it.from),
            offset: it.offset,
            inner: classes.root(it.to),
        }));
        parts.retain(|part| {
            let (whole, inner) = (classes.get(part.whole), classes.get(part.inner));
            let is_plain = whole.stated.is_empty() && whole.steps == 0 && whole.numbers == 0;
            part.whole != part.inner
                && (is_plain || whole.is_structure())
                && part.offset == whole.folded(part.offset)
                && inner.is_structure()
                && inner.element == 0
        });
        parts.sort_unstable();
        parts.dedup();
        parts
    }
}
