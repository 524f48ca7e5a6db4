//! Checks C text that someone has given, and puts it in the spelling that is stored.

use std::collections::HashSet;

use cdecl::{Body, Signature, Ty, Unit};
use program::inspection::{StatedPrototype, StatedType, Statement, Understood};
use program::{Definition, Error, Result, Type};

use super::{Stated, prototype, size_of};

pub fn understand(mut stated: Stated, statements: &[Statement]) -> Vec<Result<Understood>> {
    let answer = |statement: &Statement| match statement {
        Statement::Declarations(text) => declare(&mut stated, text),
        Statement::UsableDeclarations(text) => declare_usable(&mut stated, text),
        Statement::Type(text) => cdecl::type_name(text, &mut stated)
            .and_then(|ty| variable(&stated, String::new(), &ty, Some(text)))
            .map(|it| Understood { variables: vec![it], ..Understood::default() }),
        Statement::Prototype(text) => cdecl::prototype(text, &mut stated)
            .and_then(|(name, signature)| Ok((name, function(&stated, &signature, Some(text))?)))
            .map(|it| Understood { functions: vec![it], ..Understood::default() }),
    };
    statements.iter().map(answer).collect()
}

fn add_types(stated: &mut Stated, unit: &mut Unit) {
    unit.types.retain(|(name, body)| {
        let is_news = stated.is_news(name, body);
        if is_news {
            stated.add(name.clone(), body.clone());
        }
        is_news
    });
}

fn declare(stated: &mut Stated, text: &str) -> Result<Understood> {
    let mut unit = cdecl::declarations(text, stated)?;
    add_types(stated, &mut unit);
    unit.types.iter().try_for_each(|(name, _)| stated.check(name, Some(text)))?;
    let functions = unit
        .functions
        .iter()
        .map(|(name, signature)| Ok((name.clone(), function(stated, signature, Some(text))?)));
    let mut understood =
        Understood { functions: functions.collect::<Result<_>>()?, ..types_and_variables(stated, unit) };
    for (name, text) in &mut understood.types {
        with_inferred_members(stated, name).into_iter().for_each(|whole| *text = whole);
    }
    Ok(understood)
}

/// A declaration of an inferred structure may leave out members, or end early. It then keeps those that were inferred.
fn with_inferred_members(stated: &Stated, name: &str) -> Option<String> {
    let Definition::Record { size: known, fields: under, .. } = stated.outside.inferred.types.get(name)?
    else {
        return None;
    };
    let is_alias = stated.by_name(name) != Some(Type::Record(name.into()));
    let Definition::Record { size, fields, is_union: false, .. } =
        stated.definition(name).filter(|_| !is_alias)?
    else {
        return None;
    };
    let fields = program::inferred::overlaid(&fields, &under, &|ty| size_of(stated, ty) as u32);
    Some(stated.define(
        name,
        &Definition::Record { size: size.max(known), alignment: None, is_union: false, fields },
    ))
}

fn declare_usable(stated: &mut Stated, text: &str) -> Result<Understood> {
    let (mut unit, mut errors) = cdecl::readable_declarations(text, stated)?;
    // An error's line takes as long to find as the text is, so only the first gets one.
    let place = |errors: &[Error]| errors.is_empty().then_some(text);
    // Leaving one type out can make another unusable.
    loop {
        add_types(stated, &mut unit);
        let mut unusable = HashSet::new();
        let mut lost_tags = HashSet::new();
        for (name, body) in &unit.types {
            if let Err(error) = stated.check(name, place(&errors)) {
                errors.push(Error { hint: None, ..error }.about(format!("`{name}`")));
                unusable.insert(name.clone());
                lost_tags.extend(matches!(body, Body::Record { .. }).then(|| name.clone()));
            }
        }
        if unusable.is_empty() {
            break;
        }
        unusable.iter().for_each(|name| stated.remove(name));
        unit.types.retain(|(name, _)| !unusable.contains(name));
        unit.mark_incomplete(&lost_tags);
    }
    let mut functions = Vec::new();
    for (name, signature) in &unit.functions {
        match function(stated, signature, place(&errors)) {
            Ok(prototype) => functions.push((name.clone(), prototype)),
            Err(error) => errors.push(Error { hint: None, ..error }.about(format!("`{name}`"))),
        }
    }
    let understood = Understood { functions, ..types_and_variables(stated, unit) };
    if understood.types.is_empty()
        && understood.functions.is_empty()
        && understood.variables.is_empty()
        && !errors.is_empty()
    {
        return Err(errors.remove(0));
    }
    Ok(Understood { left_out: errors.iter().map(Error::to_string).collect(), ..understood })
}

fn types_and_variables(stated: &Stated, unit: Unit) -> Understood {
    Understood {
        types: unit.types.iter().map(|(name, body)| (name.clone(), body.define(name))).collect(),
        variables: unit
            .variables
            .into_iter()
            .filter_map(|(name, ty)| variable(stated, name, &ty, None).ok())
            .collect(),
        ..Understood::default()
    }
}

fn variable(stated: &Stated, name: String, ty: &Ty, text: Option<&str>) -> Result<(String, StatedType)> {
    let resolved = stated.resolve(ty, text)?;
    if !matches!(resolved, Type::Array(_, 0)) {
        stated.measure(&resolved)?;
    }
    let size = size_of(stated, &resolved) as u32;
    Ok((name, StatedType { text: ty.declare(""), ty: resolved, size }))
}

fn function(stated: &Stated, signature: &Signature, text: Option<&str>) -> Result<StatedPrototype> {
    prototype::build(stated, signature, text)?;
    Ok(StatedPrototype {
        text: signature.declare("f"),
        never_returns: signature.never_returns,
        names_parameters: signature.arguments.iter().any(|argument| !argument.name.is_empty()),
    })
}
