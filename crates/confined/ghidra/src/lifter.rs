//! SLEIGH on its own: the p-code and the text of single instructions.

use program::{Address, Memory, Result};

pub use crate::ffi::{Cell, CellKind, Exact, PcodeOp, Space, Step, Varnode};
use crate::host::Host;
use crate::{failure, ffi, processors};

pub struct Lifter<'a> {
    core: cxx::UniquePtr<ffi::Decompiler>,
    host: Host<'a>,
}

// SAFETY: it owns all that lifting uses, none of which belongs to a thread. Only making one touches the core's
// globals, and the bridge holds a lock for that.
#[allow(unsafe_code)]
unsafe impl Send for Lifter<'_> {}

impl<'a> Lifter<'a> {
    pub fn new(memory: Memory<'a>) -> Result<Self> {
        let host = Host::new(memory);
        Ok(Self { core: ffi::new_decompiler(&processors::specification(&host)).map_err(failure)?, host })
    }

    /// Replaces `ops` with the instruction's, and returns its length with any delay slot.
    ///
    /// An instruction that governs the next ones, like Thumb's `it`, does so only if they are asked
    /// for straight after it.
    pub fn lift(&mut self, address: Address, thumb: bool, ops: &mut Vec<PcodeOp>) -> Option<u8> {
        ops.clear();
        Some(self.core.pin_mut().lift(&self.host, address.0, thumb, ops)).filter(|length| *length > 0)
    }

    /// Forgets what the last instruction has left for the next.
    pub fn start_afresh(&mut self) {
        self.core.pin_mut().start_afresh();
    }

    /// The text of the instruction, and its own length.
    pub fn text(&mut self, address: Address, thumb: bool) -> Option<(String, u8)> {
        let mut text = String::new();
        let length = self.core.pin_mut().text(&self.host, address.0, thumb, &mut text);
        (length > 0).then_some((text, length))
    }

    /// The instruction that these bytes are at an address. It follows on from the last as with [`Self::lift`].
    pub fn exact(&mut self, address: Address, bytes: &[u8], thumb: bool) -> Exact {
        self.host.window = Some((address, bytes.into()));
        self.core.pin_mut().exact(&self.host, address.0, thumb)
    }

    pub fn registers(&self) -> Vec<(String, Varnode)> {
        self.core.registers().into_iter().map(|it| (it.name, it.place)).collect()
    }

    /// The offset of the register with this name, as a [`CellKind::Other`] has it.
    pub fn register(&self, name: &str) -> Option<u64> {
        self.core.register_offset(name).ok()
    }
}
