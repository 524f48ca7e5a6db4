//! The operations that are written as calls, as the prelude of exported C defines them.

use program::Endian;
use program::syntax::own_members;
use program::syntax::{Binary, Expression, ExpressionKind, IntegerType, Intrinsic, Unary};
use program::{Arch, Type};

use super::expressions::{Typed, binary, convert};
use super::{Lowered, Lowerer};
use crate::check::code::{Access, Node, OnBits};
use crate::check::value::Kind;
use crate::operation::{Wide, pcode};

/// With the size of its operand.
fn on_bits(intrinsic: &Intrinsic) -> Option<(OnBits, u32)> {
    Some(match *intrinsic {
        Intrinsic::TrailingZeros(size) => (|bits, _, width| bits.trailing_zeros().min(width).into(), size),
        Intrinsic::SwapBytes(size) => (|bits, _, width| bits.swap_bytes() >> (64 - width), size),
        Intrinsic::ReverseBits(size) => (|bits, _, width| bits.reverse_bits() >> (64 - width), size),
        Intrinsic::RotateLeft(size) => (|bits, by, width| bits << by | bits.unbounded_shr(width - by), size),
        Intrinsic::RotateRight(size) => (|bits, by, width| bits >> by | bits.unbounded_shl(width - by), size),
        _ => return None,
    })
}

