//! Prototypes in the flat form that the emulator and the debugger take.

use program::calling::{Operand, Place, Pointee, Scalar, Shape};
use program::processor::Registers;
use program::{Address, Facts, Prototype, Returns, Slot, Storage, Type};

use crate::flow::World;
use crate::{prototypes, stated};

pub fn at(world: &World, facts: &Facts, address: Address) -> Shape {
    let callee = crate::plan::callee(world, facts, address);
    let mut shape = Shape { pops: callee.pops, returns: callee.returns, ..of(world, &callee.prototype) };
    shape
        .result
        .iter_mut()
        .for_each(|it| it.place = callee.result_register.map(|it| place(world, Storage::Register(it))));
    shape
}

pub fn named(world: &World, name: &str) -> Shape {
    let (image, prototype) = (world.memory.image, prototypes::by_name(world.memory.image, name));
    let size = || {
        if let Prototype::Declared { parameters, .. } = &prototype {
            world.abi.stack_bytes(parameters.iter().map(|it| &it.ty))
        } else {
            0
        }
    };
    let pops = prototypes::pops_arguments(image, name)
        .map(|pops| if pops && world.abi.registers_are_optional { size() } else { 0 });
    Shape { pops, returns: prototypes::returns(image, name), ..of(world, &prototype) }
}

fn place(world: &World, storage: Storage) -> Place {
    match storage {
        Storage::Register(number) => {
            Place::Register(Registers::of(world.memory.image.arch).name(number).to_owned())
        }
        Storage::Stack(offset) => Place::Stack(offset),
    }
}

fn of(world: &World, prototype: &Prototype) -> Shape {
    let word = world.abi.word;
    match prototype {
        Prototype::Declared { result, parameters, .. } => {
            let parameter = |it: &program::Parameter| {
                Some(Operand {
                    name: it.name.clone(),
                    place: it.storage.map(|it| place(world, it)),
                    ..typed(world, &it.ty)?
                })
            };
            // A structure that is passed whole has no one place, and moves those that follow.
            Shape {
                is_declared: true,
                parameters: parameters.iter().map_while(parameter).collect(),
                result: typed(world, result),
                ..Shape::default()
            }
        }
        Prototype::Inferred { parameters, structure, result, .. } => {
            let in_register = |it: &Slot| matches!(it.storage, Storage::Register(_));
            let is_result_pointer =
                |it: &Slot| world.abi.result_pointer.map(Storage::Register) == Some(it.storage);
            let is_unusual = world.abi.has_many_results
                || structure.is_some()
                || parameters.iter().any(is_result_pointer)
                || (world.abi.registers_are_optional && parameters.iter().any(in_register));
            let plain = |scalar, place| Operand {
                name: String::new(),
                scalar,
                is_signed: false,
                place,
                pointee: None,
            };
            let parameter = |it: &Slot| {
                plain(
                    Scalar { size: it.size, is_float: it.float },
                    is_unusual.then(|| place(world, it.storage)),
                )
            };
            // Callers may read only a part of an integer, so its whole register counts.
            let result = match result {
                Returns::In(Slot { size: size @ (4 | 8), float: true, .. })
                | Returns::Floats { size, .. } => Some(Scalar { size: *size, is_float: true }),
                Returns::In(Slot { float: true, .. }) => Some(Scalar::DOUBLE),
                Returns::Pair(half, _) if word <= 4 => Some(Scalar::integer(2 * half.size)),
                Returns::Unknown | Returns::Nothing => None,
                _ => Some(Scalar::integer(word)),
            };
            Shape {
                parameters: parameters.iter().map(parameter).collect(),
                result: result.map(|it| plain(it, None)),
                ..Shape::default()
            }
        }
        Prototype::Unknown => Shape::default(),
    }
}

fn typed(world: &World, ty: &Type) -> Option<Operand> {
    let pointee = |inner: &Type| match inner.plain() {
        Type::Char(size) => Pointee::Text(*size),
        Type::Record(name) => Pointee::Record(name.clone(), stated::size_of(&world.stated, inner)),
        Type::Code | Type::Function(_) => Pointee::Code,
        _ => Pointee::Other,
    };
    let (scalar, pointee) = match ty.plain() {
        Type::Pointer(inner) => (Scalar::integer(world.abi.word), Some(pointee(inner))),
        Type::Float(size @ (4 | 8)) => (Scalar { size: *size, is_float: true }, None),
        Type::Bool => (Scalar::integer(1), None),
        Type::Char(size @ ..=8)
        | Type::Signed(size @ ..=8)
        | Type::Unsigned(size @ ..=8)
        | Type::Enum(_, size) => (Scalar::integer(*size), None),
        _ => return None,
    };
    Some(Operand {
        name: String::new(),
        scalar,
        is_signed: matches!(ty.plain(), Type::Signed(_)),
        place: None,
        pointee,
    })
}
