//! Firmware: plain bytes, and the wrappers that say little more than where they go.

pub mod controllers;
mod cortex_m;
pub mod esp;
pub mod guess;
mod pc;
pub mod records;
pub mod regions;
pub mod svd;
mod text;
pub mod uf2;
pub mod uimage;

use program::{
    Address, Arch, Error, FileKind, FileOffset, Format, Image, OpenOptions, Permissions, Platform,
    RegionKind, Result, Span, Warning,
};

use crate::builder::{Builder, prefix, records, skip};

const FLASH: Permissions = Permissions { write: false, execute: true };

/// A stretch of the bytes, and where it goes.
pub struct Run {
    pub span: Span,
    pub offset: usize,
}

/// Pieces of memory, in any order and each with its address, as one row of bytes.
pub struct Joined {
    pub bytes: Vec<u8>,
    /// Sorted.
    pub runs: Vec<Run>,
}

impl Joined {
    /// Where two overlap, the later one wins.
    pub fn new(mut pieces: Vec<(Address, Vec<u8>)>) -> Self {
        pieces.sort_by_key(|(address, _)| *address);
        let (mut bytes, mut runs) = (Vec::new(), Vec::<Run>::new());
        for (address, piece) in pieces.into_iter().filter(|(_, piece)| !piece.is_empty()) {
            if runs.last().is_none_or(|run| run.span.end < address) {
                runs.push(Run { span: Span::new(address, 0), offset: bytes.len() });
            }
            let Some(run) = runs.last_mut() else { continue };
            let start = run.offset + (address - run.span.start) as usize;
            bytes.resize(bytes.len().max(start + piece.len()), 0);
            bytes[start..start + piece.len()].copy_from_slice(&piece);
            run.span.end = run.span.end.max(address + piece.len() as u64);
        }
        Self { bytes, runs }
    }

    /// `stated` is the processor that the file names, and `entry` where it says that execution starts.
    pub fn load<'a>(
        self,
        (file, format): (&'a [u8], Format),
        stated: Option<Arch>,
        entry: Option<u64>,
        options: &OpenOptions,
    ) -> Result<Builder<'a>> {
        let base = self
            .runs
            .first()
            .ok_or_else(|| crate::unsupported(format!("the {format} file holds no data")))?;
        let (arch, doubt) = processor(&self.bytes, format, options.arch.or(stated), |_| true)?;
        let mut builder = start(file, format, arch, base.span.start, options);
        doubt.into_iter().for_each(|it| builder.warn(it));
        builder.rewritten = Some(self.bytes.clone());
        fill(&mut builder, &self.bytes, &self.runs)?;
        let entry = entry.map(|entry| builder.place(entry)).filter(|entry| builder.image.is_mapped(*entry));
        if entry.is_some_and(|entry| Some(entry + 1) != builder.image.entry) {
            builder.image.entry = entry;
        }
        Ok(builder)
    }
}

/// Whether bytes with no header are clearly a processor's code.
pub fn is_recognised(bytes: &[u8]) -> bool {
    guess::processor(bytes, |_| true).is_some_and(|it| it.is_clear)
}

/// What to try with bytes that are not clearly any processor's code.
pub fn advice(bytes: &[u8]) -> String {
    match guess::processor(bytes, |_| true) {
        Some(guess) => format!("give `arch`: it may be {}, since {}", guess.arch, guess.evidence),
        None => "give `arch`, and `base` if you know it".into(),
    }
}

pub fn load_raw<'a>(bytes: &'a [u8], options: &OpenOptions) -> Result<Builder<'a>> {
    let (arch, doubt) = processor(bytes, Format::Raw, options.arch, |_| true)?;
    let flash = options.regions.iter().filter(|it| it.kind == RegionKind::Flash);
    let mut runs = flash.map(|it| regions::run(it, bytes)).collect::<Result<Vec<_>>>()?;
    runs.sort_by_key(|run| run.span);
    if options.base.is_some() && !runs.is_empty() {
        return Err(
            Error::invalid("`base` and a region of flash both say where the file goes").hint("give only one")
        );
    }
    if arch == Arch::X86_16 && runs.is_empty() {
        let (run, entry, assumed) = pc::segment(bytes, options.base);
        let mut builder = start(bytes, Format::Raw, arch, run.span.start, options);
        doubt.into_iter().chain(assumed).for_each(|it| builder.warn(it));
        map(&mut builder, bytes, &run, FLASH)?;
        builder.image.entry = Some(entry);
        return Ok(builder);
    }
    let (base, guessed) = match runs.first().map(|run| run.span.start).or(options.base) {
        Some(base) => (base, None),
        None => guessed_base(bytes, arch),
    };
    let mut builder = start(bytes, Format::Raw, arch, base, options);
    doubt.into_iter().chain(guessed).for_each(|it| builder.warn(it));
    if runs.is_empty() {
        runs.push(Run { span: Span::new(base, bytes.len() as u64), offset: 0 });
    }
    fill(&mut builder, bytes, &runs)?;
    Ok(builder)
}

