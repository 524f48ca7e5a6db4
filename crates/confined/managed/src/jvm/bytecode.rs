//! Decodes the JVM's instructions.

use std::sync::LazyLock;

use program::text::shorten;
use program::{Address, Span};

use super::{ClassFile, Entry, attributes, find};
use crate::dex::dalvik::{CONVERSIONS, RELATIONS};
use crate::module::{Method, Module, Primitive, SignatureId, TypeId};
use crate::ops::{
    Action, Call, Catches, Code, Constant, Guard, Handler, Local, Mode, Op, Operator, Place, Slot,
};
use crate::reader::Reader;

/// From opcode zero on. Before a colon are letters that each start one, and `#` is each of 0 to 3.
const OPCODES: &str = "nop aconst_null iconst_m1 iconst_# iconst_4 iconst_5 lconst_0 lconst_1 fconst_0 fconst_1 \
    fconst_2 dconst_0 dconst_1 bipush sipush ldc ldc_w ldc2_w ilfda:load ilfda:load_# ilfdabcs:aload ilfda:store \
    ilfda:store_# ilfdabcs:astore pop pop2 dup dup_x1 dup_x2 dup2 dup2_x1 dup2_x2 swap ilfd:add ilfd:sub ilfd:mul \
    ilfd:div ilfd:rem ilfd:neg il:shl il:shr il:ushr il:and il:or il:xor iinc i2l i2f i2d l2i l2f l2d f2i f2l f2d d2i \
    d2l d2f i2b i2c i2s lcmp fcmpl fcmpg dcmpl dcmpg ifeq ifne iflt ifge ifgt ifle if_icmpeq if_icmpne if_icmplt \
    if_icmpge if_icmpgt if_icmple if_acmpeq if_acmpne goto jsr ret tableswitch lookupswitch ilfda:return return \
    getstatic putstatic getfield putfield invokevirtual invokespecial invokestatic invokeinterface invokedynamic new \
    newarray anewarray arraylength athrow checkcast instanceof monitorenter monitorexit wide multianewarray ifnull \
    ifnonnull goto_w jsr_w";
/// In the order of `ilfdabcs`.
const KINDS: [Primitive; 8] = {
    use Primitive::*;
    [I32, I64, F32, F64, Object, I8, Char, I16]
};
/// From `pop` on.
const SHUFFLES: [(u8, &[u8]); 9] = [
    (1, &[]),
    (2, &[]),
    (1, &[0, 0]),
    (2, &[1, 0, 1]),
    (3, &[2, 0, 1, 2]),
    (2, &[0, 1, 0, 1]),
    (3, &[1, 2, 0, 1, 2]),
    (4, &[2, 3, 0, 1, 2, 3]),
    (2, &[1, 0]),
];
/// What `newarray` makes, from 4 on.
pub const ELEMENTS: [&str; 8] = ["Z", "C", "F", "D", "B", "S", "I", "J"];
const ONE: Slot = Slot::Stack(1);
const WIDE: u8 = 196;
const MAX_HANDLERS: usize = 1 << 16;

static MNEMONICS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let typed = OPCODES.split(' ').flat_map(|word| match word.split_once(':') {
        Some((letters, rest)) => letters.chars().map(|it| format!("{it}{rest}")).collect(),
        None => vec![word.to_owned()],
    });
    let numbered = |word: String| {
        (0..if word.ends_with('#') { 4 } else { 1 }).map(move |it| word.replace('#', &it.to_string()))
    };
    typed.flat_map(numbered).collect()
});

fn slot(kind: Primitive) -> Slot {
    Slot::Stack(kind.width())
}

struct Decoder<'d> {
    module: &'d Module,
    file: &'d ClassFile,
    bytes: &'d [u8],
    start: Address,
    /// The numbers among the operands of the instruction in hand.
    numbers: Vec<i64>,
    /// One more than the highest local.
    locals: u32,
}

