//! Decodes CIL.

use std::sync::LazyLock;

use program::{Address, Span, Warning};

use super::{Assembly, StandAlone};
use crate::module::{Method, Module, Primitive, SignatureId};
use crate::ops::{
    Action, Call, Catches, Code, Constant, Guard, Handler, Local, Mode, Op, Operator, Place, Slot,
};
use crate::reader::Reader;

/// After `=` is the next opcode in hex, with those of two bytes from 100 on. After `:` is the operand's size.
const OPCODES: &str = "nop break ldarg.0 ldarg.1 ldarg.2 ldarg.3 ldloc.0 ldloc.1 ldloc.2 ldloc.3 stloc.0 stloc.1 \
    stloc.2 stloc.3 :1 ldarg.s ldarga.s starg.s ldloc.s ldloca.s stloc.s :0 ldnull ldc.i4.m1 ldc.i4.0 ldc.i4.1 ldc.i4.2 \
    ldc.i4.3 ldc.i4.4 ldc.i4.5 ldc.i4.6 ldc.i4.7 ldc.i4.8 :1 ldc.i4.s :4 ldc.i4 :8 ldc.i8 :4 ldc.r4 :8 ldc.r8 =25 :0 dup \
    pop :4 jmp call calli :0 ret :1 br.s brfalse.s brtrue.s beq.s bge.s bgt.s ble.s blt.s bne.un.s bge.un.s bgt.un.s \
    ble.un.s blt.un.s :4 br brfalse brtrue beq bge bgt ble blt bne.un bge.un bgt.un ble.un blt.un switch :0 ldind.i1 \
    ldind.u1 ldind.i2 ldind.u2 ldind.i4 ldind.u4 ldind.i8 ldind.i ldind.r4 ldind.r8 ldind.ref stind.ref stind.i1 stind.i2 \
    stind.i4 stind.i8 stind.r4 stind.r8 add sub mul div div.un rem rem.un and or xor shl shr shr.un neg not conv.i1 \
    conv.i2 conv.i4 conv.i8 conv.r4 conv.r8 conv.u4 conv.u8 :4 callvirt cpobj ldobj ldstr newobj castclass isinst :0 \
    conv.r.un =79 :4 unbox :0 throw :4 ldfld ldflda stfld ldsfld ldsflda stsfld stobj :0 conv.ovf.i1.un conv.ovf.i2.un \
    conv.ovf.i4.un conv.ovf.i8.un conv.ovf.u1.un conv.ovf.u2.un conv.ovf.u4.un conv.ovf.u8.un conv.ovf.i.un \
    conv.ovf.u.un :4 box newarr :0 ldlen :4 ldelema :0 ldelem.i1 ldelem.u1 ldelem.i2 ldelem.u2 ldelem.i4 ldelem.u4 \
    ldelem.i8 ldelem.i ldelem.r4 ldelem.r8 ldelem.ref stelem.i stelem.i1 stelem.i2 stelem.i4 stelem.i8 stelem.r4 \
    stelem.r8 stelem.ref :4 ldelem stelem unbox.any =b3 :0 conv.ovf.i1 conv.ovf.u1 conv.ovf.i2 conv.ovf.u2 conv.ovf.i4 \
    conv.ovf.u4 conv.ovf.i8 conv.ovf.u8 =c2 :4 refanyval :0 ckfinite =c6 :4 mkrefany =d0 ldtoken :0 conv.u2 conv.u1 \
    conv.i conv.ovf.i conv.ovf.u add.ovf add.ovf.un mul.ovf mul.ovf.un sub.ovf sub.ovf.un endfinally :4 leave :1 leave.s \
    :0 stind.i conv.u =100 arglist ceq cgt cgt.un clt clt.un :4 ldftn ldvirtftn =109 :2 ldarg ldarga starg ldloc ldloca \
    stloc :0 localloc =111 endfilter :1 unaligned. :0 volatile. tail. :4 initobj constrained. :0 cpblk initblk :1 no. :0 \
    rethrow =11c :4 sizeof :0 refanytype readonly.";
