//! Decides where new code goes, and what leads to it.

use program::calling::Shape;
use program::patch::Content;
use program::{Address, Error, Instruction, Result, Span};

use crate::adapters::{self, Frame};
use crate::assemble::{ALIGNMENT, at};
use crate::link::Linked;
use crate::{Area, Builder, Compiled};

/// Code can grow between being measured and being placed, when a jump no longer reaches.
const SPARE_BYTES: u64 = 16;

/// Instructions that make way for a jump to new code, and run after it.
pub struct Hook<'a> {
    pub displaced: &'a [Instruction],
    /// The words in them that the system's loader changes.
    pub relocated: &'a [Address],
}

/// A function that new code takes the place of.
pub struct Replaced<'a> {
    /// What may be overwritten, from its entry on.
    pub span: Span,
    pub shape: &'a Shape,
    /// Scratch registers that it leaves alone, and that its callers count on.
    pub relied_on: &'a [String],
}

type Make<'m, 'h> = &'m dyn Fn(&mut Builder<'h>, [Address; 3]) -> Result<Linked>;

impl<'h> Builder<'h> {
    fn assembled(&mut self, source: &str, [text, constants, data]: [Address; 3]) -> Result<Linked> {
        let (object, lead) = (self.assemble(source, text)?, text.0 % ALIGNMENT);
        let mut linked = self.link(&[object], None, [Address(text.0 - lead), constants, data])?;
        let (start, bytes) = &mut linked.parts[0];
        bytes.drain(..(lead as usize).min(bytes.len()));
        *start = text;
        Ok(linked)
    }

    /// Links once to measure, reserves space, and links there. The code goes to `own` if it fits.
    fn settle(&mut self, make: Make<'_, 'h>, near: Address, own: Option<Span>) -> Result<Linked> {
        let measured = make(self, [near, Address(near.0 & !0xfff), Address(near.0 & !0xfff)])?;
        let own = own.filter(|it| {
            measured.size(0) <= it.size() && measured.entry.is_none_or(|entry| entry == it.start)
        });
        let spare = [SPARE_BYTES + measured.size(0) / 8, 0, 0];
        let mut spans = [own.unwrap_or_default(), Span::new(near, 0), Span::new(near, 0)];
        for (part, area) in
            [Area::Code, Area::Code, Area::Data].into_iter().enumerate().skip(own.iter().len())
        {
            let size = measured.size(part) + spare[part];
            if size > 0 {
                spans[part] = Span::new(self.host.reserve(area, size)?, size);
            }
        }
        if own.is_some() && measured.size(1) + measured.size(2) == 0 {
            return Ok(measured);
        }
        let linked = make(self, spans.map(|it| it.start))?;
        if (0..3).any(|part| linked.size(part) > spans[part].size()) {
            return Err(Error::invalid("the code does not keep its size when it is moved")
                .hint("align it to 16 or less"));
        }
        Ok(linked)
    }

    /// Any address that new code will be near to.
    fn near(&self) -> Address {
        let last = self.host.image().segments.iter().rfind(|it| it.permissions.execute);
        last.map_or(Address(0), |it| Address(it.span.end.0 & !(ALIGNMENT - 1)))
    }

    pub(crate) fn place_assembly(&mut self, source: &str, content: Content) -> Result<Address> {
        let linked =
            self.settle(&|builder, addresses| builder.assembled(source, addresses), self.near(), None)?;
        let address = linked.parts[0].0;
        self.keep(linked, content).map(|()| address)
    }

    /// Overwrites instructions. `extent` is given the new code's size, and says how many bytes it replaces.
    pub fn overwrite(
        &mut self,
        source: &str,
        address: Address,
        extent: &dyn Fn(u64) -> Result<u64>,
    ) -> Result<()> {
        self.overwrite_with(&self.numbered(source), address, extent)
    }

