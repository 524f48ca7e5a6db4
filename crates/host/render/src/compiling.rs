//! What the C for compiling needs around it: the prelude, helpers for the decompiler's operations, and types.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use program::inspection::{Defined, Keyword};
use program::syntax::{ExpressionKind, Function, Intrinsic, results_name};
use program::{Address, FunctionType, Type, Variable};

use crate::expressions::{frame_name, intrinsic_name};

pub const PRELUDE: &str = include_str!("../prelude.h");
/// No register is wider.
const MAX_NUMBER_BYTES: u32 = 64;
const MAX_RESULTS: usize = 32;
/// The prelude's headers, or the compiler itself, define these.
const STANDARD_TYPES: &[&str] = &[
    "size_t",
    "ptrdiff_t",
    "intptr_t",
    "uintptr_t",
    "intmax_t",
    "uintmax_t",
    "wchar_t",
    "max_align_t",
    "__float128",
    "_Float128",
];

/// Any name, as one that C allows.
pub fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

pub fn without_scopes(name: &str) -> String {
    name.replace("::", "__")
}

/// How many bytes it has, if it is an array of them. That is the decompiler's type for a wide register.
pub(crate) fn byte_count(ty: &Type) -> Option<u32> {
    match ty {
        Type::Array(of, count @ ..=MAX_NUMBER_BYTES)
            if matches!(**of, Type::Unknown(1) | Type::Unsigned(1)) =>
        {
            Some(*count)
        }
        _ => None,
    }
}

/// With each array of bytes made one number, since C cannot assign, pass or cast to an array.
pub fn scalar(ty: &Type) -> Type {
    match (ty, byte_count(ty)) {
        (_, Some(count)) => Type::Unsigned(count as u8),
        (Type::Pointer(to), _) => scalar(to).pointer(),
        _ => ty.clone(),
    }
}

/// For each variable, whether it is an array of bytes that is used as one value.
pub(crate) fn wide_numbers(function: &Function, variables: &[Variable]) -> Vec<bool> {
    let mut is_value =
        Vec::from_iter(variables.iter().map(|it| it.id.stack_offset().is_none_or(|offset| offset >= 0)));
    function.each_expression(&mut |expression| {
        let ExpressionKind::Assign(_, place, value) = &expression.kind else { return };
        let is_whole = |ty| byte_count(function.ty(ty)).is_some();
        // An array that is assigned to a pointer only gives its address.
        let copied = Some(value).filter(|_| place.ty.is_none_or(is_whole));
        for side in [place].into_iter().chain(copied) {
            if let ExpressionKind::Variable(index) = side.kind
                && let Some(flag) = is_value.get_mut(index as usize)
            {
                *flag = true;
            }
        }
    });
    is_value
        .into_iter()
        .zip(variables)
        .map(|(is_value, it)| is_value && byte_count(&it.ty).is_some())
        .collect()
}

/// The type that a function's own heading gives it.
pub fn signature(function: &Function) -> FunctionType {
    FunctionType {
        result: scalar(function.ty(function.result)),
        parameters: function.parameters.iter().map(|it| scalar(function.ty(it.ty))).collect(),
        variadic: function.variadic,
        convention: None,
    }
}

/// The fewest and the most arguments that a function is called with.
#[derive(Clone, Copy)]
pub struct Arity {
    pub fewest: usize,
    pub most: usize,
}

impl Arity {
    pub fn exactly(count: usize) -> Self {
        Self { fewest: count, most: count }
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self { fewest: self.fewest.min(other.fewest), most: self.most.max(other.most) }
    }
}

/// A prototype or, if calls disagree with it on the number of arguments, a declaration that takes any.
pub fn prototype(name: &str, function: &FunctionType, calls: Option<Arity>) -> String {
    let count = function.parameters.len();
    let fits = |calls: Arity| calls.fewest >= count && (function.variadic || calls.most == count);
    let is_usable = calls.is_none_or(fits) && !(function.variadic && count == 0);
    without_scopes(&if is_usable {
        cdecl::declare(&Type::Function(Box::new(function.clone())), name)
    } else {
        cdecl::declare(&function.result, &format!("{name}()"))
    })
}

