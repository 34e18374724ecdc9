//! What `--develop` stands for: one grant for a project's toolbox.

use crate::need::Need;
use crate::project::Project;

/// The ordinary grants that it includes.
pub(crate) fn implied_grants(project: &Project) -> Vec<Need> {
    let project_files = (!project.fell_back_to_home).then(|| Need::Write(project.root.clone()));
    [Need::Run("*".into())].into_iter().chain(project_files).collect()
}
