//! Finds ifs, loops, switches and try blocks. Statements keep their order, and what fits no shape stays a goto, so the
//! result always means what the instructions do.

use std::ops::Range;

use super::fold::Statement;
use crate::ops::{Action, Catches, Code, Operator};

const MAX_NESTING: usize = 48;
const MAX_CONDITIONS: usize = 32;
/// With more, no shape is looked for.
const MAX_GUARDS: usize = 512;

/// The statements at these places are branches.
#[derive(Clone)]
pub enum Condition {
    Taken(usize),
    NotTaken(usize),
    All(Box<[Condition; 2]>),
    Any(Box<[Condition; 2]>),
}

impl Condition {
    fn negated(self) -> Self {
        match self {
            Self::Taken(place) => Self::NotTaken(place),
            Self::NotTaken(place) => Self::Taken(place),
            Self::All(both) => Self::Any(both.map(Self::negated).into()),
            Self::Any(both) => Self::All(both.map(Self::negated).into()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Leap {
    Goto(usize),
    Break,
    Continue,
}

pub enum Line {
    /// Where a place is, whether or not anything goes there.
    Label(usize),
    Statement(usize),
    Leap(Leap),
    LeapIf(Condition, Leap),
    If(Condition),
    Else,
    While(Option<Condition>),
    Do,
    DoWhile(Condition),
    Switch(usize),
    /// `None` is the default.
    Case(Option<i32>),
    Try,
    /// With the statement that takes the exception, if this line stands for that too.
    Catch(Catches, Option<usize>),
    /// The handler of a filter.
    Accepted,
    /// A guard that does not nest: where it ends, and one of its handlers.
    Guarded(usize, Catches, usize),
    End,
}

#[derive(Clone)]
enum Flow {
    Plain {
        falls: bool,
    },
    /// It has become part of an earlier condition.
    Gone,
    Jump(usize),
    Branch(Condition, usize),
    Switch(Vec<(i32, usize)>),
}

struct Guard {
    range: Range<usize>,
    /// What each catches, where it starts, and where its filter does.
    handlers: Vec<(Catches, usize, usize)>,
    /// Where the last one ends, if they follow the guarded code one after the other.
    nested_end: Option<usize>,
    is_open: bool,
}

impl Guard {
    fn extent(&self) -> Range<usize> {
        self.range.start..self.nested_end.unwrap_or(self.range.end)
    }
}

/// Where control goes from the end of a range, and at `break` and `continue`.
#[derive(Clone, Copy)]
struct Around {
    follow: usize,
    exit: Option<usize>,
    again: Option<usize>,
    depth: usize,
}

struct Shaper<'s> {
    code: &'s Code,
    statements: &'s [Statement],
    flows: Vec<Flow>,
    guards: Vec<Guard>,
    /// For each place, the later ones that lead back to it.
    returning: Vec<Vec<usize>>,
    lines: Vec<Line>,
}

impl Flow {
    fn targets(&self) -> Vec<usize> {
        match self {
            Self::Jump(target) | Self::Branch(_, target) => vec![*target],
            Self::Switch(cases) => cases.iter().map(|it| it.1).collect(),
            _ => Vec::new(),
        }
    }

    fn falls(&self) -> bool {
        !matches!(self, Self::Jump(_) | Self::Plain { falls: false })
    }
}

/// Two branches in a row become one, with `&&` or `||`.
fn join_conditions(flows: &mut [Flow], guards: &[Guard]) {
    let mut arriving = vec![0_usize; flows.len() + 1];
    let bounds = guards.iter().flat_map(|it| {
        it.handlers.iter().flat_map(|it| [it.1, it.2]).chain([it.range.start, it.range.end, it.extent().end])
    });
    flows.iter().flat_map(Flow::targets).chain(bounds).for_each(|it| arriving[it] += 1);
    let mut live = Vec::<usize>::new();
    for place in 0..flows.len() {
        let mut last = place;
        while let Some(first) =
            live.last().copied().filter(|it| arriving[last] == 0 && place - it < MAX_CONDITIONS)
        {
            let (Flow::Branch(one, to), Flow::Branch(other, target)) =
                (flows[first].clone(), flows[last].clone())
            else {
                break;
            };
            flows[first] = match to {
                _ if to == target => Flow::Branch(Condition::Any([one, other].into()), target),
                _ if to == place + 1 => Flow::Branch(Condition::All([one.negated(), other].into()), target),
                _ => break,
            };
            (flows[last], last) = (Flow::Gone, first);
            arriving[to] -= 1;
            live.pop();
        }
        live.push(last);
    }
}

/// Java's compilers leave the jump or the return that ends a try block outside it, and do not say where handlers end.
fn nest(
    guard: &mut Guard,
    ends: &[Option<usize>],
    flows: &[Flow],
    is_harmless: impl Fn(usize) -> bool,
) -> Option<()> {
    let (first, last) = (guard.handlers.first()?.2, guard.handlers.last()?.1);
    let is_adjacent =
        first == guard.range.end || first == guard.range.end + 1 && is_harmless(guard.range.end);
    let starts = Vec::from_iter(guard.handlers.iter().flat_map(|it| [it.2, it.1]));
    let is_apart = starts.is_sorted()
        && guard.handlers.is_sorted_by(|a, b| a.1 < b.2)
        && starts.iter().all(|it| *it > 0 && !flows[it - 1].falls());
    let is_tight = ends.iter().zip(&guard.handlers[1..]).all(|(end, next)| end.is_none_or(|it| it == next.2));
    (is_adjacent && is_apart && is_tight).then_some(())?;
    let joined =
        if let Flow::Jump(target) = flows[first - 1] { Some(target).filter(|it| *it > last) } else { None };
    let stops = || Some(last + flows.get(last..)?.iter().position(|it| !it.falls())? + 1);
    guard.nested_end = Some(ends.last()?.or(joined).or_else(stops).filter(|it| *it >= last)?);
    guard.range.end = first;
    Some(())
}

impl Shaper<'_> {
    /// Whether a block can hold just these, and cut no try block in two.
    fn fits(&self, range: &Range<usize>) -> bool {
        let is_clear = |it: Range<usize>| {
            it.end <= range.start || range.end <= it.start || (range.start <= it.start && it.end <= range.end)
        };
        self.guards.len() <= MAX_GUARDS && self.guards.iter().all(|it| it.is_open || is_clear(it.extent()))
    }

    fn after(&self, place: usize) -> usize {
        place + 1 + self.flows[place + 1..].iter().take_while(|it| matches!(it, Flow::Gone)).count()
    }

    /// The place in a range that a jump comes to, which is its end for one that leads where its end does.
    fn within(&self, target: usize, end: usize, around: Around) -> Option<usize> {
        let is_passed_on =
            target == end && matches!(self.flows.get(end), Some(Flow::Jump(it)) if *it == around.follow);
        if target == around.follow || is_passed_on { Some(end) } else { Some(target).filter(|it| *it < end) }
    }

    fn inner(&mut self, head: Line, range: Range<usize>, around: Around) {
        self.lines.push(head);
        self.block(range, Around { depth: around.depth + 1, ..around });
    }

    fn leap(target: usize, around: Around) -> Leap {
        match Some(target) {
            it if it == around.exit => Leap::Break,
            it if it == around.again => Leap::Continue,
            _ => Leap::Goto(target),
        }
    }

    fn guard(&mut self, place: usize, end: usize, around: Around) -> Option<usize> {
        let waiting = (0..self.guards.len())
            .take(MAX_GUARDS)
            .filter(|it| !self.guards[*it].is_open && self.guards[*it].range.start == place);
        let number = waiting
            .filter(|it| self.guards[*it].extent().end <= end)
            .max_by_key(|it| self.guards[*it].extent().end)?;
        self.guards[number].is_open = true;
        let Guard { range, handlers, nested_end, .. } = &self.guards[number];
        let (range, handlers, nested_end) = (range.clone(), handlers.clone(), *nested_end);
        let next = nested_end.unwrap_or(range.end);
        let around = Around { follow: if next == end { around.follow } else { next }, ..around };
        self.inner(Line::Try, range, around);
        for (index, (catches, start, filter)) in handlers.iter().copied().enumerate() {
            if nested_end.is_none() {
                self.lines.extend([Line::Catch(catches, None), Line::Leap(Leap::Goto(filter))]);
                continue;
            }
            let end = handlers.get(index + 1).map_or(next, |it| it.2);
            if filter < start {
                self.inner(
                    Line::Catch(catches, None),
                    filter..start,
                    Around { follow: usize::MAX, ..around },
                );
                self.inner(Line::Accepted, start..end, around);
                continue;
            }
            let is_taken = start < end
                && self.statements[start].takes_exception(self.code)
                && self.returning[start].is_empty();
            let is_taken = is_taken && self.guards.iter().all(|it| it.range.start != start);
            self.lines.push(Line::Catch(catches, is_taken.then_some(start)));
            self.lines.extend(is_taken.then_some(Line::Label(start)));
            self.block(start + usize::from(is_taken)..end, Around { depth: around.depth + 1, ..around });
        }
        self.lines.push(Line::End);
        Some(next)
    }

    fn looping(&mut self, place: usize, end: usize, around: Around) -> Option<usize> {
        let closes = |it: &usize| {
            *it < end && !matches!(self.flows[*it], Flow::Switch(_)) && self.fits(&(place..self.after(*it)))
        };
        let last = self.returning[place]
            .iter()
            .rev()
            .take(8)
            .copied()
            .find(closes)
            .filter(|_| around.again != Some(place))?;
        let next = self.after(last);
        let exit = if next == end { around.follow } else { next };
        if let Flow::Branch(condition, _) = self.flows[last].clone() {
            self.inner(
                Line::Do,
                place..last,
                Around { follow: last, exit: Some(exit), again: Some(last), ..around },
            );
            self.lines.extend([Line::Label(last), Line::DoWhile(condition)]);
            return Some(next);
        }
        let inside = Around { follow: place, exit: Some(exit), again: Some(place), ..around };
        match self.flows[place].clone() {
            Flow::Branch(condition, target)
                if self.within(target, end, around) == Some(next)
                    && self.fits(&(self.after(place)..last)) =>
            {
                self.lines.push(Line::Label(place));
                self.inner(Line::While(Some(condition.negated())), self.after(place)..last, inside);
            }
            _ => self.inner(Line::While(None), place..last, inside),
        }
        self.lines.extend([Line::Label(last), Line::End]);
        Some(next)
    }

    /// A loop that is entered at its test, which is at its end.
    fn tested_last(&mut self, place: usize, test: usize, end: usize, around: Around) -> Option<usize> {
        let Flow::Branch(condition, top) =
            self.flows.get(test).filter(|_| place < test && test < end)?.clone()
        else {
            return None;
        };
        let next = Some(self.after(test))
            .filter(|_| top == place + 1 && self.fits(&(top..test)) && self.fits(&(top..test + 1)))?;
        let exit = Some(if next == end { around.follow } else { next });
        self.inner(
            Line::While(Some(condition)),
            top..test,
            Around { follow: test, exit, again: Some(test), ..around },
        );
        self.lines.extend([Line::Label(test), Line::End]);
        Some(next)
    }

    fn choice(
        &mut self,
        place: usize,
        (condition, target): (Condition, usize),
        end: usize,
        around: Around,
    ) -> Option<usize> {
        let within = |target: usize, from: usize| self.within(target, end, around).filter(|it| *it >= from);
        let until = |next: usize| Around { follow: if next == end { around.follow } else { next }, ..around };
        let start = self.after(place);
        let middle = within(target, start).filter(|it| self.fits(&(start..*it)))?;
        let skip = if let (true, Flow::Jump(over)) = (middle > start + 1, &self.flows[middle - 1]) {
            within(*over, middle + 1)
        } else {
            None
        };
        let next = skip.filter(|it| self.fits(&(middle..*it))).unwrap_or(middle);
        self.inner(Line::If(condition.negated()), start..middle, until(next));
        if next > middle {
            self.inner(Line::Else, middle..next, until(next));
        }
        self.lines.push(Line::End);
        Some(next)
    }

    fn switch(&mut self, place: usize, cases: &[(i32, usize)], end: usize, around: Around) -> Option<usize> {
        let cases = cases.iter().map(|it| Some((self.within(it.1, end, around)?, Some(it.0))));
        let mut cases = cases.chain([Some((place + 1, None))]).collect::<Option<Vec<_>>>()?;
        cases.sort_unstable();
        let last = Some(cases.last()?.0).filter(|_| cases[0].0 > place)?;
        let leaving = self.flows[place + 1..last]
            .iter()
            .filter_map(|it| if let Flow::Jump(target) = it { Some(*target) } else { None });
        let next = leaving.filter_map(|it| self.within(it, end, around)).fold(last, usize::max);
        let exit = if next == end { around.follow } else { next };
        // A jump straight after the switch says where the rest go.
        let other = if let Some(Flow::Jump(other)) = self.flows.get(place + 1) {
            self.within(*other, end, around)
        } else {
            None
        };
        let other = other.filter(|it| {
            cases.get(1).is_some_and(|it| it.0 == place + 2)
                && (place + 2..=next).contains(it)
                && self.is_only_fallen_into(place + 1)
        });
        if let Some(other) = other {
            cases[0].0 = other;
            cases.sort_unstable();
        }
        let groups = Vec::from_iter(cases.chunk_by(|a, b| a.0 == b.0));
        let ranges = Vec::from_iter(
            groups
                .iter()
                .enumerate()
                .map(|(index, it)| it[0].0..groups.get(index + 1).map_or(next, |it| it[0].0)),
        );
        ranges.iter().all(|it| self.fits(it)).then_some(())?;
        self.lines.push(Line::Switch(place));
        for (group, range) in groups
            .into_iter()
            .zip(ranges)
            .filter(|it| !it.1.is_empty() || it.0.len() > 1 || it.0[0].1.is_some())
        {
            self.lines.extend(group.iter().map(|it| Line::Case(it.1)));
            self.lines.extend(range.is_empty().then_some(Line::Leap(Leap::Break)));
            let follow = if range.end == next { usize::MAX } else { range.end };
            self.block(range, Around { follow, exit: Some(exit), depth: around.depth + 1, ..around });
        }
        self.lines.push(Line::End);
        Some(next)
    }

    fn is_only_fallen_into(&self, place: usize) -> bool {
        self.flows.len() < 5000
            && self.flows.iter().all(|it| !it.targets().contains(&place))
            && self.guards.iter().all(|it| it.range.start != place)
    }

    /// Returns the next place.
    fn one(&mut self, place: usize, end: usize, around: Around) -> usize {
        let (may_nest, next) = (around.depth < MAX_NESTING, self.after(place));
        if let Some(next) = may_nest
            .then(|| self.looping(place, end, around).or_else(|| self.guard(place, end, around)))
            .flatten()
        {
            return next;
        }
        self.lines.push(Line::Label(place));
        for guard in self.guards.iter_mut().filter(|it| !it.is_open && it.range.start == place) {
            guard.is_open = true;
            self.lines.extend(guard.handlers.iter().map(|it| Line::Guarded(guard.range.end, it.0, it.2)));
        }
        match self.flows[place].clone() {
            Flow::Gone => {}
            Flow::Plain { .. } => self.lines.push(Line::Statement(place)),
            Flow::Jump(target) if self.within(target, end, around) == Some(next) => {}
            Flow::Jump(target) => {
                match may_nest.then(|| self.tested_last(place, target, end, around)).flatten() {
                    Some(next) => return next,
                    None => self.lines.push(Line::Leap(Self::leap(target, around))),
                }
            }
            Flow::Branch(condition, target) => {
                match may_nest.then(|| self.choice(place, (condition.clone(), target), end, around)).flatten()
                {
                    Some(next) => return next,
                    None => self.lines.push(Line::LeapIf(condition, Self::leap(target, around))),
                }
            }
            Flow::Switch(cases) => {
                match may_nest.then(|| self.switch(place, &cases, end, around)).flatten() {
                    Some(next) => return next,
                    None => {
                        self.lines.push(Line::Switch(place));
                        self.lines.extend(
                            cases
                                .iter()
                                .flat_map(|it| [Line::Case(Some(it.0)), Line::Leap(Leap::Goto(it.1))]),
                        );
                        self.lines.push(Line::End);
                    }
                }
            }
        }
        next
    }

    fn block(&mut self, range: Range<usize>, around: Around) {
        let mut place = range.start;
        while place < range.end {
            place = self.one(place, range.end, around);
        }
    }
}

/// `places` has the place of each operation among the statements.
pub fn structure(code: &Code, statements: &[Statement], places: &[usize]) -> Vec<Line> {
    let at = |target: u32| places[(target as usize).min(places.len() - 1)];
    let flow = |(place, statement): (usize, &Statement)| match &code.ops[statement.node.op].action {
        Action::Jump(target) => Flow::Jump(at(*target)),
        Action::Branch(operator, _, target) if *operator != Operator::Compare => {
            Flow::Branch(Condition::Taken(place), at(*target))
        }
        Action::Switch(cases) => Flow::Switch(cases.iter().map(|it| (it.0, at(it.1))).collect()),
        _ => Flow::Plain { falls: code.ops[statement.node.op].falls() },
    };
    let mut flows = Vec::from_iter(statements.iter().enumerate().map(flow));
    let handlers = |it: &crate::ops::Guard| {
        Vec::from_iter(it.handlers.iter().map(|it| (it.catches, at(it.start), at(it.first()))))
    };
    let guard = |it| Guard {
        handlers: handlers(it),
        range: at(it.start)..at(it.end),
        nested_end: None,
        is_open: false,
    };
    let mut guards = Vec::from_iter(code.guards.iter().map(guard));
    for (number, stated) in code.guards.iter().enumerate().filter(|_| code.guards.len() <= MAX_GUARDS) {
        let others =
            || code.guards.iter().enumerate().filter(|it| it.0 != number).flat_map(|it| &it.1.handlers);
        if stated.handlers.iter().all(|own| others().take(4096).all(|it| it.start != own.start)) {
            let is_harmless = |place: usize| {
                let is_entered = || {
                    flows[..at(stated.start)]
                        .iter()
                        .chain(&flows[place..])
                        .any(|it| it.targets().contains(&place))
                };
                statements[place].only_leaves(code) && !is_entered()
            };
            nest(
                &mut guards[number],
                &Vec::from_iter(stated.handlers.iter().map(|it| it.end.map(at))),
                &flows,
                is_harmless,
            );
        }
    }
    guards.retain(|it| !it.range.is_empty());
    join_conditions(&mut flows, &guards);
    let mut returning = vec![Vec::new(); flows.len() + 1];
    for (place, flow) in flows.iter().enumerate() {
        flow.targets().into_iter().filter(|it| *it <= place).for_each(|it| returning[it].push(place));
    }
    let mut shaper = Shaper { code, statements, flows, guards, returning, lines: Vec::new() };
    shaper.block(0..statements.len(), Around { follow: statements.len(), exit: None, again: None, depth: 0 });
    shaper.lines.push(Line::Label(statements.len()));
    shaper.lines
}
