//! The journal against a plain map, and what branches see.

use std::collections::BTreeMap;
use std::sync::Arc;

use program::{Arch, Author, ChangeId, Entity, ErrorCode, Kind, Knowledge, OpenOptions, Rva};
use store::{BranchId, Proposal, Store};

fn open(folder: &tempfile::TempDir) -> (Store, BranchId) {
    let store = Store::open(folder.path()).unwrap();
    let main = store.register("00", Arch::X86_64, None, "file", &OpenOptions::default()).unwrap().main;
    (store, main)
}

fn commit(store: &Store, branch: BranchId, proposals: Vec<Proposal>) -> Option<ChangeId> {
    store
        .commit((branch, &mut Arc::default()), &Author::named("test"), |_| proposals, false, |_, _| Ok(()))
        .unwrap()
        .0
}

fn values(store: &Store, branch: BranchId) -> BTreeMap<Entity, String> {
    let mut knowledge = Arc::<Knowledge>::default();
    store.refresh(branch, &mut knowledge).unwrap();
    knowledge.iter().map(|(entity, value)| (entity.clone(), value.to_owned())).collect()
}

#[test]
fn a_branch_sees_its_ancestors_only_up_to_where_it_left_them() {
    let folder = tempfile::tempdir().unwrap();
    let (store, main) = open(&folder);
    let name = |branch, rva, name: &str| {
        commit(&store, branch, vec![(Entity::at(Kind::Name, Rva(rva)), Some(name.into()))])
    };
    name(main, 1, "early");
    let child = store.fork(main, "child").unwrap().0;
    name(main, 2, "late");
    name(child, 3, "own");
    let grandchild = store.fork(child, "grandchild").unwrap().0;
    name(child, 1, "renamed");
    let seen = |branch| values(&store, branch).into_values().collect::<Vec<_>>();
    assert_eq!(
        [seen(main), seen(child), seen(grandchild)],
        [["early", "late"], ["renamed", "own"], ["early", "own"]]
    );
}

#[test]
fn random_edits_and_undos_agree_with_a_model() {
    for seed in 0..4 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (store, main) = open(&folder);
        // Each change, with the whole state before and after it.
        let mut past = Vec::new();
        let mut model = BTreeMap::new();
        for _ in 0..60 {
            let before = model.clone();
            let mut set = |entity: Entity, value: Option<String>| match value {
                Some(value) => model.insert(entity, value),
                None => model.remove(&entity),
            };
            let id = if past.is_empty() || random.bool() {
                let entity = Entity::at(Kind::Comment, Rva(u64::MAX - random.u64(..4)));
                let value = random.choice([None, Some("a'\0".to_owned()), Some("b".to_owned())]).unwrap();
                set(entity.clone(), value.clone());
                commit(&store, main, vec![(entity, value)])
            } else {
                let (id, then, since): &(_, BTreeMap<_, _>, BTreeMap<_, _>) =
                    &past[random.usize(..past.len())];
                let entity: &Entity =
                    then.keys().chain(since.keys()).find(|it| then.get(*it) != since.get(*it)).unwrap();
                let undone =
                    store.undo((main, &mut Arc::default()), &Author::named("test"), Some(*id), |_, _| Ok(()));
                if before.get(entity) != since.get(entity) {
                    assert_eq!(undone.unwrap_err().code, ErrorCode::Conflict);
                    continue;
                }
                set(entity.clone(), then.get(entity).cloned());
                Some(undone.unwrap().0)
            };
            assert_eq!(id.is_some(), model != before, "seed {seed}");
            assert_eq!(values(&store, main), model, "seed {seed}");
            past.extend(id.map(|id| (id, before, model.clone())));
        }
        drop(store);
        assert_eq!(values(&open(&folder).0, main), model);
    }
}

#[test]
fn a_format_that_no_release_wrote_is_refused_untouched() {
    for (format, hint) in [(2, "no release wrote it"), (store::FORMAT + 1, "upgrade")] {
        let folder = tempfile::tempdir().unwrap();
        let database = rusqlite::Connection::open(folder.path().join(store::FILE_NAME)).unwrap();
        database.pragma_update(None, "user_version", format).unwrap();
        let error = Store::open(folder.path()).err().unwrap();
        assert!(error.hint.unwrap().contains(hint));
        let tables = database.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, u32>(0));
        assert_eq!(tables.unwrap(), 0);
    }
}
