//! The user's own tools for managed code: decompilers that give real source, and `de4dot`.

mod excerpt;
mod program;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ::program::inspection::Unit;
use ::program::text::one_line;
use ::program::{Arch, Error, ErrorCode, Function, Result};
use parking_lot::Mutex;
use worker::query;

use self::program::Job;
use crate::opened::SLOW;
use crate::{Program, Source, View};

const MAX_CLASSES_KEPT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Ilspycmd,
    Jadx,
    Procyon,
}

/// The classes that were last decompiled, oldest first.
#[derive(Default)]
pub(crate) struct Classes(Mutex<VecDeque<(Outside, String, Arc<str>)>>);

impl Outside {
    pub const ALL: [Self; 3] = [Self::Ilspycmd, Self::Jadx, Self::Procyon];

    pub fn name(self) -> &'static str {
        ["ilspycmd", "jadx", "procyon"][self as usize]
    }

    pub fn reads(self, arch: Arch) -> bool {
        matches!(
            (self, arch),
            (Self::Ilspycmd, Arch::Cil) | (Self::Jadx, Arch::Dalvik | Arch::Jvm) | (Self::Procyon, Arch::Jvm)
        )
    }

    pub fn find(self) -> Option<PathBuf> {
        sandbox::find_program(&[self.name()])
    }
}

/// Whether it can be a path inside a folder, and an argument that no program takes for an option.
fn is_plain(class: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || "_$.`".contains(c))
    };
    class.len() < 200 && class.split('/').all(is_word)
}

impl Program {
    fn class_source(&self, tool: Outside, unit: &Unit, timeout: Duration) -> Result<Arc<str>> {
        if let Some(kept) = self.classes.0.lock().iter().find(|it| it.0 == tool && it.1 == unit.class) {
            return Ok(kept.2.clone());
        }
        let program =
            tool.find().ok_or_else(|| Error::not_found(format!("`{}` is not on the path", tool.name())))?;
        if !is_plain(&unit.class) {
            return Err(Error::new(
                ErrorCode::DecompileFailed,
                format!("its class's name is not one that {} can be given", tool.name()),
            ));
        }
        let is_dex = self.facts().image.arch == Arch::Dalvik;
        let path = |descriptor: &str| {
            let class = Some(descriptor.get(1..)?.trim_end_matches(';')).filter(|it| is_plain(it))?;
            Some(PathBuf::from(if is_dex { "in/classes.dex".into() } else { format!("in/{class}.class") }))
        };
        let files = Vec::from_iter(
            unit.files.iter().filter_map(|(descriptor, bytes)| Some((path(descriptor)?, &bytes[..]))),
        );
        let (nested, dotted, own) =
            (unit.class.replace('/', "+"), unit.class.replace('/', "."), format!("in/{}.class", unit.class));
        let arguments: &[&str] = match tool {
            Outside::Ilspycmd => &["--disable-updatecheck", "--type", &nested, "/sample"],
            Outside::Jadx => &[
                "--no-res",
                "--comments-level",
                "error",
                "--single-class",
                &dotted,
                "--single-class-output",
                "out.java",
                "in",
            ],
            Outside::Procyon => &[&own],
        };
        let (sample, result) = (
            (tool == Outside::Ilspycmd).then(|| self.sample()),
            (tool == Outside::Jadx).then_some("out.java"),
        );
        let source: Arc<str> = String::from_utf8_lossy(
            &Job { program: &program, arguments, sample, files: &files, result, timeout }.run()?,
        )
        .into();
        let mut kept = self.classes.0.lock();
        kept.push_back((tool, unit.class.clone(), source.clone()));
        let surplus = kept.len().saturating_sub(MAX_CLASSES_KEPT);
        kept.drain(..surplus);
        Ok(source)
    }

    /// The assembly as `de4dot` cleans it, without running any of its code.
    pub(crate) fn cleaned(&self) -> Result<Vec<u8>> {
        if self.facts().image.arch != Arch::Cil {
            return Err(Error::invalid("de4dot takes only .NET assemblies"));
        }
        let program = sandbox::find_program(&["de4dot"])
            .ok_or_else(|| Error::not_found("`de4dot` is not on the path"))?;
        let arguments = &["--default-strtyp", "static", "/sample", "-o", "clean.dll"];
        Job {
            program: &program,
            arguments,
            sample: Some(self.sample()),
            files: &[],
            result: Some("clean.dll"),
            timeout: SLOW,
        }
        .run()
    }
}

impl View {
    /// The method as the tool writes it, with the names that the file has. Where it cannot be told from the rest of its
    /// class, that is an error, unless `may_be_whole` allows all of the class.
    pub fn decompile_outside(
        &self,
        function: &Function,
        tool: Outside,
        timeout: Option<Duration>,
        may_be_whole: bool,
    ) -> Result<Source> {
        if !tool.reads(self.image().arch) {
            return Err(Error::invalid(format!("{} does not read {} code", tool.name(), self.image().arch)));
        }
        let unit: Unit = self.program.ask(&query::Unit(function.entry))?;
        let class = self
            .program
            .class_source(tool, &unit, timeout.unwrap_or(self.program.shared.settings.timeout))?
            .replace('\t', "    ");
        let all = Vec::from_iter(class.lines());
        let lost = || {
            Error::new(
                ErrorCode::DecompileFailed,
                format!("{} does not show it as a method of its own", tool.name()),
            )
        };
        let lines =
            &all[excerpt::find(&all, &unit).or(may_be_whole.then_some(0..all.len())).ok_or_else(lost)?];
        let margin = lines.first().map_or("", |it| &it[..it.len() - it.trim_start().len()]);
        let lines =
            lines.iter().map(|it| one_line(it.strip_prefix(margin).unwrap_or(it)).into_owned()).collect();
        let language = if tool == Outside::Ilspycmd { "csharp" } else { "java" };
        let (anchors, variables, mentions, globals, warnings) = Default::default();
        let name = self.name(function.entry).into_owned();
        Ok(Source {
            warning_lines: Vec::new(),
            entry: function.entry,
            name,
            language,
            decompiler: tool.name(),
            tree: None,
            comment_lines: Default::default(),
            has_remarks: false,
            lines,
            anchors,
            variables,
            mentions,
            globals,
            warnings,
        })
    }
}
