//! The methods of libstdc++'s `std::string` that a program imports. One is a pointer, a size, and a capacity or the letters.

use super::{Call, Model, Table};
use crate::Flow;

const CLASS: &str = "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";
const MAX_BYTES: u64 = 1 << 16;

/// By what follows the class in their symbols, with `m` for whatever `size_t` is.
const METHODS: Table = &[
    ("C1Ev C2Ev 5clearEv", |call| call.word().and_then(|this| set(call, this, &[]))),
    ("C1ERKS4_ C2ERKS4_ C1EOS4_ C2EOS4_ aSERKS4_ aSEOS4_ 6assignERKS4_ 9_M_assignERKS4_", |call| {
        let [this, other] = call.words()?;
        letters(call, other).and_then(|it| set(call, this, &it))
    }),
    ("C1EPKcRKS3_ C2EPKcRKS3_ C1IS3_EEPKcRKS3_ C2IS3_EEPKcRKS3_ aSEPKc 6assignEPKc", |call| {
        let (this, text) = (call.word()?, c_string(call)?);
        set(call, this, &text)
    }),
    ("6appendEPKc pLEPKc", |call| {
        let (this, text) = (call.word()?, c_string(call)?);
        replace(call, this, (u64::MAX, 0), &text)
    }),
    ("6appendERKS4_ pLERKS4_", |call| {
        let [this, other] = call.words()?;
        letters(call, other).and_then(|it| replace(call, this, (u64::MAX, 0), &it))
    }),
    ("6appendEPKcm 9_M_appendEPKcm", |call| {
        let [this, from, size] = call.words()?;
        call.machine
            .memory
            .bytes(from, size.min(MAX_BYTES))
            .and_then(|it| replace(call, this, (u64::MAX, 0), &it))
    }),
    ("9push_backEc pLEc", |call| {
        call.words().and_then(|[this, letter]| replace(call, this, (u64::MAX, 0), &[letter as u8]))
    }),
    ("10_M_replaceEmmPKcm 9_M_mutateEmmPKcm", |call| {
        let [this, start, old, from, size] = call.words()?;
        let size = size.min(MAX_BYTES);
        let new = if from == 0 { vec![0; size as usize] } else { call.machine.memory.bytes(from, size)? };
        replace(call, this, (start, old), &new)
    }),
    ("13_S_copy_charsEPcPKcS7_", |call| {
        call.words().and_then(|[to, from, end]| call.copy(to, from, end.saturating_sub(from).min(MAX_BYTES)))
    }),
    ("5c_strEv 4dataEv 7_M_dataEv", |call| call.word().and_then(|this| member(call, this, 0))),
    ("4sizeEv 6lengthEv", |call| call.word().and_then(|this| member(call, this, 1))),
    ("ixEm", |call| call.words().and_then(|[this, index]| Ok(member(call, this, 0)?.wrapping_add(index)))),
    ("13_M_local_dataEv", |call| Ok(call.word()?.wrapping_add(2 * call.machine.word()))),
    ("7_M_dataEPc 12_Alloc_hiderC1EPcRKS3_ 12_Alloc_hiderC2EPcRKS3_", |call| {
        call.words().and_then(|[this, letters]| set_member(call, this, 0, letters))
    }),
    ("13_M_set_lengthEm", |call| {
        let [this, size] = call.words()?;
        let end = member(call, this, 0)?.wrapping_add(size);
        call.fill(end, 0, 1).and_then(|_| set_member(call, this, 1, size))
    }),
];

pub fn find(symbol: &str) -> Option<Model> {
    let method = symbol.strip_prefix("_ZN")?.trim_start_matches('K').strip_prefix(CLASS)?;
    let (name, parameters) = method.split_at(method.find('E')?);
    let method = format!("{name}{}", parameters.replace(['y', 'j'], "m"));
    METHODS.iter().find(|it| it.0.split(' ').any(|name| name == method)).map(|it| it.1)
}

fn c_string(call: &mut Call) -> Flow<Vec<u8>> {
    Ok(call.text()?.into_iter().map(|it| it as u8).collect())
}

fn member(call: &mut Call, this: u64, index: u64) -> Flow<u64> {
    let word = call.machine.word();
    call.machine.number(this.wrapping_add(index * word), word)
}

fn set_member(call: &mut Call, this: u64, index: u64, value: u64) -> Flow<u64> {
    let word = call.machine.word();
    call.machine.put_number(this.wrapping_add(index * word), value, word).map(|()| this)
}

fn letters(call: &mut Call, this: u64) -> Flow<Vec<u8>> {
    let (start, size) = (member(call, this, 0)?, member(call, this, 1)?);
    call.machine.memory.bytes(start, size.min(MAX_BYTES))
}

fn set(call: &mut Call, this: u64, letters: &[u8]) -> Flow<u64> {
    let (size, block) = (letters.len() as u64, call.machine.allocate(2 * letters.len() as u64 + 16)?);
    call.machine.steps += size as i64 / 32;
    call.machine.memory.write(block, letters)?;
    (0..)
        .zip([block, size, 2 * size + 15])
        .try_fold(this, |_, (index, value)| set_member(call, this, index, value))
}

fn replace(call: &mut Call, this: u64, (start, size): (u64, u64), new: &[u8]) -> Flow<u64> {
    let mut all = letters(call, this)?;
    let [start, end] = [start, start.saturating_add(size)].map(|it| it.min(all.len() as u64) as usize);
    all.splice(start..end, new.iter().copied());
    set(call, this, &all)
}
