//! Works out what a method computes from constants, by interpreting it. Nothing of the sample's really runs: the
//! runtime's library is a few models, and whatever else a call gives is unknown.

mod arithmetic;
mod crypto;
pub mod explore;
mod heap;
mod library;
mod memory;
mod reflection;
mod streams;
mod strings;
mod x86;

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::heap::{Global, Heap, Object, Value};
use crate::Program;
use crate::module::{Body, FieldId, MethodId, Module, Primitive, TextId, TypeId};
use crate::ops::{Action, Call, Catches, Code, Constant, Op, Place, Slot};

const MAX_DEPTH: usize = 40;
const CLASS_STEPS: u64 = 3_000_000;
/// A protector decompresses all of an assembly's strings and resources before anything else runs.
const MODULE_STEPS: u64 = 300_000_000;
/// So many bytes that are allocated or copied count as one step, which bounds memory too.
const BYTES_A_STEP: usize = 2;

/// Where control goes.
enum Next {
    On,
    Goto(usize),
    /// It depends on something unknown.
    Any,
    Return(Value),
    End,
}

struct Frame<'f> {
    /// Of its registers.
    base: usize,
    code: &'f Code,
    generics: &'f [TypeId],
}

pub struct Machine<'m> {
    program: &'m Program<'m>,
    module: &'m Module,
    heap: Heap,
    registers: Vec<Value>,
    codes: FxHashMap<MethodId, Option<Rc<Code>>>,
    literals: FxHashMap<TextId, Value>,
    /// How many calls deep it is.
    depth: usize,
    /// How many the call in hand may still take, and how many have been taken in all.
    steps: u64,
    pub spent: u64,
    /// A static field was taken to be zero, for want of anything better.
    has_guessed: bool,
    /// No method of the program's own is entered any more.
    is_thrifty: bool,
    /// The classes whose initialisers have been started, in order.
    initialised: Vec<TypeId>,
    /// The array that stands for the assembly in memory, once code has asked where that is.
    image: Option<u32>,
    /// The field that reflection was last asked about.
    reflected: Option<FieldId>,
    /// The method that each delegate in a static field is made for.
    pub proxies: BTreeMap<FieldId, MethodId>,
    /// Programs that code has made in memory, and then loaded or written out.
    pub payloads: Vec<Vec<u8>>,
}

impl<'m> Machine<'m> {
    /// Runs what .NET runs before anything else, which is the initialiser of an assembly's first class.
    pub fn started(program: &'m Program<'m>) -> Self {
        let (heap, registers, codes, literals, initialised, proxies, payloads) = Default::default();
        let (module, image, reflected) = (&program.module, None, None);
        let mut machine = Self {
            program,
            module,
            heap,
            registers,
            codes,
            literals,
            depth: 0,
            steps: 0,
            spent: 0,
            has_guessed: false,
            is_thrifty: false,
            initialised,
            image,
            reflected,
            proxies,
            payloads,
        };
        if let Some(first) = module.classes.first().filter(|it| it.token != 0) {
            machine.initialise_within(first.ty, MODULE_STEPS);
        }
        machine
    }

    /// The assembly, if its code has changed it.
    pub fn changed_image(&self) -> Option<&[u8]> {
        let (_, image) = self.heap.numbers(&Value::Object(self.image?))?;
        Some(image).filter(|it| *it != self.program.space.rest(self.program.image.base))
    }

    pub fn initialise(&mut self, ty: TypeId) {
        self.initialise_within(ty, CLASS_STEPS);
    }

    fn initialise_within(&mut self, ty: TypeId, steps: u64) {
        let ty = self.module.bare(ty);
        if self.heap.global(Global::Class(ty)).is_some() {
            return;
        }
        self.heap.set(Global::Class(ty), Value::Null);
        let mut methods = self.module.class_of(ty).into_iter().flat_map(|it| &it.methods);
        if let Some(initialiser) = methods.find(|it| self.module[**it].is_class_initialiser()) {
            self.initialised.push(ty);
            // One initialiser that starts another shares its steps with it.
            let steps = if self.depth > 1 || self.is_thrifty { steps.min(self.steps) } else { steps };
            let (left, has_guessed) = (std::mem::replace(&mut self.steps, steps), self.has_guessed);
            self.enter(*initialiser, &[], &[]);
            let used = if self.depth > 0 { steps - self.steps } else { 0 };
            (self.steps, self.has_guessed) = (left.saturating_sub(used), has_guessed);
        }
    }

