//! Shows the words of Go's and Rust's strings, slices and interfaces as one value, in the C for reading.
//!
//! ```text
//! f(char *a1, int64_t a1_len)            f(go_string a1)
//! g(a1, a1_len, "=", 1);                 g(a1, "=");
//! return (results3){0, v1.r1, v1.r2};    return nil, v1.err;
//! ```

use program::composites::{Composite, Composites, Group};
use program::syntax::{
    Binary, Expression, ExpressionKind, Function, Intrinsic, Statement, StatementKind, own_members,
};
use program::{Referent, Type, Variable};

use crate::printer::Printer;

/// The members of Go's values, as its structs have them.
const MEMBERS: [&[&str]; 4] =
    [&["str", "len"], &["array", "len", "cap"], &["tab", "data"], &["type", "data"]];

/// A value that has a name or a place as a whole.
#[derive(Clone, Copy)]
enum Whole<'e> {
    /// By the variable of its first word.
    Parameter(u32),
    /// The last two of a call's results, which are in this variable.
    Error(u32),
    Place(&'e Expression),
}

/// Those of the parameters of which only the first word may have been given a name.
pub fn parameter_groups(function: &Function, variables: &[Variable], all: &Composites) -> Vec<Group> {
    let is_unnamed = |group: &&Group| {
        group.kind.members().iter().enumerate().skip(1).all(|(index, member)| {
            let variable = function
                .parameters
                .get(group.first + index)
                .and_then(|it| variables.get(it.variable? as usize));
            variable
                .and_then(|it| it.name.strip_prefix('a')?.strip_suffix(member)?.strip_suffix('_'))
                .is_some_and(|it| it.parse::<u32>().is_ok())
        })
    };
    all.parameters.iter().filter(is_unnamed).copied().collect()
}

fn is_zero(word: &Expression) -> bool {
    matches!(
        word.uncast().kind,
        ExpressionKind::Null | ExpressionKind::Integer(program::syntax::Integer { magnitude: 0, .. })
    )
}

fn is_literal(words: &[&Expression]) -> bool {
    let [text, length] = words else { return false };
    matches!((&text.uncast().kind, &length.uncast().kind), (ExpressionKind::Text { text, is_cut: false, .. }, ExpressionKind::Integer(length)) if length.c_value() == text.len() as i128)
}

/// Go's strings lie one after another, so that a pointer to one can seem to lead to a longer one.
fn start_of_literal<'e>(words: &[&'e Expression]) -> Option<&'e str> {
    match (&words.first()?.uncast().kind, &words.get(1)?.uncast().kind) {
        (ExpressionKind::Text { text, is_wide: false, .. }, ExpressionKind::Integer(length)) => {
            text.get(..usize::try_from(length.c_value()).ok()?)
        }
        _ => None,
    }
}

