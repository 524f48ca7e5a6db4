//! A revision redoes only what has changed. Here it is compared with analysing the changed program from nothing.

use std::fmt::Debug;

use analysis::{Analysis, Subject};
use fastrand::Rng;
use fixtures::Target;
use program::{
    Address, Arch, Corrections, FunctionKind, Memory, OpenOptions, Reference, ReferenceKind, Revision, Span,
};

struct Loaded {
    bytes: Vec<u8>,
    loaded: loader::Loaded,
}

impl Loaded {
    fn new(mut bytes: Vec<u8>, options: &OpenOptions) -> Self {
        Self { loaded: loader::load(&mut bytes, options).unwrap(), bytes }
    }

    fn memory(&self) -> Memory<'_> {
        Memory { image: &self.loaded.image, bytes: &self.bytes }
    }

    fn with<T>(&self, corrections: &Corrections, work: impl FnOnce(Subject) -> program::Result<T>) -> T {
        let (memory, hints, declarations) = (self.memory(), &self.loaded.hints, &Default::default());
        work(Subject { memory, hints, declarations, corrections, signatures: &[], warnings: Vec::new() })
            .unwrap()
    }
}

/// A file and its analysis.
struct Original {
    file: Vec<u8>,
    options: OpenOptions,
    loaded: Loaded,
    analysis: Analysis,
}

#[derive(Debug, Default)]
struct Edits {
    corrections: Corrections,
    bytes: Vec<(Address, u8)>,
}

impl Original {
    fn new(file: Vec<u8>, options: OpenOptions) -> Self {
        let loaded = Loaded::new(file.clone(), &options);
        Self { analysis: loaded.with(&Corrections::default(), analysis::analyse), file, options, loaded }
    }

    fn of(subject: fixtures::Subject, target: Target, flags: &str) -> Self {
        Self::new(
            std::fs::read(fixtures::build(subject, target, flags).stripped).unwrap(),
            OpenOptions::default(),
        )
    }

    fn patched(&self, edits: &Edits) -> Loaded {
        let mut file = self.file.clone();
        for (address, byte) in &edits.bytes {
            file[self.analysis.facts.image.file_offset(*address).unwrap().0 as usize] = *byte;
        }
        Loaded::new(file, &self.options)
    }

    /// By way of the forms that the cache has.
    fn revised(&self, edits: &Edits) -> Analysis {
        let (Analysis { facts, references, workings }, patched) = (&self.analysis, self.patched(edits));
        let workings = postcard::from_bytes(&postcard::to_stdvec(workings).unwrap()).unwrap();
        let changed = analysis::changed_bytes(
            (self.loaded.memory(), &self.loaded.loaded.hints),
            (patched.memory(), &patched.loaded.hints),
        );
        assert!(changed.is_some(), "these patches do not call for a whole analysis");
        let revised = patched
            .with(&edits.corrections, |it| analysis::revise(it, (facts, references, workings), changed));
        let revision = Revision::between((facts, references), (&revised.facts, &revised.references), 0);
        assert!(revision.facts(facts.clone()).as_ref() == Some(&revised.facts));
        assert!(revision.references(references.clone()).as_ref() == Some(&revised.references));
        revised
    }

    /// How the revision differs from a whole analysis, if it does.
    fn disagreement(&self, edits: &Edits) -> Option<String> {
        let (revised, whole) =
            (self.revised(edits), self.patched(edits).with(&edits.corrections, analysis::analyse));
        let (a, b) = (&revised.facts, &whole.facts);
        let found = first_difference(&a.functions, &b.functions)
            .or_else(|| first_difference(&a.names, &b.names))
            .or_else(|| first_difference(&a.strings, &b.strings))
            .or_else(|| first_difference(&a.extents, &b.extents))
            .or_else(|| first_difference(&revised.references.by_function, &whole.references.by_function))
            .or_else(|| {
                (a != b || revised.references != whole.references).then(|| "the rest differs".into())
            });
        found.map(|found| format!("{edits:x?}\n{found}"))
    }
}

fn first_difference<T: PartialEq + Debug>(revised: &[T], whole: &[T]) -> Option<String> {
    let index = (0..revised.len().max(whole.len())).find(|it| revised.get(*it) != whole.get(*it))?;
    Some(format!("revised: {:x?}\nwhole:   {:x?}", revised.get(index), whole.get(index)))
}