    fn literal(&mut self, id: TextId) -> Value {
        self.literals.entry(id).or_insert_with(|| Value::units(self.program.units(id), false)).clone()
    }

    /// Takes one step from what is left, and more for what has been allocated.
    fn pay(&mut self) -> Option<()> {
        let cost = 1 + (std::mem::take(&mut self.heap.churn) / BYTES_A_STEP) as u64;
        (self.spent, self.steps) = (self.spent + cost, self.steps.saturating_sub(cost));
        (self.steps > 0).then_some(())
    }

    /// Runs a method to its end. Gives nothing if its way there depends on something unknown.
    fn enter(&mut self, id: MethodId, generics: &[TypeId], arguments: &[Value]) -> Option<Value> {
        let (program, module, base) = (self.program, self.module, self.registers.len());
        let code = self.codes.entry(id).or_insert_with(|| program.code(id, false).map(Rc::new)).clone();
        let code = code.filter(|_| self.depth < MAX_DEPTH && self.steps > 0)?;
        self.heap.churn += code.register_count as usize / 4;
        self.registers.resize(base + code.register_count as usize, Value::Unknown);
        for local in code.locals.iter().filter(|it| code.is_declared && it.register < code.register_count) {
            self.registers[base + local.register as usize] =
                local.ty.map_or(Value::Null, |it| self.zero(module.generic_argument(generics, it)));
        }
        code.parameters
            .iter()
            .zip(arguments)
            .for_each(|(register, value)| self.registers[base + *register as usize] = value.clone());
        let result = self.run(&Frame { base, code: &code, generics }, 0);
        self.registers.truncate(base);
        result
    }

    fn run(&mut self, frame: &Frame, mut at: usize) -> Option<Value> {
        self.depth += 1;
        let result = loop {
            let op = &frame.code.ops[at];
            match self.pay().filter(|()| self.depth <= MAX_DEPTH).map_or(Next::End, |()| self.step(frame, op))
            {
                Next::On => at += 1,
                Next::Goto(target) => {
                    if op.mnemonic.starts_with("leave") {
                        self.leave(frame, at as u32, target as u32);
                    }
                    at = target;
                }
                Next::Return(value) => break Some(value),
                Next::Any | Next::End => break None,
            }
        };
        self.depth -= 1;
        result
    }

    /// Runs each `finally` on the way. CIL lists the innermost first.
    fn leave(&mut self, frame: &Frame, from: u32, to: u32) {
        self.heap.churn += frame.code.guards.len();
        let left = frame
            .code
            .guards
            .iter()
            .filter(|it| (it.start..it.end).contains(&from) && !(it.start..it.end).contains(&to));
        for handler in left.flat_map(|it| &it.handlers).filter(|it| it.catches == Catches::Finally) {
            self.run(frame, handler.start as usize);
        }
    }

    /// The object's own version of a method.
    fn overriding(&self, id: MethodId, object: &Value) -> MethodId {
        let (module, declared) = (self.module, self.module.target(id));
        let Value::Object(object) = object else { return declared.target };
        let Object::Instance(ty, _) = self.heap.get(*object) else { return declared.target };
        let classes = std::iter::successors(module.class_of(*ty), |it| module.class_of(it.parent?)).take(16);
        let mut methods = classes
            .take_while(|it| it.ty != declared.owner)
            .flat_map(|it| it.methods.iter().take(256).copied());
        methods
            .find(|it| module[*it].name == declared.name && module[*it].signature == module[id].signature)
            .unwrap_or(declared.target)
    }