impl Decoder<'_> {
    fn value(&self, ty: TypeId) -> Option<Slot> {
        Some(self.module[ty].primitive).filter(|it| *it != Primitive::Void).map(slot)
    }

    fn call(&self, action: Action, signature: SignatureId, has_this: bool) -> Op {
        let signature = &self.module[signature];
        let inputs = has_this
            .then_some(ONE)
            .into_iter()
            .chain(signature.parameters.iter().filter_map(|it| self.value(*it)));
        Op { inputs: inputs.collect(), ..Op::new(action, &[], self.value(signature.result)) }
    }

    fn site(&self, index: u16) -> Option<Op> {
        let Entry::Site(bootstrap, name, signature) = *self.file.pool.get(usize::from(index))? else {
            return None;
        };
        let constants = self
            .file
            .bootstraps
            .get(usize::from(bootstrap))?
            .iter()
            .take(256)
            .filter_map(|it| self.file.constant(*it));
        let name = shorten(&self.file.text(self.bytes, name)?, 200).into_owned();
        Some(self.call(Action::Dynamic(Box::new((name, signature, constants.collect()))), signature, false))
    }

    fn noted(&mut self, number: impl Into<i64> + Copy) -> i32 {
        self.numbers.push(number.into());
        number.into() as i32
    }

    fn local(&mut self, index: u32) -> Slot {
        self.locals = self.locals.max(index + 2);
        Slot::Register(index)
    }

    fn named_local(&mut self, from: &mut Reader, is_wide: bool) -> Option<Slot> {
        let index = self.noted(if is_wide { from.big16()? } else { from.u8()?.into() });
        Some(self.local(index as u32))
    }

    /// The cases, and then where the rest go.
    fn switch(from: &mut Reader, offset: u32, is_table: bool) -> Option<[Op; 2]> {
        from.align(4);
        let (other, first) = (offset.wrapping_add(from.big32()?), from.big32()? as i32);
        let keys = if is_table { first..=from.big32()? as i32 } else { 1..=first };
        let mut case = |key| {
            Some((if is_table { key } else { from.big32()? as i32 }, offset.wrapping_add(from.big32()?)))
        };
        let mut cases = Vec::new();
        for key in keys {
            cases.push(case(key)?);
        }
        cases.retain(|it| it.1 != other);
        Some([Op::new(Action::Switch(cases), &[ONE], None), Op::new(Action::Jump(other), &[], None)])
    }

    fn op(&mut self, from: &mut Reader, offset: u32, opcode: u8, is_wide: bool) -> Option<Op> {
        let (file, after) = (self.file, |first: u8| usize::from(opcode - first));
        let constant = |constant| {
            let width = if matches!(constant, Constant::Long(_) | Constant::Double(_)) { 2 } else { 1 };
            Op::new(Action::Constant(constant), &[], Some(Slot::Stack(width)))
        };
        let near = |from: &mut Reader| from.big16().map(|it| offset.wrapping_add(it as i16 as u32));
        let binary = |operator, mode, kind: Primitive| {
            Op::new(Action::Binary(operator, mode), &[slot(kind); 2], Some(slot(kind)))
        };
        Some(match opcode {
            0 => Op::new(Action::Nothing, &[], None),
            1 => constant(Constant::Null),
            2..=8 => constant(Constant::Int(i32::from(opcode) - 3)),
            9 | 10 => constant(Constant::Long(after(9) as i64)),
            11..=13 => constant(Constant::Float(after(11) as f32)),
            14 | 15 => constant(Constant::Double(after(14) as f64)),
            16 => constant(Constant::Int(self.noted(from.u8()? as i8))),
            17 => constant(Constant::Int(self.noted(from.big16()? as i16))),
            18..=20 => {
                let index = if opcode == 18 { from.u8()?.into() } else { from.big16()? };
                let loaded = file.constant(index).map(constant).or_else(|| self.site(index));
                loaded.unwrap_or(Op::new(Action::Other("method_type", None), &[], Some(ONE)))
            }
            21..=25 => {
                Op::new(Action::Copy, &[self.named_local(from, is_wide)?], Some(slot(KINDS[after(21)])))
            }
            26..=45 => {
                Op::new(Action::Copy, &[self.local(after(26) as u32 % 4)], Some(slot(KINDS[after(26) / 4])))
            }
            46..=53 => Op::new(
                Action::Load(Place::Element(KINDS[after(46)])),
                &[ONE; 2],
                Some(slot(KINDS[after(46)])),
            ),
            54..=58 => {
                Op::new(Action::Copy, &[slot(KINDS[after(54)])], Some(self.named_local(from, is_wide)?))
            }
            59..=78 => {
                Op::new(Action::Copy, &[slot(KINDS[after(59) / 4])], Some(self.local(after(59) as u32 % 4)))
            }
            79..=86 => Op::new(
                Action::Store(Place::Element(KINDS[after(79)])),
                &[ONE, ONE, slot(KINDS[after(79)])],
                None,
            ),
            87..=95 => Op::new(Action::Shuffle(SHUFFLES[after(87)].0, SHUFFLES[after(87)].1), &[], None),
            96..=115 => {
                let operators = [
                    Operator::Add,
                    Operator::Subtract,
                    Operator::Multiply,
                    Operator::Divide,
                    Operator::Remainder,
                ];
                let mode = if after(96) % 4 >= 2 { Mode::FLOAT } else { Mode::PLAIN };
                binary(operators[after(96) / 4], mode, KINDS[after(96) % 4])
            }
            116..=119 => Op::new(Action::Negate, &[slot(KINDS[after(116)])], Some(slot(KINDS[after(116)]))),
            120..=125 => {
                let (operator, kind) = (
                    if opcode < 122 { Operator::Left } else { Operator::Right },
                    slot(KINDS[after(120) % 2]),
                );
                Op::new(
                    Action::Binary(operator, Mode { is_unsigned: opcode >= 124, ..Mode::PLAIN }),
                    &[kind, ONE],
                    Some(kind),
                )
            }
            126..=131 => binary(
                [Operator::And, Operator::Or, Operator::Xor][after(126) / 2],
                Mode::PLAIN,
                KINDS[after(126) % 2],
            ),
            132 => {
                let local = self.named_local(from, is_wide)?;
                let step = self.noted(if is_wide { from.big16()? as i16 } else { (from.u8()? as i8).into() });
                Op::new(Action::Binary(Operator::Add, Mode::PLAIN), &[local, Slot::Number(step)], Some(local))
            }
            133..=147 => {
                let (source, to) = (KINDS[after(133) / 3 % 4], CONVERSIONS[after(133)]);
                let mode =
                    if matches!(source, Primitive::F32 | Primitive::F64) { Mode::FLOAT } else { Mode::PLAIN };
                Op::new(Action::Convert(to, mode), &[slot(source)], Some(slot(to)))
            }
            148..=152 => {
                let mode = Mode {
                    is_float: opcode > 148,
                    is_unsigned: opcode > 148 && opcode.is_multiple_of(2),
                    is_checked: false,
                };
                let kind = if matches!(opcode, 149 | 150) { Primitive::F32 } else { Primitive::I64 };
                Op { output: Some(ONE), ..binary(Operator::Compare, mode, kind) }
            }
            153..=166 | 198 | 199 => {
                let relation = RELATIONS[if opcode >= 198 { after(198) } else { after(153) % 6 }];
                let inputs = &[ONE; 2][..if (159..=166).contains(&opcode) { 2 } else { 1 }];
                Op::new(Action::Branch(relation, Mode::PLAIN, near(from)?), inputs, None)
            }
            167 => Op::new(Action::Jump(near(from)?), &[], None),
            200 => Op::new(Action::Jump(offset.wrapping_add(from.big32()?)), &[], None),
            // A subroutine is entered, and comes back to the next instruction, so both ways are taken.
            168 | 201 => {
                let target = if opcode == 168 { near(from)? } else { offset.wrapping_add(from.big32()?) };
                Op::new(Action::Branch(Operator::Compare, Mode::PLAIN, target), &[], Some(ONE))
            }
            169 => Op::new(Action::Stop("return_from_subroutine"), &[self.named_local(from, is_wide)?], None),
            172..=176 => Op::new(Action::Return, &[slot(KINDS[after(172)])], None),
            177 => Op::new(Action::Return, &[], None),
            178..=181 => {
                let Constant::Field(field) = file.constant(from.big16()?)? else { return None };
                let value = self.value(self.module[field].ty)?;
                match opcode {
                    178 => Op::new(Action::Load(Place::Static(field)), &[], Some(value)),
                    179 => Op::new(Action::Store(Place::Static(field)), &[value], None),
                    180 => Op::new(Action::Load(Place::Field(field)), &[ONE], Some(value)),
                    _ => Op::new(Action::Store(Place::Field(field)), &[ONE, value], None),
                }
            }
            182..=185 => {
                let Constant::Method(method) = file.constant(from.big16()?)? else { return None };
                from.skip(if opcode == 185 { 2 } else { 0 })?;
                let call = [Call::Virtual, Call::Direct, Call::Static, Call::Virtual][after(182)];
                self.call(Action::Call(method, call), self.module[method].signature, call != Call::Static)
            }
            186 => self.site((from.big32()? >> 16) as u16)?,
            187 => Op::new(Action::New(file.ty(from.big16()?)?), &[], Some(ONE)),
            188 => {
                let element =
                    self.module.find_type(ELEMENTS.get(usize::from(from.u8()?.wrapping_sub(4)))?)?;
                Op::new(Action::NewArray(element), &[ONE], Some(ONE))
            }
            189 => Op::new(Action::NewArray(file.ty(from.big16()?)?), &[ONE], Some(ONE)),
            190 => Op::new(Action::Length, &[ONE], Some(ONE)),
            191 => Op::new(Action::Throw, &[ONE], None),
            192 => Op::new(Action::Cast(file.ty(from.big16()?)?), &[ONE], Some(ONE)),
            193 => Op::new(Action::Is(file.ty(from.big16()?)?), &[ONE], Some(ONE)),
            194 => Op::new(Action::Other("monitor_enter", None), &[ONE], None),
            195 => Op::new(Action::Other("monitor_exit", None), &[ONE], None),
            197 => {
                let (array, count) = (file.ty(from.big16()?)?, self.noted(from.u8()?) as usize);
                let element = (0..count).try_fold(array, |ty, _| self.module[ty].element)?;
                Op::new(Action::NewArray(element), &vec![ONE; count], Some(ONE))
            }
            _ => return None,
        })
    }

    /// An instruction, and the operation that completes it if it needs one.
    fn instruction(&mut self, from: &mut Reader, is_listed: bool) -> Option<(Op, Option<Op>)> {
        let (offset, first) = (from.at as u32, from.u8()?);
        let opcode = if first == WIDE { from.u8()? } else { first };
        self.numbers.clear();
        let (mut op, second) = match opcode {
            170 | 171 => {
                Self::switch(from, offset, opcode == 170).map(|[switch, other]| (switch, Some(other)))?
            }
            _ => (self.op(from, offset, opcode, first == WIDE)?, None),
        };
        op.mnemonic = &MNEMONICS[usize::from(opcode)];
        if is_listed {
            let pooled = match op.action {
                Action::Constant(Constant::Int(it)) if opcode >= 18 => {
                    Some(crate::listing::number(it.into()))
                }
                Action::Constant(Constant::Long(it)) if opcode >= 18 => Some(crate::listing::number(it)),
                Action::Constant(Constant::Float(it)) if opcode >= 18 => Some(format!("{it:?}")),
                Action::Constant(Constant::Double(it)) if opcode >= 18 => Some(format!("{it:?}")),
                _ => None,
            };
            let targets =
                second.as_ref().unwrap_or(&op).targets().map(|it| (self.start + it.into()).to_string());
            op.operands =
                Vec::from_iter(self.numbers.iter().map(i64::to_string).chain(pooled).chain(targets))
                    .join(", ");
        }
        Some((op, second))
    }

    /// A table's ranges may overlap in any way, so they are cut into pieces that do not.
    fn guards(&self, from: &mut Reader) -> Option<Vec<Guard>> {
        let row = |from: &mut Reader| {
            let (range, start) = (u32::from(from.big16()?)..from.big16()?.into(), from.big16()?.into());
            Some((
                range,
                Handler {
                    catches: self.file.ty(from.big16()?).map_or(Catches::All, Catches::Type),
                    start,
                    end: None,
                },
            ))
        };
        let rows = (0..from.big16()?).map(|_| row(from)).collect::<Option<Vec<_>>>()?;
        let mut cuts = Vec::from_iter(rows.iter().flat_map(|it| [it.0.start, it.0.end]));
        cuts.sort_unstable();
        cuts.dedup();
        let mut room = MAX_HANDLERS;
        let pieces = cuts.windows(2).map_while(|cut| {
            let handlers =
                Vec::from_iter(rows.iter().filter(|it| it.0.contains(&cut[0])).map(|it| it.1.clone()));
            room = room.checked_sub(handlers.len().max(rows.len() / 256))?;
            Some(Guard { start: cut[0], end: cut[1], handlers })
        });
        Some(pieces.filter(|it| !it.handlers.is_empty()).collect())
    }

    fn named_locals(&self, mut table: Reader) -> Option<Vec<Local>> {
        let row = |table: &mut Reader| {
            let (start, size) = (u32::from(table.big16()?), u32::from(table.big16()?));
            let (name, ty) =
                (self.file.text(self.bytes, table.big16()?)?, self.file.text(self.bytes, table.big16()?)?);
            let (register, name) = (table.big16()?.into(), Some(shorten(&name, 100).into_owned()));
            Some(Local { register, name, ty: self.module.find_type(&ty), scope: start..start + size })
        };
        (0..table.big16()?).map(|_| row(&mut table)).collect()
    }
}

