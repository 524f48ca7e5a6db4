//! The memory that the user says a device has, beyond what the file does.

use program::{
    Arch, Error, FileOffset, Format, OpenOptions, Permissions, Region, RegionKind, Result, Section, Span,
};

use super::Run;
use crate::builder::Builder;

const MAX_REGIONS: usize = 256;
const RAM: Permissions = Permissions { write: true, execute: false };

/// `size` is what was asked for, which a span that passes the last address does not keep.
pub fn check_fit(arch: Arch, span: Span, size: u64) -> Result<()> {
    if span.size() != size || span.end.0.saturating_sub(1) > arch.last_address() {
        return Err(Error::invalid(format!(
            "at {}, the file passes the end of {arch}'s addresses",
            span.start
        )));
    }
    Ok(())
}

/// The part of the file that a region starts with.
pub fn run(region: &Region, bytes: &[u8]) -> Result<Run> {
    let offset = region.offset.unwrap_or(0);
    let Some(rest) = (bytes.len() as u64).checked_sub(offset).filter(|rest| *rest > 0) else {
        return Err(Error::invalid(format!(
            "the region `{region}` starts after the file's {} bytes",
            bytes.len()
        )));
    };
    Ok(Run { span: Span::new(region.start, region.size.min(rest)), offset: offset as usize })
}

/// Adds RAM and devices. What has no bytes of its own leaves what the file has put there.
pub fn add(builder: &mut Builder, options: &OpenOptions) -> Result<()> {
    if options.regions.len() > MAX_REGIONS {
        return Err(Error::invalid(format!(
            "there are {} regions, and the limit is {MAX_REGIONS}",
            options.regions.len()
        )));
    }
    for region in &options.regions {
        let span = Span::new(region.start, region.size);
        check_fit(builder.image.arch, span, region.size).map_err(|_| {
            Error::invalid(format!(
                "the region `{region}` passes the end of {}'s addresses",
                builder.image.arch
            ))
        })?;
        match region.kind {
            _ if builder.image.format != Format::Raw
                && (region.kind == RegionKind::Flash || region.offset.is_some()) =>
            {
                let format = builder.image.format;
                return Err(Error::invalid(format!(
                    "the region `{region}` takes bytes from a {format} file, which places them itself"
                ))
                .hint("only RAM and devices can be added to it, unless `layout` is `raw`"));
            }
            RegionKind::Flash => {}
            RegionKind::Ram if region.offset.is_some() => {
                let Run { span: backed, offset } = run(region, builder.bytes)?;
                builder.map(
                    span,
                    FileOffset(offset as u64),
                    backed.size(),
                    Permissions { execute: true, ..RAM },
                );
            }
            RegionKind::Ram => drop(map_as_section(builder, span, "ram")),
            RegionKind::Device => {
                let own = map_as_section(builder, span, "device");
                builder.image.devices.extend(own);
            }
        }
    }
    builder.image.devices = Span::merge(std::mem::take(&mut builder.image.devices));
    Ok(())
}

/// A file that has sections is listed by those, so the new parts become some.
fn map_as_section(builder: &mut Builder, span: Span, name: &str) -> Vec<Span> {
    let free = map_free(builder, span);
    if !builder.image.sections.is_empty() {
        let section = |span: &Span| Section { name: name.into(), span: *span, permissions: RAM };
        builder.image.sections.extend(free.iter().map(section));
    }
    free
}

/// Maps the parts of a span that are not yet mapped, and returns them.
pub fn map_free(builder: &mut Builder, span: Span) -> Vec<Span> {
    let taken = Span::merge(builder.image.segments.iter().map(|it| it.span).collect());
    let free = Span::subtract(&[span], &taken);
    free.iter().for_each(|it| builder.map(*it, FileOffset(0), 0, RAM));
    free
}
