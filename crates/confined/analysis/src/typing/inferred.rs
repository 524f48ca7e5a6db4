//! What inference gives. Every worker is handed all of it and needs little, so each value is decoded when it is asked for.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use program::{Address, Definition, Span, Storage, Type};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// It is of the file as it is, so no correction or patch renames a structure.
#[derive(Default, Serialize, Deserialize)]
pub struct Inferred {
    pub types: Encoded<String, Definition>,
    /// By their functions. Only pointers are here, and the numbers whose types a symbol gives.
    pub parameters: Encoded<Address, Vec<(Storage, Type)>>,
    pub results: Encoded<Address, Type>,
    /// Where each C++ method has its object.
    pub objects: Encoded<Address, Storage>,
    /// The places on a function's stack that hold COM's interfaces.
    pub locals: Encoded<Address, Vec<(i32, Type)>>,
    /// What single calls get from a function that can return any structure, as `malloc` does, and single loads from a
    /// member that can point to any. By their instructions.
    pub received: Encoded<Address, Type>,
    pub variables: BTreeMap<Address, Type>,
    /// Arrays in data, where the code takes only the start's address.
    pub tables: BTreeMap<Address, Type>,
    /// Calls through pointers, each with the number of a list of the functions that it may reach. All are sorted.
    pub calls: Vec<(Address, u32)>,
    pub targets: Encoded<u32, Vec<Address>>,
    /// The Go functions whose last result is an `error`.
    pub errors: BTreeSet<Address>,
    /// The Rust functions that take a string, each with the register of its first word.
    pub texts: BTreeSet<(Address, u8)>,
}

impl Inferred {
    /// From the instructions in these spans, or else to this function.
    pub fn possible_calls(&self, from: &[Span], to: Option<Address>) -> Vec<(Address, Address)> {
        let mut lists = BTreeMap::new();
        let calls =
            self.calls.iter().filter(|it| to.is_some() || from.iter().any(|span| span.contains(it.0)));
        let targets = |&(site, list): &(Address, u32)| {
            let all: &Vec<_> = lists.entry(list).or_insert_with(|| {
                Vec::from_iter(
                    self.targets.get(&list).into_iter().flatten().filter(|it| to.is_none_or(|to| to == *it)),
                )
            });
            Vec::from_iter(all.iter().map(|target| (site, *target)))
        };
        calls.flat_map(targets).collect()
    }
}

/// A map that cannot be changed.
#[derive(Serialize, Deserialize)]
pub struct Encoded<K, V> {
    /// Sorted, each with where its value starts.
    keys: Vec<(K, usize)>,
    values: Vec<u8>,
    value: PhantomData<V>,
}

impl<K, V> Default for Encoded<K, V> {
    fn default() -> Self {
        Self { keys: Vec::new(), values: Vec::new(), value: PhantomData }
    }
}

impl<K, V: Serialize> From<BTreeMap<K, V>> for Encoded<K, V> {
    fn from(all: BTreeMap<K, V>) -> Self {
        all.into_iter().fold(Self::default(), |mut map, (key, value)| {
            map.keys.push((key, map.values.len()));
            map.values = postcard::to_extend(&value, map.values).expect("our types always serialise");
            map
        })
    }
}

impl<K, V: DeserializeOwned> Encoded<K, V> {
    fn start<Q: Ord + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.keys.binary_search_by(|it| it.0.borrow().cmp(key)).ok().map(|found| self.keys[found].1)
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.start(key).is_some()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        postcard::from_bytes(self.values.get(self.start(key)?..)?).ok()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.keys.iter().map(|it| &it.0)
    }
}
