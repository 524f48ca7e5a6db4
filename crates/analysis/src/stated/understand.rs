//! Checks C text that someone has given, and puts it in the spelling that is stored.

use cdecl::{Body, Signature, Ty};
use program::inspection::{StatedPrototype, Statement, Understood};
use program::{Result, Type};

use super::{Stated, prototype, size_of};

pub fn understand(mut stated: Stated, statements: &[Statement]) -> Vec<Result<Understood>> {
    let answer = |statement: &Statement| match statement {
        Statement::Declarations(text) => declare(&mut stated, text),
        Statement::Type(text) => cdecl::type_name(text)
            .and_then(|ty| variable(&stated, String::new(), &ty, text))
            .map(|it| Understood { variables: vec![it], ..Understood::default() }),
        Statement::Prototype(text) => cdecl::prototype(text)
            .and_then(|(name, signature)| Ok((name, function(&stated, &signature, text)?)))
            .map(|it| Understood { functions: vec![it], ..Understood::default() }),
    };
    statements.iter().map(answer).collect()
}

fn declare(stated: &mut Stated, text: &str) -> Result<Understood> {
    let mut unit = cdecl::declarations(text, stated.target.macros())?;
    // Headers define these for compilers that lack them.
    unit.types.retain(|(name, body)| !matches!(body, Body::Alias(_)) || !stated.is_built_in(name));
    for (name, body) in &unit.types {
        stated.add(name.clone(), body.clone());
    }
    unit.types.iter().try_for_each(|(name, _)| stated.check(name, Some(text)))?;
    let functions =
        unit.functions.into_iter().map(|(name, signature)| Ok((name, function(stated, &signature, text)?)));
    Ok(Understood {
        types: unit.types.iter().map(|(name, body)| (name.clone(), body.define(name))).collect(),
        functions: functions.collect::<Result<_>>()?,
        variables: unit
            .variables
            .into_iter()
            .filter_map(|(name, ty)| variable(stated, name, &ty, text).ok())
            .collect(),
    })
}

fn variable(stated: &Stated, name: String, ty: &Ty, text: &str) -> Result<(String, String, u32)> {
    let resolved = stated.resolve(ty, Some(text))?;
    if !matches!(resolved, Type::Array(_, 0)) {
        stated.measure(&resolved)?;
    }
    Ok((name, ty.declare(""), size_of(stated, &resolved) as u32))
}

fn function(stated: &Stated, signature: &Signature, text: &str) -> Result<StatedPrototype> {
    prototype::build(stated, signature, Some(text))?;
    Ok(StatedPrototype {
        text: signature.declare("f"),
        never_returns: signature.never_returns,
        names_parameters: signature.arguments.iter().any(|argument| !argument.name.is_empty()),
    })
}
