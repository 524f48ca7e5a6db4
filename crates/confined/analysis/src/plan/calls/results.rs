//! Finds where a callee of which nothing is known leaves its result, from what the caller then reads.

use program::plan::{Call, Callee as Known};
use program::{Prototype, Returns, Slot, Storage};

use super::Finder;
use crate::isa::ir::bit;
use crate::signature::floats;

impl Finder<'_, '_> {
    /// The core often misses a result on x87's stack, in floating-point registers, or in two general ones.
    pub(super) fn with_result(&self, index: usize, mut call: Call) -> Call {
        let abi = self.world.abi;
        let own = match self.plan.callee(self.plan.entry) {
            Some(Known { prototype: Prototype::Inferred { result: Returns::In(slot), .. }, .. }) => {
                std::slice::from_ref(slot)
            }
            own => own.map_or(&[][..], |it| &it.results),
        };
        let read = floats::read_after(abi, self.body, index, own);
        let result = match abi.extended_result {
            _ if call.callee.prototype != Prototype::Unknown => return call,
            Some(register) if crate::signature::takes_x87_result(self.body, index) => {
                Returns::In(Slot { storage: Storage::Register(register), size: 10, float: true })
            }
            _ if read.any & !bit(abi.result) == bit(abi.second_result)
                && !abi.positional
                && !abi.has_many_results
                && abi.shows_arguments =>
            {
                let whole = |it| Slot { storage: Storage::Register(it), size: abi.word, float: false };
                Returns::Pair(whole(abi.result), whole(abi.second_result))
            }
            _ => match floats::result(abi, read) {
                Some(floats) if abi.shows_float_sizes && read.any & bit(abi.result) == 0 => floats,
                _ => return call,
            },
        };
        call.callee.results = crate::plan::several_results(abi, result);
        call.callee.prototype =
            Prototype::Inferred { parameters: Vec::new(), open: true, structure: None, result };
        call
    }
}
