//! The interpreter's loop.

use program::emulation::Stop;

use crate::machine::{Entry, Machine};
use crate::operation::{Code, Wide};
use crate::provenance::of_load;
use crate::slots::{WIDE_INPUTS, WIDE_OUTPUT};
use crate::{Flow, Halt};

/// SPARC's registers that a `save` puts out of reach.
const WINDOW: [&str; 16] =
    ["i0", "i1", "i2", "i3", "i4", "i5", "fp", "i7", "l0", "l1", "l2", "l3", "l4", "l5", "l6", "l7"];
const MAX_WINDOWS: usize = 1 << 16;

/// Why the loop has ended.
enum Pause {
    /// The machine's `pc` has no translation that can be used.
    Left {
        is_call: bool,
    },
    /// The operation before the index needs more than the loop has at hand.
    Special(usize),
    Failed(usize, Halt),
}

impl Machine<'_> {
    /// Runs from an operation until it comes to code that is not translated. Says whether a call led there.
    pub fn execute(&mut self, mut index: usize) -> Flow<bool> {
        loop {
            let pause = match self.slots.marks.is_empty() {
                true => self.interpret::<false>(index),
                false => self.interpret::<true>(index),
            };
            let (next, halt) = match pause {
                Pause::Left { is_call } => return Ok(is_call),
                Pause::Special(next) => (next, self.special(next - 1).err()),
                Pause::Failed(next, halt) => (next, Some(halt)),
            };
            index = next;
            if let Some(halt) = halt {
                let (address, ordinal) = self.code.origins[index - 1];
                (self.pc, self.steps) = (address, self.steps + i64::from(ordinal));
                return Err(halt);
            }
        }
    }

    fn special(&mut self, index: usize) -> Flow<()> {
        let operation = self.code.operations[index];
        match operation.code {
            Code::SaveWindow if self.state.windows.len() >= MAX_WINDOWS => {
                return Err(self.memory.exhausted());
            }
            Code::SaveWindow => {
                self.state.windows.push(WINDOW.map(|name| self.slots.get(name).unwrap_or(0) as u64))
            }
            // A run that starts in the middle of a function has no window to go back to, and no use for one.
            Code::RestoreWindow => WINDOW
                .iter()
                .zip(self.state.windows.pop().unwrap_or_default())
                .for_each(|(name, value)| _ = self.slots.set(name, value.into())),
            _ => return Err(self.code.reasons[operation.number as usize].clone()),
        }
        Ok(())
    }

    /// Steps are counted only where the flow leaves the straight line. In between, the true count is `steps`
    /// plus the instruction's ordinal in its region.
    fn interpret<const HAS_MARKS: bool>(&mut self, mut index: usize) -> Pause {
        let (values, memory, operations) =
            (&mut *self.slots.values, &mut self.memory, &self.code.operations[..]);
        let (mut steps, limit, marks) = (self.steps, self.max_steps, &mut self.slots.marks[..]);
        let pause = loop {
            let operation = &operations[index];
            let (a, b, out) = (
                values[usize::from(operation.a)],
                values[usize::from(operation.b)],
                usize::from(operation.out),
            );
            let inputs =
                [operation.a, operation.b].map(|it| if HAS_MARKS { marks[usize::from(it)] } else { 0 });
            index += 1;
            macro_rules! load {
                ($type:ty) => {{
                    let address = a.wrapping_add(b) & operation.number;
                    let mut bytes = [0; size_of::<$type>()];
                    match memory.load(address) {
                        Some(found) => bytes = found,
                        None if let Err(halt) = memory.read(address, &mut bytes) => {
                            break Pause::Failed(index, halt);
                        }
                        None => {}
                    }
                    let number = |bytes| {
                        if operation.shift == 0 {
                            <$type>::from_le_bytes(bytes)
                        } else {
                            <$type>::from_be_bytes(bytes)
                        }
                    };
                    values[out] = number(bytes).into();
                    if HAS_MARKS {
                        memory.read_marks(address, &mut bytes);
                        marks[out] = of_load(number(bytes).into(), bytes.len(), inputs[0] | inputs[1]);
                    }
                }};
            }
            macro_rules! store {
                ($type:ty) => {{
                    let (address, value) = (a.wrapping_add(b) & operation.number, values[out] as $type);
                    let bytes_of =
                        |it: $type| if operation.shift == 0 { it.to_le_bytes() } else { it.to_be_bytes() };
                    let bytes = bytes_of(value);
                    if !memory.store(address, bytes)
                        && let Err(halt) = memory.write(address, &bytes)
                    {
                        break Pause::Failed(index, halt);
                    }
                    if HAS_MARKS {
                        memory.write_marks(address, &bytes_of(marks[out] as $type));
                    }
                }};
            }
            macro_rules! jump {
                ($condition:expr) => {
                    if $condition {
                        index = operation.number as u32 as usize;
                        steps += operation.number as i64 >> 32;
                        if steps > limit {
                            break Pause::Failed(index + 1, Halt(Stop::StepLimit, String::new()));
                        }
                    }
                };
            }
            match operation.code {
                Code::Load1 => load!(u8),
                Code::Load2 => load!(u16),
                Code::Load4 => load!(u32),
                Code::Load8 => load!(u64),
                Code::Store1 => store!(u8),
                Code::Store2 => store!(u16),
                Code::Store4 => store!(u32),
                Code::Store8 => store!(u64),
                Code::Jump => jump!(true),
                Code::JumpIfEqual => jump!(a == b),
                Code::JumpIfNotEqual => jump!(a != b),
                Code::JumpIfLess => jump!(a < b),
                Code::JumpIfNotLess => jump!(a >= b),
                Code::LeaveIfStale if !memory.is_stale => {}
                Code::Leave | Code::Call | Code::LeaveIfStale => {
                    let is_call = operation.code == Code::Call;
                    steps += operation.number as i64;
                    match self.code.entries.get_mut(&(a, values[usize::from(self.mode)] != 0)) {
                        Some(Entry { first, calls }) if steps <= limit && !memory.is_stale => {
                            *calls += u64::from(is_call);
                            index = *first;
                        }
                        _ => {
                            (self.pc, self.came_from) = (a, self.code.origins[index - 1].0);
                            break Pause::Left { is_call };
                        }
                    }
                }
                Code::Divide | Code::Wide => {
                    let input = |slot| {
                        u128::from(values[usize::from(WIDE_INPUTS) + slot])
                            | u128::from(values[usize::from(WIDE_INPUTS) + slot + 1]) << 64
                    };
                    let operands = if operation.code == Code::Wide {
                        [0, 2, 4].map(input)
                    } else {
                        [a.into(), b.into(), 0]
                    };
                    let wide = Wide::unpack(operation.number);
                    let result = wide.compute(operands);
                    if HAS_MARKS {
                        let all = [operands[0], operands[1], result.unwrap_or(0)];
                        match operation.code {
                            Code::Divide => marks[out] = wide.marks(all, inputs),
                            _ => {
                                let of_result =
                                    wide.marks(all, [0, 2].map(|it| marks[usize::from(WIDE_INPUTS) + it]));
                                marks[WIDE_OUTPUT.into()..][..2].fill(of_result);
                            }
                        }
                    }
                    match result {
                        Some(result) if operation.code == Code::Divide => values[out] = result as u64,
                        Some(result) => values[WIDE_OUTPUT.into()..][..2]
                            .copy_from_slice(&[result as u64, (result >> 64) as u64]),
                        None => break Pause::Failed(index, Halt(Stop::Fault, "a division by zero".into())),
                    }
                }
                Code::Stop | Code::SaveWindow | Code::RestoreWindow => break Pause::Special(index),
                _ => {
                    values[out] = operation.compute(a, b);
                    if HAS_MARKS {
                        marks[out] = operation.marks([a, b, values[out]], inputs);
                    }
                }
            }
        };
        self.steps = steps;
        pause
    }
}
