//! From a prototype in C to where its values are passed.

use cdecl::Signature;
use program::plan::{Format, FormatStyle};
use program::processor::Registers;
use program::{Address, Arch, Error, Image, Kind, Parameter, Platform, Prototype, Result, Storage, Type};

use super::Stated;
use crate::isa::Abi;

pub struct Given {
    pub prototype: Prototype,
    pub result_register: Option<u8>,
    /// It says where its parameters are, so the code need not be asked.
    pub is_placed: bool,
}

pub fn given_prototype(stated: &Stated, address: Address) -> Option<Given> {
    let mut target = stated.target;
    let (_, signature) =
        cdecl::prototype(stated.outside.value(Kind::Prototype, address)?, &mut target).ok()?;
    build(stated, &signature, None).ok()
}

/// The integer and floating-point registers of a convention that is not the platform's own, and where
/// its stack arguments start.
fn convention(image: &Image, name: &str) -> Option<(&'static str, &'static str, i32)> {
    let is_windows = image.platform == Platform::Windows;
    Some(match (image.arch, name) {
        (Arch::X86, "__fastcall") => ("ecx edx", "", 4),
        (Arch::X86, "__thiscall") => ("ecx", "", 4),
        (Arch::X86, "__regparm1") => ("eax", "", 4),
        (Arch::X86, "__regparm2") => ("eax edx", "", 4),
        (Arch::X86, "__regparm3") => ("eax edx ecx", "", 4),
        (Arch::X86, _) => ("", "", 4),
        (Arch::X86_64, "__ms_abi") if !is_windows => ("rcx rdx r8 r9", "xmm0 xmm1 xmm2 xmm3", 0x28),
        (Arch::X86_64, "__sysv_abi") if is_windows => {
            ("rdi rsi rdx rcx r8 r9", "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7", 8)
        }
        _ => return None,
    })
}

pub fn build(stated: &Stated, signature: &Signature, text: Option<&str>) -> Result<Given> {
    let (image, abi) = (stated.outside.image, Abi::of(stated.outside.image));
    let register = |name: &str| {
        Registers::of(image.arch).number(name).ok_or_else(|| {
            Error::not_found(format!("{} has no register `{name}`", image.arch))
                .hint(format!("it has {}", Registers::of(image.arch).listed()))
        })
    };
    let named = signature.convention.as_deref().and_then(|name| convention(image, name));
    // As in IDA, once one parameter has a register the others are on the stack.
    let is_custom = signature.arguments.iter().any(|argument| argument.register.is_some());
    let placing = named.or(is_custom.then_some(("", "", abi.first_stack_argument)));
    let (integers, floats, mut offset) = placing.unwrap_or_default();
    let (mut integers, mut floats) = (integers.split_whitespace(), floats.split_whitespace());

    let mut parameters = Vec::new();
    for (argument, number) in signature.arguments.iter().zip(1..) {
        let ty = stated.resolve_parameter(&argument.ty, text)?;
        let (size, _) = stated.measure(&ty).map_err(|error| error.about(format!("parameter {number}")))?;
        let is_float = matches!(ty.plain(), Type::Float(_));
        let (own, other) = if is_float { (&mut floats, &mut integers) } else { (&mut integers, &mut floats) };
        let next = || {
            signature.convention.as_deref().filter(|name| *name == "__ms_abi").and_then(|_| other.next());
            (size <= abi.word.into()).then(|| own.next()).flatten()
        };
        let storage = match argument.register.as_deref().or_else(next) {
            Some(name) if !is_float && size > abi.word.into() => {
                return Err(Error::invalid(format!(
                    "parameter {number} has {size} bytes, which `{name}` cannot hold"
                )));
            }
            Some(name) => Storage::Register(register(name)?),
            None => Storage::Stack(offset),
        };
        if storage == Storage::Stack(offset) {
            offset = offset.saturating_add_unsigned(size.next_multiple_of(abi.word.into()));
        } else if parameters.iter().any(|earlier: &Parameter| earlier.storage == Some(storage)) {
            return Err(Error::invalid(format!(
                "parameter {number} is in the same register as an earlier one"
            )));
        }
        if !argument.name.is_empty() && parameters.iter().any(|earlier| earlier.name == argument.name) {
            return Err(Error::invalid(format!("two parameters are named `{}`", argument.name)));
        }
        parameters
            .push(Parameter { storage: placing.map(|_| storage), ..Parameter::new(&argument.name, ty) });
    }
    let result = stated.resolve(&signature.result, text)?;
    if *result.plain() != Type::Void {
        stated.measure(&result).map_err(|error| error.about("the result"))?;
    }
    let is_format = |last: &&Parameter| {
        let is_text = matches!(last.ty.plain(), Type::Pointer(to) if matches!(to.plain(), Type::Char(_)));
        signature.variadic
            && is_text
            && ["fmt", "format"].iter().any(|word| last.name.to_lowercase().contains(word))
    };
    let format = parameters
        .last()
        .filter(is_format)
        .map(|_| Format { style: FormatStyle::Print, parameter: (parameters.len() - 1) as u8 });
    let result_register = signature
        .result_register
        .as_deref()
        .filter(|_| *result.plain() != Type::Void)
        .map(register)
        .transpose()?;
    let prototype = Prototype::Declared { result, parameters, variadic: signature.variadic, format };
    Ok(Given { prototype, result_register, is_placed: placing.is_some() })
}
