//! Whether each exception handler is in the C, or is named in a warning.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use program::{Address, OpenOptions};

use crate::{heading, is_chosen, row, tools};

/// A label, the compiler, and its flags.
const BUILDS: [(&str, &str, &str); 6] = [
    ("g++ -O2", "g++", "-O2"),
    ("g++ -O0", "g++", "-O0"),
    ("clang -O2", "clang++-19", "-O2"),
    ("clang -O0", "clang++-19", "-O0"),
    ("mingw-w64 -O2", "x86_64-w64-mingw32-g++", "-O2"),
    ("mingw-w64 -O2, x86", "i686-w64-mingw32-g++", "-O2"),
];

/// Under the folder of the wheels' modules.
const MODULES: [&str; 4] = [
    "greenlet/_greenlet",
    "numpy/fft/_pocketfft_umath",
    "zmq/backend/cython/_zmq",
    "pywin32_system32/pythoncom",
];

/// Builds the program, and returns where the compiler's own assembly has each handler start.
fn landing_pads(compiler: &str, flags: &str, program: &Path) -> BTreeSet<Address> {
    let (assembly, source) = (program.with_extension("s"), fixtures::source("catching.cc"));
    fixtures::run(
        Command::new(compiler).args(["-std=c++17", "-S", flags]).arg(source).arg("-o").arg(&assembly),
    );
    let text = std::fs::read_to_string(&assembly).expect("it has been written");
    // A call site has the distances to its start, from there to its end, and to its handler.
    let distances =
        text.lines().filter_map(|line| line.trim().strip_prefix(".uleb128")?.trim().split_once('-'));
    let labels = distances.map(|it| it.0);
    let is_handler = |label: &&str| {
        let is_gnus =
            label.trim_start_matches('.').strip_prefix('L').is_some_and(|it| it.parse::<u32>().is_ok());
        is_gnus || text.contains(&format!("jumps to {label}\n"))
    };
    let labels = BTreeSet::from_iter(labels.filter(is_handler));
    let named = |line: &str| match line.split_once(':').filter(|it| labels.contains(it.0)) {
        Some((label, _)) => format!("{line}\nlanding_pad{}:\n", label.replace('.', "_")),
        None => format!("{line}\n"),
    };
    std::fs::write(&assembly, String::from_iter(text.lines().map(named))).expect("it can be written");
    fixtures::run(Command::new(compiler).arg(&assembly).arg("-o").arg(program));
    let symbols = fixtures::run(Command::new("llvm-nm-19").arg(program));
    fixtures::run(Command::new("llvm-strip-19").arg(program));
    let pads = symbols.lines().filter(|it| it.contains(" landing_pad"));
    pads.filter_map(|line| u64::from_str_radix(line.split(' ').next()?, 16).ok()).map(Address).collect()
}

/// MSVC makes a function of each handler and filter, which takes its owner's frame from `rdx` as no other does.
fn funclets(module: &Path) -> BTreeSet<Address> {
    const REACH: usize = 12;
    let listing = fixtures::run(
        Command::new("llvm-objdump-19").args(["-d", "--no-show-raw-insn", "-M", "intel"]).arg(module),
    );
    let instruction = |line: &str| {
        let (address, text) = line.split_once(':')?;
        Some((
            u64::from_str_radix(address.trim(), 16).ok()?,
            Vec::from_iter(text.split_whitespace()).join(" "),
        ))
    };
    let code = BTreeMap::from_iter(listing.lines().filter_map(instruction));
    let headers = fixtures::run(Command::new("objdump").arg("-p").arg(module));
    let table = headers
        .lines()
        .skip_while(|it| !it.starts_with("The Function Table"))
        .take_while(|it| !it.is_empty());
    let start = |line: &str| u64::from_str_radix(line.split_whitespace().nth(1)?, 16).ok();
    let is_funclet = |start: &u64| {
        let is_prologue = |text: &&String| {
            text.starts_with("push ")
                || text.starts_with("sub rsp")
                || *text == "mov qword ptr [rsp + 0x10], rdx"
        };
        let texts = Vec::from_iter(code.range(start..).take(REACH).map(|it| it.1));
        let after = texts.iter().position(|it| !is_prologue(it)).unwrap_or(0);
        let later =
            code.range(start..).map(|it| it.1).skip(after + 1).take_while(|it| *it != "ret" && *it != "int3");
        // It uses `rbp` for nothing but its owner's variables.
        let is_only_frame =
            later.take(400).all(|it| !it.replace("[rbp + ", "").contains("rbp") || it == "pop rbp");
        after > 0
            && texts[after] == "mov rbp, rdx"
            && texts[..after].iter().any(|it| *it == "push rbp")
            && is_only_frame
    };
    table.filter_map(start).filter(is_funclet).map(Address).collect()
}

