//! Calls, and the function's own heading: where each value is passed.

use program::calling::{Arguments, Location, Place, Scalar};
use program::plan::{Callee, Rewrite};
use program::processor::{Abi, FLOAT, Registers};
use program::syntax::{Expression, ExpressionKind, Intrinsic, own_members, word_count};
use program::{Address, Arch, Endian, Prototype, Returns, Slot, Span, Storage, Type};

use super::expressions::{Typed, convert};
use super::{Lowered, Lowerer};
use crate::check::code::{Call, Node, Passed};
use crate::check::value::Kind;

impl Lowerer<'_, '_> {
    fn register(&self, number: u8) -> Place {
        Place::Register(Registers::of(self.machine.arch).name(number).into())
    }

    /// The register that has all of a value. That of 16-bit x86 can be wider than a word.
    fn whole_register(&self, place: &Place, scalar: Scalar) -> Option<Location> {
        let (word, names) = (self.typing.word, Registers::of(self.machine.arch));
        match place {
            _ if scalar.is_float => None,
            Place::Register(name) if (self.machine.arch, scalar.size) == (Arch::X86_16, 4) => {
                Some(vec![(Place::Register(names.sized_name(names.number(name)?, 4)), 4)])
            }
            _ => (scalar.size <= word).then(|| vec![(place.clone(), word)]),
        }
    }

    fn scalar(&self, ty: &Type) -> Lowered<(Kind, Scalar)> {
        let kind = self.kind(ty)?;
        let is_float = matches!(kind, Kind::Float(_));
        let is_passable =
            (kind.size() <= 8 || kind == Kind::Float(10)) && !matches!(ty.plain(), Type::Record(_));
        is_passable
            .then_some((kind, Scalar { size: kind.size(), is_float }))
            .ok_or_else(|| "it passes a structure or a vector".into())
    }

    /// `place` is where the value is known to be. Otherwise the convention says.
    fn passed(&self, arguments: &mut Arguments, ty: &Type, place: Option<Place>) -> Lowered<Passed> {
        let (kind, scalar) = self.scalar(ty)?;
        let usual = arguments.place(scalar);
        let location = match place {
            Some(Place::Stack(offset)) => {
                let parts = (0..scalar.size)
                    .step_by(8)
                    .map(|at| (Place::Stack(offset + i32::from(at)), (scalar.size - at).min(8)));
                parts.collect()
            }
            _ => place.and_then(|it| self.whole_register(&it, scalar)).unwrap_or(usual),
        };
        Ok(Passed { location, scalar, kind, shift: 0 })
    }

    fn results(&self, ty: &Type, callee: Option<&Callee>) -> Lowered<Vec<Passed>> {
        if callee.is_some_and(|it| it.results.iter().any(|it| matches!(it.storage, Storage::Stack(_)))) {
            return Err("it has results on the stack".into());
        }
        let members =
            if let Type::Record(name) = ty.plain() { own_members(name, self.typing.word) } else { None };
        let Some(members) = members else {
            if *ty.plain() == Type::Void {
                return Ok(Vec::new());
            }
            let (kind, scalar) = self.scalar(ty)?;
            let stated = callee
                .and_then(|it| it.result_register)
                .map(|it| vec![(self.register(it), self.typing.word)])
                .or_else(|| match callee?.prototype {
                    Prototype::Inferred {
                        result: Returns::In(Slot { storage: Storage::Register(number), size, .. }),
                        ..
                    } if size > self.typing.word && callee?.results.is_empty() => self
                        .whole_register(&self.register(number), Scalar { size, ..scalar })
                        .filter(|_| size == 4),
                    _ => None,
                });
            let usual = || self.machine.convention.result(scalar);
            return Ok(vec![Passed { location: stated.unwrap_or_else(usual), scalar, kind, shift: 0 }]);
        };
        let (total, slots) = (u32::from(self.kind(ty)?.size()), callee.map_or(&[][..], |it| &it.results));
        let stride = total / members.len() as u32;
        let member = |(index, (_, ty)): (u32, &(String, Type))| {
            let Some(Storage::Register(number)) = slots.get(index as usize).map(|it| it.storage) else {
                return Err("its results have no places".into());
            };
            let (kind, scalar) = self.scalar(ty)?;
            let position = if self.machine.arch.endian() == Endian::Big {
                members.len() as u32 - 1 - index
            } else {
                index
            };
            Ok(Passed {
                location: vec![(
                    Place::Register(Registers::of(self.machine.arch).sized_name(number, scalar.size)),
                    scalar.size,
                )],
                scalar,
                kind,
                shift: 8 * stride * position,
            })
        };
        (0..).zip(&members).map(member).collect()
    }

