use std::path::Path;

use crate::mask::Masker;

pub fn mask_secrets_in(file: &Path, masker: &Masker) {
    masker.add_file(file);
}
