//! A system call's number, name and arguments.

use program::plan::{Call, Callee as Known};
use program::processor::x86::{RAX, RBX, RCX, RDI, RDX, RSI};
use program::processor::{Registers, SystemCalls};
use program::syntax::Intrinsic;
use program::{Parameter, Prototype, Storage, Type};

use super::Finder;
use super::held::Held;
use crate::flow::Tracer;
use crate::isa::ir::bit;

impl Finder<'_, '_> {
    /// An `int` of DOS or the BIOS takes whichever registers have been filled, so its name says which those are.
    pub(super) fn interrupt(&mut self, index: usize, held: Held) -> Option<Call> {
        let (memory, abi, step) = (self.world.memory, self.world.abi, &self.body.steps[index]);
        let mut name = format!("int{:02x}h", memory.number(step.end().offset(-1), 1)?);
        let (filled, mut parameters) = (held.defined & !held.intact | held.unread, Vec::new());
        for register in [RAX, RBX, RCX, RDX, RSI, RDI] {
            let (upper, own) =
                (abi.uppers(bit(register)), Registers::of(memory.image.arch).name(register).to_lowercase());
            let (number, size, own) = match (filled & bit(register) != 0, filled & upper != 0) {
                (false, false) => continue,
                (false, true) => (upper.trailing_zeros() as u8, 1, own.replace('x', "h")),
                (true, false) if upper != 0 => (register, 1, own.replace('x', "l")),
                (true, _) => (register, 2, own),
            };
            name += &format!("_{own}");
            parameters.push(Parameter {
                storage: Some(Storage::Register(number)),
                ..Parameter::new(own, Type::Unknown(size))
            });
        }
        let prototype =
            Prototype::Declared { result: Type::Unsigned(2), parameters, variadic: false, format: None };
        Some(Call {
            site: step.address,
            callee: Known {
                prototype,
                result_register: Some(RAX),
                returns: step.falls,
                ..Known::unknown(step.address)
            },
            more: Vec::new(),
            is_complete: true,
            structure: None,
            intrinsic: Some(Intrinsic::SystemCall(Some((name, 0)))),
        })
    }

    pub(super) fn system_call(&mut self, index: usize, held: Held) -> Option<Call> {
        let (image, abi, site) = (self.world.memory.image, self.world.abi, self.body.steps[index].address);
        let convention = SystemCalls::of(image)?;
        let number = Tracer::new(self.world, self.body).proven_number(index, convention.number);
        let known = number.and_then(|it| crate::prototypes::of_system_call(image, it));
        let mut parameters = match &known {
            Some((_, parameters)) => parameters.iter().take(convention.arguments.len()).cloned().collect(),
            None => Vec::new(),
        };
        let set = if known.is_some() { held.unread } else { u64::MAX };
        let defined = convention.arguments.iter().take_while(|it| held.defined & bit(**it) != 0);
        let count =
            defined.enumerate().filter(|(_, it)| set & bit(**it) != 0).last().map_or(0, |(last, _)| last + 1);
        parameters.resize(parameters.len().max(count), Parameter::new("", Type::Unknown(abi.word.into())));
        for (parameter, register) in parameters.iter_mut().zip(convention.arguments) {
            parameter.storage = Some(Storage::Register(*register));
        }
        if known.is_none() {
            let storage = Some(Storage::Register(convention.number));
            parameters.insert(0, Parameter { storage, ..Parameter::new("number", Type::Signed(abi.word)) });
        }
        let changed = convention.changes.iter().fold(bit(convention.result), |all, it| all | bit(*it));
        let callee = Known {
            prototype: Prototype::Declared {
                result: Type::Signed(abi.word),
                parameters,
                variadic: false,
                format: None,
            },
            result_register: Some(convention.result),
            preserves: abi.volatile & !changed,
            ..Known::unknown(site)
        };
        let system = known.zip(number).map(|((name, _), number)| (name.into(), number));
        Some(Call {
            site,
            callee,
            more: Vec::new(),
            is_complete: true,
            structure: None,
            intrinsic: Some(Intrinsic::SystemCall(system)),
        })
    }
}
