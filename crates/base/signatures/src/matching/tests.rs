use super::{Callee, Function, Match, Origin, recognise};
use crate::{Features, Maker, Numbers, Sampled, Target, of_string, of_system_call};

const COUNT: u32 = 40;

/// Each `build` gives a function another shape, as another compiler does.
fn features(function: u32, build: u32) -> Features {
    let mut numbers = Numbers::default();
    (0..4).for_each(|it| numbers.add((1000 * function + it).into()));
    let marks = Vec::from_iter(of_string(format!("{function:04} of the library").as_bytes()));
    let mut features = Features {
        instructions: 30 + function as u16,
        branches: 4,
        numbers: numbers.to_vec(),
        marks,
        ..Features::default()
    };
    features.set_shape((function + 1000 * build).into());
    features
}

/// Each function calls the next.
fn library() -> Vec<u8> {
    let callees = |it: u32| Vec::from_iter((it + 1 < COUNT).then(|| format!("f{}", it + 1)));
    let function = |it| Sampled { name: format!("f{it}"), features: features(it, 0), callees: callees(it) };
    let mut maker = Maker::default();
    maker.add(
        Target { processor: "x86-64".into(), system: "unix".into() },
        (0..COUNT).map(function).collect(),
    );
    maker.finish("chain")
}

fn linked(build: u32) -> Vec<Function<'static>> {
    let callees = |it: u32| Vec::from_iter((it + 1 < COUNT).then_some(Callee::Own(it + 1)));
    (0..COUNT)
        .map(|it| Function { features: features(it, build), callees: callees(it), ..Function::default() })
        .collect()
}

fn matches(functions: &[Function]) -> Vec<Option<Match>> {
    recognise(&crate::read(&library()).unwrap(), functions).unwrap()
}

fn named(function: usize, is_doubtful: bool) -> Option<Match> {
    Some(Match { set: 0, name: Some(format!("f{function}")), is_doubtful })
}

#[test]
fn the_same_build_and_another_get_every_name() {
    for build in [0, 1] {
        assert_eq!(matches(&linked(build)), Vec::from_iter((0..COUNT as usize).map(|it| named(it, false))));
    }
}

#[test]
fn a_function_that_does_more_than_the_librarys_is_doubtful() {
    let mut functions = linked(0);
    functions[10].features.marks.insert(0, of_system_call(59));
    functions[20].callees.push(Callee::Imported("connect"));
    let found = matches(&functions);
    assert_eq!([&found[10], &found[15], &found[20]], [&named(10, true), &named(15, false), &named(20, true)]);
}

#[test]
fn what_only_main_leads_to_is_not_marked_for_lying_between_matches() {
    let mut functions = linked(0);
    functions[10].features = features(500, 0);
    functions[9].callees.clear();
    functions[10].callees.clear();
    functions.push(Function { callees: vec![Callee::Own(10)], origin: Origin::Own, ..Function::default() });
    let found = matches(&functions);
    assert_eq!([&found[10], &found[COUNT as usize]], [&None, &None]);
    // Without that call, nothing tells it from a function that another version of the library has.
    functions.pop();
    assert_eq!(matches(&functions)[10].as_ref().map(|it| it.is_doubtful), Some(true));
}