    pub(super) fn heading(&mut self) -> Lowered<()> {
        let (function, plan) = (self.case.function, &self.case.plan);
        let mut arguments = self.machine.convention.arguments();
        arguments.is_variadic = function.variadic && self.machine.arch.is_arm();
        for parameter in &function.parameters {
            let variable = parameter
                .variable
                .and_then(|index| Some((index as usize, self.case.variables.get(index as usize)?)));
            if let Some((index, _)) = variable.filter(|(_, it)| word_count(&it.ty).is_some()) {
                self.words_at(self.homes[index].unwrap_or_default(), &mut arguments)?;
                continue;
            }
            // A narrow value fills the whole of a register that has a name for its low half.
            let register = |name: &str| {
                let name = name.trim_end_matches("_lo");
                self.machine.slots.register(name).map(|_| Place::Register(name.into()))
            };
            let place = variable.and_then(|(_, it)| {
                it.id.stack_offset().map(Place::Stack).or_else(|| register(it.id.register_at_entry()?))
            });
            let passed = self.passed(&mut arguments, function.ty(parameter.ty), place)?;
            if let Some((index, _)) = variable {
                let source = self.source();
                self.code.parameters.push((source, passed, self.homes[index].map_or(Ok(index), Err)));
            }
        }
        for (register, offset) in plan.frame.unnamed.iter().flat_map(|it| &it.saved) {
            let (word, source) = (self.typing.word, self.source());
            let location: Location = vec![(self.register(*register), word)];
            let passed = Passed { location, scalar: Scalar::integer(word), kind: self.word(), shift: 0 };
            self.code.parameters.push((source, passed, Err(self.on_stack((*offset).into()))));
        }
        let saved = plan.frame.unnamed.as_ref().map(|it| {
            let area = it.area.as_ref().map_or(it.on_stack..0, |area| area.0.clone());
            let start = it.saved.iter().map(|saved| saved.1).fold(area.start, i32::min);
            let end =
                it.saved.iter().map(|saved| saved.1 + i32::from(self.typing.word)).fold(area.end, i32::max);
            Span { start: Address(self.on_stack(start.into())), end: Address(self.on_stack(end.into())) }
        });
        let homes =
            [plan.frame.homes.start, plan.frame.homes.end].map(|it| Address(self.on_stack(it.into())));
        let homes = (!plan.frame.homes.is_empty()).then_some(Span { start: homes[0], end: homes[1] });
        self.code.save_area = self.code.save_area.or(saved).or(homes);
        self.code.results = self.results(function.ty(function.result), plan.callee(plan.entry))?;
        Ok(())
    }

    /// The function's structure, which is passed by value.
    fn words_at(&mut self, start: u64, arguments: &mut Arguments) -> Lowered<()> {
        let (plan, word) = (&self.case.plan, self.typing.word);
        let passing = plan.passing(None, Some(plan.entry)).ok_or("its structure has no place")?;
        for (position, address) in passing.structure.iter().zip((start..).step_by(word.into())) {
            let place = match passing.slots[*position].storage {
                Storage::Stack(offset) => Place::Stack(offset),
                Storage::Register(number) => {
                    let end = Address(address + u64::from(word));
                    self.code.save_area = Some(Span { start: Address(start), end });
                    self.register(number)
                }
            };
            let passed = self.passed(arguments, &Type::Unsigned(word), Some(place))?;
            let source = self.source();
            self.code.parameters.push((source, passed, Err(address)));
        }
        Ok(())
    }

    /// The arguments, with the words of a structure in its place.
    fn flattened(
        &self,
        site: Option<Address>,
        callee: Option<&Callee>,
        arguments: &[Expression],
    ) -> Vec<Expression> {
        let (mut all, word) = (arguments.to_vec(), u32::from(self.typing.word));
        let positions =
            self.case.plan.passing(site, callee.map(|it| it.address)).map_or(Vec::new(), |it| it.structure);
        let is_structure = |it: &Expression| self.stated(it).is_some_and(|ty| word_count(&ty).is_some());
        let Some(first) = positions.first().filter(|it| all.get(**it).is_some_and(is_structure)) else {
            return all;
        };
        let structure = all.remove(*first);
        for (index, position) in (0..).zip(&positions) {
            let own = match &structure.kind {
                ExpressionKind::Intrinsic(_, words) if let Some(own) = words.get(index as usize) => {
                    own.clone()
                }
                _ => {
                    let of = Box::new(structure.clone());
                    Expression::new(ExpressionKind::Bytes { of, offset: index * word, size: word }, None)
                }
            };
            all.insert(all.len().min(*position), own);
        }
        all
    }

