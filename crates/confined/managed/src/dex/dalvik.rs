//! Decodes Dalvik's instructions.

use std::sync::LazyLock;

use program::{Address, Span, Warning};
use smallvec::{SmallVec, smallvec};

use super::{Dex, item};
use crate::module::{Method, Module, Primitive, SignatureId};
use crate::ops::{Action, Call, Catches, Code, Constant, Guard, Handler, Mode, Op, Operator, Place, Slot};
use crate::reader::Reader;

/// From opcode zero on: a format, and then the instructions that have it. A dash is an unused opcode.
const OPCODES: &str = "10x nop 12x move 22x move/from16 32x move/16 12x move-wide 22x move-wide/from16 32x move-wide/16 \
    12x move-object 22x move-object/from16 32x move-object/16 11x move-result move-result-wide move-result-object \
    move-exception 10x return-void 11x return return-wide return-object 11n const/4 21s const/16 31i const \
    21h const/high16 21s const-wide/16 31i const-wide/32 51l const-wide 21h const-wide/high16 21c const-string \
    31c const-string/jumbo 21c const-class 11x monitor-enter monitor-exit 21c check-cast 22c instance-of \
    12x array-length 21c new-instance 22c new-array 35c filled-new-array 3rc filled-new-array/range 31t fill-array-data \
    11x throw 10t goto 20t goto/16 30t goto/32 31t packed-switch sparse-switch 23x cmpl-float cmpg-float cmpl-double \
    cmpg-double cmp-long 22t if-eq if-ne if-lt if-ge if-gt if-le 21t if-eqz if-nez if-ltz if-gez if-gtz if-lez \
    - - - - - - 23x aget* aput* 22c iget* iput* 21c sget* sput* 35c invoke-virtual invoke-super invoke-direct \
    invoke-static invoke-interface - 3rc invoke-virtual/range invoke-super/range invoke-direct/range \
    invoke-static/range invoke-interface/range - - 12x neg-int not-int neg-long not-long neg-float neg-double \
    int-to-long int-to-float int-to-double long-to-int long-to-float long-to-double float-to-int float-to-long \
    float-to-double double-to-int double-to-long double-to-float int-to-byte int-to-char int-to-short 23x + 12x +/2addr \
    22s add-int/lit16 rsub-int mul-int/lit16 div-int/lit16 rem-int/lit16 and-int/lit16 or-int/lit16 xor-int/lit16 \
    22b add-int/lit8 rsub-int/lit8 mul-int/lit8 div-int/lit8 rem-int/lit8 and-int/lit8 or-int/lit8 xor-int/lit8 \
    shl-int/lit8 shr-int/lit8 ushr-int/lit8 - - - - - - - - - - - - - - - - - - - - - - - 45cc invoke-polymorphic \
    4rcc invoke-polymorphic/range 35c invoke-custom 3rc invoke-custom/range 21c const-method-handle const-method-type";

/// What `*` stands for above.
const ACCESSES: [(&str, Primitive); 7] = [
    ("", Primitive::I32),
    ("-wide", Primitive::I64),
    ("-object", Primitive::Object),
    ("-boolean", Primitive::Bool),
    ("-byte", Primitive::I8),
    ("-char", Primitive::Char),
    ("-short", Primitive::I16),
];
/// With each type, what `+` stands for. Floating-point types have only the first five.
const ARITHMETIC: [(&str, Operator); 11] = [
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
    ("ushr", Operator::Right),
];
pub const RELATIONS: [Operator; 6] = [
    Operator::Equal,
    Operator::Unequal,
    Operator::Less,
    Operator::AtLeast,
    Operator::Greater,
    Operator::AtMost,
];
/// What `int-to-long` and those after it convert to. The JVM has the same order.
pub const CONVERSIONS: [Primitive; 15] = {
    use Primitive::*;
    [I64, F32, F64, I32, F32, F64, I32, I64, F64, I32, I64, F32, I8, Char, I16]
};
const MAX_HANDLERS: usize = 1 << 16;

static TABLE: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    let (mut table, mut format) = (Vec::new(), "");
    for word in OPCODES.split(' ') {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            format = word;
        } else if let Some(stem) = word.strip_suffix('*') {
            table.extend(ACCESSES.map(|it| (format, format!("{stem}{}", it.0))));
        } else if let Some(ending) = word.strip_prefix('+') {
            for (ty, count) in [("int", 11), ("long", 11), ("float", 5), ("double", 5)] {
                table.extend(ARITHMETIC[..count].iter().map(|it| (format, format!("{}-{ty}{ending}", it.0))));
            }
        } else {
            table.push((if word == "-" { "" } else { format }, word.into()));
        }
    }
    table
});

