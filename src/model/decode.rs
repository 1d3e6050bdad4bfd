//! Serde helpers for objects as Go writes them, with a bound on what one object may allocate.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use compact_str::CompactString;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Labels, Toleration};

/// List and map entries kept from one review. `{},` is three bytes on the wire and a hundred in memory.
pub const MAX_ENTRIES: usize = 250_000;

/// Each can also bring a finding, which is several times its size.
const TOLERATION_WEIGHT: usize = 5;

thread_local! {
    static ENTRIES_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Runs `decode`, failing it once it has kept [`MAX_ENTRIES`] entries.
pub fn bounded<T>(decode: impl FnOnce() -> T) -> T {
    let outer = ENTRIES_LEFT.replace(MAX_ENTRIES);
    let decoded = decode();
    ENTRIES_LEFT.set(outer);
    decoded
}

pub(super) fn count_entry<E: Error>() -> Result<(), E> {
    count_entries(1)
}

fn count_entries<E: Error>(count: usize) -> Result<(), E> {
    let left = ENTRIES_LEFT.get().checked_sub(count);
    ENTRIES_LEFT.set(
        left.ok_or_else(|| E::custom(format!("more than {MAX_ENTRIES} labels, tolerations and affinity entries, of which a toleration counts as {TOLERATION_WEIGHT}")))?,
    );
    Ok(())
}

/// Reads `null` as the default value.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Reads a list, or the `null` that Go writes for an empty one.
pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    weighted_list(input, 1)
}

pub(super) fn tolerations<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Toleration>, D::Error> {
    weighted_list(input, TOLERATION_WEIGHT)
}

fn weighted_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D, weight: usize) -> Result<Vec<T>, D::Error> {
    struct List<T>(usize, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_unit<E>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
            let mut list = Vec::new();
            while let Some(entry) = entries.next_element()? {
                count_entries(self.0)?;
                list.push(entry);
            }
            Ok(list)
        }
    }

    input.deserialize_any(List(weight, PhantomData))
}

/// A value built from the entries of a map, one at a time.
pub(crate) trait FromEntries: Default {
    fn read_value<'de, A: MapAccess<'de>>(&mut self, key: CompactString, map: &mut A) -> Result<(), A::Error>;
}

/// Reads a map, or `null`.
pub(crate) fn entries<'de, D: Deserializer<'de>, T: FromEntries>(input: D) -> Result<T, D::Error> {
    struct Entries<T>(T);

    impl<'de, T: FromEntries> Visitor<'de> for Entries<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_unit<E>(self) -> Result<T, E> {
            Ok(self.0)
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<T, A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.read_value(key, &mut map)?;
            }
            Ok(self.0)
        }
    }

    input.deserialize_any(Entries(T::default()))
}

impl FromEntries for Labels {
    fn read_value<'de, A: MapAccess<'de>>(&mut self, key: CompactString, map: &mut A) -> Result<(), A::Error> {
        count_entry()?;
        self.insert(key.into(), map.next_value::<Option<String>>()?.unwrap_or_default());
        Ok(())
    }
}
