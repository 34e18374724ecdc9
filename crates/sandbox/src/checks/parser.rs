//! Deno's parser of permission descriptors, changed so that it neither resolves symlinks nor loses a path's spelling.
//!
//! `CheckedFs` resolves each path itself, and must see the symlink to record it as a dependency of the manifest.

use std::borrow::Cow;
use std::path::{Component, Path};

use deno_runtime::deno_permissions::*;
use sys_traits::impls::RealSys;
use toolhost_files::PathAccess;

use super::checked::names_a_folder;

#[derive(Debug)]
pub struct KeepLinks(RuntimePermissionDescriptorParser<RealSys>);

impl KeepLinks {
    pub fn new() -> Self {
        Self(RuntimePermissionDescriptorParser::new(RealSys))
    }
}

/// The path as the tool wrote it, where that matters. Deno tidies every path as text, which changes where `link/..`
/// leads and lets `folder/` name a file.
pub fn as_written<'a>(path: &'a CheckedPath<'_>) -> &'a Path {
    let PathWithRequested { requested, .. } = path.as_ref();
    requested.as_deref().map(Path::new).filter(|written| depends_on_spelling(written)).unwrap_or(path)
}

fn depends_on_spelling(path: &Path) -> bool {
    names_a_folder(path) || path.components().any(|part| part == Component::ParentDir)
}

macro_rules! as_deno_does {
    ($($method:ident -> Result<$parsed:ty, $error:ty>),* $(,)?) => {
        $(fn $method(&self, text: &str) -> Result<$parsed, $error> {
            self.0.$method(text)
        })*
    };
}

impl PermissionDescriptorParser for KeepLinks {
    fn parse_special_file_descriptor<'a>(
        &self,
        path: PathQueryDescriptor<'a>,
    ) -> Result<SpecialFilePathQueryDescriptor<'a>, PathResolveError> {
        Ok(SpecialFilePathQueryDescriptor::from_path_query_no_canonicalize(path))
    }

    fn parse_path_query<'a>(&self, path: Cow<'a, Path>) -> Result<PathQueryDescriptor<'a>, PathResolveError> {
        // Deno refuses these paths itself, but its message names Deno's flags, and the host would not see the refusal.
        if ["/proc", "/sys"].iter().any(|special| path.starts_with(special)) {
            super::check_access(PathAccess::Read, &deno_path_util::normalize_path(path.clone()))
                .map_err(PathResolveError::Canonicalize)?;
        }
        if path.as_os_str().is_empty() {
            return Err(PathResolveError::Canonicalize(rustix::io::Errno::NOENT.into()));
        }
        let written = depends_on_spelling(&path).then(|| path.to_string_lossy().into_owned());
        Ok(written.into_iter().fold(self.0.parse_path_query(path)?, PathQueryDescriptor::with_requested))
    }

    fn parse_run_query<'a>(&self, program: &'a str) -> Result<RunQueryDescriptor<'a>, RunDescriptorParseError> {
        self.0.parse_run_query(program)
    }

    as_deno_does! {
        parse_allow_run_descriptor -> Result<AllowRunDescriptorParseResult, RunDescriptorParseError>,
        parse_deny_run_descriptor -> Result<DenyRunDescriptor, PathResolveError>,
        parse_env_descriptor -> Result<EnvDescriptor, EnvDescriptorParseError>,
        parse_ffi_descriptor -> Result<FfiDescriptor, PathResolveError>,
        parse_import_descriptor -> Result<ImportDescriptor, NetDescriptorParseError>,
        parse_net_descriptor -> Result<NetDescriptor, NetDescriptorParseError>,
        parse_net_query -> Result<NetDescriptor, NetDescriptorParseError>,
        parse_read_descriptor -> Result<ReadDescriptor, PathResolveError>,
        parse_sys_descriptor -> Result<SysDescriptor, SysDescriptorParseError>,
        parse_write_descriptor -> Result<WriteDescriptor, PathResolveError>,
    }
}
