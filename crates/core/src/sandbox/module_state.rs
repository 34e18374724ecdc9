//! Which sandbox holds each file's module state, so that its loss is never silent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::unit::FileDescription;

/// Stands for one sandbox, and outlives it.
#[derive(Clone, Default)]
pub struct Holder {
    is_loss_expected: Arc<AtomicBool>,
}

/// Why a file's module state is gone.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Loss {
    /// A person's answer, revoke or undo made the file load again.
    Expected,
    /// Its sandbox died or made room for others, or a file that shared it changed.
    Unexpected,
}

/// For each version of a file that keeps state, the sandbox in which it was last called. A save makes a new version,
/// which has lost nothing.
#[derive(Default)]
pub struct Holders(Mutex<HashMap<u128, Holder>>);

impl Holder {
    pub fn expect_loss(&self) {
        self.is_loss_expected.store(true, Ordering::Relaxed);
    }
}

impl Holders {
    /// Notes a call of `file` in the sandbox of `holder`. Gives the loss, if another sandbox held its state.
    pub fn note_call(&self, file: &FileDescription, holder: &Holder) -> Option<Loss> {
        let before = file.manifest.keeps_state.then(|| self.0.lock().insert(file.version, holder.clone()))??;
        let loss = if before.is_loss_expected.load(Ordering::Relaxed) { Loss::Expected } else { Loss::Unexpected };
        (!Arc::ptr_eq(&before.is_loss_expected, &holder.is_loss_expected)).then_some(loss)
    }

    /// Notes that a caller has been told of the loss of `file`'s state.
    pub fn forget(&self, file: &FileDescription) {
        self.0.lock().remove(&file.version);
    }
}