const SUFFIXES: &[(&str, Primitive)] = &[
    ("i1", Primitive::I8),
    ("u1", Primitive::U8),
    ("i2", Primitive::I16),
    ("u2", Primitive::U16),
    ("i4", Primitive::I32),
    ("u4", Primitive::U32),
    ("i8", Primitive::I64),
    ("u8", Primitive::U64),
    ("r4", Primitive::F32),
    ("r8", Primitive::F64),
    ("r", Primitive::F64),
    ("i", Primitive::Native),
    ("u", Primitive::UnsignedNative),
    ("ref", Primitive::Object),
];
const OPERATORS: &[(&str, Operator)] = &[
    ("add", Operator::Add),
    ("sub", Operator::Subtract),
    ("mul", Operator::Multiply),
    ("div", Operator::Divide),
    ("rem", Operator::Remainder),
    ("and", Operator::And),
    ("or", Operator::Or),
    ("xor", Operator::Xor),
    ("shl", Operator::Left),
    ("shr", Operator::Right),
    ("ceq beq brfalse", Operator::Equal),
    ("bne brtrue", Operator::Unequal),
    ("clt blt", Operator::Less),
    ("bge", Operator::AtLeast),
    ("cgt bgt", Operator::Greater),
    ("ble", Operator::AtMost),
];
/// Those that are shown as calls: how many values each takes, and whether it gives one.
const OTHERS: &[(&str, usize, bool)] = &[
    ("break", 0, false),
    ("cpobj", 2, false),
    ("unbox", 1, true),
    ("box", 1, true),
    ("refanyval", 1, true),
    ("ckfinite", 1, true),
    ("mkrefany", 1, true),
    ("arglist", 0, true),
    ("localloc", 1, true),
    ("initobj", 1, false),
    ("cpblk", 3, false),
    ("initblk", 3, false),
    ("sizeof", 0, true),
    ("refanytype", 1, true),
];
const ONE: Slot = Slot::Stack(1);
const MAX_CLAUSES: usize = 4096;

/// All that an opcode's mnemonic says.
#[derive(Clone, Copy)]
struct Opcode {
    mnemonic: &'static str,
    stem: &'static str,
    operand_size: u8,
    /// The operand that it has built in.
    number: Option<i64>,
    primitive: Option<Primitive>,
    operator: Option<Operator>,
    mode: Mode,
}

static TABLE: LazyLock<[Option<Opcode>; 0x200]> = LazyLock::new(|| {
    let (mut table, mut next, mut operand_size) = ([None; 0x200], 0, 0);
    for mnemonic in OPCODES.split(' ') {
        let (has, stem) =
            (|part| mnemonic.split('.').any(|it| it == part), mnemonic.split('.').next().unwrap_or_default());
        match (mnemonic.split_at(1), usize::from_str_radix(&mnemonic[1..], 16)) {
            (("=", _), Ok(opcode)) => next = opcode,
            ((":", _), Ok(size)) => operand_size = size as u8,
            _ => {
                table[next] = Some(Opcode {
                    mnemonic,
                    stem,
                    operand_size,
                    number: mnemonic.rsplit('.').next().and_then(|it| it.replace('m', "-").parse().ok()),
                    primitive: SUFFIXES.iter().find(|it| has(it.0)).map(|it| it.1),
                    operator: OPERATORS.iter().find(|it| it.0.split(' ').any(|it| it == stem)).map(|it| it.1),
                    mode: Mode {
                        is_unsigned: has("un") && stem != "bne",
                        is_checked: has("ovf"),
                        is_float: false,
                    },
                });
                next += 1;
            }
        }
    }
    table
});

/// An opcode, its operand, and a switch's table.
fn next<'b>(from: &mut Reader<'b>) -> Option<(Opcode, u64, &'b [u8])> {
    let first = from.u8()?;
    let opcode = TABLE[if first == 0xfe { 0x100 + usize::from(from.u8()?) } else { first.into() }]?;
    let operand = program::Endian::Little.number(from.take(opcode.operand_size)?);
    Some((opcode, operand, from.take(if first == 0x45 { 4 * operand } else { 0 })?))
}

struct Header<'b> {
    code: &'b [u8],
    size: u64,
    stack: u16,
    locals: u32,
    has_sections: bool,
}

