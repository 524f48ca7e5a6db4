//! Undoes what a .NET protector has done, by interpreting the code that it added: method bodies that are decrypted at
//! the start, calls that go through proxies, and strings.

use std::collections::BTreeMap;

use program::Address;
use serde::{Deserialize, Serialize};

use crate::Program;
use crate::dotnet::protectors;
use crate::machine::Machine;
use crate::module::{Body, FieldId, MethodId, TypeId};
use crate::ops::{Action, Call, Code, Op, Place, Slot};
use crate::space::Space;

/// For the strings of the whole assembly.
const STEPS: u64 = 400_000_000;

/// What a worker needs in order to see the program as the first one did.
#[derive(Default, Serialize, Deserialize)]
pub struct Recovery {
    /// The part of the image that differs from the file: its offset, and its bytes.
    decrypted: Option<(usize, Vec<u8>)>,
    delegates: BTreeMap<FieldId, MethodId>,
    wrappers: BTreeMap<MethodId, (MethodId, bool)>,
    /// What the calls at these addresses give.
    pub strings: BTreeMap<Address, Vec<String>>,
}

impl Recovery {
    /// The method that a proxy stands for.
    pub fn wrapped(&self, id: MethodId) -> Option<MethodId> {
        self.wrappers.get(&id).map(|it| it.0)
    }

    pub fn has_proxies(&self) -> bool {
        !self.wrappers.is_empty() || !self.delegates.is_empty()
    }
}

impl Program<'_> {
    fn call_of(&self, target: MethodId, constructs: bool) -> Action {
        let plain = if self.module[target].has_this { Call::Virtual } else { Call::Static };
        Action::Call(target, if constructs { Call::Construct } else { plain })
    }

    /// Makes each call of a proxy a call of what it stands for.
    pub(crate) fn bypass_proxies(&self, code: &mut Code) {
        let mut loaded = BTreeMap::new();
        for index in 0..code.ops.len() {
            let op = &mut code.ops[index];
            let delegate = op.reads().next().and_then(|it| loaded.remove(&it));
            op.writes().and_then(|it| loaded.remove(&it));
            match (&op.action, delegate) {
                (Action::Load(Place::Static(field)), _) => {
                    loaded.extend(op.writes().zip(
                        self.recovery.delegates.get(&self.module[*field].target).map(|it| (index, *it)),
                    ));
                }
                (Action::Call(method, _), Some((load, target)))
                    if &*self.module[*method].name == "Invoke" =>
                {
                    op.action = self.call_of(target, self.module[target].is_constructor());
                    op.inputs.remove(0);
                    (code.ops[load].action, code.ops[load].output) = (Action::Nothing, None);
                }
                (Action::Call(method, _), _)
                    if let Some((target, constructs)) =
                        self.recovery.wrappers.get(&self.module[*method].target) =>
                {
                    op.action = self.call_of(*target, *constructs);
                }
                _ => {}
            }
        }
    }

    /// What it calls, if it only hands its arguments to an import, and whether that makes an object.
    fn forwarded(&self, id: MethodId) -> Option<(MethodId, bool)> {
        let code = self.code(id, false).filter(|it| it.guards.is_empty() && !self.module[id].has_this)?;
        let ops = Vec::from_iter(
            code.ops.iter().filter(|it| !matches!(it.action, Action::Nothing | Action::Cast(_))),
        );
        let [loads @ .., Op { action: Action::Call(target, call), inputs, output, .. }, last] = &ops[..]
        else {
            return None;
        };
        let is_passed = |(load, parameter): (&&Op, &u32)| {
            load.action == Action::Copy && load.inputs[..] == [Slot::Register(*parameter)]
        };
        let is_whole = [loads.len(), inputs.len()] == [code.parameters.len(); 2]
            && loads.iter().zip(&code.parameters).all(is_passed);
        let is_returned = last.action == Action::Return && last.inputs.len() == usize::from(output.is_some());
        let is_meant = *call != Call::Direct || !self.module[*target].is_constructor();
        (is_whole && is_returned && is_meant && !self.module.target(*target).is_defined())
            .then_some((*target, *call == Call::Construct))
    }

    /// Takes what an earlier worker found.
    pub fn adopt(&mut self, recovery: Recovery) {
        if let Some((offset, bytes)) = &recovery.decrypted {
            let mut image = self.space.rest(self.image.base).to_vec();
            image.iter_mut().skip(*offset).zip(bytes).for_each(|(old, new)| *old = *new);
            self.space = Space::whole(self.image.base, image);
            self.read_assembly();
        }
        self.recovery = recovery;
    }

    /// The initialiser's later calls come to nothing here, since they are of the methods that it decrypts.
    fn decrypted(&self) -> Option<(usize, Vec<u8>)> {
        self.module.methods.iter().find(|it| &*it.name == "GetHINSTANCE")?;
        let machine = Machine::started(self);
        let (new, old) = (machine.changed_image()?, self.space.rest(self.image.base));
        let differs = || old.iter().zip(new).map(|(a, b)| a != b);
        let (first, last) = (differs().position(|it| it)?, differs().rposition(|it| it)?);
        Some((first, new[first..=last].into()))
    }

    pub(crate) fn recover(&mut self) {
        if self.assembly().is_none() || self.protector.is_none() {
            return;
        }
        self.adopt(Recovery { decrypted: self.decrypted(), ..Recovery::default() });
        let module = &self.module;
        let own =
            Vec::from_iter(module.method_ids().filter(|it| matches!(module[*it].body, Body::Bytecode(..))));
        let wrappers = |program: &Self| {
            BTreeMap::from_iter(own.iter().filter_map(|it| Some((*it, program.forwarded(*it)?))))
        };
        self.recovery.wrappers = wrappers(self);
        let mut machine = Machine::started(self);
        let is_delegate = |parent: TypeId| &*self.module[parent].name == "System.MulticastDelegate";
        self.module
            .classes
            .iter()
            .filter(|it| it.parent.is_some_and(is_delegate))
            .for_each(|it| machine.initialise(it.ty));
        self.recovery.delegates = machine.proxies;
        self.recovery.wrappers = wrappers(self);

        let (mut machine, mut strings) = (Machine::started(self), BTreeMap::new());
        let limit = machine.spent + STEPS;
        for code in own.iter().filter_map(|it| self.code(*it, false)) {
            let decoded = machine.explore(&code, machine.spent < limit).decoded;
            strings.extend(decoded.into_iter().map(|(op, texts)| (code.address(&code.ops[op]), texts)));
            machine.keep_initialisers(limit);
        }
        let name = self.protector.as_ref().map_or("", |it| &it.name);
        let doubt = match name {
            protectors::CONFUSER => strings.is_empty() && protectors::gives_constants(&self.module),
            protectors::OBFUSCAR => strings.is_empty(),
            _ => true,
        };
        if doubt {
            self.unread.get_or_insert(format!(
                "its protector ({name}) may have encrypted code or strings that were not recovered"
            ));
        }
        self.recovery.strings = strings;
    }
}
