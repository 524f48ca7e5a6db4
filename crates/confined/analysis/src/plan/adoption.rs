//! Lets a stated structure stand for the inferred one that it has replaced, throughout one function.
//!
//! If a prototype says `account *` where inference said `struct_1200 *`, the globals and callees that this function uses
//! get `account *` too. Otherwise each value would be cast from one to the other.

use std::collections::BTreeMap;

use program::plan::Plan;
use program::{Prototype, Type};

use super::behind_thunks;
use super::parameters::{given_types, storages};
use crate::flow::World;

/// Stated structures, by the names of the inferred ones.
#[derive(Default)]
pub struct Adopted(BTreeMap<String, Type>);

impl Adopted {
    pub fn find(world: &World, facts: &program::Facts, plan: &Plan) -> Self {
        let (mut adopted, inferred) = (Self::default(), &world.stated.outside.inferred);
        // The function's own word counts first.
        let (own, others): (Vec<_>, Vec<_>) = plan.functions.iter().partition(|it| it.address == plan.entry);
        for callee in own.into_iter().chain(others) {
            let entry = behind_thunks(facts, callee.address);
            let mut given = given_types(world, entry);
            if let Prototype::Declared { result, parameters, .. } = &callee.prototype {
                given.extend(
                    storages(world, parameters).into_iter().zip(parameters.iter().map(|it| it.ty.clone())),
                );
                adopted.note(world, inferred.results.get(&entry).as_ref(), result);
            }
            for (storage, ty) in &inferred.parameters.get(&entry).unwrap_or_default() {
                given
                    .iter()
                    .filter(|it| it.0 == *storage)
                    .for_each(|it| adopted.note(world, Some(ty), &it.1));
            }
        }
        plan.data.iter().for_each(|it| adopted.note(world, inferred.variables.get(&it.address), &it.ty));
        adopted
    }

    fn note(&mut self, world: &World, inferred: Option<&Type>, stated: &Type) {
        let is_inferred = |name: &str| world.stated.outside.is_inferred(name);
        if let (Some(Type::Record(old)), Some(new)) = (inferred.and_then(Type::pointee), stated.pointee())
            && let Type::Record(name) = new.plain()
            && is_inferred(old)
            && !is_inferred(name)
            && world.stated.definition(name).is_some()
        {
            self.0.entry(old.clone()).or_insert_with(|| new.plain().clone());
        }
    }

    /// Only behind a pointer, since the two may differ in size.
    fn apply(&self, ty: &mut Type) {
        match ty {
            Type::Pointer(to) => match &**to {
                Type::Record(name) if let Some(new) = self.0.get(name) => **to = new.clone(),
                _ => self.apply(to),
            },
            Type::Array(of, _) => self.apply(of),
            _ => {}
        }
    }

    pub fn apply_to_symbols(&self, plan: &mut Plan) {
        for callee in plan.functions.iter_mut().chain(plan.calls.iter_mut().map(|it| &mut it.callee)) {
            let types = callee.parameter_types.iter_mut().map(|it| &mut it.1).chain(&mut callee.result_type);
            types.for_each(|it| self.apply(it));
        }
        plan.data.iter_mut().chain(&mut plan.received).for_each(|it| self.apply(&mut it.ty));
    }
}
