//! The Xtensa in both byte orders. No assembler for the big-endian one is packaged, so instructions are put together
//! here, and qemu says what they do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks, hex};

const BASE: u32 = 0x40_0000;
/// The sizes of an ELF header and of one program header, and then room for the code that calls and prints.
const START: u32 = BASE + 52 + 32;
const FUNCTION: u32 = BASE + 0x100;

struct Code {
    is_big: bool,
    bytes: Vec<u8>,
}

impl Code {
    /// Each field's value and width, from the opcode on. A big-endian Xtensa has the first in the highest bits.
    fn put(&mut self, fields: &[(u32, u32)]) {
        let join = |word, &(value, width): &(u32, u32)| word << width | value & ((1 << width) - 1);
        let size = fields.iter().map(|it| it.1 as usize).sum::<usize>() / 8;
        match self.is_big {
            true => self.bytes.extend(&fields.iter().fold(0_u32, join).to_be_bytes()[4 - size..]),
            false => self.bytes.extend(&fields.iter().rev().fold(0_u32, join).to_le_bytes()[..size]),
        }
    }

    fn number(&mut self, value: u32, size: usize) {
        match self.is_big {
            true => self.bytes.extend(&value.to_be_bytes()[4 - size..]),
            false => self.bytes.extend(&value.to_le_bytes()[..size]),
        }
    }

    fn three_registers(&mut self, op1: u32, op2: u32, r: u32, s: u32, t: u32) {
        self.put(&[(0, 4), (t, 4), (s, 4), (r, 4), (op1, 4), (op2, 4)]);
    }

    fn with_byte(&mut self, op0: u32, r: u32, s: u32, t: u32, byte: u32) {
        self.put(&[(op0, 4), (t, 4), (s, 4), (r, 4), (byte, 8)]);
    }

    fn branch(&mut self, n: u32, m: u32, r: u32, s: u32, distance: u32) {
        self.put(&[(6, 4), (n, 2), (m, 2), (s, 4), (r, 4), (distance, 8)]);
    }

    fn movi(&mut self, register: u32, value: u32) {
        self.with_byte(2, 10, value >> 8, register, value);
    }

    fn entry(&mut self) {
        self.put(&[(6, 4), (3, 2), (0, 2), (1, 4), (4, 12)]);
    }

    fn retw(&mut self) {
        self.put(&[(0, 4), (1, 2), (2, 2), (0, 16)]);
    }

    fn l32r(&mut self, register: u32, words: u32) {
        self.put(&[(1, 4), (register, 4), (words, 16)]);
    }

    /// Changes `a3` to `a7` in one of the ways whose operands are parts of fields, and adds the result to `a2`.
    fn stir(&mut self, random: &mut fastrand::Rng) {
        let ([to, s, t], bits) = ([0; 3].map(|_| random.u32(3..8)), random.u32(1..32));
        let (high, low) = (bits >> 4, bits & 15);
        let addx4 = |code: &mut Self| code.three_registers(0, 10, to, to, 2);
        match random.u8(..11) {
            // `slli`, `srai` and `extui`
            0 => self.three_registers(1, high, to, s, low),
            1 => self.three_registers(1, 2 | high, to, low, t),
            2 => self.three_registers(4 | high, random.u32(..16.min(32 - bits)), to, low, t),
            // `ssai` and `src`
            3 => {
                self.three_registers(0, 4, 4, low, high);
                self.three_registers(1, 8, to, s, t);
            }
            // Each branch passes over one instruction: `bbci` or `bbsi`, `bbc` or `bbs`, and those with constants.
            4 => self.with_byte(7, random.u32(..2) << 3 | 6 | high, s, low, 2),
            5 => self.with_byte(7, random.u32(..2) << 3 | 5, s, t, 2),
            6 => self.branch(2, random.u32(..4), low, s, 2),
            7 => {
                self.three_registers(4, 15, s, 0, s);
                self.branch(3, random.u32(2..4), random.u32(..3), s, 2);
            }
            // `loop`, `loopnez` or `loopgtz`, around one instruction.
            8 => {
                self.movi(8, 1 + low);
                self.branch(3, 1, random.u32(8..11), 8, 2);
            }
            // `movi.n`
            9 => self.put(&[(12, 4), (random.u32(..8), 4), (to, 4), (low, 4)]),
            _ => self.movi(to, random.u32(..1 << 12)),
        }
        addx4(self);
        self.three_registers(0, 8, 2, 2, to);
    }

