//! Sets of values that are taken to have one type, each with all that is accessed through them.

use program::{Address, Type};

use super::evidence::{Access, Node};
use super::machine::gcd;

/// More members than this are those of an array that the code has unrolled.
const MAX_MEMBERS: usize = 2048;

/// All the accesses of one offset and size. Members can overlap.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub offset: i32,
    pub size: u8,
    pub count: u32,
    /// How many of them are exact.
    pub exact: u32,
    pub floats: u32,
    /// Those that take it as signed, less those that take it as unsigned.
    pub signedness: i32,
    pub stride: u32,
    pub value: Option<Node>,
    /// The lowest.
    pub site: Address,
}

impl Member {
    pub fn of(access: &Access) -> Self {
        let Access { offset, size, stride, value, site, .. } = *access;
        let signedness = i32::from(access.is_signed) - i32::from(access.is_unsigned);
        Self {
            offset,
            size,
            count: 1,
            exact: access.is_exact.into(),
            floats: access.is_float.into(),
            signedness,
            stride,
            value,
            site,
        }
    }

    pub fn end(&self) -> i32 {
        self.offset + i32::from(self.size)
    }

    pub fn is_float(&self) -> bool {
        self.floats * 2 > self.count
    }
}

#[derive(Clone, Debug, Default)]
pub struct Class {
    /// By offset and size.
    pub members: Vec<Member>,
    pub is_pointer: bool,
    /// How often it is computed with as only a number is.
    pub numbers: u32,
    pub starts_low: bool,
    /// What declarations have it point to, each with how often.
    pub stated: Vec<(Type, u32)>,
    /// All distances by which its values are moved are multiples of this.
    pub steps: u32,
    /// The size of what it points to, once its values are known to go through an array of those.
    pub element: u32,
    /// Some of its values point into the middle of something else.
    pub is_inner: bool,
    /// See [`super::evidence::Shared::Class`].
    pub name: Option<u32>,
}

impl Class {
    /// It says nothing of what it points to, as with `void *`.
    pub fn is_opaque(&self) -> bool {
        self.members.is_empty() && self.stated.is_empty() && self.name.is_none()
    }

    pub fn is_number(&self) -> bool {
        self.numbers > 0 && self.is_opaque()
    }

    /// It has a member past its start, and is no array of numbers.
    pub fn is_structure(&self) -> bool {
        self.stated.is_empty()
            && self.members.iter().any(|it| it.offset > 0 && it.size > 1)
            && (self.element == 0 || self.element > 8)
    }

    /// Enough is known of it to tell it from other types.
    pub fn is_telling(&self) -> bool {
        self.members.len() > 1 || !self.stated.is_empty() || self.name.is_some()
    }

    /// Any structure of words fits an array too. But code seldom goes far into an array by fixed offsets.
    pub fn reaches_far_past(&self, element: u32) -> bool {
        let is_far = |it: &&Member| it.exact > 0 && it.stride == 0 && it.offset >= 4 * element as i32;
        self.members.iter().filter(is_far).count() > 3
    }

    /// Where an offset is in an element.
    pub fn folded(&self, offset: i32) -> i32 {
        if self.element > 0 { offset.rem_euclid(self.element as i32) } else { offset }
    }

    pub fn stated(&self) -> Option<&Type> {
        self.stated.iter().rev().max_by_key(|it| it.1).map(|it| &it.0)
    }

    pub fn extent(&self) -> i32 {
        self.members.last().map_or(0, Member::end)
    }

    pub fn state(&mut self, ty: Type, count: u32) {
        match self.stated.iter_mut().find(|it| it.0 == ty) {
            Some(known) => known.1 += count,
            None => self.stated.push((ty, count)),
        }
    }

    /// If the member was there already, returns its value and the new one, which may be one type too.
    pub fn add(&mut self, mut new: Member) -> Option<(Node, Node)> {
        if self.element > 0 {
            (new.offset, new.stride) = (new.offset.rem_euclid(self.element as i32), 0);
        }
        self.is_pointer = true;
        match self.position(&new) {
            Ok(position) => {
                let old = &mut self.members[position];
                let both = old.value.zip(new.value);
                *old = Member {
                    count: old.count + new.count,
                    exact: old.exact + new.exact,
                    floats: old.floats + new.floats,
                    signedness: old.signedness + new.signedness,
                    stride: gcd(old.stride, new.stride),
                    value: old.value.or(new.value),
                    site: old.site.min(new.site),
                    ..*old
                };
                both
            }
            Err(position) => {
                if self.members.len() < MAX_MEMBERS {
                    self.members.insert(position, new);
                }
                None
            }
        }
    }