    /// Where each argument is that the plan knows a place for, and how many have names.
    fn known_places(
        &self,
        callee: Option<&Callee>,
        site: Option<Address>,
    ) -> (Vec<Option<Storage>>, Option<usize>) {
        let (mut places, named) = match callee.map(|it| &it.prototype) {
            Some(Prototype::Declared { parameters, variadic, .. }) => {
                (Vec::from_iter(parameters.iter().map(|it| it.storage)), variadic.then_some(parameters.len()))
            }
            Some(Prototype::Inferred { parameters, .. }) => {
                (parameters.iter().map(|it| Some(it.storage)).collect(), None)
            }
            _ => (Vec::new(), None),
        };
        let more = site.and_then(|it| self.case.plan.call_at(it)).map_or(&[][..], |it| &it.more);
        places.extend(more.iter().map(|it| Some(it.storage)));
        (places, named)
    }

    pub(super) fn call(
        &mut self,
        whole: &Expression,
        callee: &Expression,
        arguments: &[Expression],
    ) -> Lowered<Typed> {
        let target = self.value(callee)?;
        let direct = if let ExpressionKind::Global { address, .. } = callee.kind {
            self.case.plan.callee(address)
        } else {
            None
        };
        let result = match target.ty.pointee().map(Type::plain) {
            Some(Type::Function(own)) => own.result.clone(),
            Some(Type::Code) if direct.is_none() => self.word().integer().ty(),
            _ => self.stated(whole).unwrap_or(Type::Void),
        };
        let result = if whole.ty.is_some() { result } else { Type::Void };
        self.any_call(whole, (target.node, direct), arguments, result)
    }

    pub(super) fn any_call(
        &mut self,
        whole: &Expression,
        (target, direct): (Node, Option<&Callee>),
        arguments: &[Expression],
        result: Type,
    ) -> Lowered<Typed> {
        let (plan, site) = (&self.case.plan, whole.address);
        let callee = site.and_then(|it| plan.call_at(it)).map(|it| &it.callee).or(direct);
        let (places, named) = self.known_places(callee, site);
        let gaps = callee.map(Callee::gap_positions).unwrap_or_default();
        let declared = |index: usize| match callee.map(|it| &it.prototype) {
            Some(Prototype::Declared { parameters, .. }) => parameters.get(index).map(|it| it.ty.clone()),
            _ => None,
        };
        let (mut convention, mut nodes, mut passed) =
            (self.machine.convention.arguments(), Vec::new(), Vec::new());
        for (index, argument) in self.flattened(site, direct, arguments).iter().enumerate() {
            let value = self.value(argument)?;
            let ty = declared(index).unwrap_or_else(|| value.ty.clone());
            convention.is_variadic = named.is_some_and(|named| index >= named || self.machine.arch.is_arm());
            let place = match places.get(index).copied().flatten() {
                Some(Storage::Stack(offset)) => Some(Place::Stack(offset)),
                Some(Storage::Register(number @ ..FLOAT)) => Some(self.register(number)),
                _ => None,
            };
            let own = self.passed(&mut convention, &ty, place)?;
            if gaps.contains(&index) {
                continue;
            }
            passed.push(own);
            nodes.push(convert(self.kind(&value.ty)?, self.kind(&ty)?, value.node));
        }
        let results = self.results(&result, callee)?.into_iter().map(|it| (self.source(), it)).collect();
        let is_last = plan.rewrites.iter().any(|it| Some(it.0) == site && it.1 == Rewrite::NoReturn);
        let abi = Abi::of(self.machine.subject.memory.image);
        self.code.calls.push(Call {
            site,
            is_system_call: matches!(whole.kind, ExpressionKind::Intrinsic(Intrinsic::SystemCall(_), _)),
            arguments: passed,
            results,
            returns: callee.is_none_or(|it| it.returns) && !is_last,
            preserves: callee.map_or(0, |it| it.preserves) | abi.zero.map_or(0, program::processor::bit),
            pops: callee.and_then(|it| it.pops).unwrap_or(0),
        });
        Ok(Typed { node: Node::Call(self.code.calls.len() - 1, Box::new(target), nodes), ty: result })
    }
}
