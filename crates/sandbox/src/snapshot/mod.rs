//! Makes the two snapshots and the table of lazily compiled sources. Runs in the `toolhost` crate's build script.

#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "this runs in the build, not in a sandbox")]

mod patches;
mod source;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs, io};

use deno_core::snapshot::{CreateSnapshotOptions, create_snapshot};
use deno_core::{ExtensionFileSource, JsRuntimeForSnapshot, v8};
use deno_error::JsErrorBox;
use deno_runtime::deno_node::{self, ContextInitMode};
use deno_runtime::snapshot_info::get_extensions_in_snapshot;
use toolhost_files::content_hash;

/// An npm package that is built in.
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    pub integrity: &'static str,
    /// The folder of the package that holds its ES modules, or its one module.
    modules: &'static str,
}

/// Built in as `zod`.
pub const ZOD: Package =
    Package { name: "zod", version: toolhost_npm::ZOD_VERSION, integrity: toolhost_npm::ZOD_INTEGRITY, modules: "" };

/// Every package that [`build`] expects to find.
pub const PACKAGES: [Package; 5] = [
    ZOD,
    // zod 3 cannot describe its own schemas.
    Package {
        name: "zod-to-json-schema",
        version: "3.25.2",
        integrity: "sha512-O/PgfnpT1xKSDeQYSCfRI5Gy3hPf91mKVDuYLUHZJMiDFptvP41MSnWofm8dnCm0256ZNfZIM7DSzuSMAFnjHA==",
        modules: "dist/esm",
    },
    // pi supplies the next two packages to its extensions.
    Package {
        name: "typebox",
        version: "1.3.27",
        integrity: "sha512-zu+jc1pcy4UiNThxikUr36f0Rybk9PEeCg/NE6adeWr/SKsdNO4EzZHYRDlv2YCVAfj3Odq3dESSo/jNyoBXzA==",
        modules: "build",
    },
    Package {
        name: "diff",
        version: "8.0.4",
        integrity: "sha512-DPi0FmjiSU5EvQV0++GFDOJ9ASQUVFh5kD+OzOnYdi7n3Wpm9hWWGfB/O2blfHcMVTL5WkQXSnRiK9makhrcnw==",
        modules: "libesm",
    },
    // For TOML's dates and times, since V8 may be built without `Temporal`.
    Package {
        name: "temporal-polyfill",
        version: "1.0.9",
        integrity: "sha512-DPZZyb4Q8fwVUtWCN0Ugj4ZEHC0BfNHJxqRkNKpCSC9A0m7KowVRBz6mq8SjVvafMG+f7y8uioOICCNmj+j84Q==",
        modules: "global.js",
    },
];

impl Package {
    /// Where [`build`] expects it unpacked.
    pub fn folder(&self, out: &Path) -> PathBuf {
        out.join(format!("{}-{}", self.name, self.version))
    }
}

/// The environment variable that names a file to which Deno appends a line for each loaded module.
const GRAPH_VARIABLE: &str = "DENO_SNAPSHOT_IMPORT_GRAPH";
const LEAN_ENTRY: &str = "node:/toolhost/snapshot/lean.ts";
const FULL_ENTRY: &str = "node:/toolhost/snapshot/full.ts";

type Sources = BTreeMap<String, String>;

