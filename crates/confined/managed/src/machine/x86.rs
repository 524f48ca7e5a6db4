//! Evaluates the small x86 functions in which ConfuserEx hides the arithmetic on its keys.

use iced_x86::{Decoder, Instruction, Mnemonic, OpKind, Register};

use super::heap::Value;

const MAX_INSTRUCTIONS: usize = 1000;
const STACK_TOP: u32 = 0x1000;

/// Takes one number, both on the stack and in `ecx`, since the function works out for itself which it is.
pub fn evaluate(code: &[u8], arguments: &[Value]) -> Option<Value> {
    let [Value::Int(argument)] = arguments else { return None };
    let (mut decoder, mut registers, mut is_equal) = (Decoder::new(32, code, 0), [0_u32; 8], false);
    let mut stack = std::collections::BTreeMap::from([(STACK_TOP + 4, *argument as u32)]);
    let (number, esp) = (|it: Register| it.is_gpr32().then(|| it.number()), Register::ESP.number());
    (registers[Register::ECX.number()], registers[esp]) = (*argument as u32, STACK_TOP);
    for _ in 0..MAX_INSTRUCTIONS {
        let it: Instruction = decoder.decode();
        let operand = |index: u32| match it.try_op_kind(index).ok().filter(|_| index < it.op_count())? {
            OpKind::Register => Some(registers[number(it.op_register(index))?]),
            OpKind::Memory => stack
                .get(&registers[number(it.memory_base())?].wrapping_add(it.memory_displacement32()))
                .copied(),
            _ => it.try_immediate(index).ok().map(|it| it as u32),
        };
        let result = match (it.mnemonic(), operand(0), operand(1)) {
            (Mnemonic::Ret, ..) => return Some(Value::Int(registers[0] as i32)),
            (Mnemonic::Mov, _, b) => b?,
            (Mnemonic::Add, a, b) => a?.wrapping_add(b?),
            (Mnemonic::Sub, a, b) => a?.wrapping_sub(b?),
            (Mnemonic::Xor, a, b) => a? ^ b?,
            (Mnemonic::Imul, a, b) => b?.wrapping_mul(operand(2).or(a)?),
            (Mnemonic::Neg, a, _) => a?.wrapping_neg(),
            (Mnemonic::Not, a, _) => !a?,
            (Mnemonic::Pop, ..) => {
                registers[esp] = registers[esp].wrapping_add(4);
                *stack.get(&registers[esp].wrapping_sub(4))?
            }
            (mnemonic, a, b) => {
                match mnemonic {
                    Mnemonic::Push => {
                        registers[esp] = registers[esp].wrapping_sub(4);
                        stack.insert(registers[esp], a?);
                    }
                    Mnemonic::Cmp => is_equal = a? == b?,
                    Mnemonic::Je if !is_equal => {}
                    Mnemonic::Je | Mnemonic::Jmp => {
                        decoder.set_position(it.near_branch_target() as usize).ok()?;
                        decoder.set_ip(it.near_branch_target());
                    }
                    _ => return None,
                }
                continue;
            }
        };
        registers[number(it.op0_register())?] = result;
    }
    None
}
