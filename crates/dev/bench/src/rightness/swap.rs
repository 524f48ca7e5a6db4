//! Puts each function's own C in its place in a running program, and finds those that change the output.
//!
//! All are swapped at once, through `programs/swap.c`. If the output changes, bisecting finds the first function that
//! changes it. That one is put back, and so on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fixtures::workloads::{self, Outcome};
use fixtures::{Subject, Target};
use program::{OpenOptions, ReferenceKind};

use super::{builds, export, folder, in_parallel};
use crate::{heading, is_chosen, row, share, subjects, tools};

/// As in the export's Makefile, the compiler's own helpers must not become the program's copies of them.
const OWN: &str = "own";
/// The last two are for measuring only. Their failures are counted and not named.
const SUBJECTS: [Subject; 5] =
    [Subject::Minigzip, Subject::Lua, Subject::Sqlite, Subject::Bzip2, Subject::TreeSitter];
const OPTIONS: &str = "-std=gnu17 -O0 -w -ftrack-macro-expansion=0 -fPIC -shared -fno-builtin -fno-stack-protector -fmerge-constants -Wl,-z,now,-z,norelro";
const JUMP_BYTES: u64 = 16;
const SECONDS: u32 = 4;
/// A build with more wrong functions than this is given up.
const MAX_WRONG: usize = 30;

struct Recovered {
    name: String,
    /// With its Thumb bit.
    address: u64,
    text: String,
    /// Its callers may count on registers that its C does not keep, so they must be swapped first.
    keeps_registers: bool,
    /// Whether the original's entry gets a jump to it.
    takes_over: bool,
}

impl Recovered {
    fn has_warning(&self) -> bool {
        self.text.contains("// warning: ") || self.text.contains("// error: ")
    }
}

struct Trial {
    subject: Subject,
    target: Target,
    program: PathBuf,
    folder: PathBuf,
    /// In the order in which they are swapped.
    functions: Vec<Recovered>,
    data: BTreeMap<String, u64>,
}

pub fn measure() {
    let columns = [
        "Program",
        "Build",
        "Functions",
        "With a warning",
        "Run",
        "Right",
        "Wrong, with a warning",
        "Wrong, silent",
    ];
    heading("Functions replaced by their own C", &columns);
    let all = subjects(&SUBJECTS)
        .into_iter()
        .flat_map(|subject| builds().into_iter().map(move |build| (subject, build)));
    let chosen =
        Vec::from_iter(all.filter(|(subject, build)| is_chosen(&format!("{} {}", subject.name(), build.0))));
    let counts = in_parallel(chosen, |(subject, (label, target, level))| {
        let fixture = fixtures::build(subject, target, level);
        let trial = Trial::new(
            subject,
            target,
            fixture.stripped.clone(),
            folder(&format!("{} {label}", subject.name())),
        );
        let (ran, wrong) = trial.run();
        let symbols = fixture.functions();
        let name = |index: &usize| {
            let own = &trial.functions[*index];
            symbols
                .iter()
                .find(|it| it.address | 1 == own.address | 1)
                .map_or(String::new(), |it| format!(" {}={}", it.name, own.name))
        };
        let (warned, silent): (Vec<usize>, Vec<_>) =
            wrong.iter().partition(|it| trial.functions[**it].has_warning());
        let is_named = !SUBJECTS[3..].contains(&subject);
        let list = |all: &[usize]| {
            all.len().to_string() + &String::from_iter(all.iter().filter(|_| is_named).map(name))
        };
        let (total, doubted) =
            (trial.functions.len(), trial.functions.iter().filter(|it| it.has_warning()).count());
        let right = if wrong.len() > MAX_WRONG { 0 } else { ran - wrong.len() };
        let cells = [
            total.to_string(),
            share(doubted, total),
            ran.to_string(),
            share(right, ran),
            list(&warned),
            list(&silent),
        ];
        row([subject.name().into(), label].into_iter().chain(cells));
        [total, doubted, ran, right, warned.len(), silent.len()]
    });
    let [total, doubted, ran, right, warned, silent] =
        std::array::from_fn(|index| counts.iter().map(|it| it[index]).sum::<usize>());
    let cells = [
        total.to_string(),
        share(doubted, total),
        ran.to_string(),
        share(right, ran),
        warned.to_string(),
        silent.to_string(),
    ];
    row(["All".into(), String::new()].into_iter().chain(cells));
}

/// Reads a line such as `PLACE(data_4060, variables_at_4010, 0x60);`. A run starts at a multiple of 64.
fn place(line: &str) -> Option<(String, u64)> {
    let [name, run, offset] =
        line.strip_prefix("PLACE(")?.strip_suffix(");")?.split(", ").collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let start = u64::from_str_radix(run.rsplit('_').next()?, 16).ok()? / 64 * 64;
    Some((name.into(), start.wrapping_add(program::text::parse_signed(offset)?)))
}