    fn overwrite_with(
        &mut self,
        source: &str,
        address: Address,
        extent: &dyn Fn(u64) -> Result<u64>,
    ) -> Result<()> {
        let make = |builder: &mut Self, addresses| builder.assembled(source, addresses);
        let mut linked = self.settle(&make, address, Some(Span::new(address, u64::MAX)))?;
        let size = Some(linked.size(0))
            .filter(|it| *it > 0)
            .ok_or_else(|| Error::invalid("it has no instruction"))?;
        let padding = self.processor.nops(extent(size)? - size);
        let odd = || Error::invalid(format!("no instructions can fill what its {size} bytes leave"));
        linked.parts[0].1.extend(padding.ok_or_else(odd)?);
        self.keep(linked, Content::Replacement)
    }

    /// Adds assembly that runs at a hook or, without one, as a function. Returns its address.
    pub fn inject_assembly(&mut self, source: &str, hook: Option<Hook>) -> Result<Address> {
        let source = self.numbered(source);
        match hook {
            Some(hook) => self.hook(&source, &hook),
            None => self.place_assembly(&source, Content::Function),
        }
    }

    /// Likewise for a C function. At a hook it gets the arguments of the place, and every register is put back.
    pub fn inject_c(&mut self, compiled: &Compiled, hook: Option<Hook>) -> Result<Address> {
        let address = self.place_c(compiled, None, Content::Function)?;
        if let Some(hook) = hook {
            self.hook(&adapters::observing(&self.frame(compiled), address), &hook)?;
        }
        Ok(address)
    }

    fn hook(&mut self, source: &str, hook: &Hook) -> Result<Address> {
        self.check_supported("a hook")?;
        let size = hook.displaced.iter().map(|it| it.bytes.len() as u64).sum();
        let span = Span::new(hook.displaced.first().map(|it| it.address).unwrap_or_default(), size);
        let (jump, displaced) = (self.processor.jump().0, self.displaced(hook)?);
        let source = format!("{source}\n.text\n# 1 \"hook\"\n{displaced}{jump} {}\n", at(span.end));
        let address = self.place_assembly(&source, Content::Continuation)?;
        self.overwrite_with(&format!("{jump} {}", at(address)), span.start, &|_| Ok(size))?;
        Ok(address)
    }

    fn frame(&self, compiled: &Compiled) -> Frame {
        Frame::new(self.host.image(), self.processor, &compiled.heading)
    }

    /// Code that lands in `own` is a replacement, and the rest of that is filled with traps.
    fn place_c(&mut self, compiled: &Compiled, own: Option<Span>, content: Content) -> Result<Address> {
        let make = |builder: &mut Self, addresses| {
            builder.link(&compiled.objects, Some(&compiled.heading.name), addresses)
        };
        let mut linked = self.settle(&make, own.map_or(self.near(), |it| it.start), own)?;
        let (address, size) = (linked.parts[0].0, linked.size(0));
        let own = own.filter(|it| it.start == address);
        linked.parts[0]
            .1
            .extend(own.and_then(|it| self.processor.traps(it.size() - size)).unwrap_or_default());
        self.keep(linked, own.map_or(content, |_| Content::Replacement)).map(|()| address)
    }

    /// Returns the address of the new code.
    pub fn replace(&mut self, compiled: &Compiled, old: &Replaced) -> Result<Address> {
        let frame = self.frame(compiled);
        let (address, entry) = if adapters::needs_entry(self.host.image(), old, &compiled.heading) {
            let address = self.place_c(compiled, None, Content::Function)?;
            let entry = adapters::entry(&frame, self.host.image(), old, address);
            (address, self.place_assembly(&entry, Content::Continuation)?)
        } else {
            self.place_c(compiled, Some(old.span), Content::Continuation).map(|it| (it, it))?
        };
        if entry != old.span.start {
            let (jump, size) = self.processor.jump();
            let small = || {
                Error::invalid(format!("the function has {} bytes, and a jump takes {size}", old.span.size()))
            };
            let traps = old
                .span
                .size()
                .checked_sub(size)
                .and_then(|rest| self.processor.traps(rest))
                .ok_or_else(small)?;
            self.overwrite_with(&format!("{jump} {}", at(entry)), old.span.start, &Ok)?;
            self.built.writes.last_mut().into_iter().for_each(|it| it.bytes.extend(&traps));
        }
        Ok(address)
    }
}
