//! x86's instructions with `rep`, as the loops that the prelude of exported C has for them.

use program::Type;
use program::syntax::{Binary, Expression, Repeated};

use super::expressions::{Typed, binary, convert};
use super::{Lowered, Lowerer};
use crate::check::code::{Access, Node};
use crate::check::value::Kind;

fn access(size: u8) -> Access {
    Access { kind: Kind::unsigned(size), size, is_direct: false, is_compared: true }
}

impl Lowerer<'_, '_> {
    fn compare(&mut self, operator: Binary, kind: Kind, left: Node, right: Node) -> Node {
        Node::Compare(self.test(false), operator, kind, Box::new(left), Box::new(right))
    }

    fn byte_at(&mut self, pointer: usize) -> Node {
        Node::Load(self.source(), access(1), Box::new(Node::Get(pointer)))
    }

    pub(super) fn repeated(&mut self, repeated: Repeated, operands: &[Expression]) -> Lowered<Typed> {
        let (word, byte, mut all) = (self.word(), Kind::unsigned(1), Vec::new());
        // Each operand gets a variable. That of `strlen` counts in the last.
        let [first, second, count] = [0, 1, 2].map(|it| self.code.variables + it);
        self.code.variables += 3;
        all.push(Node::Set(count, Box::new(Node::Constant(0))));
        for (variable, operand) in [first, second, count].into_iter().zip(operands) {
            let value = self.value(operand)?;
            all.push(Node::Set(variable, Box::new(convert(self.kind(&value.ty)?, word, value.node))));
        }
        let step = |variable, operator, by: u8| {
            Node::Set(
                variable,
                Box::new(binary(operator, word, Node::Get(variable), Node::Constant(by.into()))),
            )
        };
        let both = || {
            vec![step(first, Binary::Add, 1), step(second, Binary::Add, 1), step(count, Binary::Subtract, 1)]
        };
        let store = |size, value| Node::Store(access(size), Box::new(Node::Get(first)), Box::new(value));
        let last = (repeated == Repeated::Memcmp).into();
        let has_more = self.compare(Binary::NotEqual, word, Node::Get(count), Node::Constant(last));
        let (condition, body, result) = match repeated {
            Repeated::Memcpy => {
                (has_more, [store(1, self.byte_at(second))].into_iter().chain(both()).collect(), None)
            }
            Repeated::Memset | Repeated::Fill(_) => {
                let size = if let Repeated::Fill(size) = repeated { size } else { 1 };
                let fill = store(size, convert(word, Kind::unsigned(size), Node::Get(second)));
                (has_more, vec![fill, step(first, Binary::Add, size), step(count, Binary::Subtract, 1)], None)
            }
            Repeated::Strlen => {
                let next = self.byte_at(first);
                let condition = self.compare(Binary::NotEqual, byte, next, Node::Constant(0));
                let body = vec![step(first, Binary::Add, 1), step(count, Binary::Add, 1)];
                (condition, body, Some((Node::Get(count), word.integer().ty())))
            }
            Repeated::Memcmp => {
                let [same, above, below] = [Binary::Equal, Binary::Greater, Binary::Less].map(|operator| {
                    let (a, b) = (self.byte_at(first), self.byte_at(second));
                    self.compare(operator, byte, a, b)
                });
                let order = binary(Binary::Subtract, Kind::INT, above, below);
                (
                    Node::Logical(Binary::And, Box::new(has_more), Box::new(same)),
                    both(),
                    Some((order, Type::Signed(4))),
                )
            }
        };
        all.push(Node::While(Box::new(condition), Box::new(Node::Sequence(body))));
        let (result, ty) = result.unwrap_or((Node::Constant(0), Type::Signed(4)));
        all.push(result);
        Ok(Typed { node: Node::Sequence(all), ty })
    }
}
