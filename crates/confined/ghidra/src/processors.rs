//! Which of Ghidra's descriptions goes with each processor and platform.

use ghidra_processors::file;
use program::processor::{Abi, Processor, Registers};
use program::{Arch, Endian, Image, Language, Platform, Span, Variant};

use crate::convention;
use crate::ffi::{Family, Range, Specification};
use crate::host::Host;

/// The stems of the `.sla`, `.pspec` and `.cspec` files.
fn files(image: &Image) -> [&'static str; 3] {
    let [sla, pspec, cspec] = Processor::of(image.arch).sleigh;
    let is_go = image.language == Language::Go { uses_registers: true };
    let (is_windows, is_release_6) =
        (image.platform == Platform::Windows, image.variant == Variant::Release6);
    match image.arch {
        Arch::X86_64 if is_go => [sla, pspec, "x86-64-golang"],
        Arch::AArch64 if is_go => [sla, pspec, "AARCH64_golang"],
        Arch::X86_64 if is_windows => [sla, pspec, "x86-64-win"],
        Arch::X86 if is_windows => [sla, pspec, "x86win"],
        Arch::AArch64 if is_windows => [sla, pspec, "AARCH64_win"],
        arch if arch.is_arm() && image.soft_float => [sla, pspec, "ARM_v45"],
        arch if arch.is_mips() && image.soft_float => {
            [sla, if is_release_6 && arch.pointer_size() == 8 { "mips64R6" } else { pspec }, ""]
        }
        Arch::RiscV32 if image.soft_float => [sla, pspec, "riscv32"],
        Arch::RiscV64 if image.soft_float => [sla, pspec, "riscv64"],
        Arch::Mips64 | Arch::Mips64el if is_release_6 => [sla, "mips64R6", cspec],
        _ => [sla, pspec, cspec],
    }
}

