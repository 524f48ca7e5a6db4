//! Writes the instructions that a hook displaces as assembly that does the same at another address.

use program::patch::PositionDependence;
use program::text::{one_line, parse_number, words};
use program::{Address, Arch, Error, Instruction, Result, Span};

use crate::assemble::{at, pattern};
use crate::{Builder, Hook};

pattern!(LEADS_TO, r"^([a-z.]+) ((?:[a-z]\w*, ?(?:#\w+, ?)?)?)(0x[0-9a-f]+)$");
pattern!(LOADS_CONSTANT, r"^ldr(?:\.w)? (r\d+|lr), ?\[(0x[0-9a-f]+)\]$");
pattern!(ADDS_COUNTER, r"^add(?:\.w)? (r\d+|lr), ?(?:r\d+, ?)?pc(?:, ?r\d+)?$");

const X86_REGISTERS: [&str; 8] = ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"];

fn bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|it| format!(".byte {it:#x}\n")).collect()
}

impl Builder<'_> {
    pub(crate) fn displaced(&self, hook: &Hook) -> Result<String> {
        let mut governed = 0_usize;
        let one = |instruction: &Instruction| {
            let moved = match self.processor.is_x86() {
                true => self.move_x86(instruction, hook.relocated)?,
                false => self.move_arm(instruction)?,
            };
            // An IT block counts instructions, so each of its own has to stay one.
            let moved = moved.filter(|it| governed == 0 || *it == bytes(&instruction.bytes));
            governed = self.processor.governed_by(instruction).max(governed.saturating_sub(1));
            let Instruction { address, text, .. } = instruction;
            let stuck =
                || format!("`{}` at {address} depends on where it is, and cannot be moved", one_line(text));
            moved.ok_or_else(|| Error::invalid(stuck()).hint("hook another instruction"))
        };
        hook.displaced.iter().map(one).collect()
    }

    fn move_x86(&self, instruction: &Instruction, relocated: &[Address]) -> Result<Option<String>> {
        let own = &instruction.bytes;
        // The address after the instruction has to stay the old one.
        let distance_to_next = format!(".long {} - 1b\n", at(instruction.span().end));
        Ok(match self.host.position_dependence(instruction.address)? {
            PositionDependence::None => Some(self.with_relocations(instruction, relocated)),
            PositionDependence::Call(target) => Some(format!("call {}\n", at(target))),
            PositionDependence::Jump(target) => Some(format!("jmp {}\n", at(target))),
            PositionDependence::ConditionalJump(mnemonic, target) => mnemonic
                .chars()
                .all(|c| c.is_ascii_alphabetic())
                .then(|| format!("{mnemonic} {}\n", at(target))),
            PositionDependence::ShortJump(target) => own
                .split_last()
                .map(|(_, opcode)| format!("{}.byte 2\njmp 1f\njmp {}\n1:\n", bytes(opcode), at(target))),
            PositionDependence::PushesNextAddress => {
                Some(format!("call 1f\n1: .byte 0x81, 0x04, 0x24\n{distance_to_next}"))
            }
            PositionDependence::LoadsNextAddress(number) => {
                X86_REGISTERS.get(usize::from(number)).map(|register| {
                    let lea = bytes(&[0x8d, 0x80 | number << 3 | number]);
                    format!("call 1f\n1: pop {register}\n{lea}{distance_to_next}")
                })
            }
            PositionDependence::RelativeOperand(start, target) => {
                own.split_at_checked(start).and_then(|(before, rest)| {
                    Some(format!("{}.long {} - 1f\n{}1:\n", bytes(before), at(target), bytes(rest.get(4..)?)))
                })
            }
            PositionDependence::Fixed => None,
        })
    }

    /// The instruction's bytes, with each word that the system's loader changes written as an address.
    fn with_relocations(&self, instruction: &Instruction, relocated: &[Address]) -> String {
        let (own, word) = (&instruction.bytes, usize::from(self.processor.arch.pointer_size()));
        let (mut text, mut done) = (String::new(), 0);
        for start in relocated.iter().map(|it| (*it - instruction.address) as usize) {
            if let Some(field) = own.get(start..).and_then(|it| it.get(..word)).filter(|_| start >= done) {
                let value = self.processor.arch.endian().number(field);
                text += &format!("{}.{word}byte {}\n", bytes(&own[done..start]), at(Address(value)));
                done = start + word;
            }
        }
        text + &bytes(&own[done..])
    }

    /// For ARM and AArch64, whose listings spell out every address that an instruction computes.
    fn move_arm(&self, instruction: &Instruction) -> Result<Option<String>> {
        let (text, jump) = (instruction.text.to_lowercase(), self.processor.jump().0);
        let address = |text: &str| Address(parse_number(text).unwrap_or(0));
        if let Some(found) = LEADS_TO.captures(&text) {
            let (mnemonic, operands, target) =
                (found[1].trim_end_matches(".w"), &found[2], at(address(&found[3])));
            let register = operands.trim_end_matches([',', ' ']);
            let is_wide = self.processor.arch == Arch::AArch64;
            let load_address = |to: &str| format!("adrp {to}, {target}\nadd {to}, {to}, :lo12:{target}\n");
            match mnemonic {
                "b" => return Ok(Some(format!("{jump} {target}\n"))),
                "bl" | "blx" | "adrp" => return Ok(Some(format!("{mnemonic} {operands}{target}\n"))),
                "adr" => return Ok(is_wide.then(|| load_address(register))),
                "ldr" | "ldrsw" | "prfm" if is_wide => {
                    let whole = register.strip_prefix(['w', 'x']).map(|number| format!("x{number}"));
                    return Ok(
                        whole.map(|it| format!("{}{mnemonic} {register}, [{it}]\n", load_address(&it)))
                    );
                }
                _ if !is_wide && !self.processor.is_thumb && self.processor.is_branch(mnemonic) => {
                    return Ok(Some(format!("{mnemonic} {target}\n")));
                }
                _ if self.processor.is_branch(mnemonic) => {
                    return Ok(Some(format!("{mnemonic} {operands}1f\n{jump} 2f\n1: {jump} {target}\n2:\n")));
                }
                _ => {}
            }
        }
        if self.processor.arch == Arch::AArch64 {
            return Ok(Some(bytes(&instruction.bytes)));
        }
        if let Some(found) = LOADS_CONSTANT.captures(&text) {
            let stored =
                self.host.read(Span::new(address(&found[2]), 4))?.try_into().ok().map(u32::from_le_bytes);
            return Ok(stored
                .map(|it| format!("movw {0}, #{1}\nmovt {0}, #{2}\n", &found[1], it & 0xffff, it >> 16)));
        }
        if let Some(found) = ADDS_COUNTER.captures(&text) {
            let (sum, spare) = (&found[1], if &found[1] == "r0" { "r1" } else { "r0" });
            return Ok(Some(format!(
                "1:\n{}push {{{spare}}}\nldr {spare}, 2f\nadd {sum}, {spare}\npop {{{spare}}}\n{jump} 3f\n\
                 .balign 4\n2: .long {} - 1b\n3:\n",
                bytes(&instruction.bytes),
                at(instruction.address)
            )));
        }
        let reads_counter =
            words(&text).any(|it| it == "pc") && !text.starts_with("pop") && !text.starts_with("ldm");
        let is_stuck = reads_counter || text.contains("[0x") || text.starts_with("tb");
        Ok((!is_stuck).then(|| bytes(&instruction.bytes)))
    }
}
