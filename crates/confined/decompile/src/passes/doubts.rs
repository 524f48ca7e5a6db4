//! Warns of all in the finished C that may not be what the machine code does.

use program::syntax::{ExpressionKind, Intrinsic};
use program::{Prototype, Type, Warning};

use crate::work::Work;

const BEYOND_PARAMETERS: &str =
    "this reaches into the caller's frame, beyond the parameters that have been found";

pub fn run(work: &mut Work) {
    let (uses, entry) = (work.uses(), work.plan.entry);
    let mut warnings = work.plan.warnings.clone();
    let abi = program::processor::Abi::of(work.image);
    // Below that is room which the function may use. But where arguments cannot be judged, it may be their array.
    let first_argument =
        if abi.shows_arguments { abi.first_stack_argument } else { work.image.arch.stack_bias() };
    for (index, (variable, uses)) in work.variables.iter().zip(uses).enumerate() {
        if uses.escapes > 0 && !variable.is_parameter && variable.id.stack_offset() >= Some(first_argument) {
            warnings.push(Warning::at(entry, BEYOND_PARAMETERS));
        }
        let may_be_reached = work.function.frame.is_some() && work.frame_offset(index).is_some();
        if uses.reads > 0 && uses.writes + uses.escapes == 0 && !variable.is_parameter && !may_be_reached {
            let message = format!("`{}` is read, but nothing here assigns it", variable.name);
            warnings.push(Warning::at(uses.first_read.unwrap_or(entry), message));
        }
    }
    if !abi.shows_arguments && guesses_floats(work) {
        warnings
            .push(Warning::at(entry, "which floating-point values are parameters and arguments is guessed"));
    }
    let mut named = Vec::new();
    work.function.each_expression(&mut |expression| match &expression.kind {
        ExpressionKind::Intrinsic(intrinsic @ Intrinsic::Other(name), _)
            if !intrinsic.has_meaning() && !named.contains(name) =>
        {
            named.push(name.clone());
            let message = match intrinsic.when_undisturbed() {
                Some(_) => {
                    format!("`{name}` makes an update atomic, which the C does as if it had one thread")
                }
                None => {
                    format!("`{name}` stands for an instruction, whose effects the C may not show in full")
                }
            };
            warnings.push(Warning::at(expression.address.unwrap_or(entry), message));
        }
        ExpressionKind::Call(callee, arguments)
            if let ExpressionKind::Global { address, .. } = callee.kind
                && arguments.len()
                    < work.plan.callee(address).map_or(0, |it| it.prototype.parameter_count()) =>
        {
            warnings.push(Warning::at(
                expression.address.unwrap_or(entry),
                "this call lacks some of its arguments",
            ));
        }
        ExpressionKind::Frame(offset) if *offset >= first_argument.into() => {
            warnings.push(Warning::at(expression.address.unwrap_or(entry), BEYOND_PARAMETERS));
        }
        ExpressionKind::Register(name) if !named.contains(name) => {
            named.push(name.clone());
            warnings.push(Warning::at(
                expression.address.unwrap_or(entry),
                format!("`{name}` is a part of the processor, and no variable"),
            ));
        }
        _ => {}
    });
    work.warnings.append(&mut warnings);
    work.warnings.sort_by(|a, b| (a.address, &a.message).cmp(&(b.address, &b.message)));
    work.warnings.dedup();
}

/// Whether a float is among its parameters, or among the arguments of a callee that has no declaration.
fn guesses_floats(Work { function, plan, .. }: &Work) -> bool {
    let is_float = |ty| matches!(function.ty(ty).plain(), Type::Float(_));
    let is_declared = |address| {
        plan.callee(address)
            .is_some_and(|it| matches!(it.prototype, Prototype::Declared { variadic: false, .. }))
    };
    let mut has_floats = !is_declared(plan.entry) && function.parameters.iter().any(|it| is_float(it.ty));
    function.each_expression(&mut |expression| {
        if let ExpressionKind::Call(callee, arguments) = &expression.kind
            && !matches!(callee.kind, ExpressionKind::Global { address, .. } if is_declared(address))
        {
            has_floats |= arguments.iter().filter_map(|it| it.ty).any(is_float);
        }
    });
    has_floats
}

#[cfg(test)]
mod tests {
    use program::Arch;

    use crate::testing::warnings;

    #[test]
    fn a_value_that_nothing_assigns_is_named() {
        // mov [rdi], rbx; ret
        assert_eq!(
            warnings(Arch::X86_64, "48891f c3"),
            ["0x1000: `in_rbx` is read, but nothing here assigns it"]
        );
    }

    #[test]
    fn a_flag_that_a_callee_leaves_is_not_the_one_from_before() {
        // cmp edi, esi; call rdx; sbb eax, eax; ret
        assert_eq!(
            warnings(Arch::X86_64, "39f7 ffd2 19c0 c3"),
            ["0x1004: `out_cf` is read, but nothing here assigns it"]
        );
    }

    #[test]
    fn a_block_that_cannot_run_is_named_if_it_does_anything() {
        // xor eax, eax; test eax, eax; je 1f; mov [rdi], esi; 1: ret
        let removed = "0x1006: the code at 0x1006 is left out, since no input seems to reach it";
        assert_eq!(warnings(Arch::X86_64, "31c0 85c0 7402 8937 c3"), [removed]);
        // The same with `mov eax, esi`.
        assert_eq!(warnings(Arch::X86_64, "31c0 85c0 7402 89f0 c3"), [""; 0]);
    }
}
