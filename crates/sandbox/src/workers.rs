//! Worker threads: further isolates in the same sandbox.
//!
//! Invariant: a worker is built from the same ops, file system and loader as the main isolate, so the same checks
//! hold, and all threads share one memory limit.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deno_core::{CompiledWasmModuleStore, OpState, SharedArrayBufferStore, op2, v8};
use deno_runtime::BootstrapOptions;
use deno_runtime::deno_web::{BlobStore, BlobStoreTrait, InMemoryBroadcastChannel};
use deno_runtime::ops::worker_host::{CreateWebWorkerArgs, CreateWebWorkerCb, WorkersTable};
use deno_runtime::web_worker::{
    SendableWebWorkerHandle, WebWorker, WebWorkerOptions, WebWorkerServiceOptions, WorkerId,
};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolhost_protocol::ActivityId;

use crate::modules::Loader;
use crate::process_state::process_state;
use crate::{RuntimeAssets, activity, checks, link, ops, runtime};

/// What a worker reserves for compiled code and its stack. The kernel counts it as memory although little of it is
/// ever used, so the sandbox's limit rises by as much.
const RESERVED_BYTES: u64 = runtime::CODE_RANGE_BYTES as u64 + (4 << 20);
/// The most that workers can add to the sandbox's memory limit.
pub const MAX_RESERVED_BYTES: u64 = 64 * RESERVED_BYTES;
/// Deno aborts if a worker is interrupted while it loads a built-in module, so it first gets time to end by itself.
const EXIT_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// What the isolates of a sandbox have in common.
#[derive(Clone)]
pub struct Shared {
    pub assets: &'static RuntimeAssets,
    pub snapshot: &'static [u8],
    pub heap_bytes: usize,
    pub blobs: Arc<dyn BlobStoreTrait>,
    pub broadcasts: InMemoryBroadcastChannel,
    pub buffers: SharedArrayBufferStore,
    pub wasm: CompiledWasmModuleStore,
    pub certificates: Arc<checks::SystemCertificates>,
}

struct Thread {
    isolate: v8::IsolateHandle,
    /// The call or load that started it.
    owner: OnceLock<ActivityId>,
    is_terminated: AtomicBool,
}

/// This thread's entry in [`THREADS`].
struct Current {
    id: u32,
    thread: Arc<Thread>,
    state: Weak<RefCell<OpState>>,
    _reservation: Reservation,
}

/// By how much the sandbox's memory limit was raised for one worker.
struct Reservation(u64);

impl Reservation {
    fn new() -> Self {
        Self(Self::move_limit(RESERVED_BYTES.cast_signed()))
    }

    /// Changes the limit by `bytes`. Returns the size of the change, or zero if it failed.
    fn move_limit(bytes: i64) -> u64 {
        let _one_at_a_time = THREADS.lock();
        let limit = getrlimit(Resource::Data);
        let current = limit.current.map(|current| current.saturating_add_signed(bytes));
        setrlimit(Resource::Data, Rlimit { current, ..limit }).map_or(0, |()| bytes.unsigned_abs())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        Self::move_limit(-self.0.cast_signed());
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        THREADS.lock().remove(&self.id);
    }
}

static THREADS: Mutex<BTreeMap<u32, Arc<Thread>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static CURRENT: OnceCell<Current> = const { OnceCell::new() };
}

pub fn is_worker() -> bool {
    CURRENT.with(|current| current.get().is_some())
}

/// Whether this thread is a worker that has been told to end, and may have no further effect.
pub fn is_terminated() -> bool {
    CURRENT.with(|current| current.get().is_some_and(|current| current.thread.is_terminated.load(Ordering::Relaxed)))
}

pub fn owner() -> Option<ActivityId> {
    CURRENT.with(|current| current.get()?.thread.owner.get().copied())
}

/// Runs `action` once this worker's JavaScript has yielded.
pub fn after_this_turn(action: fn(&mut OpState)) {
    if let Some(state) = CURRENT.with(|current| current.get()?.state.upgrade()) {
        deno_core::unsync::spawn(async move { action(&mut state.borrow_mut()) });
    }
}

impl Shared {
    pub fn new(assets: &'static RuntimeAssets, snapshot: &'static [u8], heap_bytes: usize) -> Self {
        let (broadcasts, buffers, wasm, certificates) = Default::default();
        let blobs = BlobStore::default_arc();
        Self { assets, snapshot, heap_bytes, blobs, broadcasts, buffers, wasm, certificates }
    }

    /// What Deno calls on each new thread.
    pub fn worker_factory(&self) -> Arc<CreateWebWorkerCb> {
        let shared = self.clone();
        Arc::new(move |args| shared.start_worker(args))
    }

