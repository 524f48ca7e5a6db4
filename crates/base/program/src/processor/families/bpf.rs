//! eBPF, which Linux runs in its kernel.

use super::arm::AARCH64_ABI;
use super::{Mark, PLAIN, Processor};
use crate::processor::abi::{Abi, range};

const ABI: Abi = Abi {
    stack_pointer: 10,
    link: Some("LR"),
    integer_arguments: &[1, 2, 3, 4, 5],
    float_arguments: &[],
    result: 0,
    second_result: 1,
    shows_float_sizes: false,
    result_pointer: None,
    volatile: range(0, 5),
    ..AARCH64_ABI
};

pub const BPF: Processor = Processor {
    names: &["bpf", "ebpf", "bpfel"],
    pointer_size: 8,
    alignment: 8,
    elf_machine: 247,
    triple: "bpfel-unknown-none",
    sleigh: ["bpf", "", ""],
    registers: ["R0..11", ""],
    abi: &ABI,
    largest_alignment: 8,
    long_double_size: 8,
    traps: &[Mark::word(0)],
    ..PLAIN
};
