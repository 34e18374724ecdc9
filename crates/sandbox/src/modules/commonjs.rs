//! npm packages: Node's resolution rules, `require`, and CommonJS as seen by `import`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use deno_ast::MediaType;
use deno_core::FastString;
use deno_core::futures::FutureExt;
use deno_core::url::{Position, Url};
use deno_error::JsErrorBox;
use deno_resolver::cjs::{CjsTracker, IsCjsResolutionMode};
use deno_resolver::npm::{ByonmInNpmPackageChecker as InPackage, ByonmNpmResolver, ByonmNpmResolverCreateOptions};
use deno_runtime::deno_node::{
    NodeExtInitServices, NodeRequireLoader, NodeResolver, default_resolve_require_node_module_paths,
};
use deno_runtime::deno_permissions::PermissionsContainer;
use indexmap::IndexSet;
use node_resolver::analyze::{CjsAnalysis, CjsAnalysisExports, CjsCodeAnalyzer, CjsModuleExportAnalyzer};
use node_resolver::analyze::{EsmAnalysisMode, NodeCodeTranslator, NodeCodeTranslatorMode};
use node_resolver::cache::NodeResolutionSys;
use node_resolver::errors::PackageJsonLoadError;
use node_resolver::{
    DenoIsBuiltInNodeModuleChecker as IsBuiltin, NodeResolutionKind, PackageJsonResolver, ResolutionMode,
};
use serde_json::Value;
use sys_traits::impls::RealSys;
use toolhost_files::{Follow, content_hash};

use super::cache::Cache;
use super::{Loader, compile, is_in_package, is_javascript, read_source};

type Folders = ByonmNpmResolver<RealSys>;
pub type NodeServices = NodeExtInitServices<InPackage, Folders, RealSys>;

pub struct Packages {
    manifests: Arc<PackageJsonResolver<RealSys>>,
    resolver: Arc<NodeResolver<InPackage, Folders, RealSys>>,
    kinds: CjsTracker<InPackage, RealSys>,
    translator: NodeCodeTranslator<ExportFinder, InPackage, IsBuiltin, Folders, RealSys>,
}

impl Packages {
    pub fn new(cache: Cache) -> Self {
        let manifests = Arc::new(PackageJsonResolver::new(RealSys, Some(Arc::new(super::manifests::Manifests))));
        let sys = NodeResolutionSys::new(RealSys, None);
        let folders = ByonmNpmResolver::new(ByonmNpmResolverCreateOptions {
            root_node_modules_dir: None,
            search_stop_dir: None,
            sys: sys.clone(),
            pkg_json_resolver: manifests.clone(),
        });
        let resolver = Arc::new(NodeResolver::new(
            InPackage,
            IsBuiltin,
            folders.clone(),
            manifests.clone(),
            sys,
            Default::default(),
        ));
        let analyzer = CjsModuleExportAnalyzer::new(
            ExportFinder(cache),
            InPackage,
            resolver.clone(),
            folders,
            manifests.clone(),
            RealSys,
        );
        Self {
            kinds: CjsTracker::new(InPackage, manifests.clone(), IsCjsResolutionMode::ImplicitTypeCommonJs, Vec::new()),
            translator: NodeCodeTranslator::new(Arc::new(analyzer), NodeCodeTranslatorMode::ModuleLoader),
            manifests,
            resolver,
        }
    }

    pub fn services(&self, node_require_loader: Rc<Loader>) -> NodeServices {
        let (node_resolver, pkg_json_resolver) = (self.resolver.clone(), self.manifests.clone());
        NodeExtInitServices { node_require_loader, node_resolver, pkg_json_resolver, sys: RealSys }
    }

    pub fn resolve(&self, specifier: &str, importer: &Path) -> Result<Url, JsErrorBox> {
        let importer = deno_path_util::url_from_file_path(importer).map_err(JsErrorBox::from_err)?;
        let found = self.resolver.resolve(specifier, &importer, ResolutionMode::Import, NodeResolutionKind::Execution);
        found.map_err(JsErrorBox::from_err)?.into_url().map_err(JsErrorBox::from_err)
    }

    /// The path that Node's rules resolve `specifier` to, if resolution failed because no file has that exact name.
    pub fn missed_file(&self, specifier: &str, importer: &Path) -> Option<PathBuf> {
        let importer = deno_path_util::url_from_file_path(importer).ok()?;
        let found = self.resolver.resolve(specifier, &importer, ResolutionMode::Import, NodeResolutionKind::Execution);
        found.err()?.maybe_specifier()?.into_owned().into_path().ok()
    }

    /// Returns `code` unchanged if it is an ES module. For CommonJS, returns an ES module that requires it and
    /// re-exports its exports.
    pub fn to_module(&self, url: &Url, code: String) -> Result<String, JsErrorBox> {
        let translated = self.translator.translate_cjs_to_esm(url, Some(code.as_str().into())).now_or_never();
        Ok(match translated.expect("nothing in the analysis waits").map_err(JsErrorBox::from_err)? {
            same if same == code => code,
            wrapper => format!("import \"node:/toolhost/node/require.ts\";{wrapper}"),
        })
    }

    /// Whether a package's file is CommonJS unless its syntax says otherwise.
    pub fn may_be_commonjs(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        match MediaType::from_specifier(url) {
            MediaType::TypeScript | MediaType::Tsx => Ok(false),
            media => self.kinds.is_maybe_cjs(url, media),
        }
    }
}

/// The query key in the URL of a view: a generated ES module that wraps a CommonJS file and exports the names that one
/// importer uses.
const VIEW_QUERY_KEY: &str = "commonjs-export";

