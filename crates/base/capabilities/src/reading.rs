//! Turns the rules' files into [`Rules`].

use program::{Error, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::document::Node;
use crate::{Feature, KEYS, Kind, Logic, Rule, Rules, Scope};

const SCOPES: [(&str, Scope); 4] = [
    ("instruction", Scope::Instruction),
    ("basic block", Scope::Block),
    ("function", Scope::Function),
    ("file", Scope::File),
];
/// These are about a sandbox's trace, so they never match here.
const DYNAMIC_SCOPES: [&str; 4] = ["call", "span of calls", "thread", "process"];
const CHARACTERISTICS: &str = "embedded pe,forwarded export,mixed mode,loop,recursive call,calls from,calls to,tight loop,\
    stack string,nzxor,peb access,fs access,gs access,cross section flow,indirect call,call $+5,unmanaged call";

type Read<T> = std::result::Result<T, String>;

#[derive(Default)]
struct Reader {
    all: Rules,
    ids: FxHashMap<Feature, u32>,
    /// What `match` can name.
    names: FxHashSet<String>,
}

fn number(text: &str) -> Read<i128> {
    let (sign, digits) = text.trim().strip_prefix('-').map_or((1, text.trim()), |it| (-1, it));
    let value = program::text::parse_number(digits).ok_or_else(|| format!("`{text}` is not a number"))?;
    Ok(sign * i128::from(value))
}

fn range(text: &str) -> Read<(u32, u32)> {
    let count = |text: &str, usual: u32| match text.trim() {
        "" => Ok(usual),
        text => u32::try_from(number(text)?).map_err(|_| format!("`{text}` is not a count")),
    };
    let (least, most) = (text.strip_suffix(" or more").map(|it| (it, "")))
        .or(text.strip_suffix(" or fewer").map(|it| ("", it)))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')')?.split_once(','))
        .unwrap_or((text, text));
    Ok((count(least, 0)?, count(most, u32::MAX)?))
}

/// Each of `a/b/c`, `a/b` and `a`.
fn namespaces(namespace: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(namespace).filter(|it| !it.is_empty()), |it| Some(it.rsplit_once('/')?.0))
}

fn feature(key: &str, whole: &str) -> Read<Feature> {
    let value = whole.split_once(" = ").filter(|_| key != "string").map_or(whole, |it| it.0);
    let operand = key.strip_prefix("operand[").and_then(|it| it.split_once("]."));
    let index =
        operand.map(|it| it.0.parse()).transpose().map_err(|_| format!("`{key}` names no operand"))?;
    let expression = value.strip_prefix('/').and_then(|it| it.rsplit_once('/'));
    Ok(match (operand.map_or(key, |it| it.1), expression) {
        ("number", _) => Feature::Number(index, number(value)?),
        ("offset", _) => Feature::Offset(index, number(value)?),
        ("bytes", _) => Feature::Bytes(
            program::text::parse_hex(value)
                .filter(|it| !it.is_empty())
                .ok_or_else(|| format!("`{value}` is not hex"))?,
        ),
        ("substring", _) => Feature::Substring(value.into()),
        ("string", Some((pattern, flags @ ("" | "i")))) => crate::texts::expression(pattern, flags)?,
        ("com/class", _) => Feature::Name(Kind::Com, format!("CLSID_{value}")),
        ("com/interface", _) => Feature::Name(Kind::Com, format!("IID_{value}")),
        ("characteristic", _) if CHARACTERISTICS.split(',').all(|it| it != value) => {
            return Err(format!("there is no characteristic `{value}`"));
        }
        // A function's library counts only for an ordinal.
        ("api", _) if value.matches('.').count() == 1 && !value.contains(".#") && !value.contains("::") => {
            Feature::Name(Kind::Api, value.split_once('.').map_or(value, |it| it.1).into())
        }
        _ => {
            let kind =
                KEYS.iter().find(|it| it.0 == key).ok_or_else(|| format!("there is no feature `{key}`"))?;
            Feature::Name(kind.1, value.into())
        }
    })
}

impl Reader {
    fn id(&mut self, feature: Feature) -> u32 {
        *self.ids.entry(feature).or_insert_with_key(|feature| {
            self.all.features.push(feature.clone());
            self.all.features.len() as u32 - 1
        })
    }

    fn children(&mut self, list: &Node) -> Read<Vec<Logic>> {
        let is_description = |it: &Node| matches!(it, Node::Map(pairs) if matches!(&pairs[..], [(key, _)] if key == "description"));
        let mut all = Vec::new();
        for item in list.items().iter().filter(|it| !is_description(it)) {
            let logic = self.statement(item)?;
            all.extend((!all.contains(&logic)).then_some(logic));
        }
        if all.is_empty() { Err("a statement has nothing under it".into()) } else { Ok(all) }
    }

    fn all_of(&mut self, list: &Node) -> Read<Logic> {
        self.children(list).map(|all| Logic::AtLeast(all.len() as u32, all))
    }

