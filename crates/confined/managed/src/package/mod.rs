//! Android packages and Java archives, each of which is one program.

pub mod jni;
mod manifest;
pub mod signers;

use program::makeup::Packer;
use program::managed::{Declaration, DeclarationKind};
use program::{
    Address, Arch, Export, FileOffset, Format, Image, Permissions, Platform, Resource, Section, Segment,
};
use unpack::android_zip::Package;

use crate::module::{MethodId, Module};
use crate::space::Space;
use crate::{Program, texts};

/// Of one resource whose strings are listed, and of all.
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_ALL_TEXT_BYTES: u64 = 8 << 20;
const NAMESPACES: &str = "http://schemas.android.com/";
/// What the system calls in a component, the most telling first.
const CALLBACKS: [&str; 8] = [
    "onReceive",
    "onStartCommand",
    "onAccessibilityEvent",
    "onHandleIntent",
    "onCreate",
    "onBind",
    "query",
    "main",
];
/// Each packer, and how the names of the files that it adds start.
const PACKERS: &[(&str, &[&str])] = &[
    ("Jiagu", &["libjiagu", "libprotectClass"]),
    ("Bangcle", &["libsecexe", "libSecShell", "libDexHelper"]),
    ("Legu", &["libshella-", "libshellx-", "libshell-super"]),
    ("Ijiami", &["ijiami.", "libexecmain"]),
    ("Baidu", &["libbaiduprotect"]),
    ("DexProtector", &["libdexprotector"]),
    ("APKProtect", &["libAPKProtect"]),
    ("Virbox", &["libvirbox"]),
];

pub fn packer(package: &Package) -> Option<Packer> {
    package.members.iter().find_map(|member| {
        let own = member.name.rsplit('/').next()?;
        let (name, _) = PACKERS.iter().find(|it| it.1.iter().any(|start| own.starts_with(start)))?;
        Some(Packer {
            name: (*name).into(),
            reason: format!("it has the file {}", program::text::shorten(own, 80)),
        })
    })
}

pub fn load(package: Package<'_>) -> Program<'_> {
    let is_app = package.members.iter().any(|it| it.is_manifest());
    let arch = if is_app || package.members.iter().any(|it| it.is_dex()) { Arch::Dalvik } else { Arch::Jvm };
    let image = Image::new(if is_app { Format::Apk } else { Format::Jar }, arch, Platform::Unix);
    let packer = packer(&package);
    let mut program = Program::new(image, Space::of_members(package.members));
    program.protector = packer;
    let mut room = MAX_ALL_TEXT_BYTES;
    for index in 0..program.space.regions.len() {
        let region = &program.space.regions[index];
        let Some(member) = region.member.as_ref().filter(|it| it.size > 0) else { continue };
        let (span, name, kind) = (region.span, member.name.clone(), member.format());
        let is_code = if arch == Arch::Jvm { kind == "class" } else { member.is_dex() };
        let permissions = Permissions { write: false, execute: is_code };
        program.image.segments.push(Segment {
            span,
            offset: FileOffset(0),
            file_size: span.size(),
            permissions,
        });
        if is_code {
            if let Err(why) = program.read_unit(span.start) {
                program.module.warn(span.start, format!("{name}: {why}"));
                program.unread.get_or_insert(format!("{name} cannot be read: {why}"));
            }
            program.image.sections.push(Section { name, span, permissions });
            continue;
        }
        let is_telling = kind == "android_table" || member.is_manifest() || name.starts_with("res/xml/");
        let is_prose = name.starts_with("META-INF/") && !name.starts_with("META-INF/services/");
        if matches!(kind, "text" | "script") && !is_prose && span.size() <= MAX_TEXT_BYTES.min(room) {
            room -= span.size();
            program.module.texts.extend(texts::lines(span.start, program.space.bytes(region)));
        } else if is_telling {
            let strings = texts::pool(span.start, program.space.bytes(region)).into_iter().flatten();
            program.module.texts.extend(
                strings.filter(|it| !it.text.starts_with("res/") && !it.text.starts_with(NAMESPACES)),
            );
        }
        program.image.resources.push(Resource { kind: kind.into(), name, language: 0, span });
    }
    let anomalies = package.anomalies.into_iter().map(|(what, name)| {
        Declaration::new(DeclarationKind::Anomaly, program::text::shorten(&name, 200), what)
    });
    program.declarations = declared(&mut program);
    program.declarations.extend(anomalies);
    program
}

fn declared(program: &mut Program) -> Vec<Declaration> {
    let space = &program.space;
    let Some(region) = space.regions.iter().find(|it| it.member.as_ref().is_some_and(|it| it.is_manifest()))
    else {
        return space
            .named("META-INF/MANIFEST.MF")
            .map(|it| manifest::java(space.bytes(it)))
            .unwrap_or_default();
    };
    manifest::android(space.bytes(region), region.name().contains('/')).unwrap_or_else(|why| {
        program.unread.get_or_insert(format!("its manifest cannot be read: {why}"));
        vec![Declaration::new(DeclarationKind::Anomaly, region.name(), format!("it cannot be read: {why}"))]
    })
}

/// The address of a class by its name with dots, and the first of these methods that it has.
fn find(module: &Module, class: &str, methods: &[&str]) -> Option<(Address, Option<MethodId>)> {
    let class = module.class_of(module.find_type(&format!("L{};", class.replace('.', "/")))?)?;
    Some((
        class.address,
        methods.iter().find_map(|name| class.methods.iter().copied().find(|it| &*module[*it].name == *name)),
    ))
}

/// Ties the manifest to the code, once that is linked.
pub fn find_entries(program: &mut Program) {
    let Program { module, declarations, image, .. } = program;
    for it in declarations {
        let is_class =
            it.kind == DeclarationKind::Property && (it.name.ends_with("-Class") || it.name == "application");
        let class = if is_class || it.kind == DeclarationKind::Activity && !it.value.is_empty() {
            &it.value
        } else {
            &it.name
        };
        let Some((address, method)) =
            find(module, class, &CALLBACKS).filter(|_| is_class || it.exported.is_some())
        else {
            continue;
        };
        it.address = Some(address);
        if it.name == "Main-Class" || it.filters.iter().any(|it| it == "android.intent.category.LAUNCHER") {
            module.entry = module.entry.or(method);
        }
        let address = method.map_or(address, |it| module[it].address);
        image.exports.extend((it.exported == Some(true)).then(|| Export {
            name: it.name.clone(),
            address,
            ordinal: None,
            forwarded_to: None,
        }));
    }
    if let [only] = &module.classes[..] {
        module.entry = module.entry.or(only
            .methods
            .iter()
            .copied()
            .find(|it| &*module[*it].name == "main" && !module[*it].has_this));
    }
}
