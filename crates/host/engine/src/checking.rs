//! Has workers compare functions' C with their machine code.

use program::checking::Checked;
use program::{Code, Decompiled, Function, Result, Variable, Warning, syntax};
use worker::query;

use crate::View;
use crate::analysis::malformed;

/// A worker sets up its emulator once for so many functions.
const BATCH: usize = 24;

impl View {
    pub fn check(&self, function: &Function) -> Result<Checked> {
        self.require_native("`check`")?;
        self.check_trees(vec![self.tree(function)?])?.pop().ok_or_else(malformed)
    }

    /// A function's syntax tree, and its variables.
    pub fn tree(&self, function: &Function) -> Result<(syntax::Function, Vec<Variable>)> {
        match self.named(function.entry, None)? {
            Decompiled { code: Code::C(tree), variables, .. } => Ok((*tree, variables)),
            _ => Err(malformed()),
        }
    }

    /// Each is compared with the function at its entry.
    pub fn check_trees(&self, trees: Vec<(syntax::Function, Vec<Variable>)>) -> Result<Vec<Checked>> {
        let count = trees.len();
        let all = self.ask_within(&query::Check(trees), self.program.shared.settings.timeout)?;
        if all.len() == count { Ok(all) } else { Err(malformed()) }
    }

    /// Calls `each` for every function, in the order of their addresses. One that fails is `not_run`.
    pub fn check_all(&self, progress: impl Fn(usize) + Sync, mut each: impl FnMut(&Function, Checked)) {
        let batches = Vec::from_iter(self.facts().functions.chunks(BATCH));
        let batch_of = |first: &Function| batches[batches.partition_point(|it| it[0].entry < first.entry)];
        let work = |first: &Function| {
            let together = batch_of(first)
                .iter()
                .map(|it| self.tree(it).ok())
                .collect::<Option<_>>()
                .and_then(|all| self.check_trees(all).ok());
            let alone =
                |it: &Function| self.check(it).unwrap_or_else(|error| Checked::not_run(error.message));
            progress(batch_of(first).len());
            together.unwrap_or_else(|| batch_of(first).iter().map(alone).collect())
        };
        let firsts = Vec::from_iter(batches.iter().map(|it| &it[0]));
        let Ok(()) = self.for_each_function::<_, std::convert::Infallible>(
            &firsts,
            work,
            || {},
            |first, all| {
                batch_of(first).iter().zip(all).for_each(|(function, checked)| each(function, checked));
                Ok(())
            },
        );
    }

    /// What `check` has to say against a function's C, if anything.
    pub fn known_difference(&self, function: &Function) -> Option<Warning> {
        let difference = self.check(function).ok()?.difference?;
        Some(Warning::at(
            difference.address,
            format!("`check` finds an input for which {}", difference.message),
        ))
    }
}
