//! A mutex for state that most calls never touch, such as their denials.

use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};

/// Until it is first locked, it holds no memory and can be checked without locking.
#[derive(Default)]
pub struct LazyMutex<T>(OnceLock<Box<Mutex<T>>>);

impl<T: Default> LazyMutex<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.get_or_init(Box::default).lock()
    }

    /// `None` stands for the default value, which nobody has locked yet.
    pub fn lock_if_used(&self) -> Option<MutexGuard<'_, T>> {
        self.0.get().map(|mutex| mutex.lock())
    }
}
