//! Stands in for everything outside the program: imports that have no model, and the kernel.

use program::Platform;
use program::calling::{Pointee, Scalar, Shape};
use program::emulation::Stop;
use program::processor::{Registers, SystemCalls};

use crate::machine::Machine;
use crate::memory::pages_of;
use crate::models::{Call, guessed};
use crate::process::Binding;
use crate::provenance::ASSUMED;
use crate::{Flow, Halt};

/// Among the addresses that are set aside for stubs, these are never given out or mapped.
const UNKNOWN: std::ops::Range<u64> = 0x1f0_0000..0x200_0000;
const MAX_FILLED_BYTES: u64 = 256;
/// Windows functions that return zero for success begin like this, or with a small letter.
const STATUSES: [&str; 9] = ["Reg", "Nt", "Zw", "Co", "WSAStartup", "WSAConnect", "URL", "SH", "BCrypt"];
/// What 32-bit x86 Linux reaches through one system call, by number from 1.
const SOCKET_CALLS: &str =
    "socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom";

impl Machine<'_> {
    /// A value for an argument of which nothing is known. As a pointer, it leads to zeros.
    pub fn unknown(&self, index: u64) -> u64 {
        self.stubs + UNKNOWN.start + 0x1_0000 * (index + 1)
    }

    pub fn is_unknown(&self, value: u64) -> bool {
        UNKNOWN.contains(&value.wrapping_sub(self.stubs))
    }

    /// What `give` puts in registers or in memory is marked as made up.
    pub fn assume<T>(&mut self, give: impl FnOnce(&mut Self) -> T) -> T {
        (self.slots.ink, self.memory.ink) = (ASSUMED, ASSUMED);
        let given = give(self);
        (self.slots.ink, self.memory.ink) = (0, 0);
        given
    }

    /// Returns from a call whose result is made up.
    pub fn leave_assuming(&mut self, back: u64, (scalar, value): (Scalar, u64), pops: u16) -> Flow<()> {
        self.leave(back, (scalar, value), pops)?;
        self.assume(|machine| machine.deliver(&machine.convention.result(scalar), scalar, value))
    }

    /// Makes the call that has just reached an import, by a model or else by a guess. Says whether it had a model.
    pub fn answer_import(&mut self, index: usize, values: &[u64], succeeds: bool) -> Flow<bool> {
        let (import, back) = (self.imports[index].clone(), self.return_address()?);
        if !import.shape.returns {
            return Err(Halt(Stop::Exited, format!("it called {}", import.name)));
        }
        let model = match import.binding {
            Binding::Model(model, width) if !import.name.starts_with("mmap") => Some((model, width)),
            _ => guessed::find(&import.name, self.subject.memory.image.platform),
        };
        let modelled = model.and_then(|(model, width)| {
            let mut call = Call::new(self, &import.name, width);
            model(&mut call).ok().map(|result| (call.result, result))
        });
        self.state.printed.clear();
        self.steps += 10;
        let result = modelled.map_or_else(|| self.guess(&import.name, &import.shape, succeeds), Ok)?;
        if succeeds {
            // A place for a handle that is not known is no reason to stop.
            self.note_handle(&import.name, &import.shape, values, result.1).ok();
        }
        let pops = import.shape.pops.unwrap_or(0);
        self.memory.ink = 0;
        // It may have filled the structures that it was given.
        for (parameter, value) in import.shape.parameters.iter().zip(values).filter(|_| modelled.is_none()) {
            if let Some(Pointee::Record(_, size @ 1..=MAX_FILLED_BYTES)) = parameter.pointee
                && let Ok(bytes) = self.memory.bytes(*value, size)
            {
                self.assume(|machine| machine.memory.write(*value, &bytes)).ok();
            }
        }
        match modelled {
            Some(_) => self.leave(back, result, pops)?,
            None => self.leave_assuming(back, result, pops)?,
        }
        Ok(modelled.is_some())
    }

    fn guess(&mut self, name: &str, shape: &Shape, succeeds: bool) -> Flow<(Scalar, u64)> {
        let is_windows = self.subject.memory.image.platform == Platform::Windows;
        let is_status = !is_windows
            || name.starts_with(|c: char| !c.is_ascii_uppercase())
            || STATUSES.iter().any(|it| name.starts_with(it));
        let is_pointer = shape.result.as_ref().map_or(!shape.is_declared, |it| it.pointee.is_some());
        let value = match succeeds {
            true if is_pointer => self.allocate(0x400)?,
            false if is_pointer => 0,
            _ if is_status => u64::MAX * u64::from(!succeeds),
            _ => succeeds.into(),
        };
        Ok((shape.result.as_ref().map_or(Scalar::integer(self.convention.word), |it| it.scalar), value))
    }

    /// The registers of a system call's number, of its result, and of its arguments.
    fn kernel_registers(&self) -> Option<(&'static str, &'static str, Vec<&'static str>)> {
        let image = self.subject.memory.image;
        let calls = SystemCalls::of(image).filter(|_| image.platform == Platform::Unix)?;
        let name = |register: &u8| Registers::of(image.arch).name(*register);
        Some((name(&calls.number), name(&calls.result), calls.arguments.iter().map(name).collect()))
    }

    /// The name and the arguments of the system call at `pc`.
    pub fn system_call(&mut self) -> Option<(&'static str, Vec<u64>)> {
        let (number, _, arguments) = self.kernel_registers()?;
        let (number, values) =
            (self.register(number), Vec::from_iter(arguments.into_iter().map(|it| self.register(it))));
        match self.subject.shapes.system_call(number)? {
            "socketcall" => {
                let name = SOCKET_CALLS.split(' ').nth(usize::try_from(values[0]).ok()?.checked_sub(1)?)?;
                Some((
                    name,
                    (0..6)
                        .map_while(|index| self.number(values[1].wrapping_add(4 * index), 4).ok())
                        .collect(),
                ))
            }
            name => Some((name, values)),
        }
    }

    /// Lets it succeed, and goes on after it.
    pub fn answer_system_call(&mut self, call: Option<&(&str, Vec<u64>)>) -> Flow<()> {
        let result = match call.map(|(name, values)| (*name, &values[..])) {
            Some((name @ ("exit" | "exit_group"), _)) => {
                return Err(Halt(Stop::Exited, format!("it called {name}")));
            }
            Some(("socket" | "accept" | "accept4", _)) => guessed::SOCKET,
            Some(("open" | "openat" | "creat" | "memfd_create", _)) => 7,
            Some(("mmap" | "mmap2", [at, size, _, flags, ..])) if flags & 0x10 != 0 => {
                self.map_missing(pages_of(*at, *size), "mapped");
                *at
            }
            Some(("mmap" | "mmap2", [_, size, ..])) => self.reserve("mapped", *size)?,
            Some(("mprotect", [at, size, rights, ..])) => {
                u64::from(!self.memory.protect(pages_of(*at, *size), rights & 2 != 0))
            }
            Some(("write", [_, _, size, ..])) => *size,
            _ => 0,
        };
        self.skip_instruction();
        if let Some((_, register, _)) = self.kernel_registers() {
            self.assume(|machine| machine.slots.set(register, result.into()));
        }
        // MIPS says in a second register that a call has failed.
        self.arch.is_mips().then(|| self.slots.set("a3", 0));
        Ok(())
    }
}
