//! When a question about writing one file is better put about a folder.

use std::path::Path;

use toolhost_policy::{Grants, Need};

/// So many files of one kind, asked for one by one, show a tool that works through a folder.
const LEAST_ALIKE: usize = 2;

/// The deepest folder inside `root` that holds `file` and several others of its kind among `asked`.
pub fn folder_of_its_kind<'a>(file: &'a Path, asked: &Grants, root: &Path) -> Option<&'a Path> {
    let kind = file.extension()?;
    let alike: Vec<_> = (asked.iter())
        .filter_map(|need| if let Need::Write(path) = need { Some(path) } else { None })
        .filter(|path| path.extension() == Some(kind) && *path != file)
        .collect();
    let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != root && folder.starts_with(root));
    folders.find(|folder| alike.iter().filter(|path| path.starts_with(folder)).count() >= LEAST_ALIKE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_several_files_of_one_kind_beneath_the_root_stand_for_their_folder() {
        let granted = ["/p/src/a/one.ts", "/p/src/b/two.ts", "/p/src/b/one.md", "/q/one.ts", "/q/two.ts"];
        let grants: Grants = granted.into_iter().map(|path| Need::Write(path.into())).collect();
        let folder_of = |file| folder_of_its_kind(Path::new(file), &grants, Path::new("/p"));
        assert_eq!(folder_of("/p/src/b/three.ts"), Some(Path::new("/p/src")));
        for file in ["/p/src/b/two.md", "/p/test/three.ts", "/p/three.ts", "/q/three.ts", "/p/src/Makefile"] {
            assert_eq!(folder_of(file), None, "{file}");
        }
    }
}
