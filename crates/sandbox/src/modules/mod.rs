//! The module loader: turns what `resolve` found into code for V8.
//!
//! Invariant: every file is read through [`read_source`], which checks it as a read.

mod builtin;
mod cache;
mod commands;
mod commonjs;
mod compile;
mod constants;
mod deferred;
mod fields;
mod formats;
mod imported;
mod inert;
mod manifests;
mod resolution_paths;
mod resolve;
mod scan;
mod state;
mod transpile;
mod tsconfig;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use deno_ast::MediaType;
use deno_core::url::Url;
use deno_core::{ModuleLoadOptions, ModuleLoadReferrer, ModuleLoadResponse, ModuleLoader, ModuleSource};
use deno_core::{ModuleSourceCode, ModuleType, RequestedModuleType, ResolutionKind, SourceCodeCacheInfo};
use deno_error::JsErrorBox;
use toolhost_files::{Fingerprint, Follow, Observation, content_hash};
use toolhost_policy::Transforms;
use toolhost_protocol::{Flavor, FromSandbox, Load, Module};

use self::cache::Cache;
use self::commonjs::{NodeServices, Packages};
use self::compile::Compiled;
pub use self::compile::parse;
use self::imported::ImportedNames;
use crate::{activity, checks, link, process_state};

/// Far above any hand-written file or bundle; parsing takes about thirty times a file's size in memory.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// V8 compiles less than this faster than a code cache can be read.
const MIN_CODE_CACHED_BYTES: usize = 2 << 10;
/// The URL scheme that carries a failed resolution to `load`, because only `load` is told the import's line and column.
const UNRESOLVED: &str = "unresolved:";

/// The module loader of one isolate.
#[derive(Clone)]
pub struct Loader(Rc<State>);

struct State {
    cache: Cache,
    packages: Packages,
    /// The content hashes of the modules to take from the cache instead of the disk.
    pinned: RefCell<HashMap<PathBuf, u128>>,
    /// The path in the tool folder of each symlinked tool file, by its real path.
    listed_at: RefCell<HashMap<PathBuf, PathBuf>>,
    /// The folders of the tool files. A package that a local module cannot resolve is also looked up from these.
    tool_folders: RefCell<BTreeSet<PathBuf>>,
    source_maps: RefCell<HashMap<String, Vec<u8>>>,
    failures: RefCell<Vec<String>>,
    /// The names that each local module imports, by the module's URL.
    imported: RefCell<HashMap<String, ImportedNames>>,
    commonjs: RefCell<HashMap<Url, bool>>,
    /// When set, the only file that may load, and only if it is inert and needs no more than this flavor.
    inert_entry: RefCell<Option<(PathBuf, Flavor)>>,
}

impl Loader {
    pub fn new(build_id: &'static str) -> (Self, NodeServices) {
        let cache = Cache { build_id };
        let (pinned, listed_at, source_maps, failures, imported, commonjs, inert_entry) = Default::default();
        let packages = Packages::new(cache);
        let loader = Self(Rc::new(State {
            cache,
            packages,
            pinned,
            listed_at,
            tool_folders: Default::default(),
            source_maps,
            failures,
            imported,
            commonjs,
            inert_entry,
        }));
        let services = loader.0.packages.services(Rc::new(loader.clone()));
        (loader, services)
    }

    pub fn code_cache(&self) -> Arc<Cache> {
        Arc::new(self.0.cache)
    }

    /// The URL to import for a listed file.
    pub fn prepare_entry(&self, load: &Load) -> Url {
        let Load { file, pinned, only_if_inert, .. } = load;
        self.0.pinned.borrow_mut().extend(pinned.iter().map(|module| (module.path.clone(), module.hash)));
        let real = toolhost_files::resolve(file, Follow::Yes).unwrap_or_else(|_| file.into());
        self.0.tool_folders.borrow_mut().extend(file.parent().map(Path::to_owned));
        self.0.inert_entry.replace(only_if_inert.map(|flavor| (real.clone(), flavor)));
        if real != *file {
            process_state::observe(Observation::target, file);
            self.0.listed_at.borrow_mut().insert(real.clone(), file.into());
        }
        Url::from_file_path(real).expect("tool folders are absolute")
    }

    fn local_module(&self, path: &Path, media: MediaType) -> Result<Compiled, JsErrorBox> {
        // Most files compile the same under any `tsconfig.json`, and so need not depend on one.
        let plain = self.compiled(path, media, &Transforms::default())?;
        match plain.heeds_tsconfig.then(|| tsconfig::transforms(path)) {
            Some(transforms) if transforms != Transforms::default() => self.compiled(path, media, &transforms),
            _ => Ok(plain),
        }
    }

