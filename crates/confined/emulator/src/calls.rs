//! Calls between us and the guest, in both directions.

use program::calling::{Arguments, Location, Operand, Place, Pointee, Scalar};
use program::emulation::{Handling, ImportCall, Stop, Value};
use program::text::quoted;
use program::{Address, Arch, Span};

use crate::machine::{Hook, Machine};
use crate::models::Call;
use crate::process::Binding;
use crate::slots::mask;
use crate::{Flow, Halt, float, unsupported};

const MAX_CALLS_KEPT: usize = 200;
const MAX_DEPTH: usize = 32;
const MAX_TEXT_SHOWN: u64 = 200;
/// What a call of an import counts as.
const IMPORT_STEPS: i64 = 10;
/// Below the stack pointer, a function may have data; above the new one, arguments go.
const FRAME_BYTES: u64 = 0x400;

impl Machine<'_> {
    fn stack_address(&mut self, offset: i32) -> u64 {
        self.register(self.convention.stack_pointer).wrapping_add_signed(offset.into())
    }

    fn stack_number(&mut self, offset: i32, size: u8) -> Flow<u64> {
        let address = self.stack_address(offset);
        self.number(address, size.into())
    }

    /// A floating-point value comes as a double.
    pub fn fetch(&mut self, location: &Location, scalar: Scalar) -> Flow<u64> {
        let (mut bits, mut size) = (0_u128, 0);
        for (place, own) in location {
            let part = match place {
                Place::Register(name) => self.slots.get(name).unwrap_or(0) & u128::MAX >> (128 - 8 * own),
                Place::Stack(offset) => self.stack_number(*offset, *own)?.into(),
            };
            (bits, size) = (bits | part << (8 * size), size + own);
        }
        let stored = if let [(Place::Register(name), _)] = &location[..]
            && (size == 10 || name.starts_with('f'))
        {
            size
        } else {
            scalar.size
        };
        Ok(if scalar.is_float {
            float::convert(bits & u128::MAX >> (128 - 8 * stored), stored, 8) as u64
        } else {
            bits as u64 & mask(scalar.size.into())
        })
    }

    /// A floating-point value goes as a double. An integer fills its place, so it must be extended already.
    pub fn deliver(&mut self, location: &Location, scalar: Scalar, value: u64) -> Flow<()> {
        // The 68000's callers take a pointer from `A0`.
        if self.arch == Arch::M68k && matches!(&location[..], [(Place::Register(name), _)] if name == "D0") {
            self.slots.set("A0", value.into());
        }
        let mut bits = match &location[..] {
            _ if !scalar.is_float => value.into(),
            [(Place::Register(name), size)] if *size == 10 || name.starts_with('f') => {
                // RISC-V has ones above a single.
                let above = if matches!(self.arch, Arch::RiscV32 | Arch::RiscV64) && *size == 4 {
                    0xffff_ffff << 32
                } else {
                    0
                };
                float::convert(float::convert(value.into(), 8, scalar.size), scalar.size, *size) | above
            }
            _ => float::convert(value.into(), 8, scalar.size),
        };
        for (place, size) in location {
            match place {
                Place::Register(name) if name == "ST0" => {
                    (1..8).rev().for_each(|index| {
                        _ = self
                            .slots
                            .get(&format!("st{}", index - 1))
                            .map(|it| self.slots.set(&format!("st{index}"), it))
                    });
                    self.slots.set(name, bits);
                }
                Place::Register(name) => _ = self.slots.set(name, bits),
                Place::Stack(offset) => {
                    let address = self.stack_address(*offset);
                    self.put_number(address, bits as u64, (*size).into())?;
                }
            }
            bits >>= 8 * size;
        }
        Ok(())
    }

    /// Where a parameter is.
    pub fn locate(&self, arguments: &mut Arguments, parameter: Option<&Operand>, scalar: Scalar) -> Location {
        match parameter.and_then(|it| it.place.clone()) {
            Some(place) => vec![(
                place,
                if scalar.is_float { scalar.size } else { scalar.size.max(self.convention.word) },
            )],
            None => arguments.place(scalar),
        }
    }

    /// Sets up a call of `target` that returns to us. On ARM its lowest bit says whether it is Thumb code.
    pub fn enter(&mut self, target: u64) -> Flow<()> {
        let (pointer, bias) = (self.convention.stack_pointer, self.arch.stack_bias() as u64);
        let top = (self.register(pointer).wrapping_add(bias).wrapping_sub(self.stack_room(2 * FRAME_BYTES))
            & !0xf)
            .wrapping_sub(bias);
        self.slots.set(pointer, (top - u64::from(self.convention.return_address_size)).into());
        self.return_to_us()?;
        self.go_to(target);
        Ok(())
    }

    /// Gives a function that is about to start the return address that ends its run.
    pub fn return_to_us(&mut self) -> Flow<()> {
        if let Some(link) = self.convention.link {
            self.slots.set(link, (self.stubs - if link == "o7" { 8 } else { 0 }).into());
            return Ok(());
        }
        let place = self.stack_address(self.arch.stack_bias());
        self.put_number(place, self.arch.code_pointer(self.stubs), self.convention.return_address_size.into())
    }

    /// Some conventions have a function's address in a register when it starts.
    pub fn go_to(&mut self, target: u64) {
        self.pc = target;
        self.slots.values[usize::from(self.mode)] = target & self.arch.mode_bit();
        match self.arch {
            arch if arch.is_mips() => _ = self.slots.set("t9", target.into()),
            arch if arch.is_powerpc64() => _ = self.slots.set("r12", target.into()),
            _ => {}
        }
    }

    /// Sets up the run's own call. Returns where each buffer is, with its argument's number.
    pub fn begin(&mut self, values: &[Value]) -> Flow<Vec<(usize, Span)>> {
        let (start, facts, word) = (self.setup.start, self.subject.facts, self.convention.word);
        let around = facts.function(start).or_else(|| facts.functions.iter().find(|it| it.contains(start)));
        self.enter(start.0 | u64::from(around.is_some_and(|it| it.thumb)))?;
        let (mut arguments, mut buffers, shape) =
            (self.convention.arguments(), Vec::new(), self.shape.clone());
        for (index, value) in values.iter().enumerate() {
            let parameter = shape.parameters.get(index);
            let declared = parameter.filter(|_| shape.is_declared).map(|it| it.scalar);
            let (scalar, bits) = match *value {
                Value::Integer(number, None) if let Some(scalar) = declared.filter(|it| it.is_float) => {
                    (scalar, (number as i64 as f64).to_bits())
                }
                Value::Integer(number, size) => {
                    let fits = number <= mask(word.into())
                        || number as i64 >= i32::MIN.into() && (number as i64) < 0;
                    let size = size.or(declared.map(|it| it.size)).unwrap_or(if fits { word } else { 8 });
                    // These keep every 32-bit value extended by its sign, even an unsigned one.
                    let extends = size == 4
                        && matches!(
                            self.arch,
                            Arch::RiscV64 | Arch::Mips64 | Arch::Mips64el | Arch::LoongArch64
                        );
                    (Scalar::integer(size.max(word)), if extends { number as i32 as u64 } else { number })
                }
                Value::Float(number, size) => (
                    declared.filter(|it| it.is_float).unwrap_or(Scalar { size, is_float: true }),
                    number.to_bits(),
                ),
                Value::Bytes(_) | Value::Zeros(_) => {
                    let bytes = self.bytes_of(value)?;
                    let address = self.reserve(&format!("argument {}", index + 1), bytes.len() as u64 + 4)?;
                    self.memory.write(address, &bytes)?;
                    buffers.push((index + 1, Span::new(Address(address), bytes.len() as u64)));
                    (Scalar::integer(word), address)
                }
            };
            arguments.is_variadic = shape.is_declared && parameter.is_none();
            let location = self.locate(&mut arguments, parameter, scalar);
            self.deliver(&location, scalar, bits)?;
        }
        for (name, value) in &self.setup.registers {
            if !self.slots.set(name, (*value).into()) {
                let near = program::text::closest(&name.to_lowercase(), self.slots.names())
                    .map(|it| format!("; closest: {it}"));
                return unsupported(format!(
                    "{} has no register `{name}`{}",
                    self.arch,
                    near.unwrap_or_default()
                ));
            }
        }
        Ok(buffers)
    }

    /// As it would lie in memory.
    pub fn bytes_of(&self, value: &Value) -> Flow<Vec<u8>> {
        Ok(match value {
            Value::Integer(number, size) => self.encode(*number, size.unwrap_or(self.convention.word).into()),
            Value::Float(number, size) => {
                self.encode(float::convert(number.to_bits().into(), 8, *size) as u64, (*size).into())
            }
            Value::Bytes(bytes) => bytes.clone(),
            Value::Zeros(count) => vec![0; self.memory.check_size((*count).into())?],
        })
    }

    /// Calls a function of the guest, and leaves the registers as they were.
    pub fn call_guest(&mut self, target: u64, words: &[u64]) -> Flow<u64> {
        if self.state.depth >= MAX_DEPTH {
            return unsupported(format!("callbacks are nested more than {MAX_DEPTH} deep"));
        }
        let (saved, pc, word, mut arguments) =
            (self.slots.save(), self.pc, Scalar::integer(self.convention.word), self.convention.arguments());
        self.enter(target)?;
        words.iter().try_for_each(|value| self.deliver(&arguments.place(word), word, *value))?;
        *self.state.callees.entry(if self.arch.has_modes() { target & !1 } else { target }).or_default() += 1;
        self.state.depth += 1;
        self.run()?;
        self.state.depth -= 1;
        let result = self.fetch(&self.convention.result(word), word)?;
        self.slots.restore(&saved);
        self.pc = pc;
        Ok(result)
    }

    /// The resolver is told of a processor without any extensions.
    pub fn resolve_indirect(&mut self, resolver: u64) -> Flow<()> {
        let key = format!("resolved {resolver}");
        let target =
            self.state.made.get(&key).copied().map_or_else(|| self.call_guest(resolver, &[0, 0]), Ok)?;
        self.state.made.insert(key, target);
        self.steps += 1;
        self.go_to(target);
        Ok(())
    }

    pub fn return_address(&mut self) -> Flow<u64> {
        match self.convention.link {
            Some(link) => Ok(self.register(link).wrapping_add(if link == "o7" { 8 } else { 0 })),
            None => {
                let pointer =
                    self.stack_number(self.arch.stack_bias(), self.convention.return_address_size)?;
                Ok(self.arch.code_address(pointer))
            }
        }
    }

    pub fn call_import(&mut self, index: usize) -> Flow<()> {
        let (import, back) = (self.imports[index].clone(), self.return_address()?);
        let handled = match import.binding {
            Binding::Model(..) => Handling::Modelled,
            Binding::Library(_) => Handling::Library,
            Binding::Result(_) | Binding::Variable => Handling::Skipped,
        };
        let kept = (self.state.calls.len() < MAX_CALLS_KEPT && !self.setup.is_brief).then(|| {
            let (name, arguments) = (
                import.name.to_string(),
                self.describe_arguments(&import.shape.parameters, import.shape.is_declared),
            );
            self.state.calls.push(ImportCall {
                return_address: Address(back & !self.arch.mode_bit()),
                name,
                arguments,
                result: None,
                handled,
            });
            self.state.calls.len() - 1
        });
        self.state.call_count += 1;
        self.steps += IMPORT_STEPS;
        let (scalar, result) = match import.binding {
            Binding::Library(target) => {
                self.go_to(target);
                return Ok(());
            }
            _ if !import.shape.returns => {
                return Err(Halt(Stop::Exited, format!("it called {}", import.name)));
            }
            Binding::Model(model, width) => {
                let mut call = Call::new(self, &import.name, width);
                let result = model(&mut call)
                    .map_err(|Halt(stop, why)| Halt(stop, format!("in {}: {why}", import.name)))?;
                (call.result, result)
            }
            Binding::Result(result) => {
                self.state.skipped.insert(index);
                (
                    import
                        .shape
                        .result
                        .as_ref()
                        .map_or(Scalar::integer(self.convention.word), |it| it.scalar),
                    result,
                )
            }
            Binding::Variable => {
                return Err(Halt(Stop::Fault, format!("a jump to the variable {}", import.name)));
            }
        };
        kept.into_iter().for_each(|index| {
            self.state.calls[index].result = Some(Address(result & mask(scalar.size.into())))
        });
        let unknown = || {
            format!(
                "it is not known how many bytes of arguments {0} pops; give `{0}=RESULT/BYTES` in `returns`",
                import.name
            )
        };
        let pops = import
            .shape
            .pops
            .or(self.convention.link.map(|_| 0))
            .map_or_else(|| unsupported(unknown()), Ok)?;
        self.leave(back, (scalar, result), pops)
    }

    /// Returns from a function that has only just been called.
    pub fn leave(&mut self, back: u64, (scalar, result): (Scalar, u64), pops: u16) -> Flow<()> {
        self.deliver(&self.convention.result(scalar), scalar, result)?;
        if self.convention.link.is_none() {
            let top = self.stack_address(i32::from(pops) + i32::from(self.convention.return_address_size));
            self.slots.set(self.convention.stack_pointer, top.into());
        }
        self.slots.values[usize::from(self.mode)] = back & self.arch.mode_bit();
        self.pc = back;
        Ok(())
    }

    /// Without a prototype, the first four words are shown.
    fn describe_arguments(&mut self, parameters: &[Operand], is_declared: bool) -> Vec<String> {
        let (mut arguments, word) = (self.convention.arguments(), Scalar::integer(self.convention.word));
        let describe = |index: usize| {
            let parameter = parameters.get(index).filter(|_| is_declared);
            let scalar = parameter.map_or(word, |it| it.scalar);
            let value = self.fetch(&self.locate(&mut arguments, parameter, scalar), scalar).ok()?;
            let width = match parameter.map(|it| &it.pointee) {
                Some(Some(Pointee::Text(width))) => Some(*width),
                other => other.is_none().then_some(1),
            };
            let text = width.and_then(|width| self.readable(value, width.into())).map(|it| quoted(&it));
            Some(text.unwrap_or_else(|| {
                if scalar.is_float { f64::from_bits(value).to_string() } else { format!("{value:#x}") }
            }))
        };
        (0..if is_declared { parameters.len() } else { 4 }).map_while(describe).collect()
    }

    /// The text at an address, if it is some.
    pub fn readable(&mut self, address: u64, width: u64) -> Option<String> {
        self.readable_within(address, width, MAX_TEXT_SHOWN)
    }

    pub fn readable_within(&mut self, address: u64, width: u64, most: u64) -> Option<String> {
        let steps = self.steps;
        let text = self.text(address, width, most);
        self.steps = steps;
        let text = match text.ok()? {
            units if width == 1 => String::from_utf8(units.into_iter().map(|it| it as u8).collect()).ok()?,
            units => units.into_iter().map(char::from_u32).collect::<Option<_>>()?,
        };
        Some(text).filter(|it| {
            !it.is_empty()
                && it.chars().all(|c| !c.is_control() || c.is_whitespace())
                && !self.hooks.get(&address).is_some_and(|it| matches!(it, Hook::Import(_)))
        })
    }
}
