//! Starts Deno's runtime from a snapshot, with our file system, loader and ops in place of its own.

use std::ffi::c_char;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use deno_core::url::Url;
use deno_core::{JsRuntime, v8};
use deno_runtime::BootstrapOptions;
use deno_runtime::deno_io::FdTable;
use deno_runtime::worker::{MainWorker, WorkerOptions, WorkerServiceOptions};
use rustix::fd::AsRawFd;
use toolhost_protocol::{Flavor, LaunchOptions};

use crate::modules::Loader;
use crate::workers::Shared;
use crate::{RuntimeAssets, activity, checks, link, ops};

/// V8's worker threads do not survive a fork, so V8 must never wait for them.
pub const V8_FLAGS: &str = "--single-threaded";

/// Reserved for compiled code. All of it counts against the process's data limit, used or not.
pub const CODE_RANGE_BYTES: usize = 64 << 20;

static OUT_OF_MEMORY: OnceLock<String> = OnceLock::new();

pub fn start(options: &LaunchOptions, assets: &'static RuntimeAssets) -> (MainWorker, Loader) {
    v8::V8::set_flags_from_string(V8_FLAGS);
    JsRuntime::init_platform(None);
    checks::install();

    OUT_OF_MEMORY.get_or_init(|| {
        format!("the tool used more than its memory limit of {} MB (`limits.memoryMb`)", options.memory_mb)
    });
    let snapshot = if options.flavor == Flavor::Full { assets.full } else { assets.lean };
    let shared = Shared::new(assets, snapshot, (options.memory_mb as usize) << 20);

    let (loader, node_services) = Loader::new(assets.build_id);
    let services = WorkerServiceOptions {
        blob_store: shared.blobs.clone(),
        broadcast_channel: shared.broadcasts.clone(),
        deno_rt_native_addon_loader: None,
        feature_checker: Default::default(),
        fs: Arc::new(checks::CheckedFs),
        v8_code_cache: Some(loader.code_cache()),
        module_loader: Rc::new(loader.clone()),
        node_services: Some(node_services),
        npm_process_state_provider: None,
        permissions: checks::deno_permissions(),
        root_cert_store_provider: Some(shared.certificates.clone()),
        fetch_dns_resolver: Default::default(),
        shared_array_buffer_store: Some(shared.buffers.clone()),
        compiled_wasm_module_store: Some(shared.wasm.clone()),
        bundle_provider: None,
    };
    let heap = v8::CreateParams::default().heap_limits(0, shared.heap_bytes);
    let defaults = WorkerOptions::default();
    let worker_options = WorkerOptions {
        bootstrap: bootstrap_options(defaults.bootstrap),
        create_web_worker_cb: shared.worker_factory(),
        extensions: vec![ops::extension()],
        startup_snapshot: Some(snapshot),
        residual_lazy_js_sources: assets.lazy_scripts,
        residual_lazy_esm_sources: assets.lazy_modules,
        skip_op_registration: true,
        create_params: Some(heap.set_code_range_size_in_bytes(CODE_RANGE_BYTES)),
        ..defaults
    };
    let main_module = Url::parse("file:///toolhost").expect("a literal URL");
    let mut worker = MainWorker::bootstrap_from_options(&main_module, services, worker_options);
    guard(&mut worker.js_runtime);
    activity::attach(&mut worker.js_runtime);
    (worker, loader)
}

pub fn bootstrap_options(defaults: BootstrapOptions) -> BootstrapOptions {
    // Deno disables `__proto__`, which packages written for Node rely on.
    let unsafe_proto = deno_runtime::UNSTABLE_FEATURES.iter().filter(|feature| feature.name == "unsafe-proto");
    let unstable_features = unsafe_proto.map(|feature| feature.id).collect();
    // `is_standalone` stops the Node layer from treating this executable as the `deno` command.
    BootstrapOptions { has_node_modules_dir: true, is_standalone: true, unstable_features, ..defaults }
}

/// Applies the memory limit and socket protection that every isolate needs before it runs a tool's code.
pub fn guard(runtime: &mut JsRuntime) {
    runtime.add_near_heap_limit_callback(|_, _| out_of_memory());
    runtime.v8_isolate().set_oom_error_handler(on_v8_out_of_memory);
    // Register the host's sockets, because a tool can take over any descriptor that this table does not list.
    for socket in link::sockets() {
        runtime.op_state().borrow_mut().borrow_mut::<FdTable>().register_uv_owned(socket.as_raw_fd());
    }
}

fn out_of_memory() -> ! {
    link::die(OUT_OF_MEMORY.get().map_or("out of memory", String::as_str))
}

extern "C" fn on_v8_out_of_memory(_location: *const c_char, _details: &v8::OomDetails) {
    out_of_memory()
}
