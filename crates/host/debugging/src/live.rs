//! A process, seen through what is known of its program.

use std::fmt;

use debugger::{Halt, Point, Session};
use engine::View;
use program::calling::{Convention, Location, Place, Shape};
use program::text::{parse_number, parse_signed};
use program::{Address, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use program::text::bare;

pub struct Live {
    pub session: Session,
    /// How it was started.
    pub request: String,
    /// The caller's own, by the process's addresses.
    pub points: Vec<(u64, Point)>,
    pub is_new: bool,
    pub is_ended: bool,
}

/// An address in the process, and what it is in the file.
#[derive(Clone, Serialize, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
pub struct Spot {
    pub runtime: Address,
    /// Null outside the file.
    pub address: Option<Address>,
    pub name: Option<String>,
}

/// Where the process stands.
#[derive(Serialize, JsonSchema)]
pub struct State {
    /// Why it stopped, or `exited`.
    reason: String,
    at: Option<Spot>,
    instruction: Option<String>,
    exit_status: Option<i64>,
}

impl Live {
    pub fn new(session: Session, request: String) -> Self {
        Self { session, request, points: Vec::new(), is_new: true, is_ended: false }
    }

    /// What ASLR adds to a static address. Firmware has no header, and lies where it was said to.
    fn slide(&mut self, view: &View) -> Option<u64> {
        let base = self.session.base().ok().flatten().map(|it| it.wrapping_sub(view.image().base.0));
        base.or(view.image().format.is_firmware().then_some(0))
    }

    pub fn runtime(&mut self, view: &View, address: Address) -> Result<u64> {
        let unloaded = || {
            Error::not_found("LLDB does not see this file in the process").hint(
                "it may be another build; a library must be loaded already, in a process that `pid` names",
            )
        };
        Ok(address.0.wrapping_add(self.slide(view).ok_or_else(unloaded)?))
    }

    pub fn fixed(&mut self, view: &View, runtime: u64) -> Option<Address> {
        self.slide(view).map(|it| Address(runtime.wrapping_sub(it))).filter(|it| view.image().is_mapped(*it))
    }

    /// A number that is no address in the file is the process's own.
    pub fn resolve(&mut self, view: &View, text: &str) -> Result<u64> {
        if let Some(rest) = text.strip_prefix('$') {
            let (name, offset) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
            let offset =
                if offset.is_empty() { Some(0) } else { parse_signed(offset.trim_start_matches('+')) };
            let offset = offset.ok_or_else(|| Error::invalid(format!("`{text}` is not $REGISTER+OFFSET")))?;
            return Ok(self.session.register(&name.to_lowercase())?.wrapping_add(offset));
        }
        match parse_number(text) {
            Some(number) if !view.image().is_mapped(Address(number)) => Ok(number),
            _ => self.runtime(view, view.resolve(text)?),
        }
    }

    pub fn spot(&mut self, view: &View, runtime: u64) -> Spot {
        let address = self.fixed(view, runtime);
        let name = |at| match view.program().function_around(at) {
            Some(function) if at > function.entry => {
                format!("{}+{:#x}", view.name(function.entry), at - function.entry)
            }
            _ => view.name(at).into(),
        };
        Spot { runtime: Address(runtime), address, name: address.map(name) }
    }

    /// Outside the file, LLDB may know its name.
    pub fn here(&mut self, view: &View) -> Result<Spot> {
        let pc = self.session.register("pc")?;
        let mut spot = self.spot(view, pc);
        if spot.name.is_none() {
            spot.name = self.session.stack(1)?.pop().map(|it| it.name).filter(|it| is_real_name(it));
        }
        Ok(spot)
    }

    pub fn state(&mut self, view: &View) -> Result<State> {
        let reason = match self.session.halt().clone() {
            Halt::Exited(code) => {
                return Ok(State {
                    reason: "exited".into(),
                    at: None,
                    instruction: None,
                    exit_status: Some(code),
                });
            }
            Halt::Interrupted => "timeout".into(),
            // LLDB's numbers for them mean nothing here.
            Halt::Stopped(why) => {
                let kinds = [
                    ("breakpoint", "breakpoint"),
                    ("watchpoint", "watchpoint"),
                    ("instruction step", "step"),
                    ("step out", "step"),
                ];
                kinds.iter().find(|it| why.starts_with(it.0)).map_or(why, |it| it.1.into())
            }
        };
        let at = self.here(view)?;
        let listing = at.address.and_then(|at| view.program().linear_listing(at, 1).ok()?.pop());
        Ok(State { reason, at: Some(at), instruction: listing.map(|it| it.text), exit_status: None })
    }

    pub fn number(&mut self, view: &View, address: u64, size: u8) -> Result<u64> {
        Ok(view.image().arch.endian().number(&self.session.read(address, size.into())?))
    }

    /// Only right at a function's entry, or at its return for a result.
    pub fn value(&mut self, view: &View, location: &Location) -> Result<u64> {
        location.iter().rev().try_fold(0u64, |value, (place, size)| {
            let part = match place {
                Place::Register(name) => self.session.register(&name.to_lowercase())?,
                Place::Stack(offset) => {
                    let address = self.session.register("sp")?.wrapping_add_signed((*offset).into());
                    self.number(view, address, *size)?
                }
            };
            Ok(value.unbounded_shl(8 * u32::from(*size)) | narrow(part, *size))
        })
    }

    /// Whole registers, which may hold more than the type has room for. A stub need not show every register.
    pub fn arguments(&mut self, view: &View, shape: &Shape) -> Vec<Option<u64>> {
        let convention = Convention::of(view.image());
        let mut places = convention.arguments();
        let each = shape.parameters.iter().map(|parameter| {
            let usual = places.place(parameter.scalar);
            let own =
                parameter.place.clone().map(|it| vec![(it, parameter.scalar.size.max(convention.word))]);
            self.value(view, &own.unwrap_or(usual)).ok()
        });
        each.collect()
    }

    pub fn return_address(&mut self, view: &View) -> Result<u64> {
        let Convention { link, word, .. } = Convention::of(view.image());
        let place = link.map_or(Place::Stack(0), |name| Place::Register(name.into()));
        // The lowest bit of a link register says that the caller is Thumb.
        Ok(self.value(view, &vec![(place, word)])? & !u64::from(link.is_some()))
    }
}

pub fn narrow(value: u64, size: u8) -> u64 {
    value & !u64::MAX.unbounded_shl(8 * u32::from(size))
}

pub fn is_real_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with("___lldb_unnamed") && !name.starts_with("0x")
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map(|it| format!(" {}", bare(it))).unwrap_or_default();
        match self.address {
            Some(address) if address != self.runtime => write!(f, "{address}{name} (now {})", self.runtime),
            _ => write!(f, "{}{name}", self.runtime),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", bare(&self.reason))?;
        self.at.iter().try_for_each(|at| write!(f, " at {at}"))?;
        self.instruction.iter().try_for_each(|it| write!(f, ": {}", bare(it)))?;
        self.exit_status.iter().try_for_each(|it| write!(f, " with status {it}"))
    }
}
