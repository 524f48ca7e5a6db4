//! Mistakes in the descriptions of instructions, mended in their text before it is compiled.
//!
//! The benchmark's `instructions` finds them. Those that a whole class of instructions has are mended in the bridge.

use std::fs;
use std::path::Path;

use regex::{Captures, Regex};

/// In each constructor whose start matches `constructors`, what matches `wrong` becomes `right`. One that ends in a
/// colon names a table of operands.
struct Mend {
    file: &'static str,
    constructors: String,
    wrong: String,
    right: String,
}

const BODY: &str = r"(?s)\{.*\}";

fn mend(file: &'static str, constructors: &str, wrong: &str, right: &str) -> Mend {
    Mend { file, constructors: constructors.into(), wrong: wrong.into(), right: right.into() }
}

/// All lanes take their count from the low eight bytes of the source. The form is one that C can follow for any count.
fn vector_shift(name: &str, bits: u32, operator: &str, (target, source): (&str, &str)) -> Mend {
    let (bytes, is_arithmetic) = (bits / 8, operator == "s>>");
    let mut body = format!(
        "local source:16 = {source}; local whole:8 = source:8; local kept:{bytes} = -zext(whole < {bits}); \
         local count:{bytes} = source:{bytes}; count = (count{}) & {};",
        if is_arithmetic { " | ~kept" } else { "" },
        bits - 1
    );
    for first in (0..128).step_by(bits as usize) {
        let lane = format!("{target}[{first},{bits}]");
        body += &format!("{lane} = ({lane} {operator} count){};", if is_arithmetic { "" } else { " & kept" });
    }
    mend("ia.sinc", &format!(r"{name}\s+{target},\s*{source}\s"), BODY, &format!("{{ {body} }}"))
}

fn x86() -> Vec<Mend> {
    let mut all = vec![
        // The carry flag tells of the source, which can be the destination too.
        mend(
            "lzcnt.sinc",
            "LZCNT",
            r"(Reg\d+) = lzcount\((\w+)\);\s*lzcntflags\(\w+",
            "local source = $2; $1 = lzcount(source); lzcntflags(source",
        ),
        mend("ia.sinc", "FCMOVNBE", "CF & ZF", "CF | ZF"),
        // C has no shift by a value's whole width.
        mend("bmi2.sinc", "BZHI", r"Reg(\d+) = \((\w+) << shift\) >> shift;", {
            "Reg$1 = $2 & ((zext(indexTmp < $1) << (indexTmp & ($1 - 1))) - 1);"
        }),
        // Nor has it a value of 32 bytes.
        mend("ia.sinc", r"PALIGNR\s+XmmReg1", r"(?s)temp:32 = .*zext\( (\w+) \).*temp:16;", {
            "local low:16 = $1; local bits:2 = imm8 * 8; \
             XmmReg1 = (low >> bits) | (XmmReg1 << (128 - bits)) | (XmmReg1 >> (bits - 128));"
        }),
    ];
    let shifts = [("PSLLD", 32, "<<"), ("PSLLQ", 64, "<<"), ("PSRLW", 16, ">>"), ("PSRLD", 32, ">>")];
    for (name, bits, operator) in shifts.into_iter().chain([("PSRLQ", 64, ">>"), ("PSRAD", 32, "s>>")]) {
        let operands = [("XmmReg", "m128"), ("XmmReg1", "XmmReg2")];
        all.extend(operands.map(|it| vector_shift(name, bits, operator, it)));
    }
    all
}

fn aarch64() -> Vec<Mend> {
    const BASE: &str = "AARCH64base.sinc";
    vec![
        mend(BASE, "ldar Rt_GPR32", r"\*addrReg", "zext(*:4 addrReg)"),
        mend("AARCH64neon.sinc", "sabd", r"\[94,", "[64,"),
        mend(BASE, "ldpsw", r"\+ 8", "+ 4"),
        // The sign fills only the `w` register.
        mend(BASE, r#"ld\S*rs[bh]"? Rt_GPR32"#, r"Rt_GPR64 = [sz]ext\((.*)\);", {
            "local word:4 = sext($1); Rt_GPR64 = zext(word);"
        }),
        mend(
            "AARCH64neon.sinc",
            "fmadd Rd_FPR32",
            BODY,
            "{ Rd_FPR32 = Ra_FPR32 f+ (Rn_FPR32 f* Rm_FPR32); zext_zs(Zd); }",
        ),
    ]
}

