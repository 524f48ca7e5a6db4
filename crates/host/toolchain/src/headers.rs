//! Follows a header's `#include` lines, with clang's preprocessor.

use std::path::{Path, PathBuf};

use program::{Arch, Error, Platform, Result};

use crate::WorkFolder;

fn triple(arch: Arch, platform: Platform) -> String {
    let (processor, environment) = match arch {
        Arch::X86 => ("i686", "gnu"),
        Arch::Arm => ("armv7a", "gnueabihf"),
        Arch::Mips64 | Arch::Mips64el => (arch.name(), "gnuabi64"),
        _ => (arch.name(), "gnu"),
    };
    match platform {
        Platform::Unix => format!("{processor}-linux-{environment}"),
        Platform::Windows => format!("{processor}-w64-mingw32"),
        Platform::Apple => format!("{processor}-apple-macos"),
    }
}

/// The text with all that it includes, as a compiler for that target sees it. Besides the system's headers for the
/// target, clang can read only `folders`.
pub fn preprocess(text: &str, folders: &[PathBuf], arch: Arch, platform: Platform) -> Result<String> {
    let mut work = WorkFolder::new()?;
    work.put("header.h", text)?;
    let target = format!("--target={}", triple(arch, platform));
    let mut arguments =
        Vec::from([&target, "-E", "-P", "-w", "-xc", "header.h", "-o", "header.i"].map(String::from));
    for folder in folders {
        let real = folder
            .canonicalize()
            .map_err(|error| Error::not_found(format!("{}: {error}", folder.display())))?;
        // The system's are there already, and their order on the search path must stay.
        if real.starts_with("/usr") {
            arguments.extend([
                "-iquote".into(),
                real.display().to_string(),
                "-idirafter".into(),
                real.display().to_string(),
            ]);
            continue;
        }
        let inside = Path::new("/host").join(real.strip_prefix("/").unwrap_or(&real));
        arguments.push(format!("-I{}", inside.display()));
        work.readable.push((real, inside));
    }
    work.run("clang", &Vec::from_iter(arguments.iter().map(String::as_str)), "clang cannot preprocess it")?;
    Ok(String::from_utf8_lossy(&work.get("header.i")?).into_owned())
}