    /// The one with the same offset and size.
    pub fn member_like(&self, member: &Member) -> Option<&Member> {
        self.position(member).ok().map(|it| &self.members[it])
    }

    fn position(&self, member: &Member) -> Result<usize, usize> {
        self.members.binary_search_by_key(&(member.offset, member.size), |it| (it.offset, it.size))
    }

    /// Those that overlap a member.
    pub fn around(&self, member: Member) -> impl Iterator<Item = &Member> {
        const WIDEST: i32 = 16;
        let first = self.members.partition_point(|it| it.offset <= member.offset - WIDEST);
        self.members[first..]
            .iter()
            .take_while(move |it| it.offset < member.end())
            .filter(move |it| it.end() > member.offset)
    }
}

/// A union-find. Most values never get a class of their own.
#[derive(Clone, Default)]
pub struct Classes {
    parents: Vec<Node>,
    classes: Vec<Option<Box<Class>>>,
    empty: Class,
    /// Pairs of values that are in one member.
    pub in_one_member: Vec<(Node, Node)>,
}

impl Classes {
    pub fn add(&mut self) -> Node {
        self.parents.push(self.parents.len() as Node);
        self.classes.push(None);
        self.parents.len() as Node - 1
    }

    pub fn count(&self) -> Node {
        self.parents.len() as Node
    }

    pub fn root(&self, mut node: Node) -> Node {
        while self.parents[node as usize] != node {
            node = self.parents[node as usize];
        }
        node
    }

    pub fn get(&self, node: Node) -> &Class {
        self.classes[self.root(node) as usize].as_deref().unwrap_or(&self.empty)
    }

    pub fn get_mut(&mut self, node: Node) -> &mut Class {
        let root = self.root(node);
        self.classes[root as usize].get_or_insert_default()
    }

    pub fn add_member(&mut self, node: Node, member: Member) {
        let both = self.get_mut(node).add(member);
        self.in_one_member.extend(both);
    }

    /// Adds a member that was counted for another class, and may have been borrowed before.
    pub fn borrow_member(&mut self, node: Node, member: Member) {
        let own = self.get(node).member_like(&member);
        let is_news = own.is_none_or(|it| it.exact == 0 && member.exact > 0);
        let uncounted = Member { count: 0, exact: 0, floats: 0, signedness: 0, ..member };
        self.add_member(node, if is_news { member } else { uncounted });
    }

    /// Makes a class one of pointers into an array, and folds its members into one element.
    pub fn set_element(&mut self, node: Node, size: u32) {
        let class = self.get_mut(node);
        class.element = size;
        std::mem::take(&mut class.members).into_iter().for_each(|it| self.add_member(node, it));
    }

    /// Drops each declared structure that lacks several of a class's members. A structure that begins with a mutex is passed
    /// as one, and a `void *` can bring a `FILE` together with anything.
    pub fn drop_misfits(&mut self, has: impl Fn(&Type, &Member) -> bool) {
        for class in self.classes.iter_mut().flatten() {
            if let Some(stated @ Type::Record(_)) = class.stated().map(Type::plain)
                && class.members.iter().filter(|it| it.exact > 0 && !has(stated, it)).count() > 2
            {
                class.stated.clear();
            }
        }
    }

    /// Merges the two, if they can be one type.
    pub fn unify(&mut self, a: Node, b: Node) {
        if self.root(a) != self.root(b) && self.agree(a, b) {
            self.merge(a, b);
        }
    }

    fn merge(&mut self, a: Node, b: Node) {
        let roots = [self.root(a), self.root(b)];
        // The older wins a tie, which keeps paths short: values are merged in about the order in which they were made.
        let weight = |it: Node| (self.get(it).element > 0, self.get(it).members.len(), std::cmp::Reverse(it));
        let [kept, gone] = if weight(roots[0]) >= weight(roots[1]) { roots } else { [roots[1], roots[0]] };
        for node in [a, b, gone] {
            self.parents[node as usize] = kept;
        }
        let Some(gone) = self.classes[gone as usize].take_if(|_| kept != gone) else { return };
        let class = self.get_mut(kept);
        class.is_pointer |= gone.is_pointer;
        class.is_inner |= gone.is_inner;
        class.name = class.name.or(gone.name);
        class.numbers += gone.numbers;
        class.starts_low |= gone.starts_low;
        class.steps = gcd(class.steps, gone.steps);
        gone.stated.into_iter().for_each(|(ty, count)| class.state(ty, count));
        gone.members.into_iter().for_each(|it| self.add_member(kept, it));
    }

    /// Whether two classes can be one type.
    pub fn agree(&self, a: Node, b: Node) -> bool {
        self.agree_to_depth(a, b, 1)
    }

