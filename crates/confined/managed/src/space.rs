//! The bytes behind addresses. A file that stands alone is one region. Each member of a package is one too, at its
//! number plus one, times 2^32. Names and comments are stored by address, so that rule is fixed.

use std::cell::{Cell, OnceCell};

use program::managed::MEMBER_SHIFT;
use program::{Address, Span};
use unpack::android_zip::Member;

/// How much of a package one worker inflates, in all.
const MAX_INFLATED: u64 = 1 << 30;
const MAX_MEMBER: u64 = 256 << 20;

pub struct Region<'a> {
    pub span: Span,
    pub member: Option<Member<'a>>,
    bytes: OnceCell<Vec<u8>>,
}

impl Region<'_> {
    pub fn name(&self) -> &str {
        self.member.as_ref().map_or("", |it| &it.name)
    }
}

pub struct Space<'a> {
    /// Sorted.
    pub regions: Vec<Region<'a>>,
    room: Cell<u64>,
}

impl<'a> Space<'a> {
    pub fn whole(base: Address, bytes: Vec<u8>) -> Self {
        let region = Region { span: Span::new(base, bytes.len() as u64), member: None, bytes: bytes.into() };
        Self { regions: vec![region], room: Cell::new(0) }
    }

    pub fn of_members(members: Vec<Member<'a>>) -> Self {
        let region = |member: Member<'a>| Region {
            span: Span::new(
                Address(u64::from(member.number + 1) << MEMBER_SHIFT),
                member.size.min(u32::MAX.into()),
            ),
            member: Some(member),
            bytes: OnceCell::new(),
        };
        Self { regions: members.into_iter().map(region).collect(), room: Cell::new(MAX_INFLATED) }
    }

    pub fn named(&self, name: &str) -> Option<&Region<'a>> {
        self.regions.iter().find(|it| it.name() == name)
    }

    /// Inflates it when it is first needed. One that is damaged, or beyond the caps, is empty.
    pub fn bytes<'s>(&'s self, region: &'s Region<'a>) -> &'s [u8] {
        region.bytes.get_or_init(|| {
            let limit = self.room.get().min(MAX_MEMBER);
            let bytes =
                region.member.as_ref().and_then(|it| it.read(limit).ok()).unwrap_or_default().into_owned();
            self.room.set(self.room.get().saturating_sub(bytes.len() as u64));
            bytes
        })
    }

    /// From the address to the end of its region.
    pub fn rest(&self, address: Address) -> &[u8] {
        let region = Span::find(&self.regions, address, |it| it.span);
        region.and_then(|it| self.bytes(it).get((address - it.span.start) as usize..)).unwrap_or_default()
    }

    /// As much of the span as there is.
    pub fn slice(&self, span: Span) -> &[u8] {
        let rest = self.rest(span.start);
        &rest[..(rest.len() as u64).min(span.size()) as usize]
    }
}
