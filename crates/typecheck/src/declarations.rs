//! Writes the declarations that the binary carries, and the `tsconfig.json` that goes with them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolhost_policy::ImportPaths;

use crate::Error;

const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/types.tar.gz"));
const EDITOR_FOLDER: &str = "editor-types";
const FINGERPRINT_FILE: &str = ".written-by-toolhost";

/// How tool files are loaded, in the compiler's terms.
pub(crate) fn compiler_options() -> Value {
    json!({
        "strict": true,
        "noEmit": true,
        "target": "esnext",
        "lib": ["esnext"],
        "module": "preserve",
        "moduleResolution": "bundler",
        "moduleDetection": "force",
        "allowImportingTsExtensions": true,
        "allowJs": true,
        "jsx": "react-jsx",
        "resolveJsonModule": true,
        "skipLibCheck": true,
        "types": [],
    })
}

pub(crate) fn import_paths(folder: &Path) -> ImportPaths {
    ImportPaths::find(folder, read_config)
}

pub(crate) fn read_config(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

/// Gives the code beneath `folder` completion in an editor. Returns the files that are new.
///
/// The declarations are brought up to date. A `tsconfig.json` that exists is left as it is.
pub fn set_up_editor(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let (types, config) = (folder.join(EDITOR_FOLDER), folder.join("tsconfig.json"));
    let created = [&types, &config].into_iter().filter(|path| path.symlink_metadata().is_err()).cloned().collect();
    Declarations::for_code_in(folder).write(&types)?;

    let mut settings = json!({ "compilerOptions": compiler_options(), "include": ["**/*"] });
    // The loader takes import paths from the nearest `tsconfig.json`. The new file becomes the nearest, so it must
    // extend the previous one.
    if import_paths(folder) != ImportPaths::default()
        && let Some(depth) = folder.ancestors().position(|above| above.join("tsconfig.json").is_file())
    {
        settings["extends"] = format!("{}tsconfig.json", "../".repeat(depth)).into();
    }
    match fs::File::create_new(&config).and_then(|mut file| writeln!(file, "{settings:#}")) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(Error::io(&config)(error)),
        _ => Ok(created),
    }
}

/// The type declarations for a folder's code, with or without those of the built-in zod.
pub(crate) struct Declarations {
    has_zod: bool,
}

impl Declarations {
    pub fn for_code_in(folder: &Path) -> Self {
        Self { has_zod: !toolhost_npm::has_other_zod(folder) }
    }

    /// A string that changes whenever the declaration files do.
    pub fn fingerprint(&self) -> String {
        format!("{}{}", env!("TYPES_HASH"), if self.has_zod { "" } else { "-without-zod" })
    }

    /// Writes the declarations to the folder `into`, unless it is up to date.
    pub fn write(&self, into: &Path) -> Result<(), Error> {
        let existing_fingerprint = || fs::read_to_string(into.join(FINGERPRINT_FILE)).ok();
        match existing_fingerprint() {
            Some(fingerprint) if fingerprint == self.fingerprint() => Ok(()),
            None if into.symlink_metadata().is_ok() => Err(Error::InTheWay(into.into())),
            earlier => match self.replace(into, earlier.is_some()) {
                // Another process wrote the same declarations first.
                Err(_) if existing_fingerprint() == Some(self.fingerprint()) => Ok(()),
                outcome => outcome.map_err(Error::io(into)),
            },
        }
    }

    fn replace(&self, into: &Path, exists: bool) -> io::Result<()> {
        let parent = into.parent().unwrap_or(into);
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let new = scratch.path().join("new");
        tar::Archive::new(flate2::read::GzDecoder::new(ARCHIVE)).unpack(&new)?;
        if !self.has_zod {
            fs::remove_file(new.join("zod.d.ts"))?;
        }
        fs::write(new.join(".gitignore"), "*\n")?;
        fs::write(new.join(FINGERPRINT_FILE), self.fingerprint())?;
        if exists {
            fs::rename(into, scratch.path().join("old"))?;
        }
        fs::rename(new, into)
    }
}