    /// It also compares what their members point to, through so many pointers.
    fn agree_to_depth(&self, a: Node, b: Node, depth: u8) -> bool {
        if self.root(a) == self.root(b) {
            return true;
        }
        let (a, b) = (self.get(a), self.get(b));
        let (small, large) = if a.members.len() <= b.members.len() { (a, b) } else { (b, a) };
        let excludes = |own: &Class, other: &Class| {
            let is_other_kind = match (own.stated(), other.stated()) {
                (Some(own), Some(other)) => {
                    own.plain() != other.plain()
                        && [own, other]
                            .iter()
                            .any(|it| !matches!(it.plain(), Type::Char(1) | Type::Unsigned(1)))
                }
                (Some(Type::Char(1)), None) => {
                    other.members.iter().any(|it| it.size > 1 && it.exact > 0)
                        && own.members.iter().all(|it| it.size == 1)
                }
                (Some(own), None) => own.is_function() && !other.members.is_empty(),
                _ => false,
            };
            // A structure's first member has the structure's address.
            let is_part = own.is_inner
                && !other.is_inner
                && !own.members.is_empty()
                && other.extent() > 2 * own.extent() + 32;
            let is_no_element = own.element >= 8 && other.element == 0 && other.reaches_far_past(own.element);
            is_other_kind
                || (own.name.is_some() && (other.is_number() || other.stated().is_some() || other.steps == 1))
                || is_part
                || is_no_element
                || (own.is_number() && !other.is_opaque())
                || (own.element > 0 && other.element > 0 && own.element != other.element)
        };
        if a.name.zip(b.name).is_some_and(|(a, b)| a != b) || excludes(a, b) || excludes(b, a) {
            return false;
        }
        let element = a.element.max(b.element) as i32;
        let (small, large) = if small.element > large.element { (large, small) } else { (small, large) };
        self.members_agree(
            large,
            small,
            |offset| if element > 0 { offset.rem_euclid(element) } else { offset },
            depth,
        )
    }

    /// Whether one structure can lie at this offset of another.
    pub fn fits_inside(&self, whole: Node, offset: i32, inner: Node) -> bool {
        let (whole, inner) = (self.get(whole), self.get(inner));
        (whole.element == 0 || offset + inner.extent() <= whole.element as i32)
            && self.members_agree(whole, inner, |own| own + offset, 1)
    }

    /// `place` says where in the large one an offset of the small one is.
    fn members_agree(&self, large: &Class, small: &Class, place: impl Fn(i32) -> i32, depth: u8) -> bool {
        let (mut matches, mut conflicts) = (0, 0);
        for member in small.members.iter().filter(|it| it.exact > 0) {
            let member = Member { offset: place(member.offset), ..*member };
            let others = || large.around(member).filter(|it| it.exact > 0);
            match others().find(|it| (it.offset, it.size) == (member.offset, member.size)) {
                Some(same) if self.holds_other_kind(same, &member, depth) => conflicts += 2,
                Some(_) => matches += 1,
                // A compiler can test one byte of a number, or read only its low half.
                None if others().any(|it| it.offset == member.offset || it.size == 1 || member.size == 1) => {
                    conflicts += 1
                }
                None => conflicts += 2 * others().count().min(1),
            }
        }
        conflicts * 3 <= matches
    }

    fn holds_other_kind(&self, a: &Member, b: &Member, depth: u8) -> bool {
        let is_pointer = |it: &Member| it.value.is_some_and(|it| !self.get(it).is_opaque());
        let is_number = |it: &Member| it.is_float() || it.value.is_some_and(|it| self.get(it).is_number());
        (is_pointer(a) && is_number(b))
            || (is_pointer(b) && is_number(a))
            || (depth > 0 && a.value.zip(b.value).is_some_and(|(a, b)| !self.agree_to_depth(a, b, depth - 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_words(classes: &mut Classes, count: i32) -> Node {
        let node = classes.add();
        let first = Member {
            offset: 0,
            size: 8,
            count: 1,
            exact: 1,
            floats: 0,
            signedness: 0,
            stride: 0,
            value: None,
            site: Address(0),
        };
        (0..count).for_each(|it| classes.add_member(node, Member { offset: 8 * it, ..first }));
        node
    }

    #[test]
    fn a_large_structure_of_words_is_no_array_of_a_small_one() {
        let mut classes = Classes::default();
        let [array, pair, large] = [3, 6, 25].map(|it| with_words(&mut classes, it));
        classes.set_element(array, 24);
        assert!(classes.agree(array, pair));
        assert!(!classes.agree(array, large));
    }
}
