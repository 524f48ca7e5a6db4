//! Finds where a computed jump can lead.
//!
//! The jump's target is written as an expression along each path to it. If that reads a table at
//! an index, the index is tried from zero upwards for as long as the path's branches allow. Nothing
//! here knows one compiler's or one processor's idiom.

use program::{Address, IndexSite, ReferenceKind, Span, Switch};

use super::symbolic::{Id, Node};
use super::trace::Trace;
use super::{Callee, Certainty, Tracer};
use crate::isa::ir::{self, OpKind};

const MAX_CASES: u64 = 8192;
const MAX_PATHS: usize = 1024;
/// How many joins a path may be followed back through.
const MAX_JOINS: usize = 2;
const FUEL: u32 = 1024;

pub enum Resolution {
    /// `guessed` if nothing in the code states the table's length.
    Table {
        switch: Switch,
        guessed: bool,
    },
    Fixed(Address),
    Import(Address),
    /// Through a function pointer.
    Pointer,
    Unknown,
}

/// A read of `base + index * stride`.
#[derive(Clone, Copy)]
struct Lookup {
    base: Address,
    stride: u64,
    index: Id,
    /// The product, and by how much the index goes up from one case to the next.
    scaled: Id,
    step: u64,
    /// It is not read but jumped into.
    is_code: bool,
}

/// What one path to the jump shows.
struct Table {
    target: Id,
    /// The lookup that the index feeds, and any that its result feeds.
    lookup: Lookup,
    outer: Option<Lookup>,
    /// The number of cases that a branch allows.
    guarded: Option<u64>,
    site: Option<IndexSite>,
}

enum Outcome {
    Table(Table),
    Fixed(Address),
    Unknown,
}

/// With `read_tables` off, a jump through a table is left unknown.
pub fn resolve(tracer: &mut Tracer, jump: usize, read_tables: bool) -> Resolution {
    let path = tracer.extend(vec![jump]);
    match tracer.proven_callee(jump) {
        Callee::Code(target) => {
            let table = read_tables.then(|| table_with_fixed_index(tracer, &path)).flatten();
            return table.unwrap_or(Resolution::Fixed(target));
        }
        Callee::Import(slot) => return Resolution::Import(slot),
        Callee::Unknown => {}
    }
    for certainty in [Certainty::Likely, Certainty::Possible].into_iter().filter(|_| read_tables) {
        let mut outcomes = Vec::new();
        explore(tracer, &path, certainty, MAX_JOINS, &mut outcomes);
        if let Some(table) = combine(tracer, jump, &outcomes) {
            return table;
        }
    }
    // A target that is computed, not just fetched, is no function pointer.
    let target = tracer.replay(&path, Certainty::Likely).target;
    match target.map(|target| tracer.expressions.node(tracer.expressions.core(target))) {
        Some(Node::Op(OpKind::Add, ..)) => Resolution::Unknown,
        Some(Node::Number(_)) if read_tables => {
            table_with_fixed_index(tracer, &path).unwrap_or(Resolution::Pointer)
        }
        _ => Resolution::Pointer,
    }
}

/// A switch is resolved when its jump is first reached, and its cases can lead back to that jump by paths that have an
/// index of their own. With the whole function known, this finds where each path has it.
pub fn complete_index(tracer: &mut Tracer, switch: &mut Switch) {
    let Some(jump) = tracer.body.step_at(switch.jump).filter(|_| !switch.index.is_empty()) else { return };
    let is_site = |step: &usize| switch.index.iter().any(|it| it.before == tracer.body.steps[*step].address);
    if !tracer.extend(vec![jump]).iter().any(is_site) {
        tracer.expressions.clear();
        switch.index = match resolve(tracer, jump, true) {
            Resolution::Table { switch: whole, .. } => whole.index,
            _ => Vec::new(),
        };
    }
}