    fn call(&mut self, id: MethodId, call: Call, frame: &Frame, arguments: &[Value]) -> Option<Value> {
        let module = self.module;
        if call == Call::Construct {
            let (ty, slot) = (module[id].owner, self.registers.len());
            let is_value = module.class_of(ty).is_some_and(|it| it.is_value);
            let object = if is_value { self.zero(ty) } else { self.allocate(ty) };
            let this = if is_value { Value::Register(slot) } else { object.clone() };
            self.registers.push(object);
            self.call(id, Call::Direct, frame, &[&[this], arguments].concat());
            return self.registers.pop();
        }
        // A structure in a variable that is not known yet is made anew.
        if let (true, [this @ Value::Register(_), ..]) = (module[id].is_constructor(), arguments) {
            self.write(this, Primitive::Object, self.zero(module[id].owner));
        }
        let target = arguments
            .first()
            .filter(|_| call == Call::Virtual)
            .map_or(module[id].target, |it| self.overriding(id, it));
        let result = match module[target].body {
            Body::Bytecode(..) if !arguments.contains(&Value::Unknown) => {
                let generics = Vec::from_iter(
                    module[id].generics.iter().map(|it| module.generic_argument(frame.generics, *it)),
                );
                self.enter(target, &generics, arguments)
            }
            Body::Machine(entry) => x86::evaluate(self.program.space.rest(entry), arguments),
            Body::Elsewhere | Body::Invoke(..) => self.library(id, arguments),
            _ => None,
        };
        if result.is_none() {
            self.spoil(arguments, module[target].is_defined());
        }
        result.map(|it| self.fitted(it, module.result(id)))
    }

    fn allocate(&mut self, ty: TypeId) -> Value {
        let is_own = self.module.class_of(ty).is_some();
        Value::Object(self.heap.add(if is_own {
            Object::Instance(self.module.bare(ty), Vec::new())
        } else {
            Object::Spoilt
        }))
    }

    fn inputs(&self, frame: &Frame, op: &Op) -> SmallVec<[Value; 3]> {
        let value = |slot: &Slot| match *slot {
            Slot::Register(register) => self.registers[frame.base + register as usize].clone(),
            Slot::Number(number) => Value::Int(number),
            Slot::Stack(_) => Value::Unknown,
        };
        op.inputs.iter().map(value).collect()
    }

    /// A pointer to the place, and the type of what is there.
    fn pointer(&self, place: Place, inputs: &[Value]) -> Option<(Value, Primitive)> {
        Some(match (place, inputs) {
            (Place::Field(field), [owner, ..]) => {
                (Self::inside(owner, self.module[field].target)?, Primitive::Object)
            }
            (Place::Static(field), _) => (Value::Static(self.module[field].target), Primitive::Object),
            (Place::Element(_), [array, index, ..]) => self.element(array, index)?,
            (Place::Pointee(kind), [pointer, ..]) => (pointer.clone(), kind),
            _ => return None,
        })
    }