impl Lowerer<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        whole: &Expression,
        intrinsic: &Intrinsic,
        operands: &[Expression],
    ) -> Lowered<Typed> {
        let (word, stated) = (self.word(), self.stated(whole).unwrap_or(Type::Void));
        let unnamed = self.case.plan.frame.unnamed.as_ref();
        let (on_stack, in_registers) =
            unnamed.map_or((0, 0), |it| (it.on_stack, it.area.as_ref().map_or(0, |area| area.1)));
        let [on_stack, in_registers] =
            [on_stack, in_registers].map(|it| u128::from(self.on_stack(it.into())));
        let node = match (intrinsic, operands) {
            (Intrinsic::Trap, _) => Node::Trap,
            (Intrinsic::Caught, _) => Node::Constant(0),
            (Intrinsic::SystemCall(known), _) => {
                let number = Node::Constant(known.as_ref().map_or(u128::MAX, |it| it.1.into()));
                return self.any_call(whole, (number, None), operands, stated);
            }
            (Intrinsic::Repeated(repeated), _) => return self.repeated(*repeated, operands),
            _ if let Some((function, size @ 1..=8)) = on_bits(intrinsic) => {
                let nodes = operands.iter().map(|it| {
                    let value = self.value(it)?;
                    self.converted(value, &Type::Unsigned(8))
                });
                let node = Node::OnBits(function, 8 * size, nodes.collect::<Lowered<_>>()?);
                let is_count = matches!(intrinsic, Intrinsic::TrailingZeros(_));
                return Ok(Typed {
                    node,
                    ty: if is_count { Type::Signed(4) } else { Type::Unsigned(size as u8) },
                });
            }
            (Intrinsic::ThreadPointer, _) => Node::Constant(self.machine.thread_pointer.into()),
            (Intrinsic::UnnamedOnStack, _) => Node::Constant(on_stack),
            (Intrinsic::UnnamedInRegisters, _) => Node::Constant(in_registers),
            (Intrinsic::VaStart, [list, _]) => {
                let is_float =
                    |it: &&program::syntax::Parameter| matches!(self.case.function.ty(it.ty), Type::Float(_));
                let floats = self.case.function.parameters.iter().filter(is_float).count() as u128;
                let integers = self.case.function.parameters.len() as u128 - floats;
                // A compiler leaves out what is for floats, if none is taken.
                let top = u128::from(self.on_stack(0));
                let (list, members) = match self.machine.arch {
                    Arch::X86_64 => (
                        list.clone(),
                        vec![
                            (0, 4, 8 * integers, true),
                            (4, 4, 48 + 16 * floats, false),
                            (8, 8, on_stack, true),
                            (16, 8, in_registers, true),
                        ],
                    ),
                    _ => (
                        list.clone().unary(Unary::AddressOf, None),
                        vec![
                            (0, 8, top, true),
                            (8, 8, top, true),
                            (16, 8, in_registers, false),
                            (24, 4, (8 * integers).wrapping_sub(64), true),
                            (28, 4, (16 * floats).wrapping_sub(128), false),
                        ],
                    ),
                };
                Node::Sequence(
                    members.into_iter().map(|it| self.store_at(&list, it)).collect::<Lowered<_>>()?,
                )
            }
            (
                Intrinsic::Other(name),
                [to, Expression { kind: ExpressionKind::Text { text, is_wide: false, .. }, .. }, count],
            ) if name.starts_with("builtin_") => {
                let Node::Constant(count @ ..0x1000) = self.value(count)?.node else {
                    return Err(format!("{name} has no fixed length"));
                };
                let bytes = (0..count).zip(text.bytes().chain(std::iter::repeat(0)));
                Node::Sequence(
                    bytes
                        .map(|(at, byte)| self.store_at(to, (at, 1, byte.into(), true)))
                        .collect::<Lowered<_>>()?,
                )
            }
            (Intrinsic::Other(name), _)
                if Intrinsic::BARRIERS.contains(&name.as_str()) || name.ends_with("LOCK") =>
            {
                Node::Constant(0)
            }
            (Intrinsic::Other(name), [at]) if name.starts_with("pgm_read_byte") => {
                let (at, whole) = (self.value(at)?, Kind::unsigned(4));
                let offset = convert(Kind::unsigned(self.kind(&at.ty)?.size()), whole, at.node);
                let flash = Node::Constant(self.machine.arch.code_address(0).into());
                let access = Access { kind: Kind::unsigned(1), size: 1, is_direct: false, is_compared: true };
                let node =
                    Node::Load(self.source(), access, Box::new(binary(Binary::Add, whole, offset, flash)));
                return Ok(Typed { node, ty: Type::Unsigned(1) });
            }
            (Intrinsic::Words(1), [only]) => self.value(only)?.node,
            (Intrinsic::Words(_), _) => self.joined(&stated, operands)?,
            _ if let Some(value) = intrinsic.when_undisturbed() => Node::Constant(value.into()),
            _ => return self.on_values(intrinsic, operands, stated),
        };
        Ok(Typed { node, ty: if stated == Type::Void { word.integer().ty() } else { stated } })
    }

    /// The bits of a function's several results.
    fn joined(&mut self, ty: &Type, operands: &[Expression]) -> Lowered<Node> {
        let Type::Record(name) = ty else { return Err("it passes a structure or a vector".into()) };
        let (members, whole) = (own_members(name, self.typing.word).unwrap_or_default(), self.kind(ty)?);
        let mut all = Node::Constant(0);
        for (index, (operand, (_, ty))) in operands.iter().zip(&members).enumerate() {
            let position =
                if self.machine.arch.endian() == Endian::Big { members.len() - 1 - index } else { index };
            let (value, shift) =
                (self.value(operand)?, 8 * usize::from(whole.size()) / members.len() * position);
            let bits = convert(Kind::unsigned(self.kind(ty)?.size()), whole, self.converted(value, ty)?);
            all = binary(
                Binary::BitOr,
                whole,
                all,
                binary(Binary::ShiftLeft, whole, bits, Node::Constant(shift as u128)),
            );
        }
        Ok(all)
    }

    fn store_at(
        &mut self,
        start: &Expression,
        (offset, size, value, is_compared): (u128, u8, u128, bool),
    ) -> Lowered<Node> {
        let address = binary(Binary::Add, self.word(), self.value(start)?.node, Node::Constant(offset));
        let access = Access { kind: Kind::unsigned(size), size, is_direct: false, is_compared };
        Ok(Node::Store(access, Box::new(address), Box::new(Node::Constant(value))))
    }

    fn on_values(&mut self, intrinsic: &Intrinsic, operands: &[Expression], stated: Type) -> Lowered<Typed> {
        let values = operands.iter().map(|it| self.value(it)).collect::<Lowered<Vec<_>>>()?;
        let kinds = values.iter().map(|it| self.kind(&it.ty)).collect::<Lowered<Vec<_>>>()?;
        let first = kinds.first().map_or(1, |it| u32::from(it.size()));
        let as_size = |size: u32| Vec::from_iter(kinds.iter().map(|_| Kind::unsigned(size as u8)));
        let (int, same) = (IntegerType::INT.ty(), values.first().map_or(Type::Void, |it| it.ty.clone()));
        let (wide, wanted, ty) = match intrinsic {
            Intrinsic::Concatenate { high, low } if values.len() == 2 && high + low <= 16 => {
                let (kind, mut parts) = (Kind::unsigned((high + low) as u8), values.into_iter().zip(kinds));
                let mut next =
                    || parts.next().map_or(Node::Trap, |(value, own)| convert(own, kind, value.node));
                let upper = binary(Binary::ShiftLeft, kind, next(), Node::Constant(8 * u128::from(*low)));
                let lower =
                    binary(Binary::BitAnd, kind, next(), Node::Constant(Kind::unsigned(*low as u8).mask()));
                return Ok(Typed {
                    node: binary(Binary::BitOr, kind, lower, upper),
                    ty: kind.integer().ty(),
                });
            }
            Intrinsic::Carry(size @ ..=16) => (Wide::new(pcode::CARRY, *size, 1), as_size(*size), int),
            Intrinsic::SignedCarry(size @ ..=16) => (Wide::new(pcode::SCARRY, *size, 1), as_size(*size), int),
            Intrinsic::SignedBorrow(size @ ..=16) => {
                (Wide::new(pcode::SBORROW, *size, 1), as_size(*size), int)
            }
            Intrinsic::IsNan => (Wide::new(pcode::FLOAT_NAN, first, 1), kinds.clone(), int),
            Intrinsic::Abs => (Wide::new(pcode::FLOAT_ABS, first, first), kinds.clone(), same),
            Intrinsic::Sqrt => (Wide::new(pcode::FLOAT_SQRT, first, first), kinds.clone(), same),
            Intrinsic::Ceil => (Wide::new(pcode::CEIL, first, first), kinds.clone(), same),
            Intrinsic::Floor => (Wide::new(pcode::FLOOR, first, first), kinds.clone(), same),
            Intrinsic::Round => (Wide::new(pcode::ROUND_BY_MODE, first, first), kinds.clone(), same),
            Intrinsic::RoundAway | Intrinsic::RoundTowardZero => {
                let mode = Node::Constant(if *intrinsic == Intrinsic::RoundAway { 4 } else { 3 });
                let inputs = values.into_iter().take(1).map(|it| it.node).chain([mode]).collect();
                return Ok(Typed {
                    node: Node::Wide(Wide::new(pcode::ROUND_BY_MODE, first, first), inputs),
                    ty: same,
                });
            }
            Intrinsic::PopCount => (Wide::new(pcode::POPCOUNT, 8, 1), as_size(8), int),
            Intrinsic::LeadingZeros => (Wide::new(pcode::LZCOUNT, first, 1), kinds.clone(), int),
            Intrinsic::Other(name) => {
                let wide = self
                    .on_lanes(name, &values, &kinds)
                    .ok_or_else(|| format!("`{name}` is not modelled"))?;
                (wide, kinds.clone(), stated)
            }
            _ => return Err("it has an operation on more than sixteen bytes".into()),
        };
        let nodes = values
            .into_iter()
            .zip(kinds.into_iter().zip(wanted))
            .map(|(value, (own, to))| convert(own, to, value.node));
        Ok(Typed { node: Node::Wide(wide, nodes.take(3).collect()), ty })
    }

    /// NEON's operations have the size of a lane last.
    fn on_lanes(&self, name: &str, values: &[Typed], kinds: &[Kind]) -> Option<Wide> {
        let name = name.to_lowercase();
        let neon = name
            .strip_prefix("neon_")
            .or(name.strip_prefix("a64_"))
            .filter(|_| self.machine.arch == Arch::AArch64);
        let (kind, fixed) = crate::lanes::find(neon.unwrap_or(&name), neon.is_some())?;
        let stated = match values {
            [_, .., Typed { node: Node::Constant(lane @ 1..=8), .. }] => Some(*lane as u8),
            _ => None,
        };
        let input_size = kinds.get(usize::from(name == "crc32"))?.size();
        let lane = fixed.or(stated).unwrap_or(input_size.min(8));
        let output_size =
            if name.ends_with('v') || name.starts_with("movmsk") { 16 } else { input_size.max(lane) };
        let output_size = if name.ends_with("fmov") { 16 } else { output_size };
        Some(Wide { code: pcode::LANES, input_size, output_size, kind, lane })
    }
}
