//! Compiles C for the program's processor and platform.

use std::collections::BTreeSet;

use program::calling::{Place, Scalar, Shape};
use program::{Arch, Error, Image, Result};

use crate::assemble::pattern;
use crate::link::{Object, undefined};
use crate::{Builder, adapters};

const RUNTIME: &str = include_str!("runtime.c");
const OPTIONS: &str = "-std=gnu17 -Os -ffreestanding -nostdlibinc -Iinclude -ffunction-sections -fdata-sections \
    -fno-stack-protector -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-strict-aliasing -fwrapv \
    -fno-delete-null-pointer-checks -fno-jump-tables -fsigned-char -fno-math-errno -Wno-unused-command-line-argument";

/// What source is apt to include. They are empty, since what it uses of them is declared for it.
const HEADERS: &str =
    "assert ctype errno fcntl inttypes math stdio stdlib string strings sys/types time unistd windows";

pattern!(FUNCTION, r"(?m)^(define|declare) ([^@\n]*)@([\w.]+)\((.*)\)[^()\n]*$");
pattern!(CONVENTION, r"\b(\w+cc)\b");
pattern!(ATTRIBUTE, r"\([^()]*\)");
pattern!(CULPRIT, r"(?m)^program\.h#(\d+):\d+:\d+: (?:error|note: previous)");

/// How the function that source defines is called.
#[derive(Clone)]
pub struct Heading {
    pub name: String,
    pub parameters: Vec<Scalar>,
    pub result: Option<Scalar>,
    /// LLVM's name for it, if it is not the platform's own.
    pub convention: Option<String>,
}

pub struct Compiled {
    pub heading: Heading,
    pub(crate) objects: Vec<Object>,
}

fn convention(before_name: &str) -> Option<String> {
    CONVENTION.captures(before_name).map(|it| it[1].to_owned()).filter(|it| !it.starts_with("arm_aapcs"))
}

impl Heading {
    fn read(found: &regex::Captures, word: u8) -> Self {
        let scalar = |ty: &str| match ty {
            "void" | "..." => None,
            "float" => Some(Scalar { size: 4, is_float: true }),
            "double" => Some(Scalar::DOUBLE),
            "i64" => Some(Scalar::integer(8)),
            _ => Some(Scalar::integer(word)),
        };
        let list = ATTRIBUTE.replace_all(&found[4], "");
        // A structure that is copied to the stack takes no register.
        let scalars = list.split(", ").filter(|it| !it.contains(" byval"));
        Self {
            name: found[3].into(),
            parameters: scalars.filter_map(|it| scalar(it.split_whitespace().next()?)).collect(),
            result: found[2].split_whitespace().last().and_then(scalar),
            convention: convention(&found[2]),
        }
    }

    /// Why callers of a function of this shape could not call it, if they could not.
    pub fn mismatch(&self, image: &Image, old: &Shape) -> Option<String> {
        let (passed, is_unusual) = (adapters::places_of(image, old), adapters::is_unusual(image, old));
        let registers: &[&str] = match self.convention.as_deref() {
            None => &[],
            Some("x86_stdcallcc") => &[],
            Some("x86_thiscallcc") => &["ECX"],
            Some("x86_fastcallcc") => &["ECX", "EDX"],
            Some(other) => {
                return Some(format!("it has the convention {other}, which its callers do not use"));
            }
        };
        let mut taken = Vec::from_iter(
            registers.iter().map(|it| Place::Register((*it).into())).take(self.parameters.len()),
        );
        taken.extend(adapters::places(
            image,
            self.parameters.iter().skip(registers.len()).map(|it| (*it, None)),
        ));
        if is_unusual && self.convention.is_none() {
            // An adapter hands the arguments over in their order.
            taken = taken.into_iter().skip(passed.len()).take(1).map(|_| Place::Stack(-1)).collect();
        }
        if let Some(extra) = taken.iter().find(|it| !passed.contains(it)) {
            return Some(match extra {
                Place::Register(name) => {
                    format!("it takes an argument in {}, where the old one took none", name.to_lowercase())
                }
                Place::Stack(_) => "it takes more arguments than the old one".into(),
            });
        }
        let class = |it: Scalar| {
            if it.is_float { format!("a float of {} bytes", it.size) } else { "an integer".into() }
        };
        match (old.result.as_ref().map(|it| class(it.scalar)), self.result.map(class)) {
            (Some(old), Some(new)) if old != new => Some(format!("it returns {new}, and the old one {old}")),
            (Some(result), None) if old.is_declared => {
                Some(format!("it returns nothing, and the old one {result}"))
            }
            _ => None,
        }
    }
}

