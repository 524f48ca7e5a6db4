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

/// `folder` has a copy of the processor's files.
pub fn apply(processor: &str, folder: &Path) {
    let all = match processor {
        "x86" => x86(),
        "AARCH64" => aarch64(),
        "ARM" => arm(),
        "RISCV" => risc_v(),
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