/// One correction or patch, of any kind. Callees are picked more often than other functions.
fn edit(random: &mut Rng, original: &Original, edits: &mut Edits) {
    let Analysis { facts, references, .. } = &original.analysis;
    let all = references.in_order(&facts.functions, &facts.corrections);
    let call =
        *random.choice(Vec::from_iter(all.iter().filter(|it| it.kind == ReferenceKind::Call))).unwrap();
    let own = Vec::from_iter(facts.functions.iter().filter(|it| it.kind == FunctionKind::Code));
    let called = facts.function(call.to).filter(|_| random.bool());
    let function = called.unwrap_or_else(|| own[random.usize(..own.len())]);
    let chunk = *function.chunks.iter().find(|it| it.contains(function.entry)).unwrap();
    let inside = chunk.start + random.u64(..chunk.size());
    let corrections = &mut edits.corrections;
    match random.u8(..12) {
        0 | 1 => drop(corrections.returns.insert(function.entry, !function.returns)),
        2 => {
            let ending = Vec::from_iter(facts.functions.iter().filter(|it| !it.returns));
            corrections.returns.extend(random.choice(ending).map(|it| (it.entry, true)));
        }
        3 => drop(corrections.functions.insert(function.entry, false)),
        4 => drop(corrections.functions.insert(call.from, true)),
        5 => drop(corrections.ends.insert(function.entry, inside + 1)),
        6 => {
            corrections.data =
                Span::merge([&corrections.data[..], &[Span { start: inside, ..chunk }]].concat())
        }
        7 => corrections.references.push(Reference { from: inside, ..call }),
        8 => {
            let switches = Vec::from_iter(facts.functions.iter().flat_map(|it| &it.switches));
            corrections.jumps.extend(random.choice(switches).map(|it| (it.jump, vec![it.cases[0].1])));
        }
        9 => {
            let string = &facts.strings[random.usize(..facts.strings.len())];
            edits.bytes.push((string.address + random.u64(..u64::from(string.size)), random.u8(..)));
        }
        10 => edits.bytes.push((function.entry, 0xc3)),
        _ => edits.bytes.push((inside, random.u8(..))),
    }
}

fn disagreements(original: &Original, cases: u64) -> Vec<String> {
    let case = |seed| {
        let (mut random, mut edits) = (Rng::with_seed(seed), Edits::default());
        // The first has no edit at all.
        (0..seed.min(1 + seed % 3)).for_each(|_| edit(&mut random, original, &mut edits));
        original.disagreement(&edits)
    };
    (0..cases).filter_map(case).collect()
}

#[test]
fn a_revision_equals_a_whole_analysis_where_the_file_has_unwind_tables() {
    let builds = [
        (fixtures::Subject::Lua, Target::Gcc, "-O2", 40),
        (fixtures::Subject::Zlib, Target::Mingw, "-O2", 40),
        (fixtures::Subject::Own("family.cc"), Target::Gcc, "-O2", 60),
        (fixtures::Subject::Zlib, Target::Cross("aarch64-linux-gnu"), "-O2", 12),
    ];
    for (subject, target, flags, cases) in builds {
        let all = disagreements(&Original::of(subject, target, flags), cases);
        assert!(
            all.is_empty(),
            "{subject:?} for {target:?}: {} of {cases} differ, first\n{}",
            all.len(),
            all[0]
        );
    }
}

const BASE: Address = Address(0x1000);

/// x86-64 code with no headers.
fn raw(code: &[&[u8]]) -> Original {
    let (arch, base) = (Some(Arch::X86_64), Some(BASE));
    Original::new(code.concat(), OpenOptions { arch, base, entry: base, ..OpenOptions::default() })
}

fn outline(analysis: &Analysis) -> Vec<(u64, u64, bool)> {
    analysis.facts.functions.iter().map(|it| (it.entry - BASE, it.size(), it.returns)).collect()
}

#[test]
fn two_functions_do_not_return_through_each_other() {
    // test edi, edi; jz done; call second; ret; done: ret. And second: call first; ret.
    let original = raw(&[b"\x85\xff\x74\x06\xe8\x02\0\0\0\xc3\xc3", b"\xe8\xf0\xff\xff\xff\xc3"]);
    assert!(original.analysis.facts.functions.iter().all(|it| it.returns));
    let halts = Edits { bytes: vec![(BASE + 10, 0xf4)], ..Edits::default() };
    assert_eq!(original.revised(&halts).facts.function(BASE + 11).map(|it| it.returns), Some(false));
    assert_eq!(original.disagreement(&halts), None);
}

#[test]
fn two_functions_do_not_keep_an_argument_alive_for_each_other() {
    // mov eax, edi; jz done; call second; done: ret. And second: jmp first.
    let original = raw(&[b"\x89\xf8\x74\x05\xe8\x01\0\0\0\xc3", b"\xeb\xf4"]);
    let counts =
        |it: &Analysis| Vec::from_iter(it.facts.functions.iter().map(|it| it.signature.parameters.len()));
    assert_eq!(counts(&original.analysis), [1, 1]);
    let reads_ebx = Edits { bytes: vec![(BASE + 1, 0xd8)], ..Edits::default() };
    assert_eq!(counts(&original.revised(&reads_ebx)), [0, 0]);
}

#[test]
fn what_followed_a_call_rejoins_its_function_once_the_callee_returns() {
    // call halt; mov eax, 1; ret. And halt: hlt.
    let original = raw(&[b"\xe8\x06\0\0\0", b"\xb8\x01\0\0\0\xc3", b"\xf4"]);
    assert_eq!(outline(&original.analysis), [(0, 5, false), (5, 6, true), (11, 1, false)]);
    let mut edits = Edits::default();
    edits.corrections.returns.insert(BASE + 11, true);
    assert_eq!(outline(&original.revised(&edits)), [(0, 11, true), (11, 1, true)]);
}

#[test]
fn a_function_in_a_gap_keeps_its_entry_when_its_start_is_patched_away() {
    // ret. And, with no caller: xchg edi, eax; mov eax, 1; ret.
    let original = raw(&[b"\xc3", b"\x97\xb8\x01\0\0\0\xc3"]);
    let edits = Edits { bytes: vec![(BASE + 1, 0x90)], ..Edits::default() };
    assert_eq!(outline(&original.revised(&edits)), [(0, 1, true), (1, 7, true)]);
}