/// `bytes` are those of the whole class file.
pub fn decode(
    module: &Module,
    file: &ClassFile,
    method: &Method,
    bytes: &[u8],
    is_listed: bool,
) -> Option<Code> {
    let mut body =
        find(&attributes(file, bytes, &mut Reader::at(bytes, method.row.start - file.base + 6))?, "Code")?;
    let (stack, locals, size) = (body.big16()?, body.big16()?, body.big32()?);
    let (start, mut from) = (file.base + body.at as u64, Reader::new(body.take(size)?));
    let mut code =
        Code { start, span: Span { start: method.row.start, end: start + size.into() }, ..Code::default() };
    code.header.extend(is_listed.then(|| format!(".limit stack {stack}, locals {locals}")));
    let mut decoder = Decoder { module, file, bytes, start, numbers: Vec::new(), locals: 0 };
    let widths = module[method.signature].parameters.iter().map(|it| module[*it].primitive.width());
    for width in method.has_this.then_some(1).into_iter().chain(widths) {
        code.parameters.push(decoder.locals);
        decoder.locals += u32::from(width.max(1));
    }
    while !from.rest().is_empty() {
        let offset = from.at;
        let (op, second) = decoder.instruction(&mut from, is_listed).unwrap_or_else(|| {
            from.at = offset + 1;
            (Op::bad(), None)
        });
        code.ops.push(Op { offset: offset as u32, size: (from.at - offset) as u32, ..op });
        // A switch has padding, so no instruction starts at its second byte.
        code.ops.extend(second.map(|it| Op { offset: offset as u32 + 1, ..it }));
    }
    (code.kept, code.guards) = (decoder.locals, decoder.guards(&mut body)?);
    let table = attributes(file, bytes, &mut body).and_then(|it| find(&it, "LocalVariableTable"));
    code.locals = table.and_then(|it| decoder.named_locals(it)).unwrap_or_default();
    crate::stack::assign(&mut code);
    Some(code)
}
