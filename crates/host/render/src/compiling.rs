//! What the C for compiling needs around it: the prelude, helpers for the decompiler's operations, and types.

use std::collections::{BTreeSet, HashSet};

use program::inspection::{Defined, Keyword};
use program::syntax::{ExpressionKind, Function, Intrinsic, own_members, vectors};
use program::{FunctionType, Type, Variable};

use crate::expressions::{frame_name, intrinsic_name};

pub const PRELUDE: &str = include_str!("../prelude.h");
const SYSTEM_CALL: &str = include_str!("../system_call.h");
const STRUCTURE_RESULTS: &str = include_str!("../structure_results.h");
const VECTORS: &str = include_str!("../vectors.h");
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
    "va_list",
];

pub fn without_scopes(name: &str) -> String {
    name.replace("::", "__")
}

/// What goes before and after a value, to give so many of its bytes from an offset on.
pub fn part(offset: u32, size: u32) -> (&'static str, String) {
    let ty = integer(false, size);
    if size.is_power_of_two() {
        ("PART(", format!(", {offset}, {ty})"))
    } else {
        ("ODD_PART(", format!(", {offset}, {ty}, {})", u64::from(size) * 8))
    }
}

/// The type that a function's own heading gives it.
pub fn signature(function: &Function) -> FunctionType {
    FunctionType {
        result: function.ty(function.result).clone(),
        parameters: function.parameters.iter().map(|it| function.ty(it.ty).clone()).collect(),
        variadic: function.variadic,
        convention: function.convention.clone(),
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
    // After a `*`, a convention would be taken for the pointer's.
    let convention = function.convention.as_ref().map_or(String::new(), |it| format!("{it} "));
    let plain = FunctionType { convention: None, ..function.clone() };
    convention
        + &without_scopes(&if is_usable {
            cdecl::declare(&Type::Function(Box::new(plain)), name)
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
    /// One of the decompiler's own, by its name.
    Structure(String),
    StructureResults,
    Frame(i64),
    SystemCalls,
    Vectors,
    /// One of the processor's that is no variable.
    Register(String),
    Operation(Intrinsic),
}

/// The smallest integer that has room for so many bytes.
fn integer(is_signed: bool, bytes: u32) -> String {
    format!("{}int{}_t", if is_signed { "" } else { "u" }, 8 * u64::from(bytes).next_power_of_two())
}

impl Helper {
    /// There is none if C or the prelude has it already.
    pub fn definition(&self) -> Option<String> {
        match self {
            Self::Integer { bytes: 1 | 2 | 4 | 8 | 16, .. } => None,
            Self::Integer { is_signed, bytes } => {
                let (sign, bits) = (if *is_signed { "" } else { "u" }, u64::from(*bytes) * 8);
                if *bytes < 16 {
                    return Some(format!("typedef {} {sign}int{bits}_t;", integer(*is_signed, *bytes)));
                }
                // A compiler that has no such integer can still copy it.
                Some(format!(
                    "#if __BITINT_MAXWIDTH__ >= {bits}\n\
                     typedef {}signed _BitInt({bits}) {sign}int{bits}_t __attribute__((aligned(1)));\n#else\n\
                     typedef struct {{ uint8_t bytes[{bytes}]; }} {sign}int{bits}_t;\n#endif",
                    if *is_signed { "" } else { "un" }
                ))
            }
            Self::Structure(name) => {
                let member = |(name, ty): &(String, Type)| match ty {
                    Type::Float(_) => format!("{}; ", cdecl::declare(ty, name)),
                    _ => format!("uintptr_t {name}; "),
                };
                let members = String::from_iter(own_members(name, 0)?.iter().map(member));
                Some(format!("typedef struct {{ {members}}} {name};"))
            }
            Self::Frame(offset) => Some(format!("#define {} STACK_AT_ENTRY[{offset}]", frame_name(*offset))),
            Self::StructureResults => Some(STRUCTURE_RESULTS.into()),
            Self::SystemCalls => Some(SYSTEM_CALL.into()),
            Self::Vectors => Some(VECTORS.into()),
            Self::Register(name) => {
                Some(format!("__attribute__((weak)) uintptr_t {};", without_scopes(name)))
            }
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
            let part =
                |value, size: u32| format!("(({ty})({value}) & ((({ty})1 << {}) - 1))", u64::from(size) * 8);
            format!("#define {name}(a, b) (({ty})({} << {shift} | {}))", part("a", high), part("b", low))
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
        Intrinsic::TrailingZeros(size) => {
            let (ty, bits) = (integer(false, size), 8 * u64::from(size));
            format!("static inline int {name}({ty} x) {{ return x ? __builtin_ctzll(x) : {bits}; }}")
        }
        Intrinsic::SwapBytes(size) => format!("#define {name}(x) __builtin_bswap{}(x)", 8 * u64::from(size)),
        Intrinsic::ReverseBits(size) => {
            let (ty, bits) = (integer(false, size), 8 * u64::from(size));
            let steps = format!("for (int n = 0; n < {bits}; n++) r = r << 1 | (x >> n & 1);");
            format!("static inline {ty} {name}({ty} x) {{ {ty} r = 0; {steps} return r; }}")
        }
        Intrinsic::RotateLeft(size) | Intrinsic::RotateRight(size) => {
            let (ty, last) = (integer(false, size), (8 * u64::from(size)).saturating_sub(1));
            let sign = if let Intrinsic::RotateLeft(_) = intrinsic { "" } else { "-" };
            format!(
                "static inline {ty} {name}({ty} x, unsigned n) {{ n = {sign}n; return x << (n & {last}) | x >> (-n & {last}); }}"
            )
        }
        Intrinsic::Caught => format!("#define {name}() ((void *)0)"),
        Intrinsic::Carry(size) => overflows("add", integer(false, size)),
        Intrinsic::SignedCarry(size) => overflows("add", integer(true, size)),
        Intrinsic::SignedBorrow(size) => overflows("sub", integer(true, size)),
        Intrinsic::SystemCall(Some((_, number))) => {
            format!("#define {name}(...) system_call({number}, ##__VA_ARGS__)")
        }
        Intrinsic::Other(ref own) if Intrinsic::BARRIERS.contains(&own.as_str()) => {
            format!("#define {name}(...) __atomic_thread_fence(__ATOMIC_SEQ_CST)")
        }
        Intrinsic::Other(ref own) if let Some(operation) = vectors::find(own) => on_lanes(&name, &operation),
        _ if let Some(value) = intrinsic.when_undisturbed() => format!("#define {name}(...) {value}"),
        // To go on without it would give wrong results.
        Intrinsic::Other(_) if !intrinsic.has_meaning() => {
            format!("#define {name}(...) (__builtin_trap(), 0)")
        }
        _ => return None,
    })
}

fn on_lanes(name: &str, operation: &vectors::Operation) -> String {
    // The header's macros have a prefix, so that they take no name from the program.
    let mut value = operation.value.to_owned();
    let is_macro = |word: &&str| word.starts_with(|c: char| c.is_ascii_uppercase());
    let starts = program::text::words(operation.value)
        .filter(is_macro)
        .map(|it| it.as_ptr().addr() - operation.value.as_ptr().addr());
    Vec::from_iter(starts).into_iter().rev().for_each(|start| value.insert_str(start, "LANE_"));
    let (named, zeros) =
        (["a", "b", "c"][..operation.operands].join(", "), ", 0".repeat(3 - operation.operands));
    let (rest, lane) = match operation.lane {
        Some(lane) => ("", lane.to_string()),
        None => (", ...", "LANE_SIZE(0, ##__VA_ARGS__, sizeof(a), 0)".into()),
    };
    format!(
        "ON_LANES({name}_lanes, {value})\n#define {name}({named}{rest}) {name}_lanes({named}{zeros}, {lane}, sizeof(a))"
    )
}

/// What has to be declared before some functions.
#[derive(Default)]
pub struct Needs {
    pub type_names: BTreeSet<String>,
    pub constants: BTreeSet<String>,
    pub helpers: BTreeSet<Helper>,
}

impl Needs {
    pub fn add_function(&mut self, function: &Function, variables: &[Variable]) {
        let own =
            function.parameters.iter().map(|it| it.ty).chain([function.result]).map(|id| function.ty(id));
        for ty in own.chain(variables.iter().map(|it| &it.ty)) {
            self.add_type(ty);
        }
        if function.result_address.is_some() || !function.result_addresses.is_empty() {
            self.helpers.insert(Helper::StructureResults);
        }
        function.each_expression(&mut |expression| match &expression.kind {
            ExpressionKind::Intrinsic(Intrinsic::Words(_), _) => {
                expression.ty.iter().for_each(|ty| self.add_type(function.ty(*ty)));
            }
            ExpressionKind::Cast(ty, _) | ExpressionKind::BitCast(ty, _) => self.add_type(function.ty(*ty)),
            ExpressionKind::Bytes { size, .. } => {
                self.add_type(&Type::Unsigned(size.next_power_of_two().min(64) as u8))
            }
            ExpressionKind::Frame(offset) => {
                self.helpers.insert(Helper::Frame(*offset));
            }
            ExpressionKind::Intrinsic(intrinsic, _) => {
                self.add_helper(Helper::Operation(intrinsic.clone()));
            }
            ExpressionKind::Register(name) => self.add_helper(Helper::Register(name.clone())),
            ExpressionKind::Constant(name) => {
                self.constants.insert(name.clone());
                expression.ty.iter().for_each(|ty| self.add_type(function.ty(*ty)));
            }
            _ => {}
        });
    }

    /// With any that it is built on.
    pub fn add_helper(&mut self, helper: Helper) {
        self.helpers.extend(match &helper {
            Helper::Operation(Intrinsic::SystemCall(_)) => Some(Helper::SystemCalls),
            Helper::Operation(Intrinsic::Other(name)) => vectors::find(name).map(|_| Helper::Vectors),
            _ => None,
        });
        self.helpers.insert(helper);
    }

    pub fn add_type(&mut self, ty: &Type) {
        for name in
            ty.spelled_names().into_iter().filter(|name| !self.type_names.contains(*name)).collect::<Vec<_>>()
        {
            match own_members(name, 0) {
                Some(_) => self.helpers.insert(Helper::Structure(name.into())),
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