/// A state machine's first state is a constant, and the paths that bring the others are not known
/// until the table is. So the path is shortened until it leaves the constant out.
fn table_with_fixed_index(tracer: &mut Tracer, path: &[usize]) -> Option<Resolution> {
    (1..path.len()).rev().find_map(|length| {
        let trace = tracer.replay(&path[..length], Certainty::Likely);
        let outcome = examine(tracer, &trace);
        combine(tracer, path[0], &[outcome])
    })
}

fn explore(
    tracer: &mut Tracer,
    path: &[usize],
    certainty: Certainty,
    joins: usize,
    outcomes: &mut Vec<Outcome>,
) {
    let trace = tracer.replay(path, certainty);
    let outcome = examine(tracer, &trace);
    let is_settled = match &outcome {
        Outcome::Table(table) => table.guarded.is_some(),
        Outcome::Fixed(_) => true,
        // A pointer fetched from a structure will not turn into a table further back.
        Outcome::Unknown => trace.target.is_some_and(|target| is_field(tracer, target)),
    };
    let longer =
        if is_settled || joins == 0 || tracer.is_exhausted() { Vec::new() } else { tracer.branch_out(path) };
    let first = outcomes.len();
    if first + longer.len() <= MAX_PATHS {
        longer.iter().for_each(|path| explore(tracer, path, certainty, joins - 1, outcomes));
    }
    // Once the table is known, longer paths only serve to bound it.
    let Outcome::Table(mut table) = outcome else {
        return outcomes.extend((outcomes.len() == first).then_some(outcome));
    };
    let bounds = outcomes.drain(first..).filter_map(|outcome| match outcome {
        Outcome::Table(longer) if longer.lookup.base == table.lookup.base => Some(longer.guarded),
        _ => None,
    });
    let bounds: Option<Vec<u64>> = bounds.collect();
    table.guarded = table.guarded.or(bounds.and_then(|bounds| bounds.into_iter().max()));
    outcomes.push(Outcome::Table(table));
}

fn is_field(tracer: &Tracer, target: Id) -> bool {
    let Node::Load(_, address) = tracer.expressions.node(target) else { return false };
    !matches!(tracer.expressions.node(address), Node::Op(OpKind::Add, _, _, offset) if tracer.expressions.value(offset).is_none())
}

fn examine(tracer: &Tracer, trace: &Trace) -> Outcome {
    let Some(target) = trace.target else { return Outcome::Unknown };
    if let Some(address) = tracer.expressions.value(target) {
        return Outcome::Fixed(tracer.world.without_mode(Address(address)));
    }
    if tracer.world.memory.image.arch.is_avr() {
        return by_trial(tracer, trace, target).map_or(Outcome::Unknown, Outcome::Table);
    }
    // ARM also jumps straight into a row of branches.
    let is_row = |row: &Lookup| match bound(tracer, trace, row.index) {
        Some(_) => row.stride == 4,
        // Or into an unrolled loop that starts just after the jump.
        None => {
            tracer.world.memory.image.arch.is_arm()
                && (4..=32).contains(&row.stride)
                && trace.uses.last().is_some_and(|last| row.base - last.0 <= 16)
        }
    };
    let row = || indexed(tracer, target).filter(is_row);
    let Some(outer) =
        find_lookup(tracer, target).or_else(|| row().map(|row| Lookup { is_code: true, ..row }))
    else {
        return by_trial(tracer, trace, target).map_or(Outcome::Unknown, Outcome::Table);
    };
    let table = |lookup: Lookup, outer| {
        let (guarded, site) = (bound(tracer, trace, lookup.index), site(tracer, trace, lookup.index));
        Table { target, lookup, outer, guarded, site }
    };
    let direct = table(outer, None);
    if let (None, Some(count)) = (direct.guarded, masked_count(tracer, outer)) {
        let lookup = Lookup { index: outer.scaled, step: outer.stride, ..outer };
        return Outcome::Table(Table { guarded: Some(count), ..table(lookup, None) });
    }
    // A sparse switch maps its index through a table of bytes first.
    let inner =
        find_lookup(tracer, outer.index).filter(|inner| direct.guarded.is_none() && inner.stride == 1);
    Outcome::Table(
        inner.map(|inner| table(inner, Some(outer))).filter(|it| it.guarded.is_some()).unwrap_or(direct),
    )
}

