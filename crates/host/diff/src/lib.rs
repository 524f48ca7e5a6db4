//! Pairs the functions of two versions of a program, and then the places in each pair.

mod likeness;
pub mod matching;
pub mod places;
pub mod profile;

use std::collections::HashMap;

use engine::View;
use program::{Address, Result};

use crate::profile::Profile;

/// What the model of likeness is fitted on, for two programs whose true pairs are known.
pub fn matching_examples(
    ours: &View,
    theirs: &View,
    truth: &HashMap<Address, Address>,
) -> Result<Vec<matching::Example>> {
    let (ours, theirs) = (profile::profiles(ours)?, profile::profiles(theirs)?);
    let partner =
        |profile: &Profile| theirs.binary_search_by_key(truth.get(&profile.entry)?, |it| it.entry).ok();
    Ok(matching::examples(&ours, &theirs, &Vec::from_iter(ours.iter().map(partner))))
}
