//! Blocks of statements, and the ways between them.

use program::Address;
use program::syntax::{Expression, ExpressionKind, Statement, StatementKind};

use super::effects::{Effect, Scope};

pub type BlockId = usize;
/// Nothing leads to it.
pub const ENTRY: BlockId = 0;

/// A block that the entry does not lead to is no part of it.
#[derive(Clone)]
pub struct Graph {
    pub blocks: Vec<Block>,
}

#[derive(Clone, Default)]
pub struct Block {
    /// Where a label of it goes, if the core had one there.
    pub start: Option<Address>,
    pub actions: Vec<Action>,
    pub exit: Exit,
    /// The instruction that leaves it.
    pub end: Option<Address>,
}

/// An assignment or a call.
#[derive(Clone)]
pub struct Action {
    pub expression: Expression,
    pub address: Option<Address>,
}

#[derive(Clone, Default)]
pub enum Exit {
    Jump(BlockId),
    /// Where it goes if the condition holds, and if it does not.
    Branch(Expression, [BlockId; 2]),
    /// Last comes the default.
    Switch(Expression, Vec<(Expression, BlockId)>, BlockId),
    /// Where an exception goes, innermost handler first, and last where control goes without one. It has indices of
    /// the plan's clauses. For structuring, those of one `try` give way to one of the next kind.
    Throw(Vec<(u32, BlockId)>, BlockId),
    /// With the index of one of the scope's guards, its handlers and its body.
    Try(usize, Vec<BlockId>, BlockId),
    Return(Option<Expression>),
    /// Control does not get here, as after a call that never returns.
    #[default]
    Stop,
}

impl Action {
    /// The variable that it assigns as a whole, and the value.
    pub fn assignment(&self) -> Option<(usize, &Expression)> {
        let ExpressionKind::Assign(None, place, value) = &self.expression.kind else { return None };
        let ExpressionKind::Variable(variable) = place.kind else { return None };
        Some((variable as usize, value))
    }

    /// All of it but the variable that it assigns.
    pub fn read_part(&self, scope: &Scope) -> &Expression {
        self.assignment().filter(|it| scope.variables[it.0].is_private).map_or(&self.expression, |it| it.1)
    }

    pub fn statement(&self) -> Statement {
        Statement { kind: StatementKind::Expression(self.expression.clone()), address: self.address }
    }
}

impl Exit {
    /// Each once.
    pub fn targets(&self) -> Vec<BlockId> {
        let mut all = match self {
            Self::Jump(to) => vec![*to],
            Self::Branch(_, both) => both.to_vec(),
            Self::Switch(_, cases, default) => cases.iter().map(|it| it.1).chain([*default]).collect(),
            Self::Throw(handlers, next) => handlers.iter().map(|it| it.1).chain([*next]).collect(),
            Self::Try(_, handlers, body) => handlers.iter().chain([body]).copied().collect(),
            Self::Return(_) | Self::Stop => Vec::new(),
        };
        all.sort_unstable();
        all.dedup();
        all
    }

    pub fn retarget(&mut self, change: impl Fn(BlockId) -> BlockId) {
        let set = |to: &mut BlockId| *to = change(*to);
        match self {
            Self::Jump(to) => set(to),
            Self::Branch(_, both) => both.iter_mut().for_each(set),
            Self::Switch(_, cases, default) => {
                cases.iter_mut().map(|it| &mut it.1).chain([default]).for_each(set)
            }
            Self::Throw(handlers, next) => {
                handlers.iter_mut().map(|it| &mut it.1).chain([next]).for_each(set)
            }
            Self::Try(_, handlers, body) => handlers.iter_mut().chain([body]).for_each(set),
            Self::Return(_) | Self::Stop => {}
        }
    }

    pub fn redirect(&mut self, old: BlockId, new: BlockId) {
        self.retarget(|it| if it == old { new } else { it });
    }

    pub fn value(&self) -> Option<&Expression> {
        match self {
            Self::Branch(value, _) | Self::Switch(value, ..) | Self::Return(Some(value)) => Some(value),
            _ => None,
        }
    }