fn header(bytes: &[u8]) -> Option<Header<'_>> {
    let mut from = Reader::new(bytes);
    let first = from.u8()?;
    if first & 3 == 2 {
        return Some(Header {
            code: from.take(first >> 2)?,
            size: 1,
            stack: 8,
            locals: 0,
            has_sections: false,
        });
    }
    let size = u64::from(from.u8().filter(|it| first & 7 == 3 && it >> 4 >= 3)? >> 4) * 4;
    let (stack, length, locals) = (from.u16()?, from.u32()?, from.u32()?);
    Some(Header {
        code: Reader::at(bytes, size).take(length)?,
        size,
        stack,
        locals,
        has_sections: first & 8 != 0,
    })
}

/// The tokens of a body's strings.
pub fn loaded_strings(body: &[u8], room: &mut usize) -> Option<Vec<u32>> {
    let mut from = Reader::new(header(body)?.code);
    *room = room.checked_sub(from.rest().len())?;
    Some(
        std::iter::from_fn(|| next(&mut from))
            .filter(|it| it.0.stem == "ldstr")
            .map(|it| it.1 as u32)
            .collect(),
    )
}

struct Decoder<'d> {
    module: &'d Module,
    assembly: &'d Assembly,
    arguments: u32,
    variables: u32,
    returns: bool,
}

