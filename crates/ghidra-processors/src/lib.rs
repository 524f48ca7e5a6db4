//! Ghidra's descriptions of processors and compilers, compiled at build time and embedded.

macro_rules! embed {
    ($($name:ident = $file:literal;)*) => {
        $(pub static $name: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/", $file));)*
    };
}

embed! {
    X86_64_SLA = "x86-64.sla";
    X86_64_PSPEC = "x86-64.pspec";
    X86_64_GCC = "x86-64-gcc.cspec";
    X86_64_WINDOWS = "x86-64-win.cspec";
}