    /// Compiles a file, or takes it from the cache. A pinned file is not read from disk if the cache has it.
    fn compiled(&self, path: &Path, media: MediaType, transforms: &Transforms) -> Result<Compiled, JsErrorBox> {
        let key = |hash| ("module", path, media as u8, transforms, hash);
        if let Some(&hash) = self.0.pinned.borrow().get(path) {
            checks::check_module_read(path).map_err(JsErrorBox::from_err)?;
            if let Some(compiled) = self.0.cache.read(key(hash)) {
                return Ok(compiled);
            }
        }
        let (text, hash) = read_source(path)?;
        let compiled: Compiled = self.0.cache.read_or(key(hash), || compile::compile(path, media, transforms, text))?;
        process_state::note(|manifest| {
            manifest.hints.extend(compiled.hints.iter().cloned());
            manifest.flavor = manifest.flavor.max(compiled.flavor);
            manifest.keeps_state |= !compiled.is_stateless;
        });
        Ok(compiled)
    }

    fn module(&self, url: &Url, requested: &RequestedModuleType) -> Result<ModuleSource, JsErrorBox> {
        let may_view = *requested == RequestedModuleType::None && self.0.inert_entry.borrow().is_none();
        if let Some(code) = formats::is_view(url)
            .then(|| formats::view_code(url))
            .or_else(|| commonjs::view_code(url))
            .or_else(|| inline_code(url))
            .filter(|_| may_view)
        {
            return Ok(ModuleSource::new(ModuleType::JavaScript, ModuleSourceCode::String(code.into()), url, None));
        }
        let path = url.to_file_path().map_err(|()| JsErrorBox::type_error(format!("cannot import {url}")))?;
        let media = match requested {
            RequestedModuleType::None => compile::refuse_unparsed(&path).map(|()| MediaType::from_path(&path))?,
            _ => MediaType::Unknown,
        };
        let is_package_code = is_javascript(media) && is_in_package(&path);
        let compiled = match is_package_code {
            true => Compiled { code: read_source(&path)?.0, ..Compiled::default() },
            false => self.local_module(&path, media)?,
        };
        if let Some((entry, flavor)) = &*self.0.inert_entry.borrow()
            && (*entry != path || !compiled.is_inert || compiled.flavor > *flavor)
        {
            return Err(JsErrorBox::generic("it needs a sandbox of its own"));
        }
        let (kind, code) = match requested {
            RequestedModuleType::Json => (ModuleType::Json, compiled.code),
            RequestedModuleType::Text => (ModuleType::Text, compiled.code),
            _ if compiled.is_commonjs || is_package_code => {
                process_state::note(|manifest| manifest.flavor = Flavor::Full);
                let packages = &self.0.packages;
                match compiled.is_commonjs || packages.may_be_commonjs(url).map_err(JsErrorBox::from_err)? {
                    true => (ModuleType::JavaScript, packages.to_module(url, compiled.code)?),
                    false => (ModuleType::JavaScript, compiled.code),
                }
            }
            _ => (ModuleType::JavaScript, compile::as_module(url, media, compiled.code)?),
        };
        if process_state::is_describing() {
            self.read_ahead(url, compiled.specifiers);
        }
        self.0.imported.borrow_mut().insert(url.to_string(), compiled.imported);
        if let Some(map) = compiled.source_map {
            self.0.source_maps.borrow_mut().insert(url.to_string(), map.into_bytes());
        }
        let code_cache = (kind == ModuleType::JavaScript).then(|| self.get_code_cache(url, &code)).flatten();
        Ok(ModuleSource::new(kind, ModuleSourceCode::String(code.into()), url, code_cache))
    }

    /// The names that `referrer` imports from `specifier`. Package code is not compiled, so it is parsed here on
    /// demand.
    fn names_imported(&self, referrer: &str, specifier: &str) -> Option<BTreeSet<String>> {
        let known = self.0.imported.borrow().get(referrer).and_then(|imported| imported.get(specifier).cloned());
        known.or_else(|| {
            let url = Url::parse(referrer).ok()?;
            let (text, _) = read_source(&url.to_file_path().ok().filter(|path| is_in_package(path))?).ok()?;
            let parsed = compile::parse(&url, MediaType::from_specifier(&url), &text).ok()?;
            imported::imported_names(&parsed).remove(specifier)
        })
    }

    /// For a CommonJS file or a framework replacement, whose exports analysis cannot list, the URL of a view that
    /// exports the names which `referrer` imports. Otherwise `url` itself.
    fn as_seen_by(&self, referrer: &str, specifier: &str, url: Url) -> Url {
        if formats::is_view(&url) {
            return formats::with_names(url, &self.names_imported(referrer, specifier).unwrap_or_default());
        }
        if url.scheme() != "file" || !is_javascript(MediaType::from_specifier(&url)) {
            return url;
        }
        match self.0.imported.borrow().get(referrer).and_then(|imported| imported.get(specifier)) {
            Some(names) if self.is_commonjs(&url) => commonjs::view_url(url, names),
            _ => url,
        }
    }
}

/// The code that a `data:` URL holds, which is how many packages start a worker.
fn inline_code(url: &Url) -> Option<String> {
    deno_ast::data_url::RawDataUrl::parse(Some(url).filter(|url| url.scheme() == "data")?).ok()?.decode().ok()
}