impl Decoder<'_> {
    fn call(&self, action: Action, signature: SignatureId, more: usize) -> Op {
        let signature = &self.module[signature];
        let gives = self.module[signature.result].primitive != Primitive::Void
            || matches!(action, Action::Call(_, Call::Construct));
        Op::new(action, &vec![ONE; signature.parameters.len() + more], gives.then_some(ONE))
    }

    /// `end` is the offset of the next instruction.
    fn op(&self, opcode: Opcode, operand: u64, table: &[u8], end: u32) -> Option<Op> {
        let Opcode { stem, primitive, operator, mode, .. } = opcode;
        let (assembly, token) = (self.assembly, operand as u32);
        let signed = opcode.number.unwrap_or(if opcode.operand_size == 1 {
            (operand as i8).into()
        } else {
            (operand as i32).into()
        });
        let target = end.wrapping_add(signed as u32);
        let (takes, gives) = (
            |action, count| Op::new(action, &[ONE; 3][..count], None),
            |action, count| Op::new(action, &[ONE; 3][..count], Some(ONE)),
        );
        let (ty, method, field) = (
            || assembly.types.get(&token).copied(),
            || assembly.methods.get(&token).copied(),
            || assembly.fields.get(&token).copied(),
        );
        let kind = || primitive.or_else(|| ty().map(|it| self.module[it].primitive));
        let variable = || {
            let index = opcode.number.map_or(token, |it| it as u32);
            let (register, end) = if stem.contains("arg") {
                (index, self.arguments)
            } else {
                (self.arguments + index, self.variables)
            };
            (register < end).then_some(register)
        };
        let constant = |it| gives(Action::Constant(it), 0);
        Some(match stem {
            "ldarg" | "ldloc" => Op::new(Action::Copy, &[Slot::Register(variable()?)], Some(ONE)),
            "starg" | "stloc" => Op::new(Action::Copy, &[ONE], Some(Slot::Register(variable()?))),
            "ldarga" | "ldloca" => gives(Action::AddressOf(variable()?), 0),
            "call" | "callvirt" | "newobj" => {
                let (id, called) = (method()?, &self.module[method()?]);
                let call = match stem {
                    "newobj" => Call::Construct,
                    _ if !called.has_this => Call::Static,
                    "call" => Call::Direct,
                    _ => Call::Virtual,
                };
                self.call(
                    Action::Call(id, call),
                    called.signature,
                    usize::from(matches!(call, Call::Direct | Call::Virtual)),
                )
            }
            "ldnull" => constant(Constant::Null),
            "ldc" => constant(match primitive? {
                Primitive::I32 => Constant::Int(signed as i32),
                Primitive::I64 => Constant::Long(operand as i64),
                Primitive::F32 => Constant::Float(f32::from_bits(token)),
                _ => Constant::Double(f64::from_bits(operand)),
            }),
            "ldstr" => constant(Constant::Text(*assembly.texts.get(&token)?)),
            "ldtoken" => constant(
                ty().map(Constant::Type)
                    .or(method().map(Constant::Method))
                    .or(field().map(Constant::Field))?,
            ),
            "ldftn" => constant(Constant::Method(method()?)),
            "ldvirtftn" => gives(Action::Constant(Constant::Method(method()?)), 1),
            "dup" => takes(Action::Shuffle(1, &[0, 0]), 0),
            "pop" => takes(Action::Shuffle(1, &[]), 0),
            "calli" => {
                let StandAlone::Call(signature, has_this) = assembly.signatures.get(&token)? else {
                    return None;
                };
                self.call(Action::CallPointer(*signature), *signature, 1 + usize::from(*has_this))
            }
            "jmp" => {
                let arguments = Vec::from_iter((0..self.arguments).map(Slot::Register));
                let call = if self.module[method()?].has_this { Call::Direct } else { Call::Static };
                Op::new(Action::Call(method()?, call), &arguments, self.returns.then_some(ONE))
            }
            "ret" => takes(Action::Return, self.returns.into()),
            "br" | "leave" => takes(Action::Jump(target), 0),
            "switch" => {
                let targets = table.as_chunks().0.iter().map(|it| end.wrapping_add(u32::from_le_bytes(*it)));
                takes(Action::Switch((0..).zip(targets).collect()), 1)
            }
            _ if let Some(operator) = operator => match stem.as_bytes() {
                [b'b', b'r', ..] => takes(Action::Branch(operator, mode, target), 1),
                [b'b', ..] => takes(Action::Branch(operator, mode, target), 2),
                _ => gives(Action::Binary(operator, mode), 2),
            },
            "neg" => gives(Action::Negate, 1),
            "not" => gives(Action::Complement, 1),
            "conv" => gives(Action::Convert(primitive?, mode), 1),
            "ldind" | "ldobj" => gives(Action::Load(Place::Pointee(kind()?)), 1),
            "stind" | "stobj" => takes(Action::Store(Place::Pointee(kind()?)), 2),
            "ldelem" => gives(Action::Load(Place::Element(kind()?)), 2),
            "stelem" => takes(Action::Store(Place::Element(kind()?)), 3),
            "ldelema" => gives(Action::Address(Place::Element(kind()?)), 2),
            "ldfld" => gives(Action::Load(Place::Field(field()?)), 1),
            "stfld" => takes(Action::Store(Place::Field(field()?)), 2),
            "ldflda" => gives(Action::Address(Place::Field(field()?)), 1),
            "ldsfld" => gives(Action::Load(Place::Static(field()?)), 0),
            "stsfld" => takes(Action::Store(Place::Static(field()?)), 1),
            "ldsflda" => gives(Action::Address(Place::Static(field()?)), 0),
            "castclass" => gives(Action::Cast(ty()?), 1),
            "unbox" if opcode.mnemonic == "unbox.any" => gives(Action::Cast(ty()?), 1),
            "isinst" => gives(Action::As(ty()?), 1),
            "newarr" => gives(Action::NewArray(ty()?), 1),
            "ldlen" => gives(Action::Length, 1),
            "throw" => takes(Action::Throw, 1),
            "rethrow" => takes(Action::Throw, 0),
            "endfinally" => takes(Action::Stop(stem), 0),
            "endfilter" => takes(Action::Stop(stem), 1),
            _ => match OTHERS.iter().find(|it| it.0 == stem) {
                Some((_, count, gives)) => {
                    Op::new(Action::Other(stem, ty()), &[ONE; 3][..*count], gives.then_some(ONE))
                }
                None => takes(Action::Nothing, 0),
            },
        })
    }

    fn guards(&self, mut from: Reader, guards: &mut Vec<Guard>) -> Option<()> {
        loop {
            from.align(4);
            let head = from.u32()?;
            let (is_fat, has_more) = (head & 0x40 != 0, head & 0x80 != 0);
            let count = if is_fat { (head >> 8) / 24 } else { (head >> 8 & 0xff) / 12 };
            for _ in 0..count {
                let mut number = |small: u8| {
                    from.take(if is_fat { 4 } else { small })
                        .map(|it| program::Endian::Little.number(it) as u32)
                };
                let (kind, start, size, first, length, extra) =
                    (number(2)?, number(2)?, number(1)?, number(2)?, number(1)?, number(4)?);
                let catches = match kind & 7 {
                    0 => self.assembly.types.get(&extra).map_or(Catches::All, |it| Catches::Type(*it)),
                    1 => Catches::Filtered(extra),
                    2 => Catches::Finally,
                    _ => Catches::Fault,
                };
                let (end, handler) = (
                    start.saturating_add(size),
                    Handler { catches, start: first, end: first.checked_add(length) },
                );
                let is_full = guards.len() >= MAX_CLAUSES;
                match guards.last_mut().filter(|it| (it.start, it.end) == (start, end)) {
                    Some(guard) if guard.handlers.len() < 64 => guard.handlers.push(handler),
                    _ if is_full => return None,
                    _ => guards.push(Guard { start, end, handlers: vec![handler] }),
                }
            }
            if !has_more {
                return Some(());
            }
        }
    }
}