    /// What an operation gives, if that is known.
    fn compute(&mut self, frame: &Frame, op: &Op, inputs: &[Value]) -> Option<Value> {
        let module = self.module;
        let actual = |ty: &TypeId| module.generic_argument(frame.generics, *ty);
        match (&op.action, inputs) {
            (Action::Copy | Action::Cast(_) | Action::Other("box", _), [value]) => Some(value.clone()),
            (Action::Constant(constant), _) => Some(match *constant {
                Constant::Null => Value::Null,
                Constant::Int(number) => Value::Int(number),
                Constant::Long(number) => Value::Long(number),
                Constant::Text(text) => self.literal(text),
                Constant::Type(ty) => Value::Type(actual(&ty)),
                Constant::Field(field) => Value::Field(module[field].target),
                _ => return None,
            }),
            (Action::AddressOf(register), _) => Some(Value::Register(frame.base + *register as usize)),
            (Action::Negate | Action::Complement, [value])
                if !op.mnemonic.contains("float") && !op.mnemonic.contains("double") =>
            {
                let number = if op.action == Action::Negate {
                    value.number()?.wrapping_neg()
                } else {
                    !value.number()?
                };
                Some(if matches!(value, Value::Long(_)) {
                    Value::Long(number)
                } else {
                    Value::Int(number as i32)
                })
            }
            (Action::Binary(operator, mode), [a, b]) => arithmetic::binary(*operator, *mode, a, b),
            (Action::Convert(to, mode), [value]) => arithmetic::convert(value, *to, *mode),
            (Action::Call(method, call), _) => self.call(*method, *call, frame, inputs),
            (Action::Dynamic(site), _) => self.concatenate(site, inputs),
            (Action::New(ty), _) => Some(self.allocate(*ty)),
            (Action::NewArray(ty), [length]) => self.new_array(actual(ty), length),
            (Action::ArrayOf(ty), _) => {
                let array = self.new_array(*ty, &Value::Int(inputs.len() as i32))?;
                for (value, index) in inputs.iter().zip(0..) {
                    let (pointer, kind) = self.element(&array, &Value::Int(index))?;
                    self.write(&pointer, kind, value.clone());
                }
                Some(array)
            }
            (Action::Fill(span, _), [array]) => self.fill(array, *span),
            (Action::Length, [array]) => self.length(array).map(|it| Value::Int(it as i32)),
            (Action::Load(Place::Field(field)), [owner]) => self.field(owner, module[*field].target),
            (Action::Store(Place::Field(field)), [owner, value]) => {
                self.set_field(owner, module[*field].target, value.clone()).and(None)
            }
            (Action::Load(place), _) => {
                let (pointer, kind) = self.pointer(*place, inputs)?;
                let value = self.read(&pointer, kind)?;
                // CIL says at each load whether a narrow number has a sign.
                Some(match (place, &value) {
                    (Place::Element(kind), Value::Int(number)) if kind.size() < 4 => {
                        Value::narrowed((*number).into(), *kind)
                    }
                    _ => value,
                })
            }
            (Action::Store(place), [.., value]) => self
                .pointer(*place, inputs)
                .and_then(|(to, kind)| self.write(&to, kind, value.clone()))
                .and(None),
            (Action::Address(place), _) => self.pointer(*place, inputs).map(|it| it.0),
            (Action::Other("initobj", Some(ty)), [pointer]) => {
                self.write(pointer, module[actual(ty)].primitive, self.zero(actual(ty))).and(None)
            }
            (Action::Other("sizeof", Some(ty)), _) => Some(module[actual(ty)].primitive)
                .filter(|it| *it != Primitive::Object)
                .map(|it| Value::Int(it.size() as i32)),
            (Action::Other("localloc", _), [size]) => Some(Value::Element(
                self.heap
                    .add(Object::Numbers(Primitive::U8, vec![0; size.index().filter(|it| *it <= 1 << 20)?])),
                0,
            )),
            (Action::Other("cpblk" | "initblk" | "cpobj", _) | Action::CallPointer(_), _) => {
                self.spoil(inputs, true);
                None
            }
            _ => None,
        }
    }

    fn fill(&mut self, array: &Value, data: program::Span) -> Option<Value> {
        let (data, bytes) = (self.program.space.slice(data), self.heap.numbers_mut(array)?);
        let size = bytes.len().min(data.len());
        bytes[..size].copy_from_slice(&data[..size]);
        self.heap.churn += size / 8;
        Some(Value::Null)
    }

    fn step(&mut self, frame: &Frame, op: &Op) -> Next {
        let inputs = self.inputs(frame, op);
        match (&op.action, &inputs[..]) {
            (Action::Jump(target), _) => Next::Goto(*target as usize),
            (Action::Branch(operator, mode, target), _) => {
                match inputs.first().and_then(|it| {
                    arithmetic::holds(*operator, *mode, it, inputs.get(1).unwrap_or(&Value::Null))
                }) {
                    Some(true) => Next::Goto(*target as usize),
                    Some(false) => Next::On,
                    None => Next::Any,
                }
            }
            (Action::Switch(cases), [value]) => value.number().map_or(Next::Any, |key| {
                let direct = cases.get(key as usize).filter(|it| i64::from(it.0) == key);
                self.heap.churn += if direct.is_none() { cases.len() / 8 } else { 0 };
                direct
                    .or_else(|| cases.iter().find(|it| i64::from(it.0) == key))
                    .map_or(Next::On, |it| Next::Goto(it.1 as usize))
            }),
            (Action::Return, _) => Next::Return(inputs.first().cloned().unwrap_or(Value::Null)),
            (Action::Throw | Action::Stop(_), _) => Next::End,
            _ => {
                let value = self.compute(frame, op, &inputs).unwrap_or_default();
                if let Some(register) = op.writes() {
                    let local =
                        frame.code.locals.get((register as usize).wrapping_sub(frame.code.parameters.len()));
                    let ty = local.filter(|_| frame.code.is_declared).and_then(|it| it.ty);
                    self.registers[frame.base + register as usize] =
                        ty.iter().fold(value, |value, ty| self.fitted(value, *ty));
                }
                Next::On
            }
        }
    }
}
