//! What a managed program's methods do.

use program::activity::{Activity, Argument, Deed, Kind};
use program::{Address, Error, ErrorCode, ReferenceKind, Result};
use rustc_hash::FxHashSet;

use crate::Program;
use crate::machine::Machine;
use crate::machine::explore::Seen;
use crate::module::{Body, MethodId, Primitive, TypeId};
use crate::ops::{Action, Call, Code, Constant};

/// For the whole program. After that, no call of its own methods is followed.
const STEPS: u64 = 200_000_000;
const MIN_CONSTANT: u64 = 0x100;
const MIN_DECODED_CHARACTERS: usize = 3;
/// Nearly every program calls these, and their arguments say nothing that its strings do not.
const ROUTINE: &str = "java.lang.Object. java.lang.String java.lang.Integer. java.lang.Long. java.lang.Boolean. \
    java.lang.Character. java.lang.Double. java.lang.Float. java.lang.Math. java.lang.Enum. java.lang.Il java.lang.Null \
    java.lang.System.arraycopy java.util.Array java.util.Coll java.util.Hash java.util.Iter java.util.Li java.util.Map \
    java.util.Objects. java.util.Set java.util.stream. java.util.function. kotlin. System.Object. System.String. \
    System.Collections. System.Linq. System.Text.StringBuilder. System.Argument System.Array. System.Math. \
    System.Nullable. System.IDisposable. System.Runtime.CompilerServices. System.Type.GetTypeFromHandle System.Int";
/// The runtime calls these for whoever has made the object.
const CALLBACKS: [&str; 6] = ["run", "call", "doInBackground", "invoke", "invokeSuspend", "MoveNext"];