/// Mistakes in the descriptions of calling conventions: the file, the text, and what it should be.
const MENDS: &[(&str, &str, &str)] = &[
    ("ppc_64", "*:8 saveR2ptr = r2Save;", "r2 = r2;"),
    (
        "ppc_64",
        r#"<pentry minsize="1" maxsize="8">"#,
        r#"<pentry minsize="1" maxsize="8" extension="inttype">"#,
    ),
    ("ppc_64", r#"offset="112""#, r#"offset="96""#),
    // A callee keeps three fields of the condition register.
    (
        "ppc_64",
        "<unaffected>",
        r#"<unaffected><register name="cr2"/><register name="cr3"/><register name="cr4"/>"#,
    ),
    // The core would take any argument whose low half is used alone to have only 32 bits.
    ("mips64", r#"<aggressivetrim signext="true"/>"#, ""),
    ("AARCH64_golang", r#"extrapop="8" stackshift="8""#, r#"extrapop="0" stackshift="0""#),
    // The core would join the halves of a result in the wrong order.
    (
        "SparcV9_32",
        "<pentry minsize=\"1\" maxsize=\"4\">\n          <register name=\"o1\"/>",
        r#"<pentry minsize="5" maxsize="8"><addr space="join" piece1="o0" piece2="o1"/>"#,
    ),
    // That place is among the local variables.
    ("SparcV9_64", r#"offset="0x7ef""#, r#"offset="0x7ff""#),
    (
        "SparcV9_64",
        r#"first="0xfff0bdc1" last="0xffffffff""#,
        r#"first="0xfffffffffff0bdc1" last="0xffffffffffffffff""#,
    ),
];

/// These processors extend the sign of any value of 32 bits, also of an unsigned one. Narrower ones go by their type.
fn with_signs_extended(cspec: &str) -> String {
    let entry = |text: &str| {
        let (attributes, rest) = text.split_once('>')?;
        let (register, _) = rest.split_once("</pentry>")?;
        let is_general =
            attributes.starts_with(r#" minsize="1" maxsize="8""#) && !attributes.contains("float");
        (is_general && register.contains("<register")).then(|| {
            format!(
                r#" minsize="4" maxsize="8" extension="sign">{register}</pentry>
                <pentry minsize="1" maxsize="8" extension="inttype">{rest}"#
            )
        })
    };
    Vec::from_iter(cspec.split("<pentry").map(|it| entry(it).unwrap_or_else(|| it.into()))).join("<pentry")
}

fn mended(image: &Image) -> String {
    let [_, _, cspec] = files(image);
    if cspec.is_empty() {
        return convention::whole(image);
    }
    let text = String::from_utf8_lossy(file(&format!("{cspec}.cspec"))).into_owned();
    let mends = MENDS.iter().filter(|mend| mend.0 == cspec);
    let text = mends.fold(text, |text, (_, from, to)| text.replace(from, to));
    // ARM's has only half of the registers that floats are passed in.
    let float =
        |it| format!(r#""s{it}"/></pentry><pentry minsize="1" maxsize="4" metatype="float"><register name="#);
    let more = || String::from_iter((7..15).map(float)) + r#""s15""#;
    let text = if cspec == "ARM" { text.replacen(r#""s7""#, &more(), 1) } else { text };
    // And it has a result's halves in the order of a little-endian one.
    let is_big_arm = image.arch.is_arm() && image.arch.endian() == Endian::Big;
    let text = if is_big_arm {
        text.replace(r#"piece1="r1" piece2="r0""#, r#"piece1="r0" piece2="r1""#)
    } else {
        text
    };
    // RISC-V's put floating-point values in the integer registers, and have no arguments on the stack.
    let own = text.find(r#" strategy="register">"#).zip(text.find("</output>"));
    match own.filter(|_| matches!(image.arch, Arch::RiscV32 | Arch::RiscV64)) {
        Some((start, end)) => format!("{}>{}{}", &text[..start], convention::storage(image), &text[end..]),
        None => text,
    }
}

fn plain_pspec(image: &Image) -> String {
    let literals = image.global_pointer.filter(|_| image.arch.is_xtensa()).map(|base| {
        format!(
            r#"<context_data><context_set space="ram"><set name="has_literal_base" val="1"/>
            <set name="literal_page" val="{}"/></context_set></context_data>"#,
            base.0 >> 12
        )
    });
    format!(r#"<processor_spec><data_space space="ram"/>{}</processor_spec>"#, literals.unwrap_or_default())
}

pub fn specification(host: &Host) -> Specification<'static> {
    let image = host.memory.image;
    let [sla, pspec, _] = files(image);
    let top = image.arch.last_pointer();
    let range = |span: &Span| Range { first: span.start.0, last: (span.end.0 - 1).min(top) };
    Specification {
        sla: file(&format!("{sla}.sla")),
        pspec: if pspec.is_empty() {
            plain_pspec(image).into_bytes()
        } else {
            file(&format!("{pspec}.pspec")).into()
        },
        cspec: match image.arch {
            Arch::RiscV64 | Arch::LoongArch64 | Arch::Mips64 | Arch::Mips64el => {
                with_signs_extended(&mended(image))
            }
            _ => mended(image),
        }
        .into_bytes(),
        registers: Registers::of(image.arch).numbered().to_vec(),
        constant: host
            .constant()
            .iter()
            .filter(|span| span.size() > 0 && span.start.0 <= top)
            .map(range)
            .collect(),
        stand_ins: Range { first: host.stand_ins.start.0, last: host.stand_ins.end.0 - 1 },
        positional_arguments: image.arch == Arch::X86_64 && Abi::of(image).positional,
        leaves_upper_halves: matches!(image.arch, Arch::X86_64 | Arch::AArch64),
        volatile_registers: Abi::of(image).volatile,
        part_size: if image.arch.is_avr() { 1 } else { Abi::of(image).register_size },
        has_modes: image.arch.has_modes(),
        is_code_big_endian: image.arch.code_endian() == Endian::Big,
        pushes_return_address: Abi::of(image).return_address_size > 0,
        stack_bias: image.arch.stack_bias(),
        family: match image.arch {
            Arch::X86_64 => Family::X86_64,
            Arch::AArch64 => Family::AArch64,
            Arch::Sparc | Arch::Sparc64 => Family::Sparc,
            Arch::M68k => Family::M68k,
            arch if arch.is_arm() => Family::Arm,
            arch if arch.is_mips() => Family::Mips,
            arch if arch.is_xtensa() => Family::Xtensa,
            Arch::X86_16 => Family::RealMode,
            _ => Family::Other,
        },
    }
}

#[cfg(test)]
mod tests {
    use program::Format;
    use roxmltree::Node;

    use super::*;

    /// Where `program::processor` differs from Ghidra's description on purpose: the file, and what differs.
    const DIFFERENCES: &[(&str, &str)] = &[
        // Ghidra counts the link register, Go's scratch registers and its closure context as kept by a callee.
        ("AARCH64", "volatile registers"),
        ("AARCH64_golang", "volatile registers"),
        ("AARCH64_win", "volatile registers"),
        // It does the same with SPARC's globals. Register windows hide arguments from the analysis, so it has no floats.
        ("SparcV9_32", "volatile registers"),
        ("SparcV9_64", "float arguments"),
        ("SparcV9_64", "volatile registers"),
        // It has the thirteen of AIX, where System V has eight.
        ("ppc_32_be", "float arguments"),
        ("x86-64-golang", "volatile registers"),
    ];

    fn child<'a, 'x>(node: Node<'a, 'x>, name: &str) -> Node<'a, 'x> {
        node.descendants().find(|it| it.has_tag_name(name)).unwrap_or_else(|| panic!("there is no {name}"))
    }

    /// The numbers of the whole registers in a list of parameters or results: general, and floating-point.
    fn registers(arch: Arch, list: Node) -> (Vec<u8>, Vec<u8>) {
        let entries = list
            .descendants()
            .filter(|it| it.has_tag_name("pentry") && it.attribute("storage") != Some("hiddenret"));
        let names =
            entries.filter_map(|it| it.children().find(|it| it.has_tag_name("register"))?.attribute("name"));
        let number = |name: &str| Registers::of(arch).number(name.trim_end_matches("_Qa"));
        let mut seen = std::collections::BTreeSet::new();
        names.filter_map(number).filter(|it| seen.insert(*it)).partition(|it| *it < program::processor::FLOAT)
    }

    fn differences(image: &Image) -> Vec<(&'static str, &'static str, String)> {
        let ([_, _, name], abi) = (files(image), Abi::of(image));
        let text = mended(image);
        let document = roxmltree::Document::parse(&text).unwrap();
        let prototype = child(document.root(), "default_proto");
        let (inputs, outputs) = (child(prototype, "input"), child(prototype, "output"));
        let ((integers, floats), (results, float_results)) =
            (registers(image.arch, inputs), registers(image.arch, outputs));
        let on_stack = inputs.descendants().rfind(|it| it.attribute("space") == Some("stack"));
        let offset = on_stack.and_then(|it| program::text::parse_number(it.attribute("offset")?));
        let stack_pointer = child(document.root(), "stackpointer").attribute("register").unwrap();
        let kept =
            prototype.descendants().filter(|it| it.has_tag_name("unaffected")).flat_map(|it| it.children());
        let kept = kept.filter_map(|it| Registers::of(image.arch).number(it.attribute("name")?));
        let kept = Vec::from_iter(kept.filter(|it| abi.volatile & program::processor::bit(*it) != 0));
        let pairs = [
            ("integer arguments", format!("{:?}", abi.declared_arguments()), format!("{integers:?}")),
            ("float arguments", format!("{:?}", abi.float_arguments), format!("{floats:?}")),
            ("stack arguments", format!("{:?}", Some(abi.first_stack_argument)), format!("{offset:?}")),
            ("result", format!("{:?}", Some(abi.result)), format!("{:?}", results.first())),
            (
                "float result",
                abi.float_result.to_string(),
                float_results.first().unwrap_or(&abi.float_result).to_string(),
            ),
            (
                "stack pointer",
                format!("{:?}", Some(abi.stack_pointer)),
                format!("{:?}", Registers::of(image.arch).number(stack_pointer)),
            ),
            ("volatile registers", "[]".into(), format!("{kept:?}")),
        ];
        let differing = pairs.into_iter().filter(|(_, ours, theirs)| ours != theirs);
        differing.map(|(what, ours, theirs)| (name, what, format!("{ours} here, {theirs} there"))).collect()
    }

    #[test]
    fn the_analysis_and_the_decompiler_have_the_same_calling_conventions() {
        let mut found = std::collections::BTreeMap::new();
        for arch in Arch::all() {
            let plain = Image::new(Format::Elf, arch, Platform::Unix);
            let mut images = vec![
                Image { soft_float: true, ..plain.clone() },
                Image { language: Language::Go { uses_registers: true }, ..plain.clone() },
            ];
            let runs_windows = matches!(arch, Arch::X86 | Arch::X86_64 | Arch::AArch64);
            images.extend(runs_windows.then(|| Image { platform: Platform::Windows, ..plain.clone() }));
            images.push(plain);
            found.extend(images.iter().flat_map(differences).map(|(file, what, how)| ((file, what), how)));
        }
        assert!(found.keys().eq(DIFFERENCES), "{found:#?}");
    }
}
