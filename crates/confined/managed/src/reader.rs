//! The one bounds-checked way to read a sample's structures. Running out of bytes gives `None`.

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

macro_rules! numbers {
    ($($name:ident $ty:ident $from:ident;)*) => {$(
        #[inline]
        pub fn $name(&mut self) -> Option<$ty> {
            Some($ty::$from(self.take(size_of::<$ty>())?.try_into().ok()?))
        }
    )*};
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn at(bytes: &'a [u8], at: impl TryInto<usize>) -> Self {
        Self { bytes, at: at.try_into().unwrap_or(usize::MAX) }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub fn take(&mut self, count: impl TryInto<usize>) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..)?.get(..count.try_into().ok()?)?;
        self.at += taken.len();
        Some(taken)
    }

    pub fn skip(&mut self, count: impl TryInto<usize>) -> Option<&mut Self> {
        self.take(count).map(|_| self)
    }

    pub fn align(&mut self, unit: usize) {
        self.at = self.at.saturating_add(unit - 1) / unit * unit;
    }

    /// The bytes up to a zero, which is passed over.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.rest())?)?;
        self.at += 1;
        Some(text)
    }

    numbers! {
        u8 u8 from_le_bytes;
        u16 u16 from_le_bytes;
        u32 u32 from_le_bytes;
        u64 u64 from_le_bytes;
        big16 u16 from_be_bytes;
        big32 u32 from_be_bytes;
        big64 u64 from_be_bytes;
    }

    /// Seven bits a byte, lowest first. Also gives how many bits that was.
    fn groups(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub fn leb(&mut self) -> Option<u32> {
        self.groups().map(|it| it.0 as u32)
    }

    pub fn signed_leb(&mut self) -> Option<i32> {
        let (value, bits) = self.groups()?;
        let unused = 64_u32.saturating_sub(bits);
        Some(((value << unused) as i64 >> unused) as i32)
    }

    /// As .NET's metadata packs a number: the first bits say how many bytes it has.
    pub fn packed(&mut self) -> Option<u32> {
        match *self.rest().first()? {
            ..0x80 => self.u8().map(u32::from),
            0x80..0xc0 => self.big16().map(|it| u32::from(it & 0x3fff)),
            _ => self.big32().map(|it| it & 0x1fff_ffff),
        }
    }
}

pub fn utf16(bytes: &[u8]) -> String {
    String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it))))
}