fn judge(label: &str, file: &Path, handlers: &BTreeSet<Address>) {
    let (engine, _store) = tools::engine();
    let view = engine.open(file, &OpenOptions::default()).and_then(|it| it.view()).expect("it opens");
    let (mut shown, mut warned) = (BTreeSet::new(), BTreeSet::new());
    let (mut tries, mut misfits, mut failures) = (0, 0, 0);
    for function in
        view.facts().functions.iter().filter(|it| it.thunk_to.is_none() && !handlers.contains(&it.entry))
    {
        let Ok(source) = view.decompile(function, None) else {
            failures += 1;
            continue;
        };
        let is_handler = |line: u32| {
            ["catch (", "__except ("]
                .iter()
                .any(|it| source.lines[line as usize].trim_start().starts_with(it))
        };
        shown.extend(source.anchors.iter().filter(|it| is_handler(it.1)).map(|it| it.0));
        shown.extend(
            source.mentions.iter().filter(|it| it.1.iter().any(|line| is_handler(*line))).map(|it| *it.0),
        );
        let words = source.warnings.iter().flat_map(|it| it.message.split([' ', ',']));
        warned
            .extend(words.filter_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok()).map(Address));
        tries += source.lines.iter().filter(|it| it.ends_with("try {")).count();
        misfits += source.warnings.iter().filter(|it| it.message.contains("own `try`")).count();
    }
    let missing = Vec::from_iter(handlers.iter().filter(|it| !shown.contains(it) && !warned.contains(it)));
    let in_c = handlers.intersection(&shown).count();
    let counts = [
        handlers.len(),
        in_c,
        handlers.len() - in_c - missing.len(),
        missing.len(),
        tries,
        misfits,
        failures,
    ];
    row([label.to_owned()].into_iter().chain(counts.map(|it| it.to_string())));
    if !missing.is_empty() {
        eprintln!("{label} lacks {}", Vec::from_iter(missing.iter().map(ToString::to_string)).join(" "));
    }
}

pub fn measure() {
    let columns = [
        "Program",
        "Handlers",
        "In the C",
        "In a warning",
        "Missing",
        "`try`",
        "Misplaced",
        "Failed functions",
    ];
    heading("Exception handlers", &columns);
    let folder = fixtures::target_folder().join("handlers");
    std::fs::create_dir_all(&folder).expect("the target folder is writable");
    for (number, (label, compiler, flags)) in BUILDS.into_iter().enumerate().filter(|it| is_chosen(it.1.0)) {
        let program = folder.join(format!("catching{number}.exe"));
        judge(label, &program, &landing_pads(compiler, flags, &program));
    }
    for module in MODULES.into_iter().filter(|it| is_chosen(it)) {
        let start = fixtures::target_folder().join("wheels/corpus").join(module);
        let files =
            std::fs::read_dir(start.parent().expect("it is in a folder")).expect("the wheels are installed");
        let is_it = |path: &std::path::PathBuf| {
            path.to_string_lossy().starts_with(&*start.to_string_lossy())
                && path.extension().is_some_and(|it| it == "pyd" || it == "dll")
        };
        let file = files.flatten().map(|it| it.path()).find(is_it).expect("the wheel has it");
        judge(
            &format!("MSVC, {}", module.rsplit('/').next().unwrap_or(module).trim_start_matches('_')),
            &file,
            &funclets(&file),
        );
    }
}