/// An instruction's fields: its registers, then its literal, index or distance.
struct Fields {
    registers: SmallVec<[u32; 5]>,
    number: i64,
    /// The second index of a polymorphic call.
    signature: Option<u16>,
}

fn fields(format: &str, high: u8, from: &mut Reader) -> Option<Fields> {
    let (a, b, whole) = (u32::from(high & 0xf), u32::from(high >> 4), u32::from(high));
    let (registers, number): (SmallVec<[u32; 5]>, i64) = match format {
        "10x" => (smallvec![], 0),
        "12x" => (smallvec![a, b], 0),
        "11n" => (smallvec![a], (high as i8 >> 4).into()),
        "11x" => (smallvec![whole], 0),
        "10t" => (smallvec![], (high as i8).into()),
        "20t" => (smallvec![], (from.u16()? as i16).into()),
        "22x" => (smallvec![whole, from.u16()?.into()], 0),
        "21t" | "21s" | "21h" => (smallvec![whole], (from.u16()? as i16).into()),
        "21c" => (smallvec![whole], from.u16()?.into()),
        "23x" => (smallvec![whole, from.u8()?.into(), from.u8()?.into()], 0),
        "22b" => (smallvec![whole, from.u8()?.into()], (from.u8()? as i8).into()),
        "22t" | "22s" => (smallvec![a, b], (from.u16()? as i16).into()),
        "22c" => (smallvec![a, b], from.u16()?.into()),
        "30t" => (smallvec![], (from.u32()? as i32).into()),
        "32x" => (smallvec![from.u16()?.into(), from.u16()?.into()], 0),
        "31i" | "31t" | "31c" => (smallvec![whole], (from.u32()? as i32).into()),
        "51l" => (smallvec![whole], from.u64()? as i64),
        "35c" | "45cc" => {
            let (index, packed) = (from.u16()?, u32::from(from.u16()?) | a << 16);
            ((0..b.min(5)).map(|it| packed >> (4 * it) & 0xf).collect(), index.into())
        }
        "3rc" | "4rcc" => {
            let (index, first) = (from.u16()?, u32::from(from.u16()?));
            ((first..first + whole).collect(), index.into())
        }
        _ => return None,
    };
    let signature = if format.starts_with('4') { Some(from.u16()?) } else { None };
    Some(Fields { registers, number, signature })
}

struct Decoder<'d> {
    module: &'d Module,
    dex: &'d Dex,
    start: Address,
    bytes: &'d [u8],
    is_listed: bool,
    /// How many more cases there may be. Switches can share one table.
    room: usize,
}

