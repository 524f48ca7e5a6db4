//! Tells that an assembly has been through a protector, and which.

use program::makeup::Packer;
use program::text::shorten;

use crate::module::{Body, Method, Module, legible};

pub const CONFUSER: &str = "ConfuserEx";
pub const OBFUSCAR: &str = "Obfuscar";

/// Each protector, and how the names of the types that it adds start.
const MARKS: &[(&str, &[&str])] = &[
    (CONFUSER, &["ConfusedByAttribute"]),
    (
        "SmartAssembly",
        &[
            "SmartAssembly.Attributes.PoweredBy",
            "SmartAssembly.StringsEncoding",
            "SmartAssembly.HouseOfCards",
        ],
    ),
    (".NET Reactor", &["<Module>{"]),
    ("Babel", &["BabelAttribute", "BabelObfuscatorAttribute"]),
    ("Dotfuscator", &["DotfuscatorAttribute"]),
    ("Agile.NET", &["SecureTeam.Attributes.ObfuscatedBy", "<AgileDotNetRT>"]),
    ("Crypto Obfuscator", &["CryptoObfuscator.ProtectedWith"]),
    ("Goliath", &["ObfuscatedByGoliath"]),
    ("Spices.Net", &["NineRays.Obfuscator"]),
    ("Xenocode", &["Xenocode.Client.Attributes"]),
    ("Yano", &["YanoAttribute"]),
    ("DNGuard", &["ZYXDNGuarder"]),
    ("KoiVM", &["KoiVM."]),
    ("ILProtector", &["ILProtector."]),
    ("JIEJIE.NET", &["_jiejie", "__DC20210205", "__DC20211119"]),
];
const MIN_CLASSES: usize = 4;

/// ConfuserEx's constants come from generic functions of a number, which it puts in the assembly's first class.
pub fn gives_constants(module: &Module) -> bool {
    let is_one = |it: &Method| {
        &*module[module[it.signature].result].spelling == "!!0" && module[it.signature].parameters.len() == 1
    };
    module.classes.iter().take(1).flat_map(|it| &it.methods).any(|it| is_one(&module[*it]))
}

pub fn recognise(module: &Module) -> Option<Packer> {
    let packer = |name: &str, reason: String| Some(Packer { name: name.into(), reason });
    let spellings = || module.classes.iter().map(|it| &*module[it.ty].spelling);
    for (name, marks) in MARKS {
        if let Some(found) = spellings().find(|it| marks.iter().any(|mark| it.starts_with(mark))) {
            return packer(name, format!("it has a type named {}", shorten(found, 80)));
        }
    }
    let first = || module.classes.iter().take(1).flat_map(|it| &it.methods).map(|it| &module[*it]);
    let is_initialised = first().any(Method::is_class_initialiser);
    let is_confused = |name: &str| name.ends_with('\u{202e}') && name.chars().count() > 20;
    if spellings().any(is_confused) || module.methods.iter().any(|it| is_confused(&it.name)) {
        return packer(
            CONFUSER,
            "it has names that are made of invisible characters in that protector's way".into(),
        );
    }
    if is_initialised && gives_constants(module) {
        return packer(
            CONFUSER,
            "its module's initialiser prepares generic functions that give constants".into(),
        );
    }
    // Its one class of strings is named after the compiler's, with a GUID, and has a method for each string.
    if spellings().any(|it| {
        it.starts_with("<PrivateImplementationDetails>{")
            && it.split('/').next().is_some_and(|it| it.contains("}."))
    }) {
        return packer(OBFUSCAR, "it has that protector's class of hidden strings".into());
    }
    let has_native_code = || module.methods.iter().any(|it| matches!(it.body, Body::Machine(_)));
    if is_initialised
        && first().any(|it| matches!(&it.body, Body::Invoke(_, name) if &**name == "VirtualProtect"))
        && !has_native_code()
    {
        return packer(Packer::UNKNOWN, "its module's own code changes the protection of memory".into());
    }
    let is_odd = |name: &str| legible(name).is_none() || name.contains(' ') && !name.contains('<');
    let odd = spellings().filter(|it| is_odd(it.rsplit('/').next().unwrap_or_default())).count();
    let is_mostly_odd = odd >= MIN_CLASSES && 2 * odd >= module.classes.len();
    is_mostly_odd
        .then(|| packer(Packer::UNKNOWN, format!("{odd} of its types have names that no compiler gives")))?
}