/// Writes `assets.rs` to `out`: an expression of type [`crate::RuntimeAssets`].
pub fn build(out: &Path, runtime_js: &Path) -> io::Result<()> {
    let mut ours = Sources::new();
    collect(&mut ours, "toolhost", runtime_js, &["ts"])?;
    for package in PACKAGES {
        collect(&mut ours, package.name, &package.folder(out).join(package.modules), &["js", "mjs"])?;
    }
    patches::defer_locales(&mut ours)?;
    // `runtime-js/src/snapshot/precompile.ts` has V8 compile a few functions without running them. With Sparkplug on,
    // the snapshot would mark what ran often here, and every process would compile that to machine code as it starts.
    v8::V8::set_flags_from_string(&format!("{} --allow-natives-syntax --no-sparkplug", crate::runtime::V8_FLAGS));
    if env::var_os(GRAPH_VARIABLE).is_some() {
        snapshot(out, "trial.bin", &ours, FULL_ENTRY, &[])?;
        std::process::exit(0);
    }

    let in_lean = snapshot(out, "lean.bin", &ours, LEAN_ENTRY, &[])?;
    crate::ops::review::note_classes();
    crate::ops::review::verdict().map_err(|unreviewed| io::Error::other(unreviewed.to_string()))?;
    snapshot(out, "full.bin", &ours, FULL_ENTRY, &lazily_loaded(out, &ours)?)?;

    let (mut scripts, mut modules) = (Sources::new(), Sources::new());
    // WASI opens files by itself, past our checks.
    let is_wanted = |file: &&ExtensionFileSource| file.specifier != "node:wasi" && !file.specifier.contains("/wasi.");
    let is_missing = |file: &&ExtensionFileSource| !in_lean.iter().any(|loaded| loaded == file.specifier);
    let compile = |file: &ExtensionFileSource| compile_denos(out, file.specifier, &file.load()?);
    for extension in get_extensions_in_snapshot() {
        for file in extension.lazy_loaded_js_files.iter().filter(is_wanted).filter(is_missing) {
            scripts.insert(file.specifier.into(), deno_core::wrap_lazy_ext_script(&compile(file)?));
        }
        for file in extension.lazy_loaded_esm_files.iter().filter(is_wanted).filter(is_missing) {
            modules.insert(file.specifier.into(), compile(file)?);
        }
    }
    let in_both_snapshots = reachable(out, &ours, LEAN_ENTRY)?;
    for (specifier, code) in ours {
        // deno_core lazily loads only what is listed, but never reads the source of a module that it already has.
        let is_loaded = in_both_snapshots.contains_key(&specifier);
        let code = if is_loaded { String::new() } else { source::compile_cached(out, &specifier, &code)? };
        modules.insert(specifier, code);
    }

    let build_id = content_hash(
        &[
            fs::read(out.join("lean.bin"))?,
            fs::read(env::current_exe()?)?,
            modules.values().flat_map(|code| code.bytes()).collect(),
        ]
        .concat(),
    );
    let assets = format!(
        "toolhost_sandbox::RuntimeAssets {{ lean: {}, full: {}, lazy_scripts: {}, lazy_modules: {}, \
         build_id: \"{build_id:032x}\" }}",
        include("include_bytes", "lean.bin"),
        include("include_bytes", "full.bin"),
        table(out, "scripts", &scripts)?,
        table(out, "modules", &modules)?,
    );
    fs::write(out.join("assets.rs"), assets)
}

