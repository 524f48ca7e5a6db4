//! Marks the addresses at which structures are returned, where those are passed unlike other pointers.
//!
//! They stay parameters and arguments. A structure as the result would be copied, and neither is its size known, nor can
//! every C++ object be copied.

use program::processor::Registers;
use program::syntax::ExpressionKind;
use program::{Arch, Platform, Storage};

use crate::work::Work;

const NAME: &str = "result";

pub fn run(Work { function, variables, plan, image, .. }: &mut Work) {
    let place = plan.callee(plan.entry).and_then(|it| it.result_address);
    let is_there = |index: &u32| {
        let id = &variables[*index as usize].id;
        let register = id.register_at_entry().and_then(|it| Registers::of(image.arch).number(it));
        place.is_some() && place == register.map(Storage::Register).or(id.stack_offset().map(Storage::Stack))
    };
    let own = (0..)
        .zip(&function.parameters)
        .find_map(|(position, it)| Some((position, it.variable.filter(is_there)?)));
    if let Some((position, index)) = own {
        function.result_address = Some(position);
        let is_free = variables.iter().all(|it| it.name != NAME);
        let name = &mut variables[index as usize].name;
        if is_free && *name == format!("a{}", position + 1) {
            *name = NAME.into();
        }
    }

    let mut calls = Vec::new();
    function.each_expression(&mut |expression| {
        let (ExpressionKind::Call(callee, arguments), Some(site)) = (&expression.kind, expression.address)
        else {
            return;
        };
        let direct =
            if let ExpressionKind::Global { address, .. } = callee.kind { Some(address) } else { None };
        let declared = || direct.and_then(|it| plan.callee(it)?.result_address).map(|_| 0);
        let position = plan.passing(Some(site), direct).map_or_else(declared, |it| it.result_address);
        // Whether a function behind a pointer takes it off the stack is hard to tell, and the C for compiling allows for both.
        let may_be_one = image.arch == Arch::X86 && image.platform != Platform::Windows && direct.is_none();
        let position = position.or(may_be_one.then_some(0));
        calls.extend(position.filter(|it| *it < arguments.len()).map(|it| (site, it as u32)));
    });
    calls.sort_unstable();
    calls.dedup();
    function.result_addresses = calls;
}

#[cfg(test)]
mod tests {
    use expect_test::expect;
    use program::Arch;

    use crate::testing::{decompiled, text};

    #[test]
    fn the_c_for_compiling_passes_it_as_the_convention_does() {
        // stp x29, x30, [sp, #-16]!; add x8, x8, #8; bl 1f; ldp x29, x30, [sp], #16; ret; 1: str x0, [x8]; ret
        let (function, variables) =
            decompiled(Arch::AArch64, "fd7bbfa9 08210091 03000094 fd7bc1a8 c0035fd6 000100f9 c0035fd6");
        expect![[r#"
            RETURNS_STRUCTURE void f(uint64_t a1, int64_t result)
            {
              TAKE_RESULT_ADDRESS(result);
              RETURNING_STRUCTURE(at_1014(a1, RESULT_ADDRESS result + 8));
            }
        "#]]
        .assert_eq(&text(&function, &variables, render::Style::Compiling));
    }
}
