//! From a few bytes of code to their C, for tests. `UPDATE_EXPECT=1 scripts/test quick` rewrites what they expect.

use std::sync::{Mutex, PoisonError};

use expect_test::Expect;
use program::syntax::Function;
use program::{Address, Arch, Corrections, Declarations, Memory, OpenOptions, Referent, Variable};

use crate::passes::{self, Pass};
use crate::work::Work;

const BASE: Address = Address(0x1000);

/// The core has global state.
static CORE: Mutex<()> = Mutex::new(());

/// Gives `look` the function that the hex starts with, before any pass.
fn from_core<T>(arch: Arch, hex: &str, look: impl FnOnce(Work) -> T) -> T {
    let _alone = CORE.lock().unwrap_or_else(PoisonError::into_inner);
    let mut bytes = hex::decode(String::from_iter(hex.split_whitespace())).expect("the code is hex");
    let options =
        OpenOptions { arch: Some(arch), base: Some(BASE), entry: Some(BASE), ..OpenOptions::default() };
    let loaded = loader::load(&mut bytes, &options).unwrap();
    let declarations = Declarations::default();
    let memory = Memory { image: &loaded.image, bytes: &bytes };
    let (hints, corrections) = (&loaded.hints, &Corrections::default());
    let subject = analysis::Subject {
        memory,
        hints,
        declarations: &declarations,
        corrections,
        signatures: &[],
        warnings: Vec::new(),
    };
    let facts = analysis::analyse(subject).unwrap().facts;
    let memory = Memory { image: &facts.image, bytes: &bytes };
    let plan = analysis::Inspector::new(memory, &loaded.hints, &facts, &declarations).unwrap().plan(BASE);
    let output = ghidra::Decompiler::new(memory, &[]).unwrap().decompile(&plan, false).unwrap();
    look(Work::new(output, &plan, &facts.image))
}

pub fn decompiled(arch: Arch, hex: &str) -> (Function, Vec<Variable>) {
    from_core(arch, hex, |mut work| {
        passes::ALL.iter().for_each(|pass| pass(&mut work));
        (work.function, work.variables)
    })
}

pub fn warnings(arch: Arch, hex: &str) -> Vec<String> {
    from_core(arch, hex, |mut work| {
        passes::ALL.iter().for_each(|pass| pass(&mut work));
        work.warnings.iter().map(ToString::to_string).collect()
    })
}

pub fn text(function: &Function, variables: &[Variable], style: render::Style) -> String {
    let name = |referent| match referent {
        Referent::Global(BASE) => "f".into(),
        Referent::Global(address) | Referent::Member(address) => format!("at_{:x}", address.0).into(),
        Referent::Variable(index) => variables[index as usize].name.as_str().into(),
    };
    render::print(function, variables, style).lines.iter().map(|line| line.fill(name) + "\n").collect()
}

#[track_caller]
pub fn check(arch: Arch, hex: &str, expected: Expect) {
    let (function, variables) = decompiled(arch, hex);
    expected.assert_eq(&text(&function, &variables, render::Style::Reading));
}

/// For x86-64. What is expected is the C before this one pass, and after it.
#[track_caller]
pub fn check_pass(pass: Pass, hex: &str, expected: Expect) {
    let both = from_core(Arch::X86_64, hex, |mut work| {
        passes::ALL
            .iter()
            .take_while(|it| !std::ptr::fn_addr_eq(**it, pass))
            .for_each(|earlier| earlier(&mut work));
        let before = text(&work.function, &work.variables, render::Style::Reading);
        pass(&mut work);
        format!("{before}=>\n{}", text(&work.function, &work.variables, render::Style::Reading))
    });
    expected.assert_eq(&both);
}