fn collect(sources: &mut Sources, name: &str, folder: &Path, extensions: &[&str]) -> io::Result<()> {
    let base = folder.parent().filter(|_| folder.is_file()).unwrap_or(folder);
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.into_path();
        let relative = path.strip_prefix(base).map_err(io::Error::other)?.to_string_lossy();
        if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
            && !relative.ends_with(".d.ts")
        {
            // Snapshots resolve only relative imports and URLs.
            let code = fs::read_to_string(&path)?.replace(r#"from "zod";"#, r#"from "node:/zod/index.js";"#);
            let code = code.replace(r#"from "zod/v3";"#, r#"from "node:/zod/v3/index.js";"#);
            sources.insert(format!("node:/{name}/{relative}"), code);
        }
    }
    Ok(())
}

/// `entry` and the files of ours that it imports, directly or not, as JavaScript.
fn reachable(out: &Path, ours: &Sources, entry: &str) -> io::Result<Sources> {
    let (mut found, mut queue) = (Sources::new(), vec![entry.to_owned()]);
    while let Some(specifier) = queue.pop() {
        let Some(code) = ours.get(&specifier).filter(|_| !found.contains_key(&specifier)) else { continue };
        // Compiling drops the imports of types. A debug build of Deno refuses a module that is never evaluated.
        let code = source::compile_cached(out, &specifier, code)?;
        let base = deno_core::url::Url::parse(&specifier).expect("made by `collect`");
        let imports = ["from\"", "import\""].into_iter().flat_map(|start| code.split(start).skip(1));
        queue.extend(imports.filter_map(|rest| Some(base.join(rest.split_once('"')?.0).ok()?.into())));
        found.insert(specifier, code);
    }
    Ok(found)
}

fn compile_denos(out: &Path, specifier: &str, code: &str) -> io::Result<String> {
    source::compile_cached(out, specifier, &patches::apply(specifier, code.into())?)
}

/// Writes a snapshot to `file`, and returns which of Deno's lazily loaded sources it holds.
fn snapshot(
    out: &Path,
    file: &str,
    ours: &Sources,
    entry: &'static str,
    also_import: &[String],
) -> io::Result<Vec<String>> {
    let mut extension = crate::ops::extension();
    for (specifier, mut code) in reachable(out, ours, entry)? {
        if specifier == entry {
            code.extend(also_import.iter().map(|specifier| format!("\nimport {specifier:?};")));
        }
        extension.esm_files.to_mut().push(ExtensionFileSource::new_computed(specifier.leak(), code.into()));
    }
    extension.esm_entry_point = Some(entry);
    let cache = out.to_owned();
    let options = CreateSnapshotOptions {
        cargo_manifest_dir: env!("CARGO_MANIFEST_DIR"),
        startup_snapshot: None,
        skip_op_registration: false,
        extensions: get_extensions_in_snapshot().into_iter().chain([extension]).collect(),
        extension_transpiler: Some(Rc::new(move |specifier, code| match specifier.starts_with("node:/") {
            true => Ok((code, None)),
            false => Ok((compile_denos(&cache, &specifier, &code).map_err(JsErrorBox::from_err)?.into(), None)),
        })),
        with_runtime_cb: Some(Box::new(add_vm_context)),
    };
    let made = create_snapshot(options, None).map_err(|error| io::Error::other(error.to_string()))?;
    fs::write(out.join(file), made.output)?;
    Ok(made.consumed_lazy_specifiers)
}

/// `node:vm` makes each new context from one that it expects in the snapshot.
fn add_vm_context(runtime: &mut JsRuntimeForSnapshot) {
    v8::scope!(scope, runtime.v8_isolate());
    let globals = deno_node::init_global_template(scope, ContextInitMode::ForSnapshot);
    let context = deno_node::create_v8_context(scope, globals, ContextInitMode::ForSnapshot, std::ptr::null_mut());
    assert_eq!(scope.add_context(context), deno_node::VM_CONTEXT_INDEX);
}

/// The modules that Node's own start-up loads lazily. deno_core drops their source from a snapshot unless they are also
/// imported statically, so a trial run lists them.
fn lazily_loaded(out: &Path, ours: &Sources) -> io::Result<Vec<String>> {
    let graph = out.join(format!("graph-{:032x}", content_hash(ours["node:/toolhost/snapshot/node.ts"].as_bytes())));
    if !graph.exists() {
        let draft = graph.with_extension("part");
        fs::write(&draft, "")?;
        if !std::process::Command::new(env::current_exe()?).env(GRAPH_VARIABLE, &draft).status()?.success() {
            return Err(io::Error::other("the trial snapshot failed"));
        }
        fs::rename(draft, &graph)?;
    }
    let edges = fs::read_to_string(graph)?;
    let edges = edges.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let lazy = edges.filter(|edge| edge["kind"].as_str().is_some_and(|kind| kind.starts_with("lazy_esm")));
    Ok(lazy.filter_map(|edge| Some(edge["to"].as_str()?.into())).collect())
}

fn include(with: &str, file: &str) -> String {
    format!(r#"{with}!(concat!(env!("OUT_DIR"), "/{file}"))"#)
}

fn table(out: &Path, folder: &str, sources: &Sources) -> io::Result<String> {
    fs::create_dir_all(out.join(folder))?;
    let mut rows = String::new();
    for (index, (specifier, code)) in sources.iter().enumerate() {
        let file = format!("{folder}/{index}.js");
        fs::write(out.join(&file), code)?;
        rows += &format!("({specifier:?}, {}),\n", include("include_str", &file));
    }
    Ok(format!("&[{rows}]"))
}