impl Builder<'_> {
    /// A declaration that the source contradicts, or that does not compile, is left out. The function that counts
    /// is the one called `name` or else the last that is not static.
    pub fn compile(&mut self, source: &str, mut declarations: Vec<String>, name: &str) -> Result<Compiled> {
        self.check_supported("C")?;
        HEADERS.split(' ').try_for_each(|it| self.shop.put(&format!("include/{it}.h"), ""))?;
        self.shop.put("patch", source)?;
        loop {
            let numbered =
                declarations.iter().enumerate().map(|(at, it)| format!("#line 1 \"program.h#{at}\"\n{it}\n"));
            self.shop.put(
                "program.h",
                format!("#pragma GCC visibility push(hidden)\n{}", String::from_iter(numbered)),
            )?;
            let options = "-include program.h -S -emit-llvm -xc patch -o patch.ll";
            let Err(printed) = self.shop.attempt("clang", &self.options(options))? else { break };
            let culprits = BTreeSet::<usize>::from_iter(
                CULPRIT.captures_iter(&printed).filter_map(|it| it[1].parse().ok()),
            );
            let guilty =
                declarations.iter_mut().enumerate().filter(|it| culprits.contains(&it.0) && !it.1.is_empty());
            if guilty.map(|it| it.1.clear()).count() == 0 {
                return Err(toolchain::complaint("it does not compile", &printed));
            }
        }
        let module = String::from_utf8_lossy(&self.shop.get("patch.ll")?).into_owned();
        let functions = Vec::from_iter(FUNCTION.captures_iter(&module));
        let mut defined = functions.iter().filter(|it| &it[1] == "define" && !it[2].contains("internal "));
        let own = defined.clone().find(|it| &it[3] == name).or_else(|| defined.next_back());
        let own = own.ok_or_else(|| Error::invalid("it defines no function that is not static"))?;
        let heading = Heading::read(own, self.processor.arch.pointer_size());

        let mut objects = vec![self.object("-c patch.ll -o patch.o")?];
        let needed = undefined(&objects)?;
        let is_in_runtime =
            |name: &String| RUNTIME.contains(&format!(" {name}(")) || RUNTIME.contains(&format!("*{name}("));
        // The program's own copy of a C function is better, but is not sure to be there.
        let wanted =
            Vec::from_iter(needed.iter().filter(|it| is_in_runtime(it) && self.host.known(it).is_none()));
        if !wanted.is_empty() {
            self.shop.put("runtime.c", RUNTIME)?;
            objects.push(self.object("-fvisibility=hidden -c runtime.c -o patch.o")?);
        }
        let image = self.host.image();
        for name in undefined(&objects)?.iter().filter(|_| matches!(image.arch, Arch::X86 | Arch::AArch64)) {
            let is_plain = functions.iter().any(|it| it[3] == **name && convention(&it[2]).is_none());
            let shape = self.host.shape(name)?;
            if is_plain && adapters::is_unusual(image, &shape) {
                self.intercept(name, |function| {
                    adapters::outgoing(&adapters::places_of(image, &shape), function)
                })?;
            }
        }
        Ok(Compiled { heading, objects })
    }

    fn options(&self, own: &'static str) -> Vec<&'static str> {
        let common = OPTIONS.split_whitespace().chain(own.split(' '));
        self.processor.compiler_options(self.host.image()).into_iter().chain(common).collect()
    }

    fn object(&self, options: &'static str) -> Result<Object> {
        self.shop.run("clang", &self.options(options), "it does not compile")?;
        self.shop.get("patch.o").map(Object)
    }
}