impl Program<'_> {
    /// The name that rules know a callee by, unless it is the program's own or tells nothing.
    fn callee(&self, id: MethodId) -> Option<String> {
        match &self.module.target(id).body {
            Body::Invoke(_, name) => Some(name.to_string()),
            Body::Elsewhere => Some(self.module.method_name(id))
                .filter(|name| !ROUTINE.split(' ').any(|it| name.starts_with(it))),
            _ => None,
        }
    }

    fn callbacks(&self, ty: TypeId) -> impl Iterator<Item = Address> {
        let methods = self
            .module
            .class_of(ty)
            .into_iter()
            .flat_map(|it| it.methods.iter().take(32))
            .map(|it| &self.module[*it]);
        methods.filter(|it| CALLBACKS.contains(&&*it.name)).map(|it| it.address)
    }

    fn labelled(&self, id: MethodId, mut arguments: Vec<Argument>) -> Vec<Argument> {
        for (argument, ty) in arguments.iter_mut().zip(&self.module[self.module[id].signature].parameters) {
            let label = match (self.module[*ty].primitive, argument.number) {
                (Primitive::Bool, Some(flag)) => Some((flag != 0).to_string()),
                (Primitive::Object, Some(0)) if self.is_java() => Some("null".into()),
                // What tells `Assembly.Load` of a program from that of a name.
                (_, None) if matches!(&*self.module[*ty].spelling, "System.Byte[]" | "[B") => {
                    Some("byte[]".into())
                }
                _ => None,
            };
            argument.label = argument.label.take().or(label);
        }
        arguments
    }

    fn survey(&self, function: Address, code: &Code, mut seen: Seen, activity: &mut Activity) {
        let module = &self.module;
        for (index, op) in code.ops.iter().enumerate() {
            let deed = |kind, subject: String| Deed::new((function, code.address(op)), kind, subject);
            for (named, how) in op.named() {
                match named {
                    Constant::Text(text) if !module[text].text.is_empty() => {
                        activity.deeds.push(deed(Kind::String, module[text].text.clone()))
                    }
                    Constant::Method(method) if module.target(method).is_defined() => {
                        activity.edges.push((function, module[method].address))
                    }
                    Constant::Field(field)
                        if !module[module[field].target].is_defined && how == ReferenceKind::Read =>
                    {
                        activity
                            .deeds
                            .push(deed(Kind::Instruction, format!("reads {}", module.field_name(field))))
                    }
                    _ => {}
                }
            }
            let made = match op.action {
                Action::New(ty) => Some(ty),
                Action::Call(method, Call::Construct) => Some(module[method].owner),
                Action::Call(method, _) => module[method].generics.first().copied(),
                _ => None,
            };
            activity
                .edges
                .extend(made.into_iter().flat_map(|it| self.callbacks(it)).map(|it| (function, it)));
            if let Action::Call(method, _) = op.action
                && let Some(name) = self.callee(method)
            {
                let unknown =
                    || vec![vec![Argument::default(); module[module[method].signature].parameters.len()]];
                let variants = seen.arguments.remove(&index).unwrap_or_else(unknown).into_iter();
                activity.deeds.extend(variants.map(|it| Deed {
                    arguments: self.labelled(method, it),
                    ..deed(Kind::Call, name.clone())
                }));
            }
            let number = op.number().map(|it| i32::try_from(it).map_or(it as u64, |it| (it as u32).into()));
            activity.deeds.extend(
                number.filter(|it| *it >= MIN_CONSTANT).map(|it| deed(Kind::Constant, format!("{it:#x}"))),
            );
            activity.deeds.extend(
                seen.decoded.remove(&index).into_iter().flatten().map(|it| deed(Kind::DecodedString, it)),
            );
            let loads = seen.loads.iter().any(|it| it.0 == index);
            activity
                .deeds
                .extend(loads.then(|| deed(Kind::Unpacking, "makes an executable file in memory".into())));
        }
    }

    /// Also gives the programs that it makes in memory.
    fn sweep(&self) -> (Activity, Vec<Vec<u8>>) {
        let (module, mut machine, mut activity) = (&self.module, Machine::started(self), Activity::default());
        let (limit, mut has_loaded) = (machine.spent + STEPS, !machine.payloads.is_empty());
        for id in module.method_ids().filter(|it| self.recovery.wrapped(*it).is_none()) {
            let Some(code) = self.code(id, false) else { continue };
            let follows_calls = machine.spent < limit;
            let mut seen = machine.explore(&code, follows_calls);
            machine.keep_initialisers(limit);
            if module[id].is_class_initialiser() && std::mem::take(&mut has_loaded) {
                seen.loads.push((0, 0));
            }
            self.survey(module[id].address, &code, seen, &mut activity);
            activity.function_count += 1;
            activity.emulated_count += usize::from(follows_calls);
        }
        // Turning a literal into bytes and back hides nothing.
        let plain = FxHashSet::from_iter(module.texts.iter().map(|it| it.text.as_str()));
        let is_hidden = |text: &str| {
            text.chars().count() >= MIN_DECODED_CHARACTERS
                && (self.protector.is_some() || !plain.contains(text))
        };
        activity.deeds.retain(|it| it.kind != Kind::DecodedString || is_hidden(&it.subject));
        activity.deeds.sort_unstable();
        activity.deeds.dedup();
        activity.edges.retain(|it| it.0 != it.1);
        activity.edges.sort_unstable();
        activity.edges.dedup();
        let Activity { emulated_count, function_count, .. } = activity;
        activity.shortfall = (emulated_count < function_count)
            .then(|| format!("calls were followed in {emulated_count} of its {function_count} methods"));
        (activity, machine.payloads)
    }

    pub fn activity(&self) -> Activity {
        self.sweep().0
    }

    /// The largest program that it makes in memory.
    pub fn unpack(&self) -> Result<Vec<u8>> {
        let nothing = || {
            Error::new(
                ErrorCode::NotFound,
                "interpreting it unpacked nothing: no program is made from constants alone",
            )
        };
        self.sweep().1.into_iter().max_by_key(Vec::len).ok_or_else(nothing)
    }
}
