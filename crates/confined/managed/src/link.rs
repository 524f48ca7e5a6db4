//! Finds what each mention of a method or a field means, and gives each one address.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::module::{Body, FieldId, Module, TypeId};

/// How many of a class's ancestors are searched.
const MAX_ANCESTORS: usize = 64;

/// What the class or an ancestor defines. Failing that, the first superclass that is not here.
fn search<T>(module: &Module, owner: TypeId, defined: impl Fn(TypeId) -> Option<T>) -> Result<T, TypeId> {
    let parent = |ty: &TypeId| module.class_of(*ty)?.parent.map(|it| module.bare(it));
    let mut seen =
        Vec::from_iter(std::iter::successors(Some(module.bare(owner)), parent).take(MAX_ANCESTORS));
    let (outermost, mut next) = (seen[seen.len() - 1], 0);
    while let Some(ty) = seen.get(next).copied() {
        if let Some(found) = defined(ty) {
            return Ok(found);
        }
        let interfaces = module.class_of(ty).into_iter().flat_map(|it| &it.interfaces);
        seen.extend(interfaces.take(MAX_ANCESTORS.saturating_sub(seen.len())));
        next += 1;
    }
    // What `Object` seems to provide, an interface from elsewhere more likely does.
    let foreign = seen.iter().copied().find(|it| *it != outermost && module.class_of(*it).is_none());
    Err(foreign.filter(|_| &*module[outermost].name == "java.lang.Object").unwrap_or(outermost))
}

pub fn link(module: &mut Module) {
    let (mut defined, mut taken) = (FxHashMap::default(), FxHashSet::default());
    for id in module.method_ids() {
        let method = &mut module[id];
        // Compilers let equal methods share a body. The later ones go by their rows.
        method.address = match method.body {
            Body::Bytecode(entry, _) | Body::Machine(entry) if taken.insert(entry) => entry,
            _ => method.row.start,
        };
        if method.is_defined() {
            defined.entry((method.owner, method.name.clone(), method.signature)).or_insert(id);
        }
    }
    let mut imports = FxHashMap::<(TypeId, Rc<str>), _>::default();
    for id in module.method_ids() {
        let method = &module[id];
        if method.is_defined() {
            continue;
        }
        // An instance of a generic method comes after the method, and has been pointed at it.
        let found = match method.target {
            generic if generic != id => Ok(module[generic].target),
            _ => search(module, method.owner, |ty| {
                defined.get(&(ty, method.name.clone(), method.signature)).copied()
            }),
        };
        let target = found.unwrap_or_else(|owner| {
            let first = *imports.entry((owner, module[id].name.clone())).or_insert(id);
            if module.bare(module[id].owner) != owner {
                module[id].owner = owner;
            }
            first
        });
        (module[id].target, module[id].address) = (target, module[target].address);
    }
    link_fields(module);
}

fn link_fields(module: &mut Module) {
    let own = module.fields.iter().rev().filter(|it| it.is_defined);
    let defined = FxHashMap::from_iter(own.map(|it| ((it.owner, it.name.clone(), it.ty), it.target)));
    let mut imports = FxHashMap::default();
    for id in (0..module.fields.len() as u32).map(FieldId) {
        let field = &module[id];
        if field.is_defined {
            continue;
        }
        let found =
            search(module, field.owner, |ty| defined.get(&(ty, field.name.clone(), field.ty)).copied());
        let target = found.unwrap_or_else(|owner| {
            module[id].owner = owner;
            *imports.entry((owner, module[id].name.clone())).or_insert(id)
        });
        (module[id].target, module[id].address) = (target, module[target].address);
    }
}