fn guessed_base(bytes: &[u8], arch: Arch) -> (Address, Option<Warning>) {
    if arch.is_small() {
        return controllers::base(bytes, arch);
    }
    let (base, message) = match guess::base(bytes, arch) {
        Some(it) if it.is_clear => (it.base, format!("the base {} is a guess: {}", it.base, it.evidence)),
        Some(it) => {
            let message =
                format!("no `base` was given, so 0x0 is assumed; it may be {}: {}", it.base, it.evidence);
            (Address(0), message)
        }
        None => (Address(0), "no `base` was given, so 0x0 is assumed".into()),
    };
    (base, Some(Warning::new(message)))
}

/// The one that is known or else, with a warning, that among the `possible` whose code the bytes clearly are.
fn processor(
    bytes: &[u8],
    format: Format,
    known: Option<Arch>,
    possible: impl Fn(Arch) -> bool,
) -> Result<(Arch, Option<Warning>)> {
    if let Some(arch) = known {
        return Ok((arch, None));
    }
    match guess::processor(bytes, possible) {
        Some(it) if it.is_clear => Ok((
            it.arch,
            Some(Warning::new(format!("the processor {} is a guess: {}", it.arch, it.evidence))),
        )),
        guess => {
            let known = Vec::from_iter(Arch::all().map(Arch::name)).join(", ");
            Err(crate::unsupported(format!("the {format} file does not say which processor it is for"))
                .hint(guess.map_or(format!("give `arch`, one of {known}"), |_| advice(bytes))))
        }
    }
}

fn start<'a>(
    bytes: &'a [u8],
    format: Format,
    arch: Arch,
    base: Address,
    options: &OpenOptions,
) -> Builder<'a> {
    let image = Image { kind: FileKind::Firmware, base, ..Image::new(format, arch, Platform::Unix) };
    Builder::new(bytes, image, options)
}

fn map(builder: &mut Builder, bytes: &[u8], run: &Run, permissions: Permissions) -> Result<()> {
    let span = Span::new(builder.place(run.span.start.0), run.span.size());
    regions::check_fit(builder.image.arch, span, run.span.size())?;
    builder.map(span, FileOffset(run.offset as u64), span.size(), permissions);
    if permissions.execute {
        builder
            .hints
            .text
            .extend(text::find(span.start, prefix(skip(bytes, run.offset as u64), span.size())));
    }
    Ok(())
}

/// Maps the runs, which are sorted, and finds where execution starts.
fn fill(builder: &mut Builder, bytes: &[u8], runs: &[Run]) -> Result<()> {
    runs.iter().try_for_each(|run| map(builder, bytes, run, FLASH))?;
    let (base, first) = (builder.image.base, skip(bytes, runs.first().map_or(0, |run| run.offset as u64)));
    let is_bios = builder.image.arch == Arch::X86 && pc::Kind::of(bytes) == pc::Kind::Bios;
    let starts_with_text = builder.hints.text.first().is_some_and(|it| it.start == base);
    builder.image.entry = Some(base).filter(|_| !starts_with_text && !is_bios);
    let arch = builder.image.arch;
    if arch.is_arm() && !(arch == Arch::Arm && cortex_m::read_vectors(builder, first)) {
        // Nearly every ARM instruction starts with the condition "always", and few Thumb ones do.
        let words = records::<[u8; 4]>(first).iter().take(8);
        let is_thumb = words.filter(|word| arch.code_endian().number(*word) >> 28 == 0xe).count() < 4;
        builder.image.entry = builder.image.entry.map(|entry| entry + u64::from(is_thumb));
    }
    Ok(())
}