impl Decoder<'_> {
    /// One register for each argument, of which a wide one has two.
    fn arguments(&self, registers: &[u32], signature: SignatureId, has_this: bool) -> SmallVec<[Slot; 3]> {
        let widths =
            self.module[signature].parameters.iter().map(|it| self.module[*it].primitive.width().max(1));
        let starts = has_this
            .then_some(1)
            .into_iter()
            .chain(widths)
            .scan(0, |at, width| Some(std::mem::replace(at, *at + usize::from(width))));
        starts.map_while(|it| registers.get(it)).map(|it| Slot::Register(*it)).collect()
    }

    fn cases(&mut self, offset: u32, table: u32) -> Option<Vec<(i32, u32)>> {
        let mut from = Reader::at(self.bytes, table);
        let (is_packed, count) = (from.u16()? == 0x100, from.u16()?);
        self.room = self.room.checked_sub(count.into())?;
        let keys: Vec<_> = match is_packed {
            true => from.u32().map(|first| (0..count).map(|it| first.wrapping_add(it.into())).collect())?,
            false => (0..count).map(|_| from.u32()).collect::<Option<_>>()?,
        };
        keys.into_iter()
            .map(|key| Some((key as i32, offset.wrapping_add(from.u32()?.wrapping_mul(2)))))
            .collect()
    }

    fn payload(from: &mut Reader, kind: u8) -> Option<Op> {
        let first = u64::from(from.u16()?);
        let (mnemonic, size) = match kind {
            1 => ("packed-switch-payload", 4 + 4 * first),
            2 => ("sparse-switch-payload", 8 * first),
            _ => ("array-payload", (first * u64::from(from.u32()?)).next_multiple_of(2)),
        };
        from.take(size).map(|_| Op { mnemonic, ..Op::new(Action::Nothing, &[], None) })
    }

    fn op(&mut self, from: &mut Reader) -> Option<Op> {
        let (offset, opcode, high) = (from.at as u32, from.u8()?, from.u8()?);
        if opcode == 0 && (1..=3).contains(&high) {
            return Self::payload(from, high);
        }
        let (format, mnemonic) = &TABLE[usize::from(opcode)];
        let Fields { registers, mut number, signature } = fields(format, high, from)?;
        number <<= match opcode {
            0x15 => 16,
            0x19 => 48,
            _ => 0,
        };
        let (dex, index, target) =
            (self.dex, number as u32, offset.wrapping_add((number as u32).wrapping_mul(2)));
        let all: SmallVec<[Slot; 5]> = registers.iter().map(|it| Slot::Register(*it)).collect();
        let takes = |action| Op::new(action, &all, None);
        let gives = |action| Op::new(action, &all[1..], Some(all[0]));
        let stores = |place| Op::new(Action::Store(place), &[&all[1..], &all[..1]].concat(), None);
        let (constant, ty) = (|it| gives(Action::Constant(it)), || item(&dex.types, index));
        let (field, number_of) = (|| item(&dex.fields, index), |first: u8| usize::from(opcode - first));
        let binary = |which: usize| match which {
            ..22 => Action::Binary(
                ARITHMETIC[which % 11].1,
                Mode { is_unsigned: which % 11 == 10, ..Mode::PLAIN },
            ),
            _ => Action::Binary(ARITHMETIC[(which - 22) % 5].1, Mode::FLOAT),
        };
        let literal = |which: usize| match [all[1], Slot::Number(number as i32)] {
            [register, number] if which == 1 => Op::new(binary(which), &[number, register], Some(all[0])),
            inputs => Op::new(binary(which), &inputs, Some(all[0])),
        };
        let mut op = match opcode {
            0x00 => takes(Action::Nothing),
            0x01..=0x09 => gives(Action::Copy),
            0x0a..=0x0c => gives(Action::Other("last_result", None)),
            0x0d => gives(Action::Caught),
            0x0e..=0x11 => takes(Action::Return),
            0x12..=0x15 => constant(Constant::Int(number as i32)),
            0x16..=0x19 => constant(Constant::Long(number)),
            0x1a | 0x1b => constant(Constant::Text(item(&dex.texts, index)?)),
            0x1c => constant(Constant::Type(ty()?)),
            0x1d => takes(Action::Other("monitor_enter", None)),
            0x1e => takes(Action::Other("monitor_exit", None)),
            0x1f => Op::new(Action::Cast(ty()?), &all, Some(all[0])),
            0x20 => gives(Action::Is(ty()?)),
            0x21 => gives(Action::Length),
            0x22 => gives(Action::New(ty()?)),
            0x23 => gives(Action::NewArray(self.module[ty()?].element?)),
            0x24 | 0x25 => takes(Action::ArrayOf(self.module[ty()?].element?)),
            0x26 => {
                let mut table = Reader::at(self.bytes, target);
                let (width, count) =
                    (table.skip(2)?.u16().filter(|it| [1, 2, 4, 8].contains(it))?, table.u32()?);
                let (start, size) =
                    (self.start + table.at as u64, table.take(u64::from(width) * u64::from(count))?.len());
                takes(Action::Fill(Span::new(start, size as u64), width as u8))
            }
            0x27 => takes(Action::Throw),
            0x28..=0x2a => takes(Action::Jump(target)),
            0x2b | 0x2c => takes(Action::Switch(self.cases(offset, target)?)),
            0x2d..=0x30 => {
                gives(Action::Binary(Operator::Compare, Mode { is_unsigned: opcode % 2 == 0, ..Mode::FLOAT }))
            }
            0x31 => gives(Action::Binary(Operator::Compare, Mode::PLAIN)),
            0x32..=0x3d => takes(Action::Branch(RELATIONS[number_of(0x32) % 6], Mode::PLAIN, target)),
            0x44..=0x4a => gives(Action::Load(Place::Element(ACCESSES[number_of(0x44)].1))),
            0x4b..=0x51 => stores(Place::Element(ACCESSES[number_of(0x4b)].1)),
            0x52..=0x58 => gives(Action::Load(Place::Field(field()?))),
            0x59..=0x5f => stores(Place::Field(field()?)),
            0x60..=0x66 => gives(Action::Load(Place::Static(field()?))),
            0x67..=0x6d => stores(Place::Static(field()?)),
            0x6e..=0x78 | 0xfa | 0xfb => {
                let call = match opcode {
                    0x71 | 0x77 => Call::Static,
                    0x6f | 0x70 | 0x75 | 0x76 => Call::Direct,
                    _ => Call::Virtual,
                };
                let method = item(&dex.methods, index)?;
                let signature =
                    signature.map_or(Some(self.module[method].signature), |it| item(&dex.signatures, it))?;
                Op::new(
                    Action::Call(method, call),
                    &self.arguments(&registers, signature, call != Call::Static),
                    None,
                )
            }
            0x7c | 0x7e => gives(Action::Complement),
            0x7b..=0x80 => gives(Action::Negate),
            0x81..=0x8f => {
                let mode = Mode { is_float: (0x87..=0x8c).contains(&opcode), ..Mode::PLAIN };
                gives(Action::Convert(CONVERSIONS[number_of(0x81)], mode))
            }
            0x90..=0xaf => gives(binary(number_of(0x90))),
            0xb0..=0xcf => Op::new(binary(number_of(0xb0)), &all, Some(all[0])),
            0xd0..=0xd7 => literal(number_of(0xd0)),
            0xd8..=0xe2 => literal(number_of(0xd8)),
            0xfc | 0xfd => {
                let site = dex.sites.get(index as usize)?;
                Op::new(
                    Action::Dynamic(site.clone().into()),
                    &self.arguments(&registers, site.1, false),
                    None,
                )
            }
            0xfe => constant(item(&dex.handles, index)?),
            _ => gives(Action::Other("method_type", None)),
        };
        op.mnemonic = mnemonic;
        if self.is_listed {
            let names = Vec::from_iter(registers.iter().map(|it| format!("v{it}"))).join(", ");
            let names = if format.ends_with("5c") || format.len() > 3 || *format == "3rc" {
                format!("{{{names}}}")
            } else {
                names
            };
            let last = match format.as_bytes()[2] {
                b'x' | b'c' => String::new(),
                b't' => (self.start + target.into()).to_string(),
                _ => crate::listing::number(number),
            };
            op.operands = Vec::from_iter([names, last].into_iter().filter(|it| !it.is_empty())).join(", ");
        }
        Some(op)
    }

    fn guards(&self, mut from: Reader, count: u16) -> Option<Vec<Guard>> {
        let (mut list, mut room) = (from, MAX_HANDLERS);
        let list = list.skip(8 * usize::from(count))?.rest();
        let guard = |_| {
            let (start, size) = (from.u32()?.checked_mul(2)?, 2 * u32::from(from.u16()?));
            let mut list = Reader::at(list, from.u16()?);
            let (count, mut handlers) = (list.signed_leb()?, Vec::new());
            room = room.checked_sub(count.unsigned_abs() as usize)?;
            for index in 0..count.unsigned_abs() + u32::from(count <= 0) {
                let is_typed = index < count.unsigned_abs();
                let catches =
                    if is_typed { Catches::Type(item(&self.dex.types, list.leb()?)?) } else { Catches::All };
                handlers.push(Handler { catches, start: list.leb()?.wrapping_mul(2), end: None });
            }
            Some(Guard { start, end: start.saturating_add(size), handlers })
        };
        (0..count).map(guard).collect()
    }
}

