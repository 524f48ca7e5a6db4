//! From operations to statements. A value goes into the statement that uses it only where that moves it past nothing.

use crate::flow::{self, Origin};
use crate::module::Module;
use crate::ops::{Action, Call, Code, Constant, Op, Place, Slot};

const MAX_DEPTH: u32 = 40;

pub enum Term {
    Variable(u32),
    Number(i32),
    Node(Box<Node>),
}

/// An operation with its inputs.
pub struct Node {
    pub op: usize,
    pub inputs: Vec<Term>,
    /// What a new array is given straight away.
    pub elements: Vec<Term>,
    depth: u32,
}

impl Node {
    fn reads(&self, variable: u32) -> bool {
        self.inputs.iter().chain(&self.elements).any(|it| it.reads(variable))
    }
}

impl Term {
    fn reads(&self, variable: u32) -> bool {
        match self {
            Self::Variable(own) => *own == variable,
            Self::Number(_) => false,
            Self::Node(node) => node.reads(variable),
        }
    }
}

pub struct Statement {
    pub output: Option<u32>,
    pub node: Node,
}

#[derive(Clone)]
pub struct Variable {
    pub origin: Origin,
    /// The index of its declaration among the code's locals.
    pub local: Option<usize>,
    definitions: u32,
    uses: u32,
    /// It is a parameter, has a name, or has its address taken.
    is_fixed: bool,
    /// It holds one value for as long as it is used.
    is_steady: bool,
    /// The source had no such variable.
    is_passing: bool,
}

fn survey(code: &mut Code, origins: Vec<Origin>) -> Vec<Variable> {
    let mut declared = rustc_hash::FxHashMap::<_, Vec<_>>::default();
    code.locals
        .iter()
        .enumerate()
        .for_each(|(index, it)| declared.entry(it.register).or_default().push(index));
    let variable = |origin: Origin| {
        // A local's scope starts after the store that defines it.
        let offset = origin.definition.map_or(0, |it| code.ops[it].offset + code.ops[it].size);
        let mut own = declared.get(&origin.register).into_iter().flatten().copied();
        let local = own.find(|it| code.locals[*it].scope.contains(&offset));
        let is_fixed = local.is_some_and(|it| code.locals[it].name.is_some());
        Variable {
            origin,
            local,
            definitions: 0,
            uses: 0,
            is_fixed,
            is_steady: true,
            is_passing: origin.register >= code.kept,
        }
    };
    let mut variables = Vec::from_iter(origins.into_iter().map(variable));
    // What the source declared as one variable stays one.
    let mut firsts = rustc_hash::FxHashMap::default();
    let first = |(number, it): (u32, &Variable)| match it
        .local
        .map(|it| &code.locals[it])
        .filter(|it| it.name.is_some())
    {
        Some(local) => *firsts.entry((local.register, &local.name, local.ty)).or_insert(number),
        None => number,
    };
    let same = Vec::from_iter((0..).zip(&variables).map(first));
    for slot in code.ops.iter_mut().flat_map(|it| it.inputs.iter_mut().chain(&mut it.output)) {
        if let Slot::Register(variable) = slot {
            *variable = same[*variable as usize];
        }
    }
    for parameter in &code.parameters {
        let variable = &mut variables[*parameter as usize];
        (variable.definitions, variable.is_fixed, variable.is_passing) = (1, true, false);
    }
    for op in &code.ops {
        op.reads().for_each(|it| variables[it as usize].uses += 1);
        op.writes().into_iter().for_each(|it| variables[it as usize].definitions += 1);
        if let Action::AddressOf(taken) = op.action {
            (variables[taken as usize].is_fixed, variables[taken as usize].is_steady) = (true, false);
        }
    }
    for (number, variable) in variables.iter_mut().enumerate() {
        // One that is there on entry and is no parameter holds zero until it is defined.
        let is_zeroed = variable.origin.definition.is_none() && !code.parameters.contains(&(number as u32));
        variable.is_steady &= variable.definitions == 1 && !is_zeroed;
    }
    variables
}

fn erase(op: &mut Op) {
    (op.action, op.output) = (Action::Nothing, None);
    op.inputs.clear();
}

