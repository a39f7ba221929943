//! Finds an attribute by the address of its name. Python keeps one copy of each name in its code.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::PyString;

const PLACES: usize = 64;

/// The address of a string.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Name(pub(super) usize);

impl Name {
    #[inline(always)]
    fn place(self) -> usize {
        self.0.wrapping_mul(0x9e37_79b9) >> 26
    }
}

/// A hash table of what some names mean.
pub(crate) struct Names<T>(OnceLock<[Option<(Name, T)>; PLACES]>);

impl<T: Copy> Names<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn fill<'a>(&self, py: Python<'_>, all: impl IntoIterator<Item = (&'a str, T)>) {
        let mut table = [None; PLACES];
        for (count, (text, meaning)) in all.into_iter().enumerate() {
            assert!(count < PLACES / 2, "a search ends at an empty place");
            // The string is never released, so no other gets its address.
            let name = Name(PyString::intern(py, text).into_ptr().addr());
            let free = (name.place()..).find(|place| table[place % PLACES].is_none());
            table[free.unwrap_or_default() % PLACES] = Some((name, meaning));
        }
        self.0.get_or_init(|| table);
    }

    #[inline(always)]
    pub(crate) fn get(&self, name: Name) -> Option<T> {
        let (table, mut place) = (self.0.get()?, name.place());
        loop {
            match table[place % PLACES]? {
                (known, meaning) if known == name => return Some(meaning),
                _ => place += 1,
            }
        }
    }
}
