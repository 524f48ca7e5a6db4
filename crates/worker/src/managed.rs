//! The child's answers about a .NET, Android or Java program, once the facts are known.

use managed::Inspector;
use program::inspection::{Defined, Understood};
use program::{Address, Error, ErrorCode, Result, Span};
use sha2::Sha256;

use crate::inspect::ok;
use crate::protocol::{Digest, Recovered, Request};

/// No knowledge changes a method's pseudo-code but its names, which are filled in later.
fn digest(entry: Address) -> Digest {
    let hash = <Sha256 as sha2::Digest>::digest(entry.0.to_le_bytes());
    Digest(std::array::from_fn(|index| hash[index]))
}

/// Returns the encoded answer.
pub fn answer(inspector: &Inspector, file: &[u8], request: Request) -> Result<Vec<u8>> {
    let program = inspector.program;
    let refusal = |what: &str| {
        Error::new(
            ErrorCode::NotSupported,
            format!("{what} is for native code, and this is {}", program.image.arch),
        )
    };
    match request {
        Request::Learn(_) | Request::Prepare => ok(()),
        Request::Digest(entry) => ok(digest(entry)),
        Request::Decompile(entry) => ok((digest(entry), inspector.decompile(entry)?)),
        Request::Unit(entry) => ok(inspector.unit(entry)?),
        Request::ListFunction(entry) => ok(program.listing(entry)),
        Request::ListFrom(start, _) => Err(Error::not_found(format!("no instruction starts at {start}"))
            .hint("give a method; `read_memory` works at any address")),
        Request::Blocks(entry) => ok(program.blocks(entry)),
        Request::Features(entries) => ok(Vec::from_iter(entries.into_iter().map(|it| program.features(it)))),
        Request::FindInCode(entries, sought) => ok(program.find_in_code(&entries, &sought)?),
        Request::FindBytes(pattern, span, limit) => ok(analysis::find_bytes(
            &pattern,
            program.bytes(Span::new(span.start, u64::MAX)),
            span,
            limit as usize,
        )?),
        Request::Declared(names) => {
            ok(Vec::from_iter(names.iter().map(|(address, name)| inspector.declared(*address, name))))
        }
        Request::Read(start, size) => ok(program.bytes(Span::new(start, size.into()))),
        Request::ReadFile(offset, size) => ok(crate::inspect::part(file, offset, size)),
        Request::References => ok(program.references()),
        Request::Activity => ok(program.activity()),
        Request::Unpack => ok(Recovered { bytes: program.unpack()?, place: None }),
        Request::TypeNames => ok(Vec::<String>::new()),
        Request::Constants => ok(Vec::<(String, u64)>::new()),
        Request::Define(..) => ok(Vec::<Defined>::new()),
        Request::Understand(statements) => {
            ok(vec![Err::<Understood, _>(refusal("a C type")); statements.len()])
        }
        Request::Pcode(_) => Err(refusal("p-code").hint("`decompile` and `disassemble` work")),
        Request::Emulate(..) | Request::Shape(_) | Request::SystemNames => {
            Err(refusal("the emulator").hint("`activity` lists the strings that it decodes"))
        }
        _ => Err(refusal("that")),
    }
}
