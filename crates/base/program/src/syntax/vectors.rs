//! What the vector operations mean that compilers use and the processors' descriptions only name.
//!
//! Each has the C for lane `i` of its result. `a`, `b` and `c` are its operands, `lane` and `size` the bytes of a lane
//! and of the first operand, and `vectors.h` in the `render` crate has the rest. x86's have their destination first.

pub struct Operation {
    /// Of a lane. Without one, an operand after the others gives it, or else the whole is one lane.
    pub lane: Option<u8>,
    pub operands: usize,
    pub value: &'static str,
}

/// Names with spaces between them, each with any size of its lanes after a colon.
const ALL: &[(&str, usize, &str)] = &[
    ("paddsb:1 paddsw:2 NEON_sqadd", 2, "CLAMP(S(a, i) + S(b, i))"),
    ("psubsb:1 psubsw:2 NEON_sqsub", 2, "CLAMP(S(a, i) - S(b, i))"),
    ("paddusb:1 paddusw:2 NEON_uqadd", 2, "LEAST(U(a, i) + U(b, i), TOP)"),
    ("psubusb:1 psubusw:2 NEON_uqsub", 2, "MOST(U(a, i) - U(b, i), 0)"),
    ("pavgb:1 pavgw:2 NEON_urhadd", 2, "(U(a, i) + U(b, i) + 1) >> 1"),
    ("NEON_uhadd", 2, "(U(a, i) + U(b, i)) >> 1"),
    ("NEON_shadd", 2, "(S(a, i) + S(b, i)) >> 1"),
    ("MP_INT_ABS", 1, "MOST(S(a, i), -S(a, i))"),
    ("NEON_umull", 2, "(uint128_t)(U(a, i / 2) * U(b, i / 2)) >> 8 * lane * (i % 2)"),
    ("NEON_uabd", 2, "MOST(U(a, i) - U(b, i), U(b, i) - U(a, i))"),
    ("NEON_umax", 2, "MOST(U(a, i), U(b, i))"),
    ("NEON_umin", 2, "LEAST(U(a, i), U(b, i))"),
    ("NEON_smax", 2, "MOST(S(a, i), S(b, i))"),
    ("NEON_smin", 2, "LEAST(S(a, i), S(b, i))"),
    ("pabsb:1 pabsw:2 pabsd:4", 2, "MOST(S(b, i), -S(b, i))"),
    ("pmulhw:2", 2, "S(a, i) * S(b, i) >> 16"),
    ("pmulhuw:2", 2, "U(a, i) * U(b, i) >> 16"),
    ("pmulld:4", 2, "S(a, i) * S(b, i)"),
    ("pmuldq:8", 2, "signed_lane(a, 2 * i, 4) * signed_lane(b, 2 * i, 4)"),
    ("psllw:2", 2, "U(a, i) << LEAST((uint64_t)b, 16)"),
    ("psraw:2", 2, "S(a, i) >> LEAST((uint64_t)b, 16)"),
    ("NEON_ushl", 2, "SHIFTED(U(a, i), (int8_t)U(b, i))"),
    ("NEON_sshl", 2, "SHIFTED(S(a, i), (int8_t)U(b, i))"),
    ("NEON_shl", 2, "(uint128_t)U(a, i) << b % 64"),
    ("NEON_sshr", 2, "S(a, i) >> LEAST(b, 64)"),
    (
        "pmaddwd:4",
        2,
        "signed_lane(a, 2 * i, 2) * signed_lane(b, 2 * i, 2) + signed_lane(a, 2 * i + 1, 2) * signed_lane(b, 2 * i + 1, 2)",
    ),
    (
        "pmaddubsw:2",
        2,
        "CLAMP(unsigned_lane(a, 2 * i, 1) * signed_lane(b, 2 * i, 1) + unsigned_lane(a, 2 * i + 1, 1) * signed_lane(b, 2 * i + 1, 1))",
    ),
    (
        "psadbw:8",
        2,
        "FOLD(8, 0, all + MOST(unsigned_lane(a, 8 * i + k, 1) - unsigned_lane(b, 8 * i + k, 1), unsigned_lane(b, 8 * i + k, 1) - unsigned_lane(a, 8 * i + k, 1)))",
    ),
    ("packsswb:1 packssdw:2", 2, "CLAMP(OF_BOTH(i, 2 * lane))"),
    ("packusdw:2", 2, "MOST(LEAST(OF_BOTH(i, 4), TOP), 0)"),
    ("pshufb:1", 2, "S(b, i) < 0 ? 0 : U(a, U(b, i) % 16)"),
    ("pshuflw:2", 3, "U(b, i < 4 ? c >> 2 * i & 3 : i)"),
    ("pshufhw:2", 3, "U(b, i < 4 ? i : 4 + (c >> (2 * i - 8) & 3))"),
    ("pblendw:2 blendps:4 blendpd:8", 3, "U(c >> i & 1 ? b : a, i)"),
    ("pblendvb:1 blendvps:4 blendvpd:8", 3, "U(S(c, i) < 0 ? b : a, i)"),
    ("phsubw:2 phsubd:4", 2, "OF_BOTH(2 * i, lane) - OF_BOTH(2 * i + 1, lane)"),
    ("pmovzxbw:2 pmovzxbd:4 pmovzxbq:8", 2, "unsigned_lane(b, i, 1)"),
    ("pmovzxwd:4 pmovzxwq:8", 2, "unsigned_lane(b, i, 2)"),
    ("pmovzxdq:8", 2, "unsigned_lane(b, i, 4)"),
    ("pmovsxbw:2 pmovsxbd:4 pmovsxbq:8", 2, "signed_lane(b, i, 1)"),
    ("pmovsxwd:4 pmovsxwq:8", 2, "signed_lane(b, i, 2)"),
    ("pmovsxdq:8", 2, "signed_lane(b, i, 4)"),
    ("movmskps:4 movmskpd:8", 2, "i ? 0 : FOLD(16 / lane, 0, all | (S(b, k) < 0) << k)"),
    ("lddqu:8 movntdqa:8", 2, "U(b, i)"),
    ("divps:4 divpd:8", 2, "FLOAT(F(a, i) / F(b, i))"),
    ("sqrtps:4 sqrtpd:8", 2, "FLOAT(__builtin_sqrt(F(b, i)))"),
    ("minps:4 minpd:8", 2, "U(F(a, i) < F(b, i) ? a : b, i)"),
    ("maxps:4 maxpd:8", 2, "U(F(a, i) > F(b, i) ? a : b, i)"),
    ("roundps:4 roundpd:8", 3, "FLOAT(ROUNDED(F(b, i), c))"),
    ("roundss:4 roundsd:8", 3, "i ? U(a, i) : FLOAT(ROUNDED(F(b, 0), c))"),
    ("NEON_umaxv", 1, "i ? 0 : FOLD(size / lane, 0, MOST(all, U(a, k)))"),
    ("NEON_uminv", 1, "i ? 0 : FOLD(size / lane, TOP, LEAST(all, U(a, k)))"),
    ("NEON_smaxv", 1, "i ? 0 : FOLD(size / lane, -TOP, MOST(all, S(a, k)))"),
    ("NEON_sminv", 1, "i ? 0 : FOLD(size / lane, TOP, LEAST(all, S(a, k)))"),
    ("NEON_uaddlv", 1, "FOLD(size / lane, 0, all + U(a, k)) >> 8 * lane * i"),
    ("NEON_saddlv", 1, "FOLD(size / lane, 0, all + S(a, k)) >> 8 * lane * i"),
    ("NEON_umaxp", 2, "MOST(OF_BOTH(2 * i, lane) & TOP, OF_BOTH(2 * i + 1, lane) & TOP)"),
    ("NEON_uminp", 2, "LEAST(OF_BOTH(2 * i, lane) & TOP, OF_BOTH(2 * i + 1, lane) & TOP)"),
    ("NEON_rev16", 1, "U(a, i ^ (2 / lane - 1))"),
    ("NEON_rev32", 1, "U(a, i ^ (4 / lane - 1))"),
    ("NEON_rev64", 1, "U(a, i ^ (8 / lane - 1))"),
    ("NEON_ext", 3, "OF_BOTH(i + (int)c, 1)"),
    ("a64_TBL:1", 3, "U(c, i) < 16 ? U(b, U(c, i)) : U(a, i)"),
    ("NEON_fmov", 1, "a"),
    ("NEON_scvtf", 1, "lane == 4 ? FLOAT((float)S(a, i)) : FLOAT((int64_t)S(a, i))"),
    ("NEON_ucvtf", 1, "lane == 4 ? FLOAT((float)U(a, i)) : FLOAT((uint64_t)U(a, i))"),
    ("NEON_fcvtzs", 1, "CLAMP((int128_t)F(a, i))"),
    ("NEON_fcvtzu", 1, "MOST(LEAST((int128_t)F(a, i), TOP), 0)"),
    ("NEON_fmaxnm", 2, "U(F(a, i) < F(b, i) || F(a, i) != F(a, i) ? b : a, i)"),
    ("NEON_fminnm", 2, "U(F(a, i) > F(b, i) || F(a, i) != F(a, i) ? b : a, i)"),
];

pub fn find(name: &str) -> Option<Operation> {
    ALL.iter().find_map(|&(names, operands, value)| {
        let mut listed = names.split(' ').map(|it| it.split_once(':').unwrap_or((it, "")));
        listed.find(|it| it.0 == name).map(|(_, lane)| Operation { lane: lane.parse().ok(), operands, value })
    })
}
