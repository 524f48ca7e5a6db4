//! Tells the assembler and the compiler what the program's names mean, and gives them space.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use engine::View;
use patch::{Area, Host, Meaning};
use program::calling::Shape;
use program::patch::Room;
use program::text::identifier;
use program::text::words;
use program::{Address, Arch, Error, Format, GapGuess, Image, Result, Span};

use crate::{Placement, Request};

/// In front of an import's name, it means the word that holds its address.
pub const SLOT_PREFIX: &str = "__imp_";
const MADE_UP: &[&str] = &["sub_", "data_", "label_", "s_", "initializer_"];
const MIN_CAVE_BYTES: u64 = 32;

/// What glibc keeps in a library of its own.
const MATHEMATICS: &str = "acos asin atan atan2 cbrt ceil cos cosh exp exp2 fabs floor fma fmax fmin fmod hypot log log10 \
    log2 lround pow round sin sinh sqrt tan tanh trunc";
/// Every Windows has these in msvcrt.dll. None of them hands out anything that another C runtime would be given.
const WINDOWS_C: &str = "_snprintf _stricmp _strnicmp abort abs atof atoi atol clock exit getenv memchr memcmp memcpy memmove \
    memset printf putchar puts qsort rand remove rename sprintf srand sscanf strcat strchr strcmp strcpy strcspn strlen \
    strncat strncmp strncpy strpbrk strrchr strspn strstr strtod strtol strtoul time tolower toupper wcscmp wcscpy wcslen";
/// These do, so they can be added only to a program that uses msvcrt.dll itself.
const WINDOWS_STATEFUL: &str =
    "calloc fclose fflush fgets fopen fprintf fputc fputs fread free fseek ftell fwrite malloc realloc";

pub(crate) struct Recipient<'p> {
    pub view: &'p View,
    pub request: &'p Request,
    pub preview: &'p str,
    /// Those that the source uses, as C spells them.
    pub names: BTreeMap<String, Address>,
    /// Finding it starts a worker.
    pub room: OnceCell<Result<Room>>,
}

pub fn names_in(view: &View, source: &str) -> BTreeMap<String, Address> {
    let wanted = BTreeSet::from_iter(words(source).map(|it| identifier(it.trim_start_matches(SLOT_PREFIX))));
    let stated =
        view.knowledge().names().map(|it| it.1).chain(view.facts().names.iter().map(|it| it.name.as_str()));
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let stated = stated
        .filter(|it| if is_plain(it) { wanted.contains(*it) } else { wanted.contains(&identifier(it)) });
    let made_up =
        wanted.iter().filter(|it| MADE_UP.iter().any(|prefix| it.starts_with(prefix)) || it.contains("_0x"));
    let all = BTreeSet::from_iter(stated.chain(made_up.map(String::as_str)));
    all.into_iter().filter_map(|name| Some((identifier(name), view.resolve(name).ok()?))).collect()
}

