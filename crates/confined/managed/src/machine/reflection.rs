//! Models of what a .NET protector asks about its own assembly. `None` is an unknown result.

use super::heap::{Object, Value};
use super::{Frame, Machine};
use crate::module::{FieldId, Primitive};
use crate::ops::{Call, Code};

const PAGE_EXECUTE_READ: i32 = 0x20;

impl Machine<'_> {
    fn list_of(&mut self, value: Value) -> Value {
        Value::Object(self.heap.add(Object::Values(vec![value])))
    }

    /// The field's first attribute, if its constructor takes one integer.
    fn attribute(&mut self, field: FieldId) -> Option<Value> {
        let (constructor, data) = *self.program.assembly()?.field_attributes.get(&field)?;
        let argument = Value::from_bytes(self.program.space.slice(data).get(2..)?, Primitive::I32);
        self.call(
            constructor,
            Call::Construct,
            &Frame { base: 0, code: &Code::default(), generics: &[] },
            &[argument],
        )
    }

    pub(super) fn reflection(&mut self, class: &str, name: &str, arguments: &[Value]) -> Option<Value> {
        let (module, program) = (self.module, self.program);
        let assembly = program.assembly()?;
        let signature =
            |field: &FieldId| assembly.field_signatures.get(field).map(|it| program.space.slice(*it));
        Some(match (name, arguments) {
            ("gettypefromhandle", [ty]) => ty.clone(),
            ("getelementtype", [Value::Type(ty)]) => Value::Type(module[*ty].element?),
            ("getexecutingassembly" | "getcallingassembly", []) | ("get_assembly", [Value::Type(_)]) => {
                Value::named("this assembly")
            }
            ("get_module" | "get_manifestmodule", [Value::Type(_) | Value::Field(_) | Value::Named(_)]) => {
                Value::named("this module")
            }
            ("equals" | "op_equality", [a @ Value::Named(_), b]) if a == b => Value::Int(1),
            ("get_fullyqualifiedname", [Value::Named(_)]) => Value::text("%SELF%"),
            ("get_isattached" | "islogging", []) if class == "Debugger" => Value::Int(0),
            ("gethinstance", [Value::Named(_)]) => {
                let copy = || Object::Numbers(Primitive::U8, program.space.rest(program.image.base).to_vec());
                let image = self
                    .image
                    .filter(|it| self.heap.numbers(&Value::Object(*it)).is_some())
                    .unwrap_or_else(|| self.heap.add(copy()));
                Value::Element(*self.image.insert(image), 0)
            }
            ("virtualprotect", [_, _, _, answer]) | ("checkremotedebuggerpresent", [_, answer]) => {
                self.write(
                    answer,
                    Primitive::I32,
                    Value::Int(if arguments.len() == 4 { PAGE_EXECUTE_READ } else { 0 }),
                )?;
                Value::Int(1)
            }
            ("getfieldfromhandle", [Value::Field(field)]) => Value::Field(*self.reflected.insert(*field)),
            ("get_name", [Value::Field(field)]) => Value::text(&module[*field].name),
            ("get_metadatatoken", [Value::Field(field)]) => Value::Int(module[*field].token as i32),
            ("get_metadatatoken", [Value::Int(token)]) => Value::Int(*token),
            ("resolvesignature", [_, token]) => self
                .heap
                .array(Primitive::U8, signature(assembly.fields.get(&(token.number()? as u32))?)?.to_vec()),
            // The type is only ever asked for its token, so that stands for it.
            ("getoptionalcustommodifiers", [Value::Field(field)]) => {
                self.list_of(Value::Int(crate::dotnet::types::modifier(signature(field)?)? as i32))
            }
            ("getcustomattributes", [Value::Field(field), _]) => {
                self.attribute(*field).map(|it| self.list_of(it))?
            }
            ("resolvemethod", [_, token]) => {
                self.proxies
                    .insert(self.reflected.take()?, *assembly.methods.get(&(token.number()? as u32))?);
                return None;
            }
            _ => return None,
        })
    }
}