    fn start_worker(&self, args: CreateWebWorkerArgs) -> (WebWorker, SendableWebWorkerHandle) {
        let _reservation = Reservation::new();
        let (loader, node_services) = Loader::new(self.assets.build_id);
        let services = WebWorkerServiceOptions {
            blob_store: self.blobs.clone(),
            broadcast_channel: self.broadcasts.clone(),
            deno_rt_native_addon_loader: None,
            compiled_wasm_module_store: Some(self.wasm.clone()),
            feature_checker: Default::default(),
            fs: Arc::new(checks::CheckedFs),
            main_inspector_session_tx: Default::default(),
            module_loader: Rc::new(loader),
            node_services: Some(node_services),
            npm_process_state_provider: None,
            permissions: checks::deno_permissions(),
            root_cert_store_provider: Some(self.certificates.clone()),
            shared_array_buffer_store: Some(self.buffers.clone()),
            bundle_provider: None,
        };
        let own_limit = args.resource_limits.and_then(|limits| limits.max_old_generation_size_mb?.checked_mul(1 << 20));
        let own_limit = own_limit.filter(|bytes| (1..self.heap_bytes).contains(bytes));
        let heap = v8::CreateParams::default().heap_limits(0, own_limit.unwrap_or(self.heap_bytes));
        let location = Some(args.main_module.clone());
        let options = WebWorkerOptions {
            name: args.name,
            main_module: args.main_module,
            worker_id: args.worker_id,
            bootstrap: runtime::bootstrap_options(BootstrapOptions {
                location,
                close_on_idle: args.close_on_idle,
                ..Default::default()
            }),
            extensions: vec![ops::extension()],
            startup_snapshot: Some(self.snapshot),
            residual_lazy_js_sources: self.assets.lazy_scripts,
            residual_lazy_esm_sources: self.assets.lazy_modules,
            unsafely_ignore_certificate_errors: None,
            create_params: Some(heap.set_code_range_size_in_bytes(runtime::CODE_RANGE_BYTES)),
            seed: None,
            create_web_worker_cb: self.worker_factory(),
            format_js_error_fn: None,
            worker_type: args.worker_type,
            cache_storage_dir: None,
            stdio: Default::default(),
            trace_ops: None,
            close_on_idle: args.close_on_idle,
            maybe_worker_metadata: args.maybe_worker_metadata,
            maybe_main_module_blob: args.maybe_main_module_blob,
            maybe_coverage_dir: None,
            maybe_cpu_prof_config: None,
            enable_raw_imports: false,
            enable_stack_trace_arg_in_ops: false,
            wait_for_debugger_on_start: false,
            wait_for_page_wait_for_debugger: false,
        };
        let (mut worker, handle) = WebWorker::bootstrap_from_options(services, options);
        // The build checked the ops of the snapshot, which are all that the main isolate has. A worker could add others.
        ops::review::verdict().unwrap_or_else(|unreviewed| link::die(&unreviewed.to_string()));
        runtime::guard(&mut worker.js_runtime);
        let isolate = worker.js_runtime.v8_isolate().thread_safe_handle();
        if own_limit.is_some() {
            let (isolate, is_out_of_memory) = (isolate.clone(), worker.oom_triggered.clone());
            worker.js_runtime.add_near_heap_limit_callback(move |limit, _| {
                is_out_of_memory.store(true, Ordering::SeqCst);
                isolate.terminate_execution();
                // Raise the limit, so that the isolate has memory to unwind with.
                limit * 2
            });
        }

        let thread = Arc::new(Thread { isolate, owner: OnceLock::new(), is_terminated: AtomicBool::new(false) });
        let (id, state) = (args.worker_id.as_u32(), Rc::downgrade(&worker.js_runtime.op_state()));
        THREADS.lock().insert(id, thread.clone());
        CURRENT.with(|current| drop(current.set(Current { id, thread, state, _reservation })));
        let recorded_start =
            process_state().record_replay.as_ref().map(|settings| settings.start_ms.to_string()).unwrap_or_default();
        let boot = format!(
            "toolhostBoot({{ isWorker: true }}).start('', '', {recorded_start:?}); delete globalThis.toolhostBoot;"
        );
        worker.execute_script("toolhost:worker", boot.into()).expect("the snapshot is ours");
        (worker, handle)
    }
}

/// Attributes the effects of newly started workers to the running call.
#[op2(fast)]
pub fn op_toolhost_adopt_workers() {
    let owner = activity::current();
    for thread in THREADS.lock().values() {
        thread.owner.get_or_init(|| owner);
    }
}

/// Replaces `op_host_terminate_worker`, which cannot stop a worker that never yields.
#[op2]
pub fn op_terminate_worker(state: &mut OpState, #[scoped] id: WorkerId) {
    if let Some(thread) = THREADS.lock().get(&id.as_u32()).cloned() {
        thread.is_terminated.store(true, Ordering::Relaxed);
        // Use a thread instead of a task, because the parent may be a worker that ends first.
        std::thread::spawn(move || {
            std::thread::sleep(EXIT_GRACE_PERIOD);
            thread.isolate.terminate_execution();
        });
    }
    state.borrow_mut::<WorkersTable>().remove(&id);
}