    fn statement(&mut self, node: &Node) -> Read<Logic> {
        let Node::Map(pairs) = node else { return Err("a statement must be a name with a value".into()) };
        let (key, value) = pairs.iter().find(|it| it.0 != "description").ok_or("a statement is empty")?;
        let text = || {
            value.text().ok_or_else(|| format!("`{key}` is no statement, and a feature has only one value"))
        };
        Ok(match key.as_str() {
            "and" => self.all_of(value)?,
            "or" => Logic::AtLeast(1, self.children(value)?),
            "optional" => Logic::AtLeast(0, self.children(value)?),
            "not" => Logic::Not(self.all_of(value)?.into()),
            _ if key.ends_with(" or more") => Logic::AtLeast(range(key)?.0, self.children(value)?),
            _ if DYNAMIC_SCOPES.contains(&key.as_str()) => Logic::AtLeast(1, Vec::new()),
            _ if let Some(&(_, scope)) = SCOPES.iter().find(|it| it.0 == key) => {
                let logic = self.all_of(value)?;
                let name = format!("\0{}", self.all.rules.len());
                let (namespace, attack, mbc, gives) = Default::default();
                self.names.insert(name.clone());
                self.all.rules.push(Rule {
                    name: name.clone(),
                    namespace,
                    attack,
                    mbc,
                    is_shown: false,
                    scope,
                    logic,
                    gives,
                });
                Logic::Count(self.id(Feature::Name(Kind::Match, name)), 1, u32::MAX)
            }
            _ if let Some(term) = key.strip_prefix("count(").and_then(|it| it.strip_suffix(')')) => {
                let (key, value) =
                    term.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((term, ""));
                let (least, most) = range(text()?)?;
                Logic::Count(self.id(feature(key, value)?), least, most)
            }
            _ => Logic::Count(self.id(feature(key, text()?)?), 1, u32::MAX),
        })
    }

    fn add(&mut self, text: &str) -> Read<()> {
        let document = Node::parse(text)?;
        let rule = document.get("rule").ok_or("it has no `rule`")?;
        let meta = |key| rule.get("meta").and_then(|it| it.get(key));
        let name = meta("name").and_then(Node::text).ok_or("the rule has no `name`")?;
        let namespace = meta("namespace").and_then(Node::text).unwrap_or_default();
        if self.all.rules.iter().any(|it| it.name == name) {
            return Err(format!("there is another rule named `{name}`"));
        }
        self.names.extend(namespaces(namespace).chain([name]).map(String::from));
        let scope = match meta("scopes").and_then(|it| it.get("static")?.text()) {
            Some("unsupported") => return Ok(()),
            stated => {
                SCOPES.iter().find(|it| Some(it.0) == stated).ok_or("`scopes` has no valid `static`")?.1
            }
        };
        let ids = |key| {
            let id = |tag: &Node| Some(tag.text()?.rsplit_once('[')?.1.strip_suffix(']')?.to_owned());
            Vec::from_iter(meta(key).into_iter().flat_map(Node::items).filter_map(id))
        };
        let is_library = meta("lib").and_then(Node::text).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let logic = self.all_of(rule.get("features").ok_or("the rule has no `features`")?)?;
        self.all.rules.push(Rule {
            name: name.into(),
            namespace: namespace.into(),
            attack: ids("att&ck"),
            mbc: ids("mbc"),
            is_shown: !is_library && !namespace.starts_with("internal/"),
            scope,
            logic,
            gives: Vec::new(),
        });
        Ok(())
    }

    /// Puts each rule after those whose matches it asks for.
    fn finish(mut self) -> Read<Rules> {
        let Rules { mut rules, features } = std::mem::take(&mut self.all);
        let missing =
            |it: &&Feature| matches!(it, Feature::Name(Kind::Match, name) if !self.names.contains(name));
        if let Some(Feature::Name(_, name)) = features.iter().find(missing) {
            return Err(format!("a rule matches `{name}`, which is no rule or namespace among those given"));
        }
        let (mut givers, mut users) = (vec![0_usize; features.len()], vec![Vec::new(); features.len()]);
        for rule in &mut rules {
            let id = |name: &str| self.ids.get(&Feature::Name(Kind::Match, name.into())).copied();
            rule.gives = namespaces(&rule.namespace).chain([&*rule.name]).filter_map(id).collect();
            rule.gives.iter().for_each(|it| givers[*it as usize] += 1);
        }
        let mut waits = vec![0; rules.len()];
        for (index, rule) in rules.iter().enumerate() {
            rule.logic.each_feature(&mut |it| {
                users[it as usize].push(index);
                waits[index] += givers[it as usize];
            });
        }
        let (mut order, mut next) = (Vec::from_iter((0..rules.len()).filter(|it| waits[*it] == 0)), 0..);
        while let Some(&ready) = next.next().and_then(|it| order.get(it)) {
            for &user in rules[ready].gives.iter().flat_map(|it| &users[*it as usize]) {
                waits[user] -= 1;
                order.extend((waits[user] == 0).then_some(user));
            }
        }
        if let Some((rule, _)) = rules.iter().zip(&waits).find(|it| *it.1 > 0 && !it.0.name.starts_with('\0'))
        {
            return Err(format!("`{}` depends on rules that depend on themselves", rule.name));
        }
        let mut rules = Vec::from_iter(rules.into_iter().map(Some));
        Ok(Rules { rules: order.into_iter().filter_map(|it| rules[it].take()).collect(), features })
    }
}

impl Rules {
    /// Takes the name and the text of each file.
    pub fn read<'t>(files: impl IntoIterator<Item = (&'t str, &'t str)>) -> Result<Self> {
        let mut reader = Reader::default();
        for (name, text) in files {
            reader.add(text).map_err(|why| Error::invalid(why).about(name))?;
        }
        reader.finish().map_err(Error::invalid)
    }
}