/// A small processor puts a target together from bytes, in too many ways to tell apart. So each value that the path
/// has had in a register is tried as the index: the branches must bound it, and it alone must decide the target.
fn by_trial(tracer: &Tracer, trace: &Trace, target: Id) -> Option<Table> {
    tracer.world.memory.image.arch.is_small().then_some(())?;
    let expressions = &tracer.expressions;
    trace.uses.iter().rev().filter(|used| expressions.value(used.2).is_none()).find_map(
        |&(before, _, index)| {
            expressions.evaluate(tracer.world, target, (expressions.core(index), 0), &mut { FUEL })?;
            let lookup = Lookup { base: before, stride: 1, index, scaled: index, step: 1, is_code: true };
            let guarded = Some(bound(tracer, trace, index)?);
            Some(Table { target, lookup, outer: None, guarded, site: site(tracer, trace, index) })
        },
    )
}

/// The table read that an expression's value comes from.
fn find_lookup(tracer: &Tracer, id: Id) -> Option<Lookup> {
    let expressions = &tracer.expressions;
    match expressions.node(id) {
        Node::Op(_, _, a, b) if a == b || expressions.value(b).is_some() => find_lookup(tracer, a),
        Node::Load(size, address) => {
            indexed(tracer, address).filter(|lookup| lookup.stride == u64::from(size))
        }
        _ => None,
    }
}

/// An address, read as a place in an array.
fn indexed(tracer: &Tracer, address: Id) -> Option<Lookup> {
    let expressions = &tracer.expressions;
    let Node::Op(OpKind::Add, _, scaled, base) = expressions.node(address) else { return None };
    let is_table = |base: &Address| {
        tracer.world.is_plausible(*base) || (*base > tracer.body.entry && *base - tracer.body.entry < 0x100)
    };
    let base = Some(Address(expressions.value(base)?)).filter(is_table)?;
    let (index, stride) = scale(tracer, scaled);
    Some(Lookup { base, stride, index, scaled, step: 1, is_code: false })
}

/// What is multiplied, and by how much.
fn scale(tracer: &Tracer, id: Id) -> (Id, u64) {
    let expressions = &tracer.expressions;
    match expressions.node(id) {
        Node::Op(OpKind::Add, _, index, same) if index == same => (index, 2),
        Node::Op(kind, _, inner, by) => match (kind, expressions.value(by), expressions.node(inner)) {
            (OpKind::Mul, Some(by), _) => (inner, by),
            (OpKind::ShiftLeft, Some(by @ ..8), _) => (inner, 1 << by),
            // Two shifts extend an index with zeros as they scale it.
            (OpKind::ShiftRight, Some(right), Node::Op(OpKind::ShiftLeft, _, index, left)) => expressions
                .value(left)
                .and_then(|left| left.checked_sub(right))
                .filter(|by| *by < 8)
                .map_or((id, 1), |by| (index, 1 << by)),
            // PowerPC shifts by rotating and masking.
            (OpKind::And, _, Node::Op(OpKind::Or, _, shifted, _)) => {
                Some(scale(tracer, shifted)).filter(|it| it.1 > 1).unwrap_or((id, 1))
            }
            (OpKind::And | OpKind::Copy | OpKind::SignExtend, ..) => {
                Some(scale(tracer, inner)).filter(|it| it.1 > 1).unwrap_or((id, 1))
            }
            _ => (id, 1),
        },
        _ => (id, 1),
    }
}