pub fn view_url(mut file: Url, names: &BTreeSet<String>) -> Url {
    file.query_pairs_mut().clear().extend_pairs(names.iter().map(|name| (VIEW_QUERY_KEY, name)));
    file
}

/// The code of the view, if `url` is the URL of one. As in Bun, a file that was compiled from an ES module keeps its
/// default export.
pub fn view_code(url: &Url) -> Option<String> {
    let names: Vec<_> = url.query_pairs().filter(|(key, _)| key == VIEW_QUERY_KEY).map(|(_, name)| name).collect();
    names.first()?;
    let file = Value::from(&url[..Position::AfterPath]);
    let mut code = format!(
        "import all from {file}; export * from {file}; export default all?.__esModule && 'default' in all ? all.default : all;"
    );
    code += &compile::export_members("all", names.iter().map(|name| &**name));
    Some(code)
}

impl Loader {
    /// The URL of a program's script, and whether it is CommonJS.
    pub fn prepare_program(&self, script: &Path) -> std::io::Result<(Url, bool)> {
        let url =
            Url::from_file_path(script).map_err(|()| std::io::Error::other("the script's path is not absolute"))?;
        let is_commonjs = self.is_commonjs(&url);
        Ok((url, is_commonjs))
    }

    /// A local file is judged by its code alone, as in Bun. One that cannot be read fails when it is loaded.
    pub(super) fn is_commonjs(&self, url: &Url) -> bool {
        if let Some(&known) = self.0.commonjs.borrow().get(url) {
            return known;
        }
        let judge = |path: PathBuf| {
            if !is_in_package(&path) {
                return Some(self.local_module(&path, MediaType::from_path(&path)).ok()?.is_commonjs);
            }
            self.0.packages.may_be_commonjs(url).ok().filter(|may| *may)?;
            Some(ExportFinder(self.0.cache).exports_of(url, &read_required(&path).ok()?).ok()?.is_some())
        };
        let is_commonjs = url.to_file_path().ok().and_then(judge).unwrap_or(false);
        self.0.commonjs.borrow_mut().insert(url.clone(), is_commonjs);
        is_commonjs
    }
}

struct ExportFinder(Cache);

/// The names that a file exports, and the specifiers of the files that it re-exports.
type Exports = (Vec<String>, Vec<String>);

impl ExportFinder {
    /// `None` for an ES module.
    fn exports_of(&self, url: &Url, source: &str) -> Result<Option<Exports>, JsErrorBox> {
        self.0.read_or(("exports", content_hash(source.as_bytes())), || {
            let parsed = compile::parse(url, MediaType::from_specifier(url), source)?;
            let found = parsed.compute_is_script().then(|| parsed.analyze_cjs());
            Ok(found.map(|found| (found.exports, found.reexports)))
        })
    }
}

#[async_trait::async_trait(?Send)]
impl CjsCodeAnalyzer for ExportFinder {
    async fn analyze_cjs<'a>(
        &self,
        url: &Url,
        source: Option<Cow<'a, str>>,
        _: EsmAnalysisMode,
    ) -> Result<CjsAnalysis<'a>, JsErrorBox> {
        let path = deno_path_util::url_to_file_path(url).map_err(JsErrorBox::from_err)?;
        let media = MediaType::from_path(&path);
        let source = match source {
            Some(source) => source,
            None if is_javascript(media) => read_required(&path)?.into(),
            None => "".into(),
        };
        Ok(match self.exports_of(url, &source)? {
            Some((exports, reexports)) => {
                CjsAnalysis::Cjs(CjsAnalysisExports { exports, reexports, member_reexports: Vec::new() })
            }
            None => CjsAnalysis::Esm(source, None),
        })
    }

    async fn analyze_cjs_member_props<'a>(
        &self,
        _: &Url,
        _: Option<Cow<'a, str>>,
        _: &str,
    ) -> Result<Option<Vec<String>>, JsErrorBox> {
        Ok(None)
    }
}

fn read_required(path: &Path) -> Result<String, JsErrorBox> {
    Ok(read_source(&toolhost_files::resolve(path, Follow::Yes).map_err(JsErrorBox::from_err)?)?.0)
}

impl NodeRequireLoader for Loader {
    /// Only asked while probing for a file. Its contents are checked when they are read.
    fn ensure_read_permission<'a>(
        &self,
        _: &mut PermissionsContainer,
        path: Cow<'a, Path>,
    ) -> Result<Cow<'a, Path>, JsErrorBox> {
        Ok(path)
    }

    fn load_text_file_lossy(&self, path: &Path) -> Result<FastString, JsErrorBox> {
        let media = MediaType::from_path(path);
        if !media.is_emittable() && (is_in_package(path) || media != MediaType::JavaScript) {
            return Ok(read_required(path)?.into());
        }
        let real = toolhost_files::resolve(path, Follow::Yes).map_err(JsErrorBox::from_err)?;
        Ok(self.local_module(&real, media)?.code.into())
    }

    fn is_maybe_cjs(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        match url.to_file_path() {
            Ok(path) if !is_in_package(&path) => Ok(self.is_commonjs(url)),
            _ => self.0.packages.may_be_commonjs(url),
        }
    }

    fn resolve_require_node_module_paths(&self, from: &Path) -> Vec<String> {
        let tool_folders = self.0.tool_folders.borrow();
        let folders =
            std::iter::once(from).chain(tool_folders.iter().filter(|_| !is_in_package(from)).map(|path| &**path));
        let paths: IndexSet<_> = folders.flat_map(default_resolve_require_node_module_paths).collect();
        paths.into_iter().collect()
    }

    fn is_maybe_cjs_from_require(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        Ok(MediaType::from_specifier(url) == MediaType::Unknown || self.is_maybe_cjs(url)?)
    }
}