impl Trial {
    fn new(subject: Subject, target: Target, program: PathBuf, folder: PathBuf) -> Self {
        export(&program, &folder).expect("reswarm exports it");
        let (engine, _store) = tools::engine();
        let opened = engine.open(&program, &OpenOptions::default()).expect("it opens");
        let references = opened.references().expect("it has references").iter();
        let taken =
            BTreeSet::from_iter(references.filter(|it| it.kind > ReferenceKind::Jump).map(|it| it.to));
        let all = &opened.facts().functions;
        let recovered = |path: &Path| {
            let (address, name) = path.file_stem()?.to_str()?.split_once('_')?;
            let own = opened.facts().function(program::Address(u64::from_str_radix(address, 16).ok()?))?;
            let next = all.get(all.partition_point(|it| it.entry <= own.entry));
            let keeps_registers = own.signature.preserves != 0 && !taken.contains(&own.entry);
            Some(Recovered {
                name: if name.starts_with("__") { format!("{OWN}{name}") } else { name.into() },
                address: own.entry.0 | u64::from(own.thumb),
                text: fs::read_to_string(path).ok()?,
                keeps_registers,
                takes_over: !keeps_registers && next.is_none_or(|it| it.entry - own.entry >= JUMP_BYTES),
            })
        };
        let files = fs::read_dir(folder.join("functions")).expect("the export has functions").flatten();
        let mut functions = Vec::from_iter(files.filter_map(|it| recovered(&it.path())));
        // The source has none of these.
        functions.retain(|it| !["_start", "_init", "_fini"].contains(&it.name.as_str()));
        // A compiler knows which registers a callee keeps only if it has written that callee already.
        functions.sort_by_key(|it| (!it.takes_over, std::cmp::Reverse(it.address)));
        functions.sort_by_key(|it| it.keeps_registers);
        let data = fs::read_to_string(folder.join("data.c"))
            .expect("the export has data")
            .lines()
            .filter_map(place)
            .collect();
        Self { subject, target, program, folder, functions, data }
    }

    /// Returns the functions that do not compile, which are left out.
    fn compile(&self) -> BTreeSet<usize> {
        let mut broken = BTreeSet::new();
        let label = |name: &str| {
            format!("__asm__(\".pushsection .data\\n.globl {name}\\n{name}: .long 0\\n.popsection\");\n")
        };
        loop {
            let renamed = self
                .functions
                .iter()
                .filter_map(|it| it.name.strip_prefix(OWN).filter(|it| it.starts_with("__")));
            let mut text = String::from_iter(renamed.map(|name| format!("#define {name} {OWN}{name}\n")));
            text += "#include \"program.h\"\nextern uint8_t *swap_marks;\n";
            text.extend(self.data.keys().map(|name| label(name)));
            for (index, it) in self.functions.iter().enumerate() {
                let marked = it.text.replace("#include \"../program.h\"", "").replacen(
                    "\n{\n",
                    &format!("\n{{ swap_marks[{index}] = 1;\n"),
                    1,
                );
                text += &if broken.contains(&index) {
                    label(&it.name)
                } else {
                    format!("#line 1 \"{index}\"\n{marked}")
                };
            }
            fs::write(self.folder.join("all.c"), text).expect("the folder is writable");
            let mut compiler =
                if self.target == Target::Clang { Target::Gcc } else { self.target }.compiler(false);
            compiler.current_dir(&self.folder).args(OPTIONS.split_whitespace()).args([
                "-o",
                "swapped.so",
                "all.c",
            ]);
            let output =
                compiler.arg(fixtures::source("swap.c")).arg("-lm").output().expect("the compiler runs");
            if output.status.success() {
                return broken;
            }
            let (errors, before) = (String::from_utf8_lossy(&output.stderr), broken.len());
            broken.extend(
                errors
                    .lines()
                    .filter(|it| it.contains("error"))
                    .filter_map(|it| it.split(':').next()?.parse::<usize>().ok()),
            );
            assert!(broken.len() > before, "{} does not build:\n{errors}", self.folder.display());
        }
    }

    /// Runs the workload with the first so many functions swapped, except for some.
    fn outcomes(&self, count: usize, except: &BTreeSet<usize>) -> Vec<Outcome> {
        let mode = |index: usize| match self.functions[index].takes_over {
            _ if index >= count || except.contains(&index) => 'o',
            true => 'j',
            false => 'c',
        };
        let own = self.functions.iter().enumerate().map(|(index, it)| (&it.name, (it.address, mode(index))));
        let all =
            BTreeMap::from_iter(own.chain(self.data.iter().map(|(name, address)| (name, (*address, 'o')))));
        let plan = String::from_iter(
            all.iter().map(|(name, (address, mode))| format!("{name} {address:x} {mode}\n")),
        );
        fs::write(self.folder.join("plan"), plan).expect("the folder is writable");
        fs::write(self.folder.join("marks"), vec![0; all.len()]).expect("the folder is writable");
        let variables = ["LD_PRELOAD=./swapped.so", "SWAP_PLAN=plan", "SWAP_MARKS=marks"].map(String::from);
        workloads::outcomes(self.subject, &self.folder, &|| {
            self.target.runner(&self.program, &variables, SECONDS)
        })
    }

    /// Returns how many functions the workload runs, and which of those are wrong.
    fn run(&self) -> (usize, Vec<usize>) {
        let expected = workloads::outcomes(self.subject, &self.folder, &|| {
            self.target.runner(&self.program, &[], SECONDS)
        });
        assert!(
            expected.iter().all(|it| it.0 == Some(0) && !it.1.is_empty()),
            "{} fails its workload",
            self.program.display()
        );
        let (mut wrong, total) = (self.compile(), self.functions.len());
        assert!(
            self.outcomes(0, &wrong) == expected,
            "the library changes {} by itself",
            self.program.display()
        );
        let mut good = 0;
        while wrong.len() <= MAX_WRONG && self.outcomes(total, &wrong) != expected {
            let mut bad = total;
            while bad - good > 1 {
                let middle = good.midpoint(bad);
                *(if self.outcomes(middle, &wrong) == expected { &mut good } else { &mut bad }) = middle;
            }
            wrong.insert(good);
        }
        let marks = fs::read(self.folder.join("marks")).unwrap_or_default();
        (marks.iter().filter(|it| **it != 0).count() + wrong.len(), wrong.into_iter().collect())
    }
}