/// Takes out the copies that only moved values about the stack or the registers.
fn remove_copies(code: &mut Code, variables: &mut [Variable]) {
    let mut same = Vec::from_iter(0..variables.len() as u32);
    for op in code.ops.iter_mut().rev().filter(|it| it.action == Action::Copy) {
        let (Some(from), Some(to)) = (op.reads().next(), op.writes()) else { continue };
        let (source, copy) = (&variables[from as usize], &variables[to as usize]);
        let (is_same, uses) = (copy.is_steady && source.is_steady && from != to, copy.uses);
        if copy.is_passing && (uses == 0 || is_same) {
            if is_same {
                same[to as usize] = from;
            }
            variables[from as usize].uses += uses;
            variables[from as usize].uses -= 1;
            erase(op);
        }
    }
    let root = |variable: u32| {
        std::iter::successors(Some(variable), |it| Some(same[*it as usize]).filter(|next| next != it))
            .take(1024)
            .last()
    };
    variables.iter_mut().for_each(|it| it.uses = 0);
    for slot in code.ops.iter_mut().flat_map(|it| &mut it.inputs) {
        if let Slot::Register(variable) = slot {
            *variable = root(*variable).unwrap_or(*variable);
            variables[*variable as usize].uses += 1;
        }
    }
}

/// Java makes an object and calls its constructor in two steps.
fn join_constructions(module: &Module, code: &mut Code, variables: &mut [Variable]) {
    let mut calls = rustc_hash::FxHashMap::<_, Vec<_>>::default();
    for (index, op) in code.ops.iter().enumerate() {
        if matches!(op.action, Action::Call(method, Call::Direct) if module[method].is_constructor()) {
            op.reads().take(1).for_each(|object| calls.entry(object).or_default().push(index));
        }
    }
    for (object, calls) in calls {
        let variable = &mut variables[object as usize];
        let (Some(made), [call], true) = (variable.origin.definition, &calls[..], variable.is_steady) else {
            continue;
        };
        if let (&Action::New(ty), &Action::Call(method, _)) =
            (&code.ops[made].action, &code.ops[*call].action)
            && module[method].owner == ty
        {
            erase(&mut code.ops[made]);
            let op = &mut code.ops[*call];
            (op.action, op.output) = (Action::Call(method, Call::Construct), Some(op.inputs.remove(0)));
            variable.uses -= 1;
        }
    }
}

struct Folder<'f> {
    code: &'f Code,
    variables: &'f mut [Variable],
    statements: Vec<Statement>,
    /// The first statement of the block in hand.
    floor: usize,
}

