//! Shows a .NET assembly's features to capa's rules. A method is one block to them.

use std::collections::{BTreeMap, BTreeSet};

use capabilities::{Capability, Kind, Matcher, Rules, Scope};
use program::activity::Deed;
use program::{Address, Arch};

use crate::Program;
use crate::module::{Body, FieldId, MethodId, TypeId};
use crate::ops::{Action, Code, Constant, Op, Place};

impl Program<'_> {
    fn spelling(&self, ty: TypeId) -> &str {
        &self.module[self.module.bare(ty)].spelling
    }

    fn member_spelling(&self, owner: TypeId, name: &str) -> String {
        format!("{}::{}", self.spelling(owner), name.strip_prefix('.').unwrap_or(name))
    }

    fn show_class(&self, ty: TypeId, at: Address, matcher: &mut Matcher) {
        let class = self.spelling(ty);
        matcher.name(Kind::Class, class, at);
        let namespace = class.split('/').next().and_then(|it| it.rsplit_once('.'));
        namespace.into_iter().for_each(|it| matcher.name(Kind::Namespace, it.0, at));
    }

    fn show_property(&self, (owner, name): (TypeId, &str), access: Kind, at: Address, matcher: &mut Matcher) {
        let name = self.member_spelling(owner, name);
        [access, Kind::Property].into_iter().for_each(|kind| matcher.name(kind, &name, at));
        self.show_class(owner, at, matcher);
    }

    fn show_field(&self, id: FieldId, access: Kind, at: Address, matcher: &mut Matcher) {
        let field = &self.module[self.module[id].target];
        self.show_property((field.owner, &field.name), access, at, matcher);
    }

    fn show_call(&self, id: MethodId, at: Address, matcher: &mut Matcher) {
        let method = self.module.target(id);
        matcher.characteristic("calls from", method.address);
        if matches!(method.body, Body::Invoke(..) | Body::Machine(_)) {
            matcher.characteristic("unmanaged call", at);
        }
        match (&method.body, method.name.split_at_checked(4)) {
            (Body::Invoke(library, name), _) => matcher.symbol(Kind::Api, Some(library), name, at),
            (_, Some(("get_", name))) => {
                self.show_property((method.owner, name), Kind::PropertyRead, at, matcher)
            }
            (_, Some(("set_", name))) => {
                self.show_property((method.owner, name), Kind::PropertyWrite, at, matcher)
            }
            _ => {
                matcher.name(Kind::Api, &self.member_spelling(method.owner, &method.name), at);
                self.show_class(method.owner, at, matcher);
            }
        }
    }

    fn show_op(&self, op: &Op, at: Address, matcher: &mut Matcher) {
        match op.action {
            Action::Call(method, _) => self.show_call(method, at, matcher),
            Action::Constant(Constant::Text(text)) => matcher.string(&self.module[text].text, at),
            Action::Constant(Constant::Int(number)) => matcher.number(None, number, at),
            Action::Constant(Constant::Long(number)) => matcher.number(None, number, at),
            Action::Constant(Constant::Method(method)) => {
                self.show_class(self.module[method].owner, at, matcher)
            }
            Action::Load(Place::Field(field) | Place::Static(field))
            | Action::Address(Place::Field(field) | Place::Static(field)) => {
                self.show_field(field, Kind::PropertyRead, at, matcher)
            }
            Action::Store(Place::Field(field) | Place::Static(field)) => {
                self.show_field(field, Kind::PropertyWrite, at, matcher)
            }
            Action::Cast(ty) | Action::As(ty) | Action::NewArray(ty) | Action::Other(_, Some(ty)) => {
                self.show_class(ty, at, matcher)
            }
            _ => {}
        }
    }

    fn show_method(
        &self,
        entry: Address,
        code: &Code,
        callers: Option<&BTreeSet<Address>>,
        matcher: &mut Matcher,
    ) {
        matcher.within(Scope::Block, entry, |matcher| {
            for op in code.ops.iter().filter(|it| it.size > 0) {
                matcher.within(Scope::Instruction, code.address(op), |it| {
                    self.show_op(op, code.address(op), it)
                });
            }
        });
        callers.into_iter().flatten().for_each(|it| matcher.characteristic("calls to", *it));
        if callers.is_some_and(|it| it.contains(&entry)) {
            matcher.characteristic("recursive call", entry);
        }
        if (0..).zip(&code.ops).any(|(index, op)| op.targets().any(|it| it < index)) {
            matcher.characteristic("loop", entry);
        }
    }

    /// capa has no rules for Java or Dalvik.
    pub fn capabilities(&self, rules: &Rules, file: &[u8], recovered: &[Deed]) -> Vec<Capability> {
        if self.image.arch != Arch::Cil {
            return Vec::new();
        }
        let (module, mut matcher) =
            (&self.module, Matcher::new(rules, &Matcher::facts_of(&self.image), recovered));
        let methods =
            || module.method_ids().filter_map(|id| Some((module[id].address, self.code(id, false)?)));
        let mut callers = BTreeMap::<Address, BTreeSet<Address>>::new();
        for (entry, code) in methods() {
            for op in &code.ops {
                if let Action::Call(callee, _) = op.action {
                    callers.entry(module.target(callee).address).or_default().insert(entry);
                }
            }
        }
        for (entry, code) in methods() {
            matcher
                .within(Scope::Function, entry, |it| self.show_method(entry, &code, callers.get(&entry), it));
        }
        matcher.strings_of_file(file);
        (0..module.types.len() as u32).for_each(|ty| self.show_class(TypeId(ty), Address(0), &mut matcher));
        for method in &module.methods {
            let accessed = ["get_", "set_"].iter().find_map(|it| method.name.strip_prefix(it));
            let name = self.member_spelling(method.owner, accessed.unwrap_or(&method.name));
            matcher.name(
                if method.is_defined() { Kind::FunctionName } else { Kind::Import },
                &name,
                method.address,
            );
            match &method.body {
                Body::Invoke(library, name) => {
                    matcher.symbol(Kind::Import, Some(library), name, method.address)
                }
                Body::Machine(_) => matcher.characteristic("mixed mode", Address(0)),
                _ => {}
            }
        }
        matcher.finish()
    }
}