/// Something of the decompiler's notation that C has to be taught.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    /// Of a size that C has no name for.
    Integer {
        is_signed: bool,
        bytes: u32,
    },
    Results(usize),
    Frame(i64),
    Operation(Intrinsic),
}

fn integer(is_signed: bool, bytes: u32) -> String {
    let sign = if is_signed { "" } else { "u" };
    if bytes > 8 { format!("{sign}wide_t") } else { format!("{sign}int{}_t", 8 * bytes.next_power_of_two()) }
}

impl Helper {
    /// There is none if C or the prelude has it already.
    pub fn definition(&self) -> Option<String> {
        match self {
            Self::Integer { bytes: 1 | 2 | 4 | 8, .. } => None,
            Self::Integer { is_signed, bytes } => {
                let sign = if *is_signed { "" } else { "u" };
                Some(format!("typedef {} {sign}int{}_t;", integer(*is_signed, *bytes), u64::from(*bytes) * 8))
            }
            Self::Results(count) => {
                let members = Vec::from_iter((0..*count.min(&MAX_RESULTS)).map(|it| format!("r{it}")));
                Some(format!(
                    "typedef struct {{ uintptr_t {}; }} {};",
                    members.join(", "),
                    results_name(*count)
                ))
            }
            Self::Frame(offset) => Some(format!("extern uint8_t {};", frame_name(*offset))),
            Self::Operation(intrinsic) => operation(intrinsic),
        }
    }
}

fn operation(intrinsic: &Intrinsic) -> Option<String> {
    let name = without_scopes(&intrinsic_name(intrinsic));
    let overflows = |operation: &str, ty: String| {
        format!(
            "#define {name}(a, b) ({{ {ty} r_; __builtin_{operation}_overflow(({ty})(a), ({ty})(b), &r_); }})"
        )
    };
    let extends = |is_signed, from, to| {
        format!("#define {name}(x) (({})({})(x))", integer(is_signed, to), integer(is_signed, from))
    };
    Some(match *intrinsic {
        Intrinsic::Concatenate { high, low } => {
            let (ty, shift) = (integer(false, high.saturating_add(low)), u64::from(low) * 8);
            format!("#define {name}(a, b) (({ty})(a) << {shift} | ({ty})(b) & ((({ty})1 << {shift}) - 1))")
        }
        Intrinsic::Truncate { from, to } => {
            format!(
                "#define {name}(x, n) (({})(({})(x) >> 8 * (n)))",
                integer(false, to),
                integer(false, from)
            )
        }
        Intrinsic::ZeroExtend { from, to } => extends(false, from, to),
        Intrinsic::SignExtend { from, to } => extends(true, from, to),
        Intrinsic::Carry(size) => overflows("add", integer(false, size)),
        Intrinsic::SignedCarry(size) => overflows("add", integer(true, size)),
        Intrinsic::SignedBorrow(size) => overflows("sub", integer(true, size)),
        Intrinsic::Other(_) => format!("uintptr_t {name}();"),
        _ => return None,
    })
}

/// What has to be declared before some functions.
#[derive(Default)]
pub struct Needs {
    pub type_names: BTreeSet<String>,
    pub constants: BTreeSet<String>,
    pub helpers: BTreeSet<Helper>,
    pub calls: BTreeMap<Address, Arity>,
}

