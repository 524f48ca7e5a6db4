//! The vector operations that compilers often use and SLEIGH only names: those of SSE and of AArch64's NEON.

use crate::float;
use crate::operation::{Wide, pcode};

/// The inputs of an operation, with their sizes in bytes.
#[derive(Clone, Copy)]
struct Vectors {
    a: u128,
    b: u128,
    c: u128,
    lane: u32,
    size: u32,
    /// Of the result.
    out: u32,
}

/// Names with spaces between them, the most inputs, and the operation. An SSE name may end in `*`, which
/// stands for `b`, `w` or `d`, or in `%`, which stands for `s` or `d`. Otherwise its lane's size follows `:`.
type Row = (&'static str, usize, fn(Vectors) -> u128);

const ROWS: &[Row] = &[
    ("padds* sqadd", 2, |v| v.signed(|a, b| clamp(a + b, v.lane))),
    ("psubs* sqsub", 2, |v| v.signed(|a, b| clamp(a - b, v.lane))),
    ("paddus* uqadd", 2, |v| v.unsigned(|a, b| (a + b).min(top(v.lane)))),
    ("psubus* uqsub", 2, |v| v.unsigned(|a, b| (a - b).max(0))),
    ("pavg* urhadd", 2, |v| v.unsigned(|a, b| (a + b + 1) >> 1)),
    ("uhadd", 2, |v| v.unsigned(|a, b| (a + b) >> 1)),
    ("uabd", 2, |v| v.unsigned(|a, b| (a - b).abs())),
    ("umax", 2, |v| v.unsigned(i128::max)),
    ("umin", 2, |v| v.unsigned(i128::min)),
    ("smax", 2, |v| v.signed(i128::max)),
    ("smin", 2, |v| v.signed(i128::min)),
    ("pabs*", 2, |v| v.signed(|_, b| b.abs())),
    ("pmulhw:2", 2, |v| v.signed(|a, b| (a * b) >> 16)),
    ("pmulhuw:2", 2, |v| v.unsigned(|a, b| (a * b) >> 16)),
    ("pmulld:4", 2, |v| v.signed(|a, b| a * b)),
    ("pmuldq:8", 2, |v| v.signed(|a, b| i128::from(a as i32) * i128::from(b as i32))),
    ("psllw:2", 2, |v| v.unsigned(|a, _| a << (v.b as u64).min(16))),
    ("psraw:2", 2, |v| v.signed(|a, _| a >> (v.b as u64).min(16))),
    ("ushl", 2, |v| v.unsigned(shift)),
    ("sshl", 2, |v| v.signed(shift)),
    ("shl", 2, |v| v.unsigned(|a, _| a << (v.b % 64))),
    ("sshr", 2, |v| v.signed(|a, _| a >> v.b.min(64))),
    ("pmaddwd:4", 2, |v| {
        v.make(|i| (2 * i..2 * i + 2).map(|at| signed(v.a, at, 2) * signed(v.b, at, 2)).sum())
    }),
    ("pmaddubsw:2", 2, |v| {
        v.make(|i| clamp((2 * i..2 * i + 2).map(|at| unsigned(v.a, at, 1) * signed(v.b, at, 1)).sum(), 2))
    }),
    ("psadbw:8", 2, |v| {
        v.make(|i| (8 * i..8 * i + 8).map(|at| (unsigned(v.a, at, 1) - unsigned(v.b, at, 1)).abs()).sum())
    }),
    ("packsswb:1 packssdw:2", 2, |v| v.make(|i| clamp(v.of_both(i, 2 * v.lane), v.lane))),
    ("packusdw:2", 2, |v| v.make(|i| v.of_both(i, 4).clamp(0, 0xffff))),
    ("pshufb:1", 2, |v| {
        v.make(
            |i| if signed(v.b, i, 1) < 0 { 0 } else { unsigned(v.a, unsigned(v.b, i, 1) as u32 % v.out, 1) },
        )
    }),
    ("pshuflw:2 pshufw:2", 3, |v| {
        v.make(|i| unsigned(v.b, if i < 4 { (v.c >> (2 * i) & 3) as u32 } else { i }, 2))
    }),
    ("pshufhw:2", 3, |v| {
        v.make(|i| unsigned(v.b, if i < 4 { i } else { 4 + (v.c >> (2 * i - 8) & 3) as u32 }, 2))
    }),
    ("pblendw:2 blendp%", 3, |v| v.make(|i| unsigned(if v.c >> i & 1 == 1 { v.b } else { v.a }, i, v.lane))),
    ("pmovzxbw:2 pmovzxbd:4 pmovzxbq:8", 2, |v| v.make(|i| unsigned(v.b, i, 1))),
    ("pmovzxwd:4 pmovzxwq:8", 2, |v| v.make(|i| unsigned(v.b, i, 2))),
    ("pmovzxdq:8", 2, |v| v.make(|i| unsigned(v.b, i, 4))),
    ("pmovsxbw:2 pmovsxbd:4 pmovsxbq:8", 2, |v| v.make(|i| signed(v.b, i, 1))),
    ("pmovsxwd:4 pmovsxwq:8", 2, |v| v.make(|i| signed(v.b, i, 2))),
    ("pmovsxdq:8", 2, |v| v.make(|i| signed(v.b, i, 4))),
    ("movmskp%", 2, |v| (0..16 / v.lane).map(|i| u128::from(signed(v.b, i, v.lane) < 0) << i).sum()),
    ("lddqu:8 movntdqa:8", 2, |v| v.b),
    ("crc32:1", 2, |v| {
        (0..8 * v.size)
            .fold(v.a as u32, |crc, bit| {
                crc >> 1 ^ if (crc ^ (v.b >> bit) as u32) & 1 == 1 { 0x82f6_3b78 } else { 0 }
            })
            .into()
    }),
    ("divp%", 2, |v| v.unsigned(|a, b| v.float(pcode::FLOAT_DIV, a, b))),
    ("sqrtp%", 2, |v| v.unsigned(|_, b| v.float(pcode::FLOAT_SQRT, b, 0))),
    ("minp%", 2, |v| v.unsigned(|a, b| if v.float(pcode::FLOAT_LESS, a, b) == 1 { a } else { b })),
    ("maxp%", 2, |v| v.unsigned(|a, b| if v.float(pcode::FLOAT_LESS, b, a) == 1 { a } else { b })),
    ("roundp%", 3, |v| v.unsigned(|_, b| v.rounded(b))),
    ("rounds%", 3, |v| {
        v.make(|i| if i == 0 { v.rounded(unsigned(v.b, 0, v.lane)) } else { unsigned(v.a, i, v.lane) })
    }),
    ("umaxv", 1, |v| v.all(unsigned).max().unwrap_or(0) as u128),
    ("uminv", 1, |v| v.all(unsigned).min().unwrap_or(0) as u128),
    ("smaxv", 1, |v| v.all(signed).max().unwrap_or(0) as u128),
    ("sminv", 1, |v| v.all(signed).min().unwrap_or(0) as u128),
    ("uaddlv", 1, |v| v.all(unsigned).sum::<i128>() as u128),
    ("saddlv", 1, |v| v.all(signed).sum::<i128>() as u128),
    ("umaxp", 2, |v| {
        v.make(|i| (v.of_both(2 * i, v.lane) & top(v.lane)).max(v.of_both(2 * i + 1, v.lane) & top(v.lane)))
    }),
    ("uminp", 2, |v| {
        v.make(|i| (v.of_both(2 * i, v.lane) & top(v.lane)).min(v.of_both(2 * i + 1, v.lane) & top(v.lane)))
    }),
    ("rev16", 1, |v| v.make(|i| unsigned(v.a, i ^ (2 / v.lane - 1), v.lane))),
    ("rev32", 1, |v| v.make(|i| unsigned(v.a, i ^ (4 / v.lane - 1), v.lane))),
    ("rev64", 1, |v| v.make(|i| unsigned(v.a, i ^ (8 / v.lane - 1), v.lane))),
    ("ext", 3, |v| v.make(|i| v.of_both(i + v.c as u32, 1))),
    ("tbl:1", 3, |v| {
        v.make(|i| {
            if unsigned(v.c, i, 1) < 16 {
                unsigned(v.b, unsigned(v.c, i, 1) as u32, 1)
            } else {
                unsigned(v.a, i, 1)
            }
        })
    }),
    ("fmov", 1, |v| v.make(|_| v.a as i128)),
    ("scvtf", 1, |v| v.signed(|a, _| float::from_integer(a, v.lane as u8) as i128)),
    ("ucvtf", 1, |v| v.unsigned(|a, _| float::from_integer(a, v.lane as u8) as i128)),
    ("fcvtzs", 1, |v| v.unsigned(|a, _| v.float(pcode::TRUNC_SIGNED, a, 0))),
    ("fcvtzu", 1, |v| v.unsigned(|a, _| v.float(pcode::TRUNC_UNSIGNED, a, 0))),
    ("fmaxnm", 2, |v| {
        v.unsigned(|a, b| {
            if v.float(pcode::FLOAT_LESS, a, b) | v.float(pcode::FLOAT_NAN, a, 0) == 1 { b } else { a }
        })
    }),
    ("fminnm", 2, |v| {
        v.unsigned(|a, b| {
            if v.float(pcode::FLOAT_LESS, b, a) | v.float(pcode::FLOAT_NAN, a, 0) == 1 { b } else { a }
        })
    }),
];

/// The operation's index, and the size of its lanes if its name says.
pub fn find(name: &str, is_neon: bool) -> Option<(u8, Option<u8>)> {
    let lane = |listed: &str| match (listed.split_once(':'), listed.split_at(listed.len() - 1)) {
        (Some((own, size)), _) => (own == name).then(|| size.parse().ok()),
        (_, (stem, "*")) => {
            ["b", "w", "d"].iter().position(|it| name.strip_prefix(stem) == Some(it)).map(|it| Some(1 << it))
        }
        (_, (stem, "%")) => {
            ["s", "d"].iter().position(|it| name.strip_prefix(stem) == Some(it)).map(|it| Some(4 << it))
        }
        _ => (listed == name && is_neon).then_some(None),
    };
    ROWS.iter().zip(0..).find_map(|(row, index)| Some((index, row.0.split(' ').find_map(lane)?)))
}

pub fn most_inputs(index: u8) -> usize {
    ROWS[usize::from(index)].1
}

pub fn compute(wide: Wide, [a, b, c]: [u128; 3]) -> u128 {
    ROWS[usize::from(wide.kind)].2(Vectors {
        a,
        b,
        c,
        lane: wide.lane.into(),
        size: wide.input_size.into(),
        out: wide.output_size.into(),
    })
}

fn top(size: u32) -> i128 {
    (1 << (8 * size)) - 1
}

fn clamp(value: i128, size: u32) -> i128 {
    value.clamp(-top(size) / 2 - 1, top(size) / 2)
}

fn unsigned(vector: u128, index: u32, size: u32) -> i128 {
    vector.unbounded_shr(8 * size * index) as i128 & top(size)
}

fn signed(vector: u128, index: u32, size: u32) -> i128 {
    unsigned(vector, index, size) << (128 - 8 * size) >> (128 - 8 * size)
}

/// A negative count shifts right.
fn shift(value: i128, count: i128) -> i128 {
    if (count as i8) < 0 {
        value.unbounded_shr((count as i8).unsigned_abs().into())
    } else {
        value.unbounded_shl(count as u8 as u32)
    }
}

impl Vectors {
    fn make(self, lane: impl Fn(u32) -> i128) -> u128 {
        (0..self.out / self.lane)
            .map(|index| ((lane(index) & top(self.lane)) as u128) << (8 * self.lane * index))
            .sum()
    }

    fn signed(self, lane: impl Fn(i128, i128) -> i128) -> u128 {
        self.make(|index| lane(signed(self.a, index, self.lane), signed(self.b, index, self.lane)))
    }

    fn unsigned(self, lane: impl Fn(i128, i128) -> i128) -> u128 {
        self.make(|index| lane(unsigned(self.a, index, self.lane), unsigned(self.b, index, self.lane)))
    }

    fn all(self, read: fn(u128, u32, u32) -> i128) -> impl Iterator<Item = i128> {
        (0..self.size / self.lane).map(move |index| read(self.a, index, self.lane))
    }

    /// A signed lane of `a` with `b` above it.
    fn of_both(self, index: u32, size: u32) -> i128 {
        let count = self.size / size;
        signed(if index < count { self.a } else { self.b }, index % count, size)
    }

    fn float(self, code: u8, a: i128, b: i128) -> i128 {
        float::compute(Wide::new(code, self.lane, self.lane), [a as u128, b as u128, 0]) as i128
    }

    /// Bit 2 asks for the current mode, which is always to the nearest.
    fn rounded(self, value: i128) -> i128 {
        self.float(pcode::ROUND_BY_MODE, value, if self.c & 4 == 0 { self.c as i128 & 3 } else { 0 })
    }
}