impl<'p> Printer<'p> {
    /// Without the casts that only turn a word into another.
    fn bare<'e>(&self, mut word: &'e Expression) -> &'e Expression {
        let size = |it: &Expression| {
            it.ty
                .map(|ty| self.function.ty(ty))
                .filter(|it| !matches!(it.plain(), Type::Float(_)))
                .map(|it| it.size(self.function.word, &|_| 0))
        };
        while let ExpressionKind::Cast(_, inner) | ExpressionKind::Promotion(inner) = &word.kind
            && (size(inner) == size(word) || matches!(inner.kind, ExpressionKind::Text { .. }))
        {
            word = inner;
        }
        word
    }

    /// The value that a word is a part of, its members, and the word's position among those.
    fn whole_of<'e>(&self, word: &'e Expression) -> Option<(Whole<'e>, &'static [&'static str], usize)> {
        let all = self.composites?;
        match &word.kind {
            ExpressionKind::Variable(index) => self
                .group_of(*index)
                .map(|(first, kind, position)| (Whole::Parameter(first), kind.members(), position)),
            ExpressionKind::Member { of, name, through_pointer: false } if all.is_go => {
                let Type::Record(record) = self.function.ty(of.ty?).plain() else { return None };
                if let ExpressionKind::Variable(index) = of.kind
                    && all.with_errors.binary_search(&index).is_ok()
                {
                    let position =
                        own_members(record, 0)?.iter().rev().take(2).position(|it| it.0 == *name)?;
                    return Some((Whole::Error(index), Composite::Interface.members(), 1 - position));
                }
                let members = match record.as_str() {
                    "go_string" => MEMBERS[0],
                    "go_any" => MEMBERS[3],
                    _ if record.starts_with("slice_") => MEMBERS[1],
                    _ => MEMBERS[2],
                };
                Some((Whole::Place(of), members, members.iter().position(|it| it == name)?))
            }
            _ => None,
        }
    }

    /// For a word of a parameter: the first word's variable, and which word it is.
    fn group_of(&self, variable: u32) -> Option<(u32, Composite, usize)> {
        self.groups.iter().find_map(|group| {
            let words =
                self.function.parameters.get(group.first..group.first + group.kind.members().len())?;
            Some((words[0].variable?, group.kind, words.iter().position(|it| it.variable == Some(variable))?))
        })
    }

    /// If the words are all of one value, in order.
    fn as_whole<'e>(&self, words: &[&'e Expression]) -> Option<Whole<'e>> {
        let (first, members, _) = self.whole_of(self.bare(words.first()?))?;
        let is_next = |(position, word): (usize, &&'e Expression)| {
            self.whole_of(self.bare(word)).is_some_and(|(whole, _, own)| {
                own == position
                    && match (whole, first) {
                        (Whole::Place(a), Whole::Place(b)) => a.is_same_as(b),
                        (Whole::Parameter(a), Whole::Parameter(b)) | (Whole::Error(a), Whole::Error(b)) => {
                            a == b
                        }
                        _ => false,
                    }
            })
        };
        (members.len() == words.len() && words.iter().enumerate().all(is_next)).then_some(first)
    }

    fn whole(&mut self, whole: Whole) {
        match whole {
            Whole::Parameter(first) => self.name(Referent::Variable(first)),
            Whole::Error(results) => {
                self.variable(results);
                self.text(".err");
            }
            Whole::Place(place) => self.whole_expression(place),
        }
    }

    /// Prints the expression if it is a word of a parameter or of an error, a test for `nil`, or Go's results.
    pub fn composite_part(&mut self, expression: &Expression) -> Option<()> {
        match &expression.kind {
            ExpressionKind::Binary(operator @ (Binary::Equal | Binary::NotEqual), left, right)
                if is_zero(right) =>
            {
                let (whole, ..) = self
                    .whole_of(self.bare(left))
                    .filter(|it| it.2 == 0 && ["tab", "type"].contains(&it.1[0]))?;
                self.whole(whole);
                self.text(if *operator == Binary::Equal { " == nil" } else { " != nil" });
            }
            _ => {
                let (whole, members, position) =
                    self.whole_of(expression).filter(|it| !matches!(it.0, Whole::Place(_)))?;
                self.whole(whole);
                self.text(&format!(".{}", members[position]));
            }
        }
        Some(())
    }

    fn value(&mut self, words: &[&Expression], kind: Option<Composite>) {
        match self.as_whole(words) {
            Some(whole) => self.whole(whole),
            None if is_literal(words) => self.whole_expression(words[0].uncast()),
            None if let (Some(Composite::String), Some(text)) = (kind, start_of_literal(words)) => {
                self.text(&crate::literals::text(text, false, false))
            }
            None if words.iter().all(|it| is_zero(it)) => {
                self.text(if matches!(kind, Some(Composite::String | Composite::RustString)) {
                    "\"\""
                } else {
                    "nil"
                })
            }
            None => {
                for (position, word) in words.iter().enumerate() {
                    self.text(if position == 0 { "{" } else { ", " });
                    self.item(self.bare(word));
                }
                self.text("}");
            }
        }
        words.iter().for_each(|word| word.visit(&mut |it| self.anchor(it.address)));
    }

    /// Any other words that are all of one value are shown as that too. `single` prints one that is none.
    fn values(&mut self, items: &[Expression], groups: &[Group], single: fn(&mut Self, usize, &Expression)) {
        let (items, mut position, mut is_first) = (Vec::from_iter(items), 0, true);
        while position < items.len() {
            let rest = &items[position
                ..groups
                    .iter()
                    .map(|it| it.first)
                    .find(|it| *it > position)
                    .map_or(items.len(), |it| it.min(items.len()))];
            let stated = groups
                .iter()
                .find(|it| it.first == position && it.kind.members().len() <= rest.len())
                .map(|it| it.kind);
            let found = || {
                (2..=3).find(|count| {
                    rest.get(..*count)
                        .is_some_and(|words| is_literal(words) || self.as_whole(words).is_some())
                })
            };
            let count = stated.map(|it| it.members().len()).or_else(found).unwrap_or(1);
            if stated != Some(Composite::Gap) {
                self.text(if std::mem::take(&mut is_first) { "" } else { ", " });
                if count == 1 { single(self, position, rest[0]) } else { self.value(&rest[..count], stated) }
            }
            position += count;
        }
    }

    pub fn composite_arguments(&mut self, all: &'p Composites, call: &Expression, arguments: &[Expression]) {
        let found = call.address.and_then(|site| all.arguments.binary_search_by_key(&site, |it| it.0).ok());
        self.text("(");
        self.values(arguments, found.map_or(&[], |it| &all.arguments[it].1), |printer, _, it| {
            printer.item(it)
        });
        self.text(")");
    }

    /// Prints what follows `return`, if that is several results.
    pub fn composite_results(&mut self, value: &Expression) -> Option<()> {
        let (ExpressionKind::Intrinsic(Intrinsic::Words(2..), words), Some(all)) =
            (&value.kind, self.composites)
        else {
            return None;
        };
        (all.is_go || is_literal(&Vec::from_iter(words))).then_some(())?;
        let error = all.returns_error.then(|| Group { first: words.len() - 2, kind: Composite::Interface });
        self.values(words, error.as_slice(), |printer, position, word| {
            if is_zero(word) && printer.returns_pointer(position) {
                printer.text("nil")
            } else {
                printer.item(printer.bare(word))
            }
        });
        Some(())
    }

    /// Whether any `return` has a pointer in this position.
    fn returns_pointer(&self, position: usize) -> bool {
        let mut does = false;
        self.function.each_expression(&mut |it| {
            if let ExpressionKind::Intrinsic(Intrinsic::Words(_), words) = &it.kind {
                does |= words
                    .get(position)
                    .and_then(|it| self.bare(it).ty)
                    .is_some_and(|ty| self.function.ty(ty).pointee().is_some());
            }
        });
        does
    }

    /// Prints the first statements as one, if they assign all the members of a value. Returns how many they are.
    pub fn composite_assignment(&mut self, statements: &[Statement]) -> Option<usize> {
        let member = |statement: &'_ Statement| match &statement.kind {
            StatementKind::Expression(Expression {
                kind: ExpressionKind::Assign(None, place, value),
                ..
            }) => Some((place.as_ref().clone(), value.as_ref().clone())),
            _ => None,
        };
        self.composites.filter(|it| it.is_go)?;
        let first = member(statements.first()?)?.0;
        let (Whole::Place(place), members, _) = self.whole_of(&first)? else { return None };
        let mut pairs = statements.get(..members.len())?.iter().map(member).collect::<Option<Vec<_>>>()?;
        pairs.sort_by_key(|it| self.whole_of(&it.0).map(|it| it.2));
        self.as_whole(&Vec::from_iter(pairs.iter().map(|it| &it.0)))?;
        // No word may depend on what another one's store has changed.
        let (words, mut is_steady) = (Vec::from_iter(pairs.iter().map(|it| &it.1)), true);
        for word in &words {
            word.visit(&mut |it| {
                is_steady &= !it.is_same_as(place)
                    && !matches!(
                        it.kind,
                        ExpressionKind::Call(..)
                            | ExpressionKind::Assign(..)
                            | ExpressionKind::Index(..)
                            | ExpressionKind::Member { through_pointer: true, .. }
                            | ExpressionKind::Unary(program::syntax::Unary::Dereference, _)
                    );
            });
        }
        (is_steady || self.as_whole(&words).is_some()).then_some(())?;
        self.whole_expression(place);
        self.text(" = ");
        self.value(&words, (members == MEMBERS[0]).then_some(Composite::String));
        self.text(";");
        statements[..members.len()]
            .iter()
            .flat_map(Statement::instructions)
            .for_each(|it| self.anchor(Some(it)));
        Some(members.len())
    }

    /// Declares a parameter of several words if it starts at this position, and says how many it has.
    pub fn composite_parameter(&mut self, position: usize) -> Option<usize> {
        let (kind, first) =
            (self.groups.iter().find(|it| it.first == position)?.kind, self.function.parameters[position]);
        let element = self.function.ty(first.ty).pointee().filter(|it| !matches!(it.plain(), Type::Void));
        let element =
            element.filter(|it| kind == Composite::Slice || it.size(0, &|_| 0) != 1).map(crate::type_name);
        self.text(match kind {
            Composite::Slice => "go_slice",
            Composite::Interface => "go_interface",
            Composite::RustString => "rust_str",
            Composite::String | Composite::Gap => "go_string",
        });
        self.text(&element.map_or(" ".into(), |it| format!("<{it}> ")));
        self.name(Referent::Variable(first.variable?));
        Some(kind.members().len())
    }
}