/// `bytes` start with the method's header, which is at `entry`.
pub fn decode(
    module: &Module,
    dex: &Dex,
    method: &Method,
    (entry, bytes): (Address, &[u8]),
    is_listed: bool,
) -> Option<Code> {
    let mut header = Reader::new(bytes);
    let (registers, ins, tries) =
        (u32::from(header.u16()?), u32::from(header.u16()?), header.skip(2)?.u16()?);
    let span = span(entry, bytes)?;
    let (start, bytes) = (entry + 16, header.skip(8)?.take(span.size().checked_sub(16)?)?);
    let mut decoder = Decoder { module, dex, start, bytes, is_listed, room: bytes.len() };
    let mut code = Code { start, span, ..Code::default() };
    code.header.extend(is_listed.then(|| format!(".registers {registers}")));
    let last = Vec::from_iter(registers.saturating_sub(ins)..registers);
    code.parameters =
        Op::new(Action::Nothing, &decoder.arguments(&last, method.signature, method.has_this), None)
            .reads()
            .collect();
    let mut from = Reader::new(bytes);
    code.ops.reserve((bytes.len() / 3).min(1 << 12));
    while !from.rest().is_empty() {
        let offset = from.at;
        let mut op = decoder.op(&mut from).unwrap_or_else(|| {
            from.at = offset + 2;
            Op::bad()
        });
        if let (Action::Other("last_result", _), Some(call)) = (&op.action, code.ops.last_mut())
            && matches!(call.action, Action::Call(..) | Action::ArrayOf(_) | Action::Dynamic(_))
        {
            (op.action, call.output) = (Action::Nothing, op.output.take());
        }
        code.ops.push(Op { offset: offset as u32, size: (from.at - offset) as u32, ..op });
    }
    header.align(4);
    match decoder.guards(header, tries) {
        Some(guards) => code.guards = guards,
        None if tries == 0 => {}
        None => code.warnings.push(Warning::at(entry, "its exception handlers are damaged")),
    }
    Some(code)
}

/// Where a method's header and instructions lie.
pub fn span(entry: Address, bytes: &[u8]) -> Option<Span> {
    let mut header = Reader::new(bytes);
    let size = 2 * u64::from(header.skip(12)?.u32()?);
    header.take(size).map(|_| Span::new(entry, 16 + size))
}
