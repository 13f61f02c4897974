//! A map from command ids that stays quick with millions of entries.
//!
//! Commands come and go roughly in the order of their ids. A plain hash map would scatter them, and miss
//! the cache for each one. Here each run of consecutive ids shares a page, and only pages are hashed.

use std::collections::hash_map::Entry;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::command_id::CommandId;

const PAGE_SIZE: usize = 32;

/// The key may be any other number that counts upwards, such as a request's serial number.
pub struct CommandMap<T, K = CommandId> {
    pages: FxHashMap<u64, Box<Page<T, K>>>,
    /// An empty page, which is kept so that commands that come one at a time do not each allocate one.
    spare: Option<Box<Page<T, K>>>,
    len: usize,
}

struct Page<T, K> {
    /// Boxed, so that a page with few entries is small.
    slots: [Option<(K, Box<T>)>; PAGE_SIZE],
    len: usize,
}

/// The number of a key's page, and its slot there.
fn locate(key: impl Into<u64>) -> (u64, usize) {
    let number = key.into();
    (number / PAGE_SIZE as u64, (number % PAGE_SIZE as u64) as usize)
}

impl<T, K> Default for CommandMap<T, K> {
    fn default() -> Self {
        Self { pages: FxHashMap::default(), spare: None, len: 0 }
    }
}

impl<T, K: Copy + Into<u64>> CommandMap<T, K> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn contains(&self, key: K) -> bool {
        self.get(key).is_some()
    }

    pub fn get(&self, key: K) -> Option<&T> {
        let (page, slot) = locate(key);
        let (_, value) = self.pages.get(&page)?.slots[slot].as_ref()?;
        Some(value)
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        let (page, slot) = locate(key);
        let (_, value) = self.pages.get_mut(&page)?.slots[slot].as_mut()?;
        Some(value)
    }

    /// Adds a value, in place of any that the key had.
    pub fn insert(&mut self, key: K, value: T) -> &mut T {
        let (page, slot) = locate(key);
        let page = self.pages.entry(page).or_insert_with(|| match self.spare.take() {
            Some(spare) => spare,
            None => Box::new(Page { slots: [const { None }; PAGE_SIZE], len: 0 }),
        });
        if page.slots[slot].is_none() {
            page.len += 1;
            self.len += 1;
        }
        &mut page.slots[slot].insert((key, Box::new(value))).1
    }

    pub fn remove(&mut self, key: K) -> Option<T> {
        let (page, slot) = locate(key);
        let Entry::Occupied(mut page) = self.pages.entry(page) else { return None };
        let (_, value) = page.get_mut().slots[slot].take()?;
        self.len -= 1;
        page.get_mut().len -= 1;
        if page.get().len == 0 {
            self.spare = Some(page.remove());
        }
        Some(*value)
    }

    /// Visits the entries in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        let entries = self.pages.values().flat_map(|page| page.slots.iter().flatten());
        entries.map(|(key, value)| (*key, &**value))
    }

    /// All the keys, oldest first.
    pub fn sorted_keys(&self) -> Vec<K> {
        let mut keys: Vec<K> = self.iter().map(|(key, _)| key).collect();
        keys.sort_unstable_by_key(|&key| key.into());
        keys
    }
}

impl<T, K: Copy + Into<u64>> Index<K> for CommandMap<T, K> {
    type Output = T;

    fn index(&self, key: K) -> &T {
        self.get(key).expect("a command is kept until it has ended")
    }
}

impl<T, K: Copy + Into<u64>> IndexMut<K> for CommandMap<T, K> {
    fn index_mut(&mut self, key: K) -> &mut T {
        self.get_mut(key).expect("a command is kept until it has ended")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_equals_an_ordinary_map_and_keeps_no_empty_page() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut map = CommandMap::<u32, u64>::default();
        let mut model = BTreeMap::new();
        for step in 0..20_000 {
            let key = rng.choice([0, 1000, u64::MAX - 70]).unwrap() + rng.u64(..=70);
            // Long runs that mostly insert alternate with runs that only remove, so pages empty.
            if step / 2000 % 2 == 0 && rng.u8(..4) > 0 {
                map.insert(key, step);
                model.insert(key, step);
            } else {
                assert_eq!(map.remove(key), model.remove(&key));
            }
            assert_eq!(map.get(key), model.get(&key));
            assert_eq!(map.len(), model.len());
            assert!(map.pages.values().all(|page| page.slots.iter().any(Option::is_some)));
            if step % 100 == 0 {
                assert_eq!(map.sorted_keys(), Vec::from_iter(model.keys().copied()));
            }
        }
    }
}
