//! Finds a member by its path, as the system whose root the archive is would.

use std::collections::BTreeMap;

use program::makeup::Inner;

use super::{Container, MAX_MEMBERS};

const MAX_LINKS_FOLLOWED: usize = 40;
/// Most of a small system's commands are links to one program.
const MAX_LINKS: usize = 10 * MAX_MEMBERS;

fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['/', '\\']).filter(|it| !it.is_empty() && *it != ".")
}

enum Node<'c> {
    File(&'c Inner),
    Link(&'c str),
}

type Tree<'c> = BTreeMap<Vec<&'c str>, Node<'c>>;

fn resolve<'c>(tree: &Tree<'c>, path: Vec<&'c str>) -> Option<&'c Inner> {
    let (mut rest, mut done, mut followed) = (Vec::from_iter(path.into_iter().rev()), Vec::new(), 0);
    while let Some(part) = rest.pop() {
        if part == ".." {
            done.pop();
            continue;
        }
        done.push(part);
        if let Some(Node::Link(target)) = tree.get(&done) {
            followed += 1;
            done.truncate(if target.starts_with('/') { 0 } else { done.len() - 1 });
            (followed <= MAX_LINKS_FOLLOWED).then(|| rest.extend(parts(target).rev()))?;
        }
    }
    if let Node::File(file) = tree.get(&done)? { Some(file) } else { None }
}

impl Container<'_> {
    pub(super) fn add_link(&mut self, name: String, target: String) {
        if self.links.len() < MAX_LINKS {
            self.links.push((name, target));
        }
    }

    fn tree(&self) -> Tree<'_> {
        let files = self.members.iter().map(|it| (&it.inner.name, Node::File(&it.inner)));
        let links = self.links.iter().map(|(name, target)| (name, Node::Link(target)));
        files.chain(links).map(|(name, node)| (parts(name).collect(), node)).collect()
    }

    pub fn at_path(&self, path: &str) -> Option<Inner> {
        resolve(&self.tree(), parts(path).collect()).cloned()
    }

    /// Those of this name in any folder, the ones in a `lib` and the least deep first.
    pub fn named(&self, name: &str) -> Vec<Inner> {
        let tree = self.tree();
        let mut paths = Vec::from_iter(
            tree.keys().filter(|it| it.last().is_some_and(|it| it.eq_ignore_ascii_case(name))),
        );
        paths.sort_by_key(|path| (!path.contains(&"lib"), path.len()));
        paths.into_iter().filter_map(|path| resolve(&tree, path.clone()).cloned()).collect()
    }
}
