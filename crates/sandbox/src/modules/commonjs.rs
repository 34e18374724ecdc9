//! npm packages: Node's resolution rules, `require`, and CommonJS as seen by `import`.

use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use deno_ast::MediaType;
use deno_core::FastString;
use deno_core::futures::FutureExt;
use deno_core::url::Url;
use deno_error::JsErrorBox;
use deno_resolver::cjs::{CjsTracker, IsCjsResolutionMode};
use deno_resolver::npm::{ByonmInNpmPackageChecker as InPackage, ByonmNpmResolver, ByonmNpmResolverCreateOptions};
use deno_runtime::deno_node::{NodeExtInitServices, NodeRequireLoader, NodeResolver};
use deno_runtime::deno_permissions::PermissionsContainer;
use node_resolver::analyze::{CjsAnalysis, CjsAnalysisExports, CjsCodeAnalyzer, CjsModuleExportAnalyzer};
use node_resolver::analyze::{EsmAnalysisMode, NodeCodeTranslator, NodeCodeTranslatorMode};
use node_resolver::cache::NodeResolutionSys;
use node_resolver::errors::PackageJsonLoadError;
use node_resolver::{
    DenoIsBuiltInNodeModuleChecker as IsBuiltin, NodeResolutionKind, PackageJsonResolver, ResolutionMode,
};
use sys_traits::impls::RealSys;
use toolhost_files::{Follow, content_hash};

use super::cache::Cache;
use super::{Loader, compile, read_source};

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
        let manifests =
            Arc::new(PackageJsonResolver::new(RealSys, Some(Arc::new(node_resolver::PackageJsonThreadLocalCache))));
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

    /// `code` itself if it is a module, else a module that requires it and exports what it does.
    pub fn to_module(&self, url: &Url, code: String) -> Result<String, JsErrorBox> {
        if !self.may_be_commonjs(url).map_err(JsErrorBox::from_err)? {
            return Ok(code);
        }
        let translated = self.translator.translate_cjs_to_esm(url, Some(code.into())).now_or_never();
        Ok(translated.expect("nothing in the analysis waits").map_err(JsErrorBox::from_err)?.into_owned())
    }

    fn may_be_commonjs(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        match MediaType::from_specifier(url) {
            MediaType::TypeScript | MediaType::Tsx => Ok(false),
            media => self.kinds.is_maybe_cjs(url, media),
        }
    }
}

struct ExportFinder(Cache);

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
            None if matches!(media, MediaType::JavaScript | MediaType::Cjs | MediaType::Mjs) => {
                read_required(&path)?.into()
            }
            None => "".into(),
        };
        let names: Option<(Vec<String>, Vec<String>)> =
            self.0.read_or(("exports", content_hash(source.as_bytes())), || {
                let parsed = compile::parse(url, media, &source)?;
                let found = parsed.compute_is_script().then(|| parsed.analyze_cjs());
                Ok::<_, JsErrorBox>(found.map(|found| (found.exports, found.reexports)))
            })?;
        Ok(match names {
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
        if !media.is_emittable() {
            return Ok(read_required(path)?.into());
        }
        let real = toolhost_files::resolve(path, Follow::Yes).map_err(JsErrorBox::from_err)?;
        Ok(self.local_module(&real, media)?.code.into())
    }

    fn is_maybe_cjs(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        self.0.packages.may_be_commonjs(url)
    }

    fn is_maybe_cjs_from_require(&self, url: &Url) -> Result<bool, PackageJsonLoadError> {
        Ok(MediaType::from_specifier(url) == MediaType::Unknown || self.is_maybe_cjs(url)?)
    }
}