impl Folder<'_> {
    /// The operation that defines it, if that is shown wherever it is used.
    fn constant(&self, variable: u32) -> Option<usize> {
        let variable = Some(&self.variables[variable as usize])
            .filter(|it| it.is_steady && it.is_passing && it.uses > 0)?;
        let is_constant =
            |op: &Op| matches!(op.action, Action::Constant(_) | Action::AddressOf(_)) && op.inputs.is_empty();
        variable.origin.definition.filter(|it| is_constant(&self.code.ops[*it]))
    }

    fn number(&self, term: &Term) -> Option<usize> {
        let Term::Node(node) = term else { return None };
        let Action::Constant(Constant::Int(number)) = self.code.ops[node.op].action else { return None };
        number.try_into().ok()
    }

    fn input(&mut self, slot: Slot, user: &Op) -> Term {
        let variable = match slot {
            Slot::Register(variable) => variable,
            Slot::Number(number) => return Term::Number(number),
            Slot::Stack(_) => unreachable!("decoding leaves no slot on the stack"),
        };
        if let Some(op) = self.constant(variable) {
            return Term::Node(Node { op, inputs: Vec::new(), elements: Vec::new(), depth: 0 }.into());
        }
        let (it, is_near) = (&self.variables[variable as usize], self.statements.len() > self.floor);
        let last = self.statements.pop_if(|last| {
            let is_caught = self.code.ops[last.node.op].action == Action::Caught;
            is_near
                && last.output == Some(variable)
                && (it.definitions, it.uses, it.is_fixed) == (1, 1, false)
                && last.node.depth < MAX_DEPTH
                && (!is_caught || user.action == Action::Copy)
        });
        last.map_or(Term::Variable(variable), |it| Term::Node(it.node.into()))
    }

    /// `a = new T[2]; a[0] = x;` becomes `a = new T[2] { x };`. Gives the node back if it is no such store.
    fn initialise(&mut self, mut store: Node) -> Option<Node> {
        let fits = || {
            let ([Term::Variable(array), index, value], last) =
                (&store.inputs[..], self.statements[self.floor..].last()?)
            else {
                return None;
            };
            let (is_new, index) =
                (matches!(self.code.ops[last.node.op].action, Action::NewArray(_)), self.number(index)?);
            let is_next = is_new
                && index == last.node.elements.len()
                && index < self.number(last.node.inputs.first()?)?;
            let is_own = last.output == Some(*array)
                && self.variables[*array as usize].is_passing
                && !value.reads(*array);
            (is_next && is_own && last.node.inputs.len() == 1 && store.depth < MAX_DEPTH).then_some(*array)
        };
        let is_store = matches!(self.code.ops[store.op].action, Action::Store(Place::Element(_)));
        let (Some(array), Some(last)) = (is_store.then(fits).flatten(), self.statements.last_mut()) else {
            return Some(store);
        };
        self.variables[array as usize].uses -= 1;
        last.node.elements.extend(store.inputs.pop());
        last.node.depth = last.node.depth.max(store.depth);
        None
    }

    fn add(&mut self, index: usize) {
        let op = &self.code.ops[index];
        if op.action == Action::Nothing || op.writes().is_some_and(|it| self.constant(it).is_some()) {
            return;
        }
        let mut inputs = Vec::from_iter(op.inputs.iter().rev().map(|it| self.input(*it, op)));
        inputs.reverse();
        let depths = inputs.iter().map(|it| if let Term::Node(node) = it { node.depth + 1 } else { 0 });
        let node = Node { op: index, depth: depths.max().unwrap_or(0), inputs, elements: Vec::new() };
        let is_wanted =
            |it: &u32| self.variables[*it as usize].uses > 0 || !self.variables[*it as usize].is_passing;
        let output = op.writes().filter(is_wanted);
        let node = self.initialise(node);
        self.statements.extend(node.map(|node| Statement { output, node }));
    }
}

/// Also gives, for each operation and for the end, the first statement of its block or a later one that may show it.
pub fn fold(module: &Module, code: &mut Code) -> (Vec<Statement>, Vec<Variable>, Vec<usize>) {
    let origins = flow::split_registers(code);
    let mut variables = survey(code, origins);
    remove_copies(code, &mut variables);
    join_constructions(module, code, &mut variables);
    let (leads, mut places) = (flow::leaders(code), Vec::<usize>::new());
    let mut folder = Folder { code, variables: &mut variables, statements: Vec::new(), floor: 0 };
    for (index, leads) in leads[..code.ops.len()].iter().enumerate() {
        let before = folder.statements.len();
        folder.floor = if *leads { before } else { folder.floor };
        folder.add(index);
        let is_shown = code.ops[index].action != Action::Nothing
            && folder.statements.last().is_some_and(|it| it.node.op == index);
        let place = if is_shown { folder.statements.len() - 1 } else { folder.statements.len() };
        places.iter_mut().rev().take_while(|it| **it > place).for_each(|it| *it = place);
        places.push(place);
    }
    let statements = folder.statements;
    places.push(statements.len());
    (statements, variables, places)
}

impl Statement {
    pub fn takes_exception(&self, code: &Code) -> bool {
        let is_caught = |node: &Node| code.ops[node.op].action == Action::Caught;
        is_caught(&self.node) || matches!(&self.node.inputs[..], [Term::Node(inner)] if is_caught(inner))
    }

    /// It is a jump or a return, and computes nothing that could throw.
    pub fn only_leaves(&self, code: &Code) -> bool {
        let is_plain = |it: &Term| !matches!(it, Term::Node(node) if !matches!(code.ops[node.op].action, Action::Constant(_)));
        matches!(code.ops[self.node.op].action, Action::Jump(_) | Action::Return)
            && self.node.inputs.iter().all(is_plain)
    }
}
