//! Says where arguments and results are, in the cases that the core's descriptions get wrong.

use program::calling::{Convention, Location, Place, Scalar};
use program::processor::Registers;
use program::syntax::results_name;
use program::{Arch, Endian, Image, Platform, Slot, Storage, Type};

use crate::ffi::{self, Value};
use crate::types::steps;

pub fn by_convention(name: &str, ty: &Type) -> Value {
    Value {
        name: name.to_owned(),
        steps: steps(ty),
        place: ffi::Place::ByConvention,
        position: 0,
        parts: Vec::new(),
        constants: Vec::new(),
    }
}

pub fn at(storage: Storage, value: Value) -> Value {
    let (place, position) = match storage {
        Storage::Register(register) => (ffi::Place::Register, register.into()),
        Storage::Stack(offset) => (ffi::Place::Stack, offset),
    };
    Value { place, position, ..value }
}

pub fn slot_type(slot: &Slot) -> Type {
    if slot.float { Type::Float(slot.size) } else { Type::Unknown(slot.size.into()) }
}

pub fn placed(slot: &Slot) -> Value {
    at(slot.storage, by_convention("", &slot_type(slot)))
}

/// Whether two registers hold one number, where they could also hold a structure.
pub fn is_one_number(image: &Image, results: &[Slot]) -> bool {
    image.arch.pointer_size() <= 4
        && (results.len() == 2 || matches!(results, [Slot { size: 1, .. }, _, _, _]))
        && results.iter().all(|it| !it.float && matches!(it.storage, Storage::Register(_)))
}

/// A result that takes several registers, or several words of the stack.
pub fn joined(image: &Image, results: &[Slot]) -> Value {
    let part = |slot: &Slot| {
        let Storage::Register(number) = slot.storage else { return None };
        Some(ffi::Part {
            register_name: Registers::of(image.arch).sized_name(number, slot.size),
            offset: 0,
            size: slot.size.into(),
        })
    };
    let mut parts = Vec::from_iter(results.iter().filter_map(part));
    let order = if is_one_number(image, results) { image.arch.register_order() } else { image.arch.endian() };
    if order == Endian::Little {
        parts.reverse();
    }
    let record = || Type::Record(results_name(&Vec::from_iter(results.iter().map(slot_type))));
    let ty = if is_one_number(image, results) {
        Type::Unknown(results.len() as u32 * u32::from(results[0].size))
    } else {
        record()
    };
    match results[0].storage {
        Storage::Register(_) => Value { place: ffi::Place::Parts, parts, ..by_convention("", &ty) },
        on_stack => at(on_stack, by_convention("", &ty)),
    }
}

fn scalar(image: &Image, ty: &Type) -> Option<Scalar> {
    let size = u8::try_from(ty.size(image.arch.pointer_size(), &|_| 0))
        .ok()
        .filter(|size| (1..=8).contains(size) || *ty.plain() == Type::Float(10))?;
    Some(Scalar { size, is_float: matches!(ty.plain(), Type::Float(_)) })
}

fn located(image: &Image, location: &Location, scalar: Scalar, value: Value) -> Value {
    let is_big = image.arch.endian() == Endian::Big;
    let room: u8 = location.iter().map(|(_, size)| size).sum();
    let offsets =
        location.iter().map(|(place, _)| if let Place::Stack(offset) = place { Some(*offset) } else { None });
    if let Some(first) = offsets.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().min()) {
        return at(Storage::Stack(first + if is_big { i32::from(room - scalar.size) } else { 0 }), value);
    }
    // PowerPC widens a float in its register, which the core knows.
    if scalar.is_float && room != scalar.size && location.len() == 1 && image.arch == Arch::PowerPc {
        return value;
    }
    let part = |(place, size): &(Place, u8)| {
        let size = scalar.size.min(*size).into();
        match place {
            Place::Register(name) => ffi::Part { register_name: name.clone(), offset: 0, size },
            Place::Stack(offset) => ffi::Part { register_name: String::new(), offset: *offset, size },
        }
    };
    Value { place: ffi::Place::Parts, parts: location.iter().rev().map(part).collect(), ..value }
}

/// On these, the core puts a value of eight bytes on the stack, where it belongs in a pair of registers.
fn has_pairs(image: &Image) -> bool {
    image.arch.pointer_size() <= 4 && !program::processor::Abi::of_c(image).declared_arguments().is_empty()
}

/// Places a declared function's values, if the core would misplace any.
pub fn place_declared(image: &Image, function: &mut ffi::Function, result: &Type, parameters: &[&Type]) {
    let register = program::processor::Abi::of_c(image).register_size;
    let is_odd = |it: &Scalar| it.size == 10 || (has_pairs(image) && (it.size > register || it.is_float));
    let convention = Convention::of(image);
    // ARM passes all that a variadic function takes in general registers.
    let is_general = function.variadic && image.arch.is_arm();
    if let Some(scalar) = scalar(image, result).filter(|it| is_odd(it) && !is_general)
        && let Some(value) = function.result.pop()
    {
        let is_free = value.place == ffi::Place::ByConvention;
        function.result.push(if is_free {
            located(image, &convention.result(scalar), scalar, value)
        } else {
            value
        });
    }
    let is_extended = matches!(
        (image.arch, result.plain()),
        (Arch::X86 | Arch::M68k, Type::Float(_)) | (_, Type::Float(10))
    );
    let extended = program::processor::Abi::of_c(image).extended_result.filter(|_| is_extended);
    if let (Some(register), [value]) = (extended, &mut function.result[..]) {
        let register_name = Registers::of(image.arch).name(register).into();
        (value.place, value.parts) =
            (ffi::Place::Parts, vec![ffi::Part { register_name, offset: 0, size: 10 }]);
    }
    let scalars =
        parameters.iter().map(|ty| scalar(image, ty)).collect::<Option<Vec<_>>>().unwrap_or_default();
    let has_hidden_pointer = matches!(result.plain(), Type::Record(_));
    let are_free = function.parameters.iter().all(|it| it.place == ffi::Place::ByConvention);
    if scalars.iter().any(is_odd) && are_free && !has_hidden_pointer {
        let mut arguments = convention.arguments();
        arguments.is_variadic = is_general;
        let values = std::mem::take(&mut function.parameters).into_iter().zip(scalars);
        function.parameters =
            values.map(|(value, it)| located(image, &arguments.place(it), it, value)).collect();
    }
}

/// The arguments after the `...` of a function with these named ones.
pub fn unnamed(image: &Image, named: &[Type], types: &[Type]) -> Vec<Value> {
    let is_as_named = matches!(
        (image.arch, image.platform),
        (Arch::X86, _) | (Arch::X86_64, Platform::Unix | Platform::Apple) | (Arch::AArch64, Platform::Unix)
    ) && !types.contains(&Type::Float(10));
    let mut arguments = Convention::of(image).arguments();
    named.iter().filter_map(|ty| scalar(image, ty)).for_each(|it| drop(arguments.place(it)));
    arguments.is_variadic = true;
    let value = |ty| match scalar(image, ty).filter(|_| !is_as_named) {
        Some(scalar) => located(image, &arguments.place(scalar), scalar, by_convention("", ty)),
        None => by_convention("", ty),
    };
    types.iter().map(value).collect()
}