fn arm() -> Vec<Mend> {
    const THUMB: &str = "ARMTHUMBinstructions.sinc";
    let mut all = vec![
        // These set the carry flag from their shift or their constant.
        mend(
            THUMB,
            r"(and|bic|mov|mvn)\^thSBIT_ZN.*(ThumbExpandImm12|thshift2)",
            r"resflags\(",
            "th_logicflags(); resflags(",
        ),
        mend(THUMB, r"(and|bic|mov|mvn)\^thSBIT_ZN.*(ThumbExpandImm12|thshift2)", "thSBIT_ZN", "thSBIT_CZN"),
        // A function can end by calling the next. The analysis tells that from code that wants its own address.
        mend("ARMinstructions.sinc", r"bl Addr24\s.*immed24=0xffffff", "goto Addr24", "call Addr24"),
        // `ldr pc, [sp], #N` and `add pc, lr, #0` are returns, and get constructors of their own.
        mend(
            "ARMinstructions.sinc",
            r"ldr\^COND pc,addrmode2\s.* COND & c2627=1 .* P24=0 ",
            r"(?s)^(.*)\(I25=0 \| \(I25=1 & c0404=0\)\)(.*)goto \[pc\](.*)$",
            "$0\n\n${1}LRset=0 & I25=0 & U23=1 & c1619=13${2}return [pc]${3}",
        ),
        mend(
            "ARMinstructions.sinc",
            r"add\^COND\^SBIT_CZNO pc,rn,shift1\s",
            r"(?s)^(.*c2627=0)(.*)goto \[pc\](.*)$",
            "$0\n\n${1} & S20=0 & c1619=14 & c0011=0${2}return [pc]${3}",
        ),
    ];
    // The lane's mask is half as wide as the lane, and the value is not moved to its place.
    all.extend([8, 16, 32].map(|bits| {
        let (mask, place) = ((1u64 << bits) - 1, format!("(vmovIndex * {bits})"));
        let body = format!(
            "{{ local vmask:8 = {mask} << {place}; Dn = (Dn & ~vmask) | ((zext(VRd) << {place}) & vmask); }}"
        );
        mend("ARMneon.sinc", &format!(r#"vmov\^COND\^"\.{bits}" dNvmovIndex"#), BODY, &body)
    }));
    for (register, size, table) in [("Sd", 4, "vcvt_60_32_dt:"), ("Dd", 8, "vcvt_60_64_dt:")] {
        all.extend(
            [0, 1].into_iter().flat_map(|is_unsigned| fixed_point(register, size, table, is_unsigned)),
        );
    }
    all
}

/// Compilers multiply by a power of two in a conversion to or from fixed point. Those have only names.
fn fixed_point(register: &str, size: u32, table: &str, is_unsigned: u8) -> [Mend; 2] {
    let (bits, extend) = (8 * size, if is_unsigned == 1 { "zext" } else { "sext" });
    let scale = format!(
        "local power:8 = 1; power = power << vcvt_60_fbits_built; local scale:{size} = int2float(power);"
    );
    let low = |value: &str| format!("local low:4 = {value}:4;");
    let call = |name: &str, sizes: String| {
        format!(r"{register} = {name}\({register}2, {sizes}, vcvt_60_fbits_built, {is_unsigned}:1, [^;]*;")
    };
    let to_float = format!(
        "{scale} {} local whole:8 = {extend}(low); local value:{size} = int2float(whole); {register} = value f/ scale;",
        low(&format!("{register}2"))
    );
    let to_fixed = format!(
        "{scale} local value:{size} = {register}2 f* scale; local whole:8 = trunc(value); {} {register} = {extend}(low);",
        low("whole")
    );
    [
        mend("ARMv8.sinc", table, &call("FixedToFP", format!("32:1, {bits}:1")), &to_float),
        mend("ARMv8.sinc", table, &call("FPToFixed", format!("{bits}:1, 32:1")), &to_fixed),
    ]
}

fn risc_v() -> Vec<Mend> {
    // It is described as doing nothing. By its name, it gets a warning.
    [("riscv.rv32f.sinc", 'S'), ("riscv.rv32d.sinc", 'D')]
        .map(|(file, size)| {
            let name = format!("fclass_{}", size.to_ascii_lowercase());
            mend(
                file,
                "fclass",
                r"(?s)^(.*?)\{.*\}",
                &format!("define pcodeop {name};\n$1{{ rd = {name}(frs1{size}); }}"),
            )
        })
        .into()
}

fn loongarch() -> Vec<Mend> {
    const NARROW: &str = "loongarch32_instructions.sinc";
    const WIDE: &str = "loongarch64_instructions.sinc";
    const SINGLE: &str = "loongarch_float.sinc";
    const DOUBLE: &str = "loongarch_double.sinc";
    let body = |file, constructors, body: &str| mend(file, constructors, BODY, &format!("{{ {body} }}"));
    let insert = |size: u8, (old, new): (&str, &str), bits: u8| {
        format!(
            "local first:{size} = imm10_{bits}; local last:{size} = imm16_{bits}; local two:{size} = 2; \
             local mask = ((two << (last - first)) - 1) << first; local result = ({old} & ~mask) | (({new} << first) & mask);"
        )
    };
    let pick = |size: u8, (high, low): (&str, &str), count: &str| {
        format!(
            "local bits:{size} = {count}; bits = bits * 8; local result = ({high} << bits) | ({low} >> ({} - bits));",
            8 * size
        )
    };
    let zero = r#":vldi vrD, "0x0" is op18_31=0x1cf8 & vrD & simm5_13=0 { vrD = 0; }"#;
    let mut all = vec![
        mend(NARROW, r"rotri?\.w\s", "s>>", ">>"),
        mend(WIDE, r"rotri?\.d\s", "s>>", ">>"),
        mend(WIDE, r"s(?:ll|ra|rl)i\.d\s", r"& 0x1f;", "& 0x3f;"),
        body(NARROW, r"bstrins\.w\s", &(insert(4, ("RD32", "RJ32src"), 5) + "RD = sext(result);")),
        body(WIDE, r"bstrins\.d\s", &(insert(8, ("RD", "RJsrc"), 6) + "RD = result;")),
        body(NARROW, r"bytepick\.w\s", &(pick(4, ("RK32src", "RJ32src"), "imm15_2") + "RD = sext(result);")),
        body(WIDE, r"bytepick\.d\s", &(pick(8, ("RKsrc", "RJsrc"), "imm15_3") + "RD = result;")),
        mend(WIDE, r"revh\.2w\s", r"<< *8\)", "<< 16)"),
        mend(WIDE, r"revh\.d\s", r"RD\s*=[^;]*;", "RD = (tmp0 << 48) + (tmp1 << 32) + (tmp2 << 16) + tmp3;"),
        // The register `zero` has no value of its own.
        mend(NARROW, r"stptr\.w\s", r"\bRD32\b", "RD32src"),
        // The store succeeds.
        mend(NARROW, r"sc\.w\s", r"\}", "RD = 1; }"),
        mend(WIDE, r"sc\.d\s", r"\}", "RD = 1; }"),
        // The target may be in the register that gets the return address.
        body(NARROW, r"jirl\s", "local target = RelJ16; RD = inst_next; call [target];"),
        body(SINGLE, r"movcf2gr\s", "RD = zext(fccJ);"),
        mend(SINGLE, r"ffint\.s\.l\s", r"\bdrD\b", "drJ"),
        mend(SINGLE, r"ftintrz\.l\.s\s", r"\bfrD\b", "drD"),
        body(SINGLE, r"ftintrz\.l\.s\s", "drD = trunc(frJ);"),
        // These do not round as they should, and are better shown as unknown.
        mend(SINGLE, r"(?:ftint(?:r[mp])?\.[wl]|ftintrne\.l|frint)\.s\s", BODY, "unimpl"),
        mend(DOUBLE, r"(?:ftint(?:r[mp])?\.[wl]|frint)\.d\s", BODY, "unimpl"),
        // No vector instruction has its meaning written down. Compilers use these for plain copying and clearing.
        body("lsx.sinc", r"vld\s", "local at = RJsrc + simm10_12; vrD = *:16 at;"),
        body("lsx.sinc", r"vst\s", "local at = RJsrc + simm10_12; *:16 at = vrD;"),
        body("lsx.sinc", r"vldx\s", "local at = RJsrc + RKsrc; vrD = *:16 at;"),
        body("lsx.sinc", r"vstx\s", "local at = RJsrc + RKsrc; *:16 at = vrD;"),
        mend("lsx.sinc", r"vldi\s", r"\}", &format!("}}\n{zero}")),
    ];
    // A NaN is unordered, which is not the same as unequal.
    for (file, kind, register) in [(SINGLE, "f", "FCMP"), (DOUBLE, "d", "DCMP")] {
        let ordered = format!(
            "ccf=0x8$1{{ {register}R = ({register}1 f< {register}2) || ({register}2 f< {register}1); }}"
        );
        all.push(mend(file, &format!("{kind}cond:"), r"ccf=0x8([^{]*)\{[^}]*\}", &ordered));
    }
    all
}

fn mips() -> Vec<Mend> {
    // Release 6 has another encoding for `sc`, which is missing.
    let added = ":sc RTsrc, OFF_BASER6 is $$(AMODE) & REL6=1 & prime=0x1F & fct=0x26 & bit6=0 & OFF_BASER6 & RT & RTsrc \
        { *[ram]:4 OFF_BASER6 = RTsrc:$$(SIZETO4); RT = 1; }";
    const WORDS: &str = "mips32Instructions.sinc";
    const DOUBLEWORDS: &str = "mips64Instructions.sinc";
    const MICRO: &str = "mipsmicro.sinc";
    const EQUAL: &str = r"\((\S+) f== (\S+)\)";
    const OR_UNORDERED: &str = "$0 || nan($1) || nan($2)";
    vec![
        mend("mipsfloat.sinc", r"c\.ueq\.[SD]\s", EQUAL, OR_UNORDERED),
        mend(MICRO, r"c\.ueq\.[SD]\s", EQUAL, OR_UNORDERED),
        mend(WORDS, r"scx\s", r"\}", &format!("}}\n{added}")),
        // On a 64-bit processor these work on the low half of a register, and extend their result's sign.
        mend(WORDS, r"cl[oz]\s", r"RSsrc \);", "RSsrc:4);"),
        mend(WORDS, r"wsbh\s", r"\}", "local low:4 = RD:4; RD = sext(low); }"),
        mend(WORDS, r"ins\s", r"\}", "local low:4 = RT:4; RT = sext(low); }"),
        mend(DOUBLEWORDS, r"ds(?:ll|rl|ra)v\s", "RSsrc;", "(RSsrc & 63);"),
        mend(DOUBLEWORDS, r"drotrv\s", "32 - shift", "64 - shift"),
        // It has the opcode of `sb16`.
        mend(MICRO, r"sdbbp16\s", "0b100010", "0b010001"),
        // The offset has no sign.
        mend(MICRO, "EXT_CODE4D:", "mic_code4s", "mic_code4"),
        mend(
            MICRO,
            r"(?:bgez|bltz)als?\s",
            r"if \(delayflag\) goto Rel16_mic;",
            "if (!delayflag) goto inst_next; call Rel16_mic;",
        ),
        // `bals`, and `jr ra` in its long form, get constructors of their own.
        mend(MICRO, r"bgezals\s", r"(?s)^.*?is(.*)mic_rs32_0 ;(.*)\{.*$", {
            "$0\n:bals Rel16_mic is${1}mic_rs32_0=0 ;${2}{ ra = inst_next | 1; delayslot(1); call Rel16_mic; }"
        }),
        mend(MICRO, r"jr mic_rs32_0\s", r"(?s)^.*?is(.*)mic_rs32_0 &(.*)\{.*$", {
            "$0\n:jr ra is${1}mic_rs32_0=31 & ra &${2}{ JXWritePC(ra); delayslot(1); return [pc]; }"
        }),
    ]
}

fn superh() -> Vec<Mend> {
    const FILE: &str = "SuperH4.sinc";
    vec![
        mend(FILE, r"bsr\s", r"delayslot", "PR = inst_next; delayslot"),
        mend(FILE, r"mac\.w\s", r"tmpN \* tmpN", "tmpM * tmpN"),
        // The other instructions read the modes from registers of their own.
        mend(FILE, r"fschg\s", BODY, "{ FPSCR_SZ = FPSCR_SZ == 0; }"),
        mend(
            FILE,
            r"sts(\.l)?\s+fpscr_",
            r"genFPSCRregister\(\);",
            "$0 FPSCR = (FPSCR & ~0x180000) | (zext(FPSCR_PR & 1) << 19) | (zext(FPSCR_SZ & 1) << 20);",
        ),
        mend(FILE, r"fpchg\s", BODY, "{ FPSCR_PR = FPSCR_PR == 0; }"),
        // The register that is loaded or stored may be the one that has the address.
        mend(
            FILE,
            r"mov\.[bwl]\s+M_0t_at,N_0t\s",
            r"(?s)N_0t\s+=([^;]*);(.*)\}",
            "local value:4 = $1; $2 N_0t = value; }",
        ),
        mend(
            FILE,
            r"mov\.[bwl]\s+M_0t,N_0t_at_neg\s",
            r"(?s)\{(.*)= M_0t",
            "{ local value:4 = M_0t; $1= value",
        ),
    ]
}

fn powerpc() -> Vec<Mend> {
    vec![
        // These return too, whatever their hints and conditions.
        mend("ppc_instructions.sinc", r"b\S*lr\S*\s.*LK=0", r"goto \[LR\]", "return [LR]"),
        // The float is compared after it has been replaced, and then with a limit of -1.
        mend("FPRC.sinc", r"fcti[dw]uz\^", BODY, "{ fT = trunc(fB); build period; }"),
        // The masks are numbers, and would be loaded from a space of those.
        mend("ppc_common.sinc", r"rotmask\w*:", r"export \*\[const\]:8 mask_tmp", "export mask_tmp"),
    ]
}

/// The flags of floating point. Here `N` is never set together with `Z` or `NAN`, which makes each condition simple.
fn m68k() -> Vec<Mend> {
    const FILE: &str = "68000.sinc";
    let compare = |a: &str, b: &str| {
        format!("$$(NAN_FP) = nan({a}) || nan({b}); $$(Z_FP) = {a} f== {b}; $$(N_FP) = {a} f< {b}; }}")
    };
    let test = |value: &str| format!("local none:10 = int2float(0:4); {}", compare(value, "none"));
    let arithmetic =
        r"f(?:\^f\w+rnd\^.|sgl)?(?:abs|add|sub|mul|div|neg|sqrt|move|intrz)\S*\s+(?:f_mem|fsrc), fdst\s";
    let mut all = vec![
        // Storing a register leaves them, and all that loads one sets them.
        mend(FILE, r"fmove\S*\s", r"resflags_fp\(\w+\);", ""),
        mend(FILE, arithmetic, r"\}", &test("fdst")),
        mend(FILE, r"ftst\S*\s", r"resflags_fp\(tmp\);\s*\}", &test("tmp")),
        mend(
            FILE,
            r"fcmp\S*\s",
            r"local result\s*=\s*fdst f- (\w+);[^}]*\}",
            &format!("local other:10 = $1; {}", compare("fdst", "other")),
        ),
    ];
    // The names that are true in these cases, and those that are true in all others.
    let conditions = [
        ("eq|seq", "ne|sne", "$$(Z_FP)"),
        ("lt|olt", "nlt|uge", "$$(N_FP)"),
        ("le|ole", "nle|ugt", "$$(N_FP) || $$(Z_FP)"),
        ("ngle|un", "gle|or", "$$(NAN_FP)"),
        ("ngl|ueq", "gl|ogl", "$$(NAN_FP) || $$(Z_FP)"),
        ("nge|ult", "ge|oge", "$$(NAN_FP) || $$(N_FP)"),
        ("ngt|ule", "gt|ogt", "$$(NAN_FP) || $$(N_FP) || $$(Z_FP)"),
    ];
    for (names, opposites, cases) in conditions {
        for (names, sign) in [(names, ""), (opposites, "!")] {
            let body = format!("{{ tmp:1 = {sign}({cases}); export tmp; }}");
            all.push(mend(
                FILE,
                "fcc:",
                &format!(r#"(?s)^(fcc: "(?:{names})"[^{{]*)\{{.*"#),
                &format!("$1{body}"),
            ));
        }
    }
    all
}

/// Register windows become an ordinary convention, in which the arguments are where the caller of `call8` has them.
/// `entry` keeps the caller's registers in the 32 bytes that every frame has for that.
fn xtensa() -> Vec<Mend> {
    let body = |constructors, body: &str| {
        mend("xtensaInstructions.sinc", constructors, BODY, &format!("{{ {body} }}"))
    };
    let kept = || ["a0", "t0", "a2", "a3", "a4", "a5", "a6", "a7"].into_iter().zip((4..).step_by(4));
    let save = String::from_iter(kept().map(|(register, depth)| format!("*:4 (a1 - {depth}) = {register};")));
    let restore =
        String::from_iter(kept().map(|(register, depth)| format!("{register} = *:4 (a1 - {depth});")));
    let windows = [
        ("4", "a15 = a11; a14 = a10; a13 = a9; a12 = a8; a11 = a7; a10 = a6;", "a6 = a10; a7 = a11;"),
        ("8", "", ""),
        (
            "12",
            "t1 = a8; t2 = a10; t3 = a11; t4 = a9; a10 = a14; a11 = a15;",
            "a14 = a10; a15 = a11; a8 = t1; a9 = t4; a10 = t2; a11 = t3;",
        ),
    ];
    let mut all = vec![
        body(
            r"entry\s",
            &format!(
                "{save} t0 = a1; as = a1 - zext(u15_12_23_sb3); a0 = a8; a2 = a10; a3 = a11; a4 = a12; a5 = a13; a6 = a14; a7 = a15;"
            ),
        ),
        body(r"retw[\s.]", &format!("a8 = a0; a10 = a2; a11 = a3; a1 = t0; {restore} return [a8];")),
        body(r"movsp\s", "at = as;"),
        body(r"call0\s", "a0 = inst_next; call srel_6_23_sb2;"),
        body(r"callx0\s", "local dest:4 = as; a0 = inst_next; call [dest];"),
        // It comes before each access to a volatile variable.
        body(r"memw\s", ""),
        mend("xtensaMain.sinc", "r_b4constu:", "0x1000;", "0x10000;"),
        // They are two fields, which a big-endian Xtensa has in the other order.
        mend(
            "xtensaInstructions.sinc",
            r"b[ft]\s|loop(?:gtz|nez)?\s",
            r"\bat = 0b0111",
            "u2_6_7 = 0b01 & u2_4_5 = 0b11",
        ),
        // The jump back is at an instruction that does not show it. The bridge adds that.
        mend("xtensaInstructions.sinc", r"loop(?:gtz|nez)?\s", r"(?s)\[.*\]", ""),
        mend("xtensaMain.sinc", "srel_8_23_oex_sb2:", r"rel\s*=([^;]*);", "rel = ($1) & 0xffffffff;"),
        mend("xtensaMain.sinc", "srel_8_23_oex_sb2:", r"(?s)^.*$", {
            "$0\nsrel_8_23_oex_sb2: rel is u16_8_23 & has_literal_base=1 [ rel = (literal_page << 12) + (u16_8_23 << 2); ] { export *:4 rel; }"
        }),
    ];
    for (size, before, after) in windows {
        let direct = format!("{before} a8 = inst_next; call srel_6_23_sb2; {after}");
        let indirect = format!("local dest:4 = as; {before} a8 = inst_next; call [dest]; {after}");
        all.push(mend(
            "xtensaInstructions.sinc",
            &format!(r"call{size}\s"),
            BODY,
            &format!("{{ {direct} }}"),
        ));
        all.push(mend(
            "xtensaInstructions.sinc",
            &format!(r"callx{size}\s"),
            BODY,
            &format!("{{ {indirect} }}"),
        ));
    }
    all
}

/// A big-endian Xtensa has its fields in the other order, but the bits within each in the same. These parts of fields
/// are mirrored too: each with its wrong bits and its right ones.
const XTENSA_PARTS: &[(&str, &str, &str)] = &[
    ("u1_20", "3,3", "0,0"),
    ("u3_21_23", "0,2", "1,3"),
    ("u1_16", "7,7", "4,4"),
    ("u3_17_19", "4,6", "5,7"),
    ("u2_16_17", "6,7", "4,5"),
    ("u2_18_19", "4,5", "6,7"),
    ("u1_12", "11,11", "8,8"),
    ("u3_13_15", "8,10", "9,11"),
    ("u2_12_13", "10,11", "8,9"),
    ("mw_12_13", "10,11", "8,9"),
    ("u2_14_15", "8,9", "10,11"),
    ("m0m1_14_14", "9,9", "10,10"),
    ("u1_15_15", "8,8", "11,11"),
    ("u1_4", "19,19", "16,16"),
    ("u3_5_7", "16,18", "17,19"),
    ("n_u1_7", "8,8", "11,11"),
    ("n_u2_6_7", "8,9", "10,11"),
    ("n_s3_4_6", "9,11", "8,10"),
    ("n_u2_4_5", "10,11", "8,9"),
];

fn mend_xtensa_fields(folder: &Path) {
    let file = folder.join("xtensaArch.sinc");
    let mut text = fs::read_to_string(&file).expect("the processor has each mended file");
    // The description leaves out `LITBASE`.
    let context = ("loopMode", "0,0", "(0,0) has_literal_base=(2,2) literal_page=(3,22)".to_string());
    let parts = XTENSA_PARTS.iter().map(|(name, wrong, right)| (*name, *wrong, format!("({right})")));
    for (name, wrong, right) in parts.chain([context]) {
        let field = Regex::new(&format!(r"\b{name}\s*=\s*\({wrong}\)")).expect("the pattern is valid");
        assert!(field.is_match(&text), "`{name}` in xtensaArch.sinc has changed");
        text = field.replace(&text, format!("{name} = {right}")).into_owned();
    }
    fs::write(file, text).expect("OUT_DIR is writable");
}

/// Adds a description of BE8, which has little-endian instructions and big-endian data, and mends BE32's.
fn add_be8(folder: &Path) {
    let edit = |file: &str, copy: &str, change: &dyn Fn(String) -> String| {
        let text = fs::read_to_string(folder.join(file)).expect("the processor has each mended file");
        fs::write(folder.join(copy), change(text)).expect("OUT_DIR is writable");
    };
    let token = Regex::new(r"(?m)^define token \w+ \(\d+\)").expect("the pattern is valid");
    for file in ["ARMinstructions.sinc", "ARMTHUMBinstructions.sinc"] {
        edit(file, file, &|text| {
            let text = token.replace_all(&text, "$0 endian=$$(CODE_ENDIAN)");
            text.replace(r#"@if ENDIAN == "little""#, r#"@if CODE_ENDIAN == "little""#)
        });
    }
    // Big-endian registers are listed from the last, so the singles must start where `d15` does, and not `d31`.
    edit("ARM.sinc", "ARM.sinc", &|text| text.replace("0x0300 size=4  [ s31", "0x0380 size=4  [ s31"));
    for (file, copy, order) in [("be", "be8", "little"), ("be", "be", "big"), ("le", "le", "little")] {
        let with_order = |text| format!("@define CODE_ENDIAN \"{order}\"\n{text}");
        edit(&format!("ARM8_{file}.slaspec"), &format!("ARM8_{copy}.slaspec"), &with_order);
    }
}

/// `folder` has a copy of the processor's files.
pub fn apply(processor: &str, folder: &Path) {
    if processor == "ARM" {
        add_be8(folder);
    }
    if processor == "Xtensa" {
        mend_xtensa_fields(folder);
    }
    let all = match processor {
        "x86" => x86(),
        "AARCH64" => aarch64(),
        "ARM" => arm(),
        "RISCV" => risc_v(),
        "Loongarch" => loongarch(),
        "MIPS" => mips(),
        "Xtensa" => xtensa(),
        "SuperH4" => superh(),
        "68000" => m68k(),
        "PowerPC" => powerpc(),
        _ => Vec::new(),
    };
    for Mend { file, constructors, wrong, right } in all {
        let pattern = |text: &str| Regex::new(text).expect("the pattern is valid");
        let table = if constructors.ends_with(':') { "" } else { ":" };
        let (whole, wrong) =
            (pattern(&format!(r"(?m)^{table}(?:{constructors})[^{{]*\{{[^}}]*\}}")), pattern(&wrong));
        let text = fs::read_to_string(folder.join(file)).expect("the processor has each mended file");
        let mended =
            whole.replace_all(&text, |found: &Captures| wrong.replace_all(&found[0], &right).into_owned());
        assert!(mended != text, "`{constructors}` in {file} has changed");
        fs::write(folder.join(file), &*mended).expect("OUT_DIR is writable");
    }
}
