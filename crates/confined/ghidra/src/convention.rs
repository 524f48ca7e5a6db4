//! Writes a calling convention for the core from our own description of it.

use program::processor::{Abi, FLOAT, Processor, Registers, bit};
use program::{Arch, Endian, Image};

/// A prototype's inputs and outputs from our own description, less the closing tag.
pub fn storage(image: &Image) -> String {
    let (abi, names) = (Abi::of(image), Registers::of(image.arch));
    let (word, stack) = (abi.register_size, abi.first_stack_argument);
    let entry = |sizes: &str, register: &u8| {
        format!(r#"<pentry {sizes}><register name="{}"/></pentry>"#, names.name(*register))
    };
    let float = |register| entry(r#"minsize="4" maxsize="8" metatype="float""#, register);
    let integer = |register| entry(&format!(r#"minsize="1" maxsize="{word}" extension="inttype""#), register);
    let inputs = String::from_iter(
        abi.float_arguments.iter().map(float).chain(abi.integer_arguments.iter().map(integer)),
    );
    let outputs = String::from_iter(
        abi.float_arguments
            .first()
            .map(|_| float(&abi.float_result))
            .into_iter()
            .chain([integer(&abi.result)]),
    );
    let mut halves = [abi.result, abi.second_result].map(|it| names.name(it));
    if image.arch.register_order() == Endian::Big {
        halves.reverse();
    }
    let [low, high] = halves;
    let in_floats = if abi.float_arguments.is_empty() { "" } else { IN_FLOAT_REGISTERS };
    let in_pairs = if abi.integer_arguments.is_empty() {
        String::new()
    } else {
        format!(
            r#"<rule><datatype name="any" maxsize="{}"/><join storage="general"/></rule>
            <rule><datatype name="any"/><convert_to_ptr/></rule>"#,
            2 * word
        )
    };
    format!(
        r#"<input>{inputs}<pentry minsize="1" maxsize="500" align="{word}"><addr offset="{stack}" space="stack"/></pentry>
        {in_floats}{in_pairs}</input>
        <output>{outputs}<pentry minsize="{more}" maxsize="{pair}"><addr space="join" piece1="{high}" piece2="{low}"/></pentry>"#,
        more = word + 1,
        pair = 2 * word,
    )
}

const IN_FLOAT_REGISTERS: &str =
    r#"<rule><datatype name="float" maxsize="8"/><consume storage="float"/></rule>"#;

/// SuperH's functions start and end with moves of single width. Linux's have double precision, where firmware may have either.
fn modes_at_entry(image: &Image) -> String {
    if !matches!(image.arch, Arch::Sh4 | Arch::Sh4eb) {
        return String::new();
    }
    let precision = if image.imports.is_empty() { "" } else { r#"<set name="FPSCR_PR" val="1"/>"# };
    format!(
        r#"<context_data><tracked_set space="ram"><set name="FPSCR_SZ" val="0"/>{precision}</tracked_set></context_data>"#
    )
}

pub fn whole(image: &Image) -> String {
    let (abi, names, processor) = (Abi::of(image), Registers::of(image.arch), Processor::of(image.arch));
    let register = |name: &str| format!(r#"<register name="{name}"/>"#);
    let listed = |is_volatile: bool| {
        let numbers = (0..2 * FLOAT)
            .filter(|it| abi.lowers(bit(*it)) == 0 && (abi.volatile & bit(*it) != 0) == is_volatile);
        String::from_iter(numbers.map(|it| names.name(it)).filter(|it| !it.is_empty()).map(register))
    };
    let (kept, lost) = match image.arch {
        // An effect counts only if it covers all of a register that is used. DOS and the BIOS return some pointers in `ES`.
        Arch::X86_16 => {
            let all = |names: &str| String::from_iter(names.split(' ').map(register));
            (all("SP EBP ESI EDI"), all("EAX ECX EDX EBX ES"))
        }
        Arch::Sh4 | Arch::Sh4eb => {
            (listed(false) + &register("FPSCR_PR") + &register("FPSCR_SZ"), listed(true))
        }
        _ => (listed(false), listed(true)),
    };
    let on_stack = || {
        format!(
            r#"<varnode space="stack" offset="{}" size="{}"/>"#,
            image.arch.stack_bias(),
            abi.return_address_size
        )
    };
    let aligned =
        |size: u8| format!(r#"<entry size="{size}" alignment="{}"/>"#, size.min(processor.largest_alignment));
    format!(
        r#"<compiler_spec><data_organization><integer_size value="4"/><long_size value="{long}"/><pointer_size value="{word}"/>
        <wchar_size value="4"/><size_alignment_map>{alignments}</size_alignment_map></data_organization>
        {modes}<global><range space="ram"/></global><stackpointer register="{stack}" space="ram"/>
        <returnaddress>{link}</returnaddress>
        <default_proto><prototype name="__stdcall" extrapop="{pushed}" stackshift="{pushed}">{storage}</output>
        <unaffected>{kept}</unaffected><killedbycall>{lost}</killedbycall></prototype></default_proto></compiler_spec>"#,
        modes = modes_at_entry(image),
        word = abi.word,
        long = abi.word.max(4),
        pushed = abi.return_address_size,
        alignments = String::from_iter([1, 2, 4, 8, 16].map(aligned)),
        stack = names.name(abi.stack_pointer),
        link = abi.link.map_or_else(on_stack, register),
        storage = storage(image),
    )
}