fn operands(op: &Op, opcode: Opcode, operand: u64, start: Address) -> String {
    match (&op.action, op.targets().next()) {
        _ if opcode.operand_size == 0 => String::new(),
        (Action::Switch(_), _) => String::new(),
        (_, Some(target)) => (start + target.into()).to_string(),
        (Action::Constant(Constant::Int(number)), _) => crate::listing::number((*number).into()),
        (Action::Constant(Constant::Long(number)), _) => crate::listing::number(*number),
        (Action::Constant(Constant::Float(number)), _) => format!("{number:?}"),
        (Action::Constant(Constant::Double(number)), _) => format!("{number:?}"),
        _ if opcode.operand_size == 4 => format!("{operand:#010x}"),
        _ => operand.to_string(),
    }
}

/// `bytes` start with the method's header, which is at `entry`.
pub fn decode(
    module: &Module,
    assembly: &Assembly,
    method: &Method,
    (entry, bytes): (Address, &[u8]),
    is_listed: bool,
) -> Option<Code> {
    let (header, signature) = (header(bytes)?, &module[method.signature]);
    let arguments = signature.parameters.len() as u32 + u32::from(method.has_this);
    let locals = match assembly.signatures.get(&header.locals) {
        Some(StandAlone::Locals(locals)) => &locals[..],
        _ => &[],
    };
    let (start, kept) = (entry + header.size, arguments + locals.len() as u32);
    let mut code = Code {
        start,
        span: Span::new(entry, header.size + header.code.len() as u64),
        header: if is_listed { format!(".maxstack {}", header.stack) } else { Default::default() },
        parameters: (0..arguments).collect(),
        locals: (arguments..)
            .zip(locals)
            .map(|(register, ty)| Local { register, name: None, ty: Some(*ty), scope: 0..u32::MAX })
            .collect(),
        kept,
        is_declared: true,
        ..Code::default()
    };
    let returns = module[signature.result].primitive != Primitive::Void;
    let (decoder, mut from) =
        (Decoder { module, assembly, arguments, variables: kept, returns }, Reader::new(header.code));
    while !from.rest().is_empty() {
        let offset = from.at;
        let op = next(&mut from).and_then(|(opcode, operand, table)| {
            let op = decoder.op(opcode, operand, table, from.at as u32)?;
            let operands = if is_listed { operands(&op, opcode, operand, start) } else { Default::default() };
            Some(Op { mnemonic: opcode.mnemonic, operands, ..op })
        });
        from.at = from.at.max(offset + 1);
        let is_tail = op.as_ref().is_some_and(|it| it.mnemonic == "jmp");
        code.ops.push(Op {
            offset: offset as u32,
            size: (from.at - offset) as u32,
            ..op.unwrap_or_else(Op::bad)
        });
        code.ops.extend(is_tail.then(|| Op {
            offset: offset as u32 + 1,
            ..Op::new(Action::Return, &[ONE][..returns.into()], None)
        }));
    }
    if header.has_sections && decoder.guards(Reader::at(bytes, code.span.size()), &mut code.guards).is_none()
    {
        code.warnings.push(Warning::at(entry, "its exception handlers are damaged"));
    }
    crate::stack::assign(&mut code);
    Some(code)
}