/// How many cases there are, if a mask cuts the index short after it has been scaled. The switch is then on that product.
fn masked_count(tracer: &Tracer, lookup: Lookup) -> Option<u64> {
    let expressions = &tracer.expressions;
    let Node::Op(OpKind::And, _, _, mask) = expressions.node(expressions.core(lookup.scaled)) else {
        return None;
    };
    let count = (expressions.value(mask)? / lookup.stride).checked_add(1)?;
    (lookup.stride > 1 && count.is_power_of_two() && count < capacity(tracer, lookup.index).min(0x100))
        .then_some(count)
}

/// How many values of the index the path's branches let through.
fn bound(tracer: &Tracer, trace: &Trace, index: Id) -> Option<u64> {
    let variable = tracer.expressions.core(index);
    let bound_of = |&(condition, held): &(Id, bool)| {
        let passes = |value| {
            let result =
                tracer.expressions.evaluate(tracer.world, condition, (variable, value), &mut { FUEL });
            result.map(|result| (result != 0) == held)
        };
        // A branch that lets large values through, such as a test for one value, is no bound.
        let large = 0x7fff_ffff & ir::mask(tracer.world.abi.register_size);
        if passes(large)? || passes(large - 1)? || !passes(0)? {
            return None;
        }
        (1..MAX_CASES).find(|value| passes(*value) == Some(false)).filter(|count| *count > 1)
    };
    trace.guards.iter().filter_map(bound_of).min()
}

/// The last instruction that reads the index from a register.
fn site(tracer: &Tracer, trace: &Trace, index: Id) -> Option<IndexSite> {
    let expressions = &tracer.expressions;
    let (mut wanted, mut size) =
        (index, expressions.width(index).next_power_of_two().max(4).min(tracer.world.abi.register_size));
    loop {
        if let Some(&(before, register, _)) = trace.uses.iter().rfind(|used| used.2 == wanted) {
            return Some(IndexSite { before, register, size });
        }
        (wanted, size) = match expressions.node(wanted) {
            Node::Op(OpKind::Copy, cut, inner, _) => (inner, size.min(cut)),
            Node::Op(OpKind::SignExtend, _, inner, from) => (inner, size.min(expressions.value(from)? as u8)),
            _ => return None,
        };
    }
}

/// The largest number of cases that the index's own form allows.
fn capacity(tracer: &Tracer, index: Id) -> u64 {
    let most = match tracer.expressions.node(index) {
        Node::Op(OpKind::And, _, _, mask) => tracer.expressions.value(mask).unwrap_or(u64::MAX),
        Node::Op(OpKind::Copy, size, inner, _) => ir::mask(size).min(capacity(tracer, inner) - 1),
        Node::Load(size, _) | Node::Opaque(size) => ir::mask(size),
        _ => u64::MAX,
    };
    most.saturating_add(1).min(MAX_CASES)
}

fn combine(tracer: &mut Tracer, jump: usize, outcomes: &[Outcome]) -> Option<Resolution> {
    let tables: Vec<_> = outcomes
        .iter()
        .filter_map(|it| if let Outcome::Table(table) = it { Some(table) } else { None })
        .collect();
    let jump = tracer.body.steps[jump].address;
    let mut switch = Switch { jump, tables: Vec::new(), cases: Vec::new(), index: Vec::new() };
    let mut guessed = false;
    let mut bases: Vec<_> = tables.iter().map(|table| table.lookup.base).collect();
    bases.sort_unstable();
    bases.dedup();
    for base in &bases {
        let same = || tables.iter().filter(|table| table.lookup.base == *base);
        let widest = same().max_by_key(|table| table.guarded.unwrap_or(u64::MAX))?;
        guessed |= widest.guarded.is_none();
        read_table(tracer, widest, &mut switch)?;
    }
    let sites: Option<Vec<_>> = tables.iter().map(|table| table.site).collect();
    match sites.filter(|sites| bases.len() == 1 && sites.len() == outcomes.len()) {
        Some(sites) => switch.index = sites,
        None => {
            let fixed = outcomes
                .iter()
                .filter_map(|it| if let Outcome::Fixed(target) = it { Some((0, *target)) } else { None });
            switch.cases.extend(fixed.filter(|case| !bases.is_empty() && tracer.world.is_code(case.1)));
        }
    }
    switch.index.sort_unstable();
    switch.index.dedup();
    (!switch.cases.is_empty()).then_some(Resolution::Table { switch, guessed })
}