impl Recipient<'_> {
    /// The import that a name's address is, or leads to.
    pub fn import(&self, address: Address) -> Option<&program::Import> {
        self.view
            .through_thunks(address)
            .find_map(|it| self.view.image().import_at(it))
            .filter(|it| !it.copied)
    }

    /// The library to name for a function that the program does not import.
    fn library(&self, name: &str) -> Result<Option<String>> {
        let image = self.view.image();
        let refusal = |why: &str| Error::not_found(format!("the program has no `{name}`, and {why}"));
        let named =
            self.request.imports.iter().find_map(|it| it.trim().strip_suffix(name)?.strip_suffix('!'));
        let is_in = |list: &str| list.split_whitespace().any(|it| it == name);
        let uses = |library: &str| image.libraries.iter().any(|it| it.eq_ignore_ascii_case(library));
        let is_known = self.view.system_functions(vec![name.into()])?.iter().any(|it| it.0.is_stated);
        let is_mathematics =
            is_in(MATHEMATICS) || MATHEMATICS.split(' ').any(|it| name.strip_suffix('f') == Some(it));
        match image.format {
            _ if named.is_none() && !is_known && !is_in(WINDOWS_C) => {
                let near = self
                    .view
                    .resolve(name)
                    .err()
                    .and_then(|it| it.hint)
                    .filter(|it| it.starts_with("closest"));
                Err(refusal("it is no function of the system")
                    .hint(near.unwrap_or("if a library has it, add it to `imports`".into())))
            }
            Format::Elf if image.libraries.is_empty() => {
                Err(refusal("it is linked statically, so none can be imported"))
            }
            Format::Elf | Format::Pe if named.is_some() => Ok(named.map(Into::into)),
            Format::Elf => Ok((is_mathematics && uses("libc.so.6")).then(|| "libm.so.6".into())),
            Format::Pe if is_in(WINDOWS_C) || (is_in(WINDOWS_STATEFUL) && uses("msvcrt.dll")) => {
                Ok(Some("msvcrt.dll".into()))
            }
            Format::Pe => Err(refusal("its DLL is not known")
                .hint(format!("add it to `imports`, as `kernel32.dll!{name}`"))),
            format => Err(refusal(&format!("imports cannot be added to a {format} file"))),
        }
    }

    /// Padding in the code that nothing refers to, and what is left of the code's last page.
    fn caves(&self, room: &Room) -> Result<Vec<Span>> {
        let (facts, references) = (self.view.facts(), self.view.program().references()?);
        let is_code = |span: &Span| {
            facts.image.layout().iter().any(|it| it.permissions.execute && it.span.contains(span.start))
        };
        let padding = facts.gaps.iter().filter(|it| it.guess == GapGuess::Padding).map(|it| it.span);
        let mut caves = Vec::from_iter(padding.filter(|it| it.size() >= MIN_CAVE_BYTES).filter(is_code));
        let used = BTreeSet::from_iter(
            references.iter().filter_map(|it| Span::find(&caves, it.to, |span| *span).copied()),
        );
        caves.retain(|it| !used.contains(it));
        Ok(room.slack.into_iter().chain(caves).collect())
    }
}

impl Host for Recipient<'_> {
    fn image(&self) -> &Image {
        self.view.image()
    }

    fn known(&self, name: &str) -> Option<Meaning> {
        if let Some(name) = name.strip_prefix(SLOT_PREFIX) {
            return Some(Meaning::Data(self.import(*self.names.get(name)?)?.slot));
        }
        let (address, image) = (*self.names.get(name)?, self.view.image());
        // Its stubs work only for a caller that has the offset table in ebx.
        let has_own_stubs = image.arch == Arch::X86 && image.format == Format::Elf && !image.fixed_address;
        Some(match (self.import(address), self.view.program().function_around(address)) {
            (Some(import), stub) if stub.is_none() || has_own_stubs => Meaning::Import {
                name: import.name.clone(),
                library: None,
                slot: stub.is_none().then_some(import.slot),
            },
            (_, Some(function)) => Meaning::Code { address, is_thumb: function.thumb },
            (_, None) => Meaning::Data(address),
        })
    }

    fn meaning(&self, name: &str) -> Result<Meaning> {
        self.known(name).map_or_else(
            || Ok(Meaning::Import { name: name.into(), library: self.library(name)?, slot: None }),
            Ok,
        )
    }

    fn shape(&self, name: &str) -> Result<Shape> {
        match self.names.get(name) {
            Some(address) => self.view.shape(*address),
            None => {
                Ok(self.view.system_functions(vec![name.into()])?.pop().map(|it| it.1).unwrap_or_default())
            }
        }
    }

    fn read(&self, span: Span) -> Result<Vec<u8>> {
        self.view.program().read(span.start, span.size() as u32)
    }

    fn position_dependence(&self, instruction: Address) -> Result<program::patch::PositionDependence> {
        self.view.position_dependence(instruction)
    }

    fn reserve(&self, area: Area, size: u64) -> Result<Address> {
        let room = self.room.get_or_init(|| self.view.room()).as_ref().map_err(Error::clone)?;
        let (free, why) = match (&room.annex, area) {
            (_, Area::Code) if self.request.place == Some(Placement::Cave) => {
                (self.caves(room)?, "no cave is large enough; leave `place` out".into())
            }
            (Ok(annex), _) => (
                vec![if area == Area::Code { annex.code } else { annex.data }],
                "the new segment is full".into(),
            ),
            (Err(why), Area::Code) => (self.caves(room)?, format!("no cave is large enough, and {why}")),
            (Err(why), Area::Data) => (Vec::new(), why.clone()),
        };
        let what = if area == Area::Code { "code" } else { "variables or imports" };
        let full = || Error::invalid(format!("there is no room for {size} bytes of {what}: {why}"));
        self.view.reserve(self.preview, &free, size)?.ok_or_else(full)
    }
}