    pub fn value_mut(&mut self) -> Option<&mut Expression> {
        match self {
            Self::Branch(value, _) | Self::Switch(value, ..) | Self::Return(Some(value)) => Some(value),
            _ => None,
        }
    }
}

impl Block {
    pub fn expressions(&self) -> impl DoubleEndedIterator<Item = &Expression> {
        self.actions.iter().map(|it| &it.expression).chain(self.exit.value())
    }

    /// That of its first instruction, as far as its C shows.
    pub fn address(&self) -> Option<Address> {
        let mut lowest = self.actions.first().map_or(self.end, |it| it.address);
        if let Some(first) = self.expressions().next() {
            first.visit(&mut |it| lowest = [lowest, it.address].into_iter().flatten().min());
        }
        self.start.or(lowest)
    }

    pub fn is_final(&self) -> bool {
        matches!(self.exit, Exit::Return(_) | Exit::Stop)
    }

    /// It takes no `goto` to reach it from anywhere.
    pub fn is_bare_end(&self) -> bool {
        self.actions.is_empty() && matches!(self.exit, Exit::Return(None) | Exit::Stop)
    }
}

impl std::ops::Index<BlockId> for Graph {
    type Output = Block;

    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id]
    }
}

impl std::ops::IndexMut<BlockId> for Graph {
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id]
    }
}

impl Graph {
    /// Moves a block's actions from `position` on, and its exit, to a new block.
    pub fn split(&mut self, id: BlockId, position: usize) -> BlockId {
        let block = &mut self[id];
        let (actions, exit) = (block.actions.split_off(position), std::mem::take(&mut block.exit));
        let rest = Block { start: None, actions, exit, end: block.end.take() };
        self.add(rest)
    }

    pub fn add(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    /// In reverse postorder, so an edge leads to an earlier block only if it closes a cycle.
    pub fn order(&self) -> Vec<BlockId> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.blocks.len()]);
        let mut path = vec![(ENTRY, self[ENTRY].exit.targets())];
        while let Some((block, pending)) = path.last_mut() {
            match pending.pop() {
                Some(next) if std::mem::replace(&mut is_seen[next], true) => {}
                Some(next) => path.push((next, self[next].exit.targets())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }

    pub fn predecessors(&self) -> Vec<Vec<BlockId>> {
        let mut all = vec![Vec::new(); self.blocks.len()];
        for from in self.order() {
            self[from].exit.targets().into_iter().for_each(|to| all[to].push(from));
        }
        all
    }

    /// Bypasses empty blocks, drops branches that decide nothing, and merges straight runs.
    pub fn tidy(&mut self, scope: &Scope) {
        for id in self.order().into_iter().rev() {
            let mut exit = std::mem::take(&mut self[id].exit);
            // While its own exit is out, a cycle of empty blocks ends at it.
            exit.retarget(|to| self.beyond_empty(to));
            if let Exit::Branch(condition, [then, otherwise]) = &exit
                && then == otherwise
                && scope.effect(condition) == Effect::None
            {
                exit = Exit::Jump(*then);
            }
            self[id].exit = exit;
        }
        let predecessors = self.predecessors();
        for id in self.order() {
            while let Exit::Jump(next) = self[id].exit
                && predecessors[next].len() == 1
            {
                let Block { start, mut actions, exit, end } = std::mem::take(&mut self[next]);
                let block = &mut self[id];
                block.start = block.start.or(start.filter(|_| block.actions.is_empty()));
                block.actions.append(&mut actions);
                (block.exit, block.end) = (exit, end);
            }
        }
    }

    fn beyond_empty(&self, mut id: BlockId) -> BlockId {
        const MAX_HOPS: usize = 64;
        for _ in 0..MAX_HOPS {
            match self[id].exit {
                Exit::Jump(next) if self[id].actions.is_empty() => id = next,
                _ => break,
            }
        }
        id
    }
}