impl Needs {
    pub fn add_function(&mut self, function: &Function, variables: &[Variable]) {
        let own =
            function.parameters.iter().map(|it| it.ty).chain([function.result]).map(|id| function.ty(id));
        for ty in own.chain(variables.iter().map(|it| &it.ty)) {
            self.add_type(&scalar(ty));
        }
        function.each_expression(&mut |expression| match &expression.kind {
            ExpressionKind::Cast(ty, _) | ExpressionKind::BitCast(ty, _) => {
                self.add_type(&scalar(function.ty(*ty)))
            }
            ExpressionKind::Bytes { size, .. } => {
                self.helpers.insert(Helper::Integer { is_signed: false, bytes: *size });
            }
            ExpressionKind::Frame(offset) => {
                self.helpers.insert(Helper::Frame(*offset));
            }
            ExpressionKind::Intrinsic(intrinsic, _) => {
                self.helpers.insert(Helper::Operation(intrinsic.clone()));
            }
            ExpressionKind::Constant(name) => {
                self.constants.insert(name.clone());
                expression.ty.iter().for_each(|ty| self.add_type(function.ty(*ty)));
            }
            ExpressionKind::Call(callee, arguments) => {
                if let ExpressionKind::Global { address, .. } = callee.kind {
                    let arity = Arity::exactly(arguments.len());
                    self.calls.entry(address).and_modify(|it| *it = it.or(arity)).or_insert(arity);
                }
            }
            _ => {}
        });
    }

    pub fn add_type(&mut self, ty: &Type) {
        for name in
            ty.spelled_names().into_iter().filter(|name| !self.type_names.contains(*name)).collect::<Vec<_>>()
        {
            match (1..=MAX_RESULTS).find(|count| results_name(*count) == name) {
                Some(count) => self.helpers.insert(Helper::Results(count)),
                None => self.type_names.insert(name.into()),
            };
        }
        match ty.layers().last() {
            Some(Type::Signed(bytes)) => {
                self.helpers.insert(Helper::Integer { is_signed: true, bytes: (*bytes).into() });
            }
            Some(Type::Unsigned(bytes)) => {
                self.helpers.insert(Helper::Integer { is_signed: false, bytes: (*bytes).into() });
            }
            Some(Type::Function(function)) => function.types().for_each(|it| self.add_type(it)),
            _ => {}
        }
    }
}

/// One declaration each, in an order that compiles, with every tag usable bare.
pub fn definitions(defined: &[Defined]) -> Vec<String> {
    let records = defined.iter().filter(|it| matches!(it.keyword, Keyword::Struct | Keyword::Union));
    let mut all =
        Vec::from_iter(records.map(|it| format!("typedef {0} {1} {1};", it.keyword.text(), it.name)));
    let mut enumerators = HashSet::new();
    let is_standard =
        |name: &str| STANDARD_TYPES.contains(&name) || (name.starts_with("__") && name.contains("int"));
    for it in defined.iter().filter(|it| !it.text.is_empty() && !is_standard(&it.name)) {
        all.push(if it.keyword == Keyword::Enum {
            enumeration(it, &mut enumerators)
        } else {
            it.text.clone()
        });
    }
    all.iter().map(|text| without_scopes(text)).collect()
}

/// C has one set of names for all enumerators, and before C23 only one size of enumeration.
fn enumeration<'d>(defined: &'d Defined, taken: &mut HashSet<&'d str>) -> String {
    let Defined { name, size, members, .. } = defined;
    let spare_bits = 64 - 8 * size.clamp(&1, &8);
    let mut lines = String::new();
    for member in members.iter().filter(|it| taken.insert(&it.name)) {
        let is_signed = matches!(member.ty, Type::Signed(_));
        let value =
            if is_signed { (member.offset << spare_bits) as i64 >> spare_bits } else { member.offset as i64 };
        lines += &format!("  {} = {},\n", member.name, cdecl::number(value));
    }
    let alias = format!("typedef {} {name};", integer(false, *size));
    match size {
        _ if lines.is_empty() => alias,
        4 => format!("typedef enum {name} {{\n{lines}}} {name};"),
        _ => format!("enum {{\n{lines}}};\n{alias}"),
    }
}