fn is_javascript(media: MediaType) -> bool {
    matches!(media, MediaType::JavaScript | MediaType::Mjs | MediaType::Cjs)
}

fn is_in_package(path: &Path) -> bool {
    path.components().any(|part| part.as_os_str() == "node_modules")
}

/// The text of a resolved path and the hash of its bytes. Records the file as a dependency of what is being loaded.
fn read_source(path: &Path) -> Result<(String, u128), JsErrorBox> {
    let checked = checks::check_module_read(path).map_err(JsErrorBox::from_err)?;
    process_state::note(|manifest| manifest.keeps_state |= is_in_package(path));
    let stamp = Observation::stamp(path);
    let mut bytes = Vec::new();
    let read = checked.open().and_then(|file| file.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut bytes));
    let hash = content_hash(&bytes);
    if is_in_package(path) || !read.as_ref().is_ok_and(|&size| size as u64 <= MAX_SOURCE_BYTES) {
        process_state::note(|manifest| manifest.observed.push(stamp));
    } else {
        let seen = Observation { path: path.into(), seen: Fingerprint::Content(Some(hash)) };
        if activity::load().is_none() {
            link::send(&FromSandbox::Imported(seen.clone()));
        }
        process_state::note(|manifest| {
            manifest.observed.push(seen);
            manifest.modules.push(Module { path: path.into(), hash });
        });
    }
    let failed =
        |cause: &dyn std::fmt::Display| JsErrorBox::generic(format!("cannot load {}: {cause}", path.display()));
    if read.map_err(|error| failed(&error))? as u64 > MAX_SOURCE_BYTES {
        return Err(failed(&format!("it is larger than {} MB", MAX_SOURCE_BYTES >> 20)));
    }
    // Honours a byte order mark, for UTF-16 too, and refuses bytes that would change what the code says.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok((text.into_owned(), hash)),
        (text, _, true) if is_in_package(path) => Ok((text.into_owned(), hash)),
        _ => Err(failed(&"it is not valid UTF-8; save it as UTF-8")),
    }
}

impl ModuleLoader for Loader {
    fn resolve(&self, specifier: &str, referrer: &str, kind: ResolutionKind) -> Result<Url, JsErrorBox> {
        let mut resolved = self.import_meta_resolve(specifier, referrer);
        if kind == ResolutionKind::DynamicImport && builtin::needs_node(specifier) {
            resolved = resolved.map(builtin::through_static_import);
        }
        resolved.map(|url| self.as_seen_by(referrer, specifier, url)).or_else(|error| {
            let mut failures = self.0.failures.borrow_mut();
            let message = error.to_string();
            let index = failures.iter().position(|known| *known == message).unwrap_or_else(|| {
                failures.push(message);
                failures.len() - 1
            });
            Url::parse(&format!("{UNRESOLVED}{index}")).map_err(JsErrorBox::from_err)
        })
    }

    fn import_meta_resolve(&self, specifier: &str, referrer: &str) -> Result<Url, JsErrorBox> {
        resolve::resolve(&self.0, specifier, referrer)
    }

    fn load(&self, url: &Url, referrer: Option<&ModuleLoadReferrer>, options: ModuleLoadOptions) -> ModuleLoadResponse {
        let failure = url.as_str().strip_prefix(UNRESOLVED).and_then(|index| index.parse::<usize>().ok());
        let loaded = match failure.and_then(|index| self.0.failures.borrow().get(index).cloned()) {
            Some(message) => Err(JsErrorBox::generic(message)),
            None if url.scheme() == "node" => Err(JsErrorBox::generic(format!("{url} is not available in toolhost"))),
            None => self.module(url, &options.requested_module_type),
        };
        ModuleLoadResponse::Sync(loaded.map_err(|error| match referrer {
            Some(at) if at.specifier.scheme() == "file" && !error.to_string().contains("\n    at ") => {
                JsErrorBox::generic(format!("{error}\n    at {}:{}:{}", at.specifier, at.line_number, at.column_number))
            }
            _ => error,
        }))
    }

    fn get_source_map(&self, url: &str) -> Option<Cow<'_, [u8]>> {
        self.0.source_maps.borrow().get(url).cloned().map(Cow::Owned)
    }

    fn get_code_cache(&self, url: &Url, source: &str) -> Option<SourceCodeCacheInfo> {
        process_state::try_process_state().filter(|_| source.len() >= MIN_CODE_CACHED_BYTES)?;
        let hash = content_hash(source.as_bytes()) as u64;
        Some(SourceCodeCacheInfo { hash, data: self.0.cache.read_code(url, hash).map(Cow::Owned) })
    }

    fn code_cache_ready(&self, url: Url, hash: u64, data: &[u8]) -> Pin<Box<dyn Future<Output = ()>>> {
        self.0.cache.write_code(&url, hash, data);
        Box::pin(std::future::ready(()))
    }
}
