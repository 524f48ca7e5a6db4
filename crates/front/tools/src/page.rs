//! Filtering and paging, the same for every list.

use std::fmt::{self, Display};
use std::time::Duration;

use program::{Address, Error, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Reader;

pub const MAX_LIMIT: usize = 10_000;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// Keep only items that contain this text, in any case. Write /.../ for a regular expression.
    pub filter: Option<String>,
    /// The most items to return, up to 10000.
    pub limit: Option<usize>,
    /// The next_cursor of the previous page.
    pub cursor: Option<String>,
}

/// An item of a list. It displays as one line.
pub trait Item: Serialize + Display + Send {
    /// The texts that a filter looks at.
    fn texts(&self) -> impl Iterator<Item = &str>;

    /// A filter that is this in hex also finds it.
    fn address(&self) -> Option<Address> {
        None
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// How many items pass the filter, on all pages.
    pub total: usize,
    pub next_cursor: Option<String>,
    /// What the columns of the text are.
    #[serde(skip)]
    heading: String,
    #[serde(skip)]
    start: usize,
}

/// Where a cursor says to go on from. A caller that scrolls may write `@N` for the item after the first N. Stored calls have `cN`.
pub fn position(cursor: Option<&str>) -> Result<usize> {
    let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) else { return Ok(0) };
    let bad = || {
        Error::invalid(format!("`{cursor}` is not a cursor"))
            .hint("pass the `next_cursor` of the previous result")
    };
    cursor.strip_prefix(['p', 'c', '@']).and_then(|digits| digits.parse().ok()).ok_or_else(bad)
}

pub fn cursor(position: usize, total: usize) -> Option<String> {
    (position < total).then(|| format!("p{position}"))
}

/// How many of the items fit on a page: always one at least, so that paging makes progress. A
/// caller that sets a limit has chosen the page's size itself.
pub fn fitting(lengths: impl Iterator<Item = usize>, limit: Option<usize>, reader: Reader) -> Result<usize> {
    let budget = if limit.is_some() { usize::MAX } else { reader.characters() };
    if limit == Some(0) {
        return Err(Error::invalid("`limit` must be at least 1"));
    }
    let totals = lengths.take(limit.unwrap_or(usize::MAX)).scan(0_usize, |total, length| {
        *total += length + 1;
        Some(*total)
    });
    Ok(totals.enumerate().take_while(|(index, total)| *index == 0 || *total <= budget).count())
}

impl Paging {
    /// As [`Self::page`], but with no filter only the page's own items are made.
    pub fn page_of<S, T: Item>(
        &self,
        reader: Reader,
        heading: &str,
        all: &[S],
        item: impl Fn(&S) -> T,
    ) -> Result<Page<T>> {
        self.page_by_index(reader, heading, all.len(), |index| item(&all[index]))
    }

    /// As [`Self::page_of`], for so many items that are made from their numbers.
    pub fn page_by_index<T: Item>(
        &self,
        reader: Reader,
        heading: &str,
        total: usize,
        item: impl Fn(usize) -> T,
    ) -> Result<Page<T>> {
        if self.filter.as_ref().is_some_and(|it| !it.is_empty()) {
            return self.page(reader, heading, (0..total).map(item));
        }
        let (start, count) = (position(self.cursor.as_deref())?, self.limit.unwrap_or(reader.items()));
        let own = (start..total).take(count).map(item);
        let page = Self { limit: self.limit, ..Self::default() }.page(reader, heading, own)?;
        let next_cursor = cursor(start.saturating_add(page.items.len()), total);
        Ok(Page { total, next_cursor, start, ..page })
    }

    pub fn page<T: Item>(
        &self,
        reader: Reader,
        heading: impl Into<String>,
        all: impl Iterator<Item = T>,
    ) -> Result<Page<T>> {
        let (filter, start) = (
            self.filter.as_deref().filter(|it| !it.is_empty()).map(pattern).transpose()?,
            position(self.cursor.as_deref())?,
        );
        let limit = self.limit.map(|limit| limit.min(MAX_LIMIT));
        let digits = self.filter.as_deref().unwrap_or_default().trim().trim_start_matches("0x");
        let address = u64::from_str_radix(digits, 16).ok().map(Address);
        let passes = |item: &T| {
            filter.as_ref().is_none_or(|filter| item.texts().any(|text| filter.is_match(text)))
                || (address.is_some() && item.address() == address)
        };
        let (mut items, mut total) = (Vec::new(), 0);
        for item in all.filter(passes) {
            if total >= start && items.len() < limit.unwrap_or(reader.items()) {
                items.push(item);
            }
            total += 1;
        }
        let length = |item: &T| if reader == Reader::Model { item.to_string().len() } else { 0 };
        items.truncate(fitting(items.iter().map(length), limit, reader)?);
        let next_cursor = cursor(start.saturating_add(items.len()), total);
        Ok(Page {
            items,
            total,
            next_cursor,
            heading: if reader == Reader::Person { String::new() } else { heading.into() },
            start,
        })
    }
}

/// Text in any case, or a regular expression between slashes.
pub fn pattern(filter: &str) -> Result<Regex> {
    let inside = filter.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).filter(|it| !it.is_empty());
    Regex::new(&inside.map_or_else(|| format!("(?i){}", regex::escape(filter)), str::to_owned)).map_err(
        |error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::invalid(format!("the filter `{filter}` is not a valid regular expression: {cause}"))
        },
    )
}

pub fn seconds(timeout_s: Option<f64>) -> Result<Option<Duration>> {
    let convert = |seconds: f64| {
        Duration::try_from_secs_f64(seconds.min(1e7)).ok().filter(|timeout| !timeout.is_zero())
    };
    timeout_s
        .map(|seconds| convert(seconds).ok_or_else(|| Error::invalid("`timeout_s` must be more than zero")))
        .transpose()
}

impl<T: Display> Display for Page<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.items.is_empty(), self.heading.is_empty()) {
            (true, false) => writeln!(f, "(none)")?,
            (false, false) => writeln!(f, "{}", self.heading)?,
            _ => {}
        }
        self.items.iter().try_for_each(|item| writeln!(f, "{item}"))?;
        let (first, last) = (self.start.saturating_add(1), self.start.saturating_add(self.items.len()));
        self.next_cursor.iter().try_for_each(|next| {
            write!(f, "({first}-{last} of {}; for more, pass cursor \"{next}\")", self.total)
        })
    }
}