/// Adds a table's cases to `switch`, unless they turn out to be other functions.
fn read_table(tracer: &mut Tracer, table: &Table, switch: &mut Switch) -> Option<()> {
    let Lookup { base, stride, index, step, is_code, .. } = table.lookup;
    let world = &*tracer.world;
    let variable = tracer.expressions.core(index);
    let evaluate = |id, case| tracer.expressions.evaluate(world, id, (variable, case * step), &mut { FUEL });
    let homes = [world.window(switch.jump), world.window(tracer.body.entry)];
    // With a frame up, a bounded table outweighs the guess that made a function of one of its cases.
    let has_frame = tracer
        .body
        .step_at(switch.jump)
        .is_some_and(|jump| tracer.body.steps[jump].depth.is_some_and(|it| it < 0));
    let is_doubted = |target| has_frame && table.guarded.is_some() && world.is_guessed(target);
    let is_home = |target: Address| {
        homes.iter().any(|home| home.contains(target))
            || is_doubted(target)
            || world.extent(target).is_some_and(|extent| extent.fragment)
    };
    // Compilers point cases that cannot occur at the end of the function.
    let is_hole = |target: Address| homes.iter().any(|home| home.end == target) && !is_doubted(target);

    let mut end = base + stride * table.guarded.unwrap_or_else(|| capacity(tracer, index));
    if table.guarded.is_none() {
        end = end.min(*world.table_limits.range(base + 1..).next().unwrap_or(&end));
        let own = tracer
            .body
            .mentions
            .iter()
            .filter(|it| it.kind == ReferenceKind::Address)
            .map(|it| it.to)
            .filter(|to| *to > base);
        let code = tracer.body.steps.iter().map(|step| step.address).filter(|at| is_code && *at > base);
        end = end.min(own.chain(code).min().unwrap_or(end));
    }
    let (first_case, mut count, mut outer_count) = (switch.cases.len(), 0, 0);
    let looked_at = &tracer.expressions.looked_at;
    let earlier = looked_at.take();
    while base + stride * (count + 1) <= end {
        let Some(target) = evaluate(table.target, count).map(|it| world.without_mode(Address(it))) else {
            break;
        };
        let is_function =
            target != tracer.body.entry && world.entries.contains(target) && !is_doubted(target);
        let is_case = world.is_code(target)
            && !is_function
            && (is_code || !(base..base + stride * (count + 1)).contains(&target));
        if is_case && !is_hole(target) && (is_home(target) || table.guarded.is_some()) {
            switch.cases.push(((count * step) as u32, target));
            // A table among the code ends where the first case after it starts.
            end = if target > base && table.guarded.is_none() && !is_code { end.min(target) } else { end };
        } else if !is_hole(target) {
            tracer.expressions.look_at(Span::new(target, 1));
            break;
        }
        outer_count =
            outer_count.max(table.outer.and_then(|outer| evaluate(outer.index, count)).unwrap_or(0) + 1);
        count += 1;
    }
    let read = looked_at.replace(earlier);
    looked_at.borrow_mut().extend(&read);
    let cases = &switch.cases[first_case..];
    let is_whole = table.guarded.is_none_or(|expected| count == expected) || cases.len() > 1;
    if !is_whole || !cases.iter().any(|case| is_home(case.1)) {
        return None;
    }
    switch.tables.extend((!is_code).then(|| Span::new(base, stride * count)));
    // Only trying each index has shown where these are.
    if is_code && world.memory.image.arch.is_small() && table.guarded == Some(count) {
        switch.tables.extend(Span::merge(read));
    }
    switch
        .tables
        .extend(table.outer.map(|outer| Span::new(outer.base, outer.stride.saturating_mul(outer_count))));
    Some(())
}
