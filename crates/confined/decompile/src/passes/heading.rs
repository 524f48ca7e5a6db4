//! Names the calling convention of a 32-bit x86 function that does not have the platform's usual one.

use program::{Arch, Platform, Prototype, Storage};

use crate::work::Work;

pub fn run(Work { function, plan, image, .. }: &mut Work) {
    let Some(own) = plan.callee(plan.entry).filter(|_| image.arch == Arch::X86) else { return };
    let storages = match &own.prototype {
        Prototype::Declared { parameters, .. } => {
            Vec::from_iter(parameters.iter().filter_map(|it| it.storage))
        }
        Prototype::Inferred { parameters, .. } => Vec::from_iter(parameters.iter().map(|it| it.storage)),
        Prototype::Unknown => Vec::new(),
    };
    let in_registers = storages.iter().filter(|it| matches!(it, Storage::Register(_))).count();
    let pops = own.pops.is_some_and(|bytes| bytes > 0);
    function.convention = match (image.platform, in_registers) {
        (Platform::Windows, 0) => pops.then(|| "__stdcall".into()),
        (Platform::Windows, 1) => Some("__thiscall".into()),
        (Platform::Windows, _) => Some("__fastcall".into()),
        (_, 0) => (pops && own.result_address.is_none()).then(|| "__stdcall".into()),
        (_, count) => Some(format!("__regparm{count}")),
    };
}

#[cfg(test)]
mod tests {
    use program::Arch;

    use crate::testing::decompiled;

    #[test]
    fn arguments_in_registers_are_counted() {
        // lea eax, [eax + edx * 2]; ret
        assert_eq!(decompiled(Arch::X86, "8d0450 c3").0.convention.as_deref(), Some("__regparm2"));
        // mov eax, [esp + 4]; ret
        assert_eq!(decompiled(Arch::X86, "8b442404 c3").0.convention, None);
    }
}
