//! Expressions over the values that registers hold at the start of a path. Equal expressions get
//! equal ids, so a value that is compared and then used as an index is recognised as one value.

use std::cell::RefCell;

use program::{Address, Span};
use rustc_hash::FxHashMap;

use super::World;
use crate::isa::ir::{self, OpKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Number(u64),
    /// Some value of this many bytes, unlike any other.
    Opaque(u8),
    Load(u8, Id),
    Op(OpKind, u8, Id, Id),
}

#[derive(Default)]
pub struct Expressions {
    nodes: Vec<Node>,
    /// By a node packed into two words, which is far quicker to hash and compare.
    ids: FxHashMap<(u64, u64), Id>,
    /// The places whose bytes, or whose being code, the answers so far rest on.
    pub looked_at: RefCell<Vec<Span>>,
}

impl Expressions {
    /// Forgets every id. An interpreter's hundreds of jumps would otherwise fill the processor's caches.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.ids.clear();
    }

    pub fn node(&self, id: Id) -> Node {
        self.nodes[id.0 as usize]
    }

    #[inline]
    fn intern(&mut self, node: Node) -> Id {
        let key = match node {
            Node::Number(value) => (0, value),
            Node::Opaque(_) => (1, self.nodes.len() as u64),
            Node::Load(size, address) => (2 | u64::from(size) << 8, address.0.into()),
            Node::Op(kind, size, a, b) => {
                (3 | u64::from(size) << 8 | (kind as u64) << 16, u64::from(a.0) << 32 | u64::from(b.0))
            }
        };
        *self.ids.entry(key).or_insert_with(|| {
            self.nodes.push(node);
            Id(self.nodes.len() as u32 - 1)
        })
    }

    pub fn number(&mut self, value: u64) -> Id {
        self.intern(Node::Number(value))
    }

    pub fn opaque(&mut self, size: u8) -> Id {
        self.nodes.push(Node::Opaque(size));
        Id(self.nodes.len() as u32 - 1)
    }

    pub fn value(&self, id: Id) -> Option<u64> {
        match self.node(id) {
            Node::Number(value) => Some(value),
            _ => None,
        }
    }

    /// How many bytes of it can be other than zero.
    pub fn width(&self, id: Id) -> u8 {
        match self.node(id) {
            Node::Number(value) => (8 - value.leading_zeros() / 8) as u8,
            Node::Op(OpKind::And, size, _, mask) => size.min(self.width(mask)),
            Node::Opaque(size) | Node::Load(size, _) | Node::Op(_, size, _, _) => size,
        }
    }

    /// The low `size` bytes.
    pub fn cut(&mut self, id: Id, size: u8) -> Id {
        match self.node(id) {
            _ if self.width(id) <= size => id,
            Node::Number(value) => self.number(value & ir::mask(size)),
            Node::Op(OpKind::Copy, _, inner, _) => self.cut(inner, size),
            Node::Op(OpKind::SignExtend, _, inner, from) if self.value(from) >= Some(size.into()) => {
                self.cut(inner, size)
            }
            _ => {
                let unused = self.number(0);
                self.intern(Node::Op(OpKind::Copy, size, id, unused))
            }
        }
    }

    pub fn look_at(&self, span: Span) {
        let mut all = self.looked_at.borrow_mut();
        match all.last_mut() {
            Some(last) if last.start <= span.start && span.start <= last.end => {
                last.end = last.end.max(span.end)
            }
            _ => all.push(span),
        }
    }

    fn read(&self, world: &World, address: Address, size: u8) -> Option<u64> {
        self.look_at(Span::new(address, size.into()));
        world.memory.number(address, size)
    }

    pub fn load(&mut self, world: &World, size: u8, address: Id) -> Id {
        let image = world.memory.image;
        let fixed = self
            .value(address)
            .map(Address)
            .filter(|at| image.is_constant(*at) && image.import_at(*at).is_none());
        match fixed.and_then(|at| self.read(world, at, size)) {
            Some(value) => self.number(value),
            None => self.intern(Node::Load(size, address)),
        }
    }

    /// `a kind b`, simplified, with any number on the right.
    pub fn op(&mut self, world: &World, kind: OpKind, size: u8, a: Id, b: Id) -> Id {
        use OpKind::{Add, And, Copy, Mul, Or, ShiftLeft, Sub, Xor};
        match (kind, self.value(a), self.value(b)) {
            (OpKind::Unknown, _, _) => self.opaque(size),
            (_, Some(a), Some(b)) => self.number(kind.apply(size, a, b).unwrap_or_default()),
            (Add | And | Mul | Or | Xor, Some(_), None) => self.op(world, kind, size, b, a),
            (Copy, _, _) | (Add | Or | Xor | ShiftLeft, _, Some(0)) | (Mul, _, Some(1)) => self.cut(a, size),
            (And, _, Some(mask @ (0xff | 0xffff | 0xffff_ffff))) => {
                self.cut(a, size.min(mask.count_ones() as u8 / 8))
            }
            (Sub, _, Some(value)) => {
                let negated = self.number(value.wrapping_neg() & ir::mask(size));
                self.op(world, Add, size, a, negated)
            }
            (Add, _, Some(outer)) => match self.node(a) {
                // A table's address stays apart from an adjustment to its index.
                Node::Op(Add, inner_size, base, inner)
                    if inner_size == size
                        && self.value(inner).is_some_and(|inner| {
                            !world.is_plausible(Address(outer))
                                || (ir::sign_extend(inner, size).unsigned_abs() >= 0x1000
                                    && world
                                        .is_plausible(Address(inner.wrapping_add(outer) & ir::mask(size))))
                        }) =>
                {
                    let sum = self.op(world, Add, size, inner, b);
                    self.op(world, Add, size, base, sum)
                }
                _ => self.intern(Node::Op(Add, size, a, b)),
            },
            // A number that is part of one side moves outward, where a table's address is looked for.
            (Add, None, None) => match [(a, b), (b, a)].map(|(sum, other)| (self.node(sum), other)) {
                [(Node::Op(Add, inner, rest, base), other), _]
                | [_, (Node::Op(Add, inner, rest, base), other)]
                    if inner == size
                        && self.value(base).is_some_and(|base| world.is_plausible(Address(base))) =>
                {
                    let sum = self.op(world, Add, size, rest, other);
                    self.op(world, Add, size, sum, base)
                }
                _ => self.intern(Node::Op(Add, size, a, b)),
            },
            _ => self.intern(Node::Op(kind, size, a, b)),
        }
    }

    /// What is left once changes of size are peeled off.
    pub fn core(&self, id: Id) -> Id {
        match self.node(id) {
            Node::Op(OpKind::Copy | OpKind::SignExtend, _, inner, _) => self.core(inner),
            _ => id,
        }
    }

    /// The value of `id` when `variable` is `value`, if it depends on nothing else. `fuel` bounds
    /// the work, since shared subexpressions could make it exponential.
    pub fn evaluate(
        &self,
        world: &World,
        id: Id,
        (variable, value): (Id, u64),
        fuel: &mut u32,
    ) -> Option<u64> {
        *fuel = fuel.checked_sub(1)?;
        let mut inner = |id| self.evaluate(world, id, (variable, value), fuel);
        match self.node(id) {
            _ if id == variable => Some(value),
            Node::Number(number) => Some(number),
            // Constants are folded, so a test may be on what the variable was made from.
            _ if let Node::Op(OpKind::Add, size, from, added) = self.node(variable)
                && from == id =>
            {
                OpKind::Sub.apply(size, value, self.value(added)?)
            }
            Node::Opaque(..) => None,
            Node::Load(size, address) => self.read(world, Address(inner(address)?), size),
            Node::Op(kind, size, a, b) => kind.apply(size, inner(a)?, inner(b)?),
        }
    }
}