    /// A program that calls a function, and prints its result.
    fn program(is_big: bool, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut code = Self { is_big, bytes: vec![0x7f, b'E', b'L', b'F', 1, 1 + u8::from(is_big), 1] };
        code.bytes.resize(16, 0);
        let header =
            [(2, 2), (94, 2), (1, 4), (START, 4), (52, 4), (0, 4), (0x300, 4), (52, 2), (32, 2), (1, 2)];
        let segment = [1, 0, BASE, BASE, 0x1000, 0x1000, 5, 0x1000].map(|it| (it, 4));
        for (value, size) in header.into_iter().chain([(40, 2), (0, 4)]).chain(segment) {
            code.number(value, size);
        }
        code.put(&[(5, 4), (2, 2), ((FUNCTION - START) / 4 - 1, 18)]);
        code.with_byte(2, 6, 1, 10, 0);
        code.three_registers(0, 2, 3, 1, 1);
        // `write`, then `exit`.
        for (call, first) in [(13, 1), (118, 0)] {
            [(2, call), (6, first), (4, 4)]
                .into_iter()
                .for_each(|(register, value)| code.movi(register, value));
            code.three_registers(0, 0, 5, 0, 0);
        }
        code.bytes.resize((FUNCTION - BASE) as usize, 0);
        code.entry();
        (2..8).for_each(|register| code.movi(register, random.u32(..1 << 12)));
        (0..150).for_each(|_| code.stir(random));
        code.retw();
        code.bytes.resize(0x1000, 0);
        code.bytes
    }
}

#[test]
fn instructions_do_what_they_do_in_qemu() {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(5));
    for (index, is_big) in [false, true, true, true].into_iter().enumerate() {
        let file = home.write(index.to_string(), Code::program(is_big, &mut random));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        let printed =
            Command::new(if is_big { "qemu-xtensaeb" } else { "qemu-xtensa" }).arg(&file).output().unwrap();
        let bytes = printed.stdout.clone().try_into().unwrap_or_else(|_| panic!("{printed:?}"));
        let truth = if is_big { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
        let (open, target) = (home.open(&file), hex(FUNCTION.into()));
        let run = open.call("emulate", json!({ "target": target, "result": "i32" }));
        assert_eq!(run["return_value"], hex(truth.into()), "program {index}: {run}");
        let checked = open.call("check", json!({ "target": target }));
        assert_eq!(checked["status"], "agrees", "program {index}: {checked}");
    }
}

/// Laid out as Atheros's firmware is: a ROM has set `LITBASE`, and the code runs at another address than the data.
fn firmware(home: &Home) -> PathBuf {
    const COUNT: u32 = 64;
    let (data, literals, functions, texts) = (0x50_1000, 0x1000 + 0x200, 0x2000, 0x3000);
    let text = |index: u32| {
        format!("{} is not ready\0", &"abcdefghijklmnopqrstuvwxyz"[..(3 + index * index % 23) as usize])
    };
    let mut code = Code { is_big: true, bytes: vec![0; literals] };
    let mut place = data + texts;
    for index in 0..COUNT {
        code.number(place, 4);
        place += text(index).len() as u32;
    }
    code.bytes.resize(0x1800, 0);
    let sizes = |index: u32| 4 * (2 + index * index % 7);
    let starts = (0..COUNT).scan(0, |at, index| Some(std::mem::replace(at, *at + 4 + sizes(index))));
    let starts = Vec::from_iter(starts);
    starts.iter().for_each(|start| code.number(0x90_3000 + start, 4));
    for (index, start) in (0..).zip(starts) {
        code.bytes.resize((functions + start) as usize, 0);
        code.entry();
        code.l32r(2, 0x200 / 4 + index);
        code.put(&[(13, 4), (1, 4), (0, 4), (15, 4)]);
    }
    code.bytes.resize(texts as usize, 0);
    (0..COUNT).for_each(|index| code.bytes.extend(text(index).bytes()));
    home.write("firmware", code.bytes)
}

#[test]
fn constants_are_found_from_a_literal_base_and_code_where_it_runs() {
    let home = Home::new();
    let open = home.open(firmware(&home));
    let info = open.call("open_binary", json!({}));
    assert_eq!([&info["arch"], &info["base"]], ["xtensaeb", "0x501000"]);
    assert_has(
        &info["warnings"].to_string(),
        &["`LITBASE` 0x542000 is a guess", "runs at 0x903000 is a guess"],
    );
    let code = open.code("0x903000");
    assert_has(&code, &["return \"abc is not ready\";"]);
    assert_lacks(&code, &["uint64_t"]);
}
