//! The message loop: passes the host's messages to JavaScript, and polls V8's event loop between them.

use std::collections::VecDeque;
use std::io;
use std::task::{Context, Poll};

use deno_core::{JsRuntime, v8};
use deno_runtime::worker::MainWorker;
use rustix::net::RecvFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use toolhost_protocol::{ActivityId, FromSandbox, Inbox, Load, ToSandbox};

use crate::idle::IdleTimer;
use crate::modules::Loader;
use crate::{activity, checks, link, platform, process_state, program};

/// The JavaScript entry points, which `toolhostBoot` in `runtime-js/src/main.ts` returns.
struct Entries {
    enter_process: v8::Global<v8::Function>,
    start: v8::Global<v8::Function>,
    load: v8::Global<v8::Function>,
    call: v8::Global<v8::Function>,
    cancel: v8::Global<v8::Function>,
    warm_up: v8::Global<v8::Function>,
    run: v8::Global<v8::Function>,
}

enum Argument<'a> {
    Number(u32),
    Text(&'a str),
    Flag(bool),
}

/// Owns the main isolate and runs the message loop.
pub struct Driver {
    worker: MainWorker,
    loader: Loader,
    entries: Entries,
    /// Loads run one at a time, so that one load's effects are never attributed to another.
    queued_loads: VecDeque<(ActivityId, Box<Load>)>,
}

/// One more than the number of random values that V8 uses to seed a context's `Math.random`.
const RANDOM_SEED_DRAWS: usize = 9;

impl Driver {
    pub fn new((mut worker, loader): (MainWorker, Loader)) -> io::Result<Self> {
        let entries =
            take_entries(&mut worker.js_runtime).ok_or_else(|| io::Error::other("the snapshot is not ours"))?;
        Ok(Self { worker, loader, entries, queued_loads: VecDeque::new() })
    }

    /// Runs dummy calls so that V8 compiles the call path, and discards their results.
    pub fn warm_up(&mut self) {
        invoke(&mut self.worker.js_runtime, &self.entries.warm_up, []);
        link::discard_unsent();
        // Otherwise each fork would soon collect this garbage itself, and so copy the pages that it shares.
        let isolate = self.worker.js_runtime.v8_isolate();
        isolate.low_memory_notification();
        // The same goes for sweeping, which V8 puts off until it needs room or has to walk the heap, as it does here.
        isolate.get_heap_code_and_metadata_statistics();
        platform::release_free_memory();
    }

    /// Advances V8's random number generator, so that `node:vm` contexts in the next fork do not repeat the previous
    /// fork's numbers. V8 has no API for that, but uses the generator for each object's identity hash.
    pub fn advance_random_numbers(&mut self) {
        deno_core::scope!(scope, &mut self.worker.js_runtime);
        for _ in 0..RANDOM_SEED_DRAWS {
            v8::Object::new(scope).get_identity_hash();
        }
    }

    /// Runs until the host closes its socket.
    pub async fn serve(self) -> io::Result<()> {
        let mut driver = std::mem::ManuallyDrop::new(self);
        let Self { worker, entries, .. } = &mut *driver;
        invoke(&mut worker.js_runtime, &entries.enter_process, []);
        // SAFETY: the socket stays open until the process exits.
        let socket = unsafe { AsyncFd::register_with_interest(link::sockets()[0], Interest::READABLE) }?;
        let mut inbox = Inbox::default();
        let mut idle_timer = IdleTimer::new();

        std::future::poll_fn(|cx| {
            while let Poll::Ready(ready) = socket.poll_read_ready(cx) {
                let buffer = inbox.buffer();
                let room = buffer.capacity() - buffer.len();
                match rustix::net::recv(&socket, rustix::buffer::spare_capacity(buffer), RecvFlags::DONTWAIT) {
                    Ok((0, _)) => return Poll::Ready(Ok(())),
                    Ok((count, _)) if count == room => {}
                    Ok(_) | Err(rustix::io::Errno::AGAIN) => ready?.clear_ready(),
                    Err(error) => return Poll::Ready(Err(error.into())),
                }
                while let Some(message) = inbox.take().map_err(io::Error::other)? {
                    driver.handle(message)?;
                }
                idle_timer.note_work();
            }
            let is_waiting = driver.poll_once(cx);
            if idle_timer.poll(cx, driver.worker.js_runtime.v8_isolate()) && !is_waiting {
                link::send_now(&FromSandbox::Idle);
            }
            Poll::Pending
        })
        .await
    }

    fn handle(&mut self, message: ToSandbox) -> io::Result<()> {
        use Argument::{Flag, Number, Text};
        let runtime = &mut self.worker.js_runtime;
        match message {
            ToSandbox::Start(mut start) => {
                let program = start.program.take();
                process_state::enter(*start)?;
                let process = process_state::process_state();
                let (root, worktree) = (process.root.to_string_lossy(), process.worktree.to_string_lossy());
                let recorded_start =
                    process.record_replay.as_ref().map(|settings| settings.start_ms.to_string()).unwrap_or_default();
                process.record_replay.iter().for_each(|settings| crate::ops::set_time_zone(runtime, settings));
                invoke(runtime, &self.entries.start, [Text(&root), Text(&worktree), Text(&recorded_start)]);
                if let Some(program) = program {
                    program::open_streams()?;
                    let (url, is_commonjs) = self.loader.prepare_program(&program.script)?;
                    let program = deno_core::serde_json::to_string(&program)?;
                    invoke(runtime, &self.entries.run, [Text(url.as_str()), Flag(is_commonjs), Text(&program)]);
                }
            }
            ToSandbox::Load(id, load) => self.queued_loads.push_back((id, load)),
            ToSandbox::Call { id, load, entry, input, number, session, only_validate } => {
                activity::call_started(id);
                let arguments = [
                    Number(id),
                    Number(load),
                    Text(entry),
                    Text(input),
                    Number(number),
                    Text(session),
                    Flag(only_validate),
                ];
                invoke(runtime, &self.entries.call, arguments);
            }
            ToSandbox::Cancel(id) => invoke(runtime, &self.entries.cancel, [Number(id)]),
            ToSandbox::Readable(scope) => *process_state::process_state().readable.write() = *scope,
            ToSandbox::Answer(number, answer) => link::deliver(number, answer),
        }
        Ok(())
    }

    /// Starts queued loads and polls the event loop. Returns whether a timer, a socket or similar is still pending.
    fn poll_once(&mut self, cx: &mut Context) -> bool {
        let is_waiting = loop {
            self.start_next_load();
            let polled = self.worker.js_runtime.poll_event_loop(cx, Default::default());
            match &polled {
                Poll::Ready(Err(error)) => link::die(&error.to_string()),
                Poll::Ready(Ok(())) if program::is_program() => link::die("it ended"),
                _ => {}
            }
            if self.queued_loads.is_empty() || activity::load().is_some() {
                break polled.is_pending();
            }
        };
        checks::forget_network_answers(&self.worker.js_runtime);
        link::flush();
        is_waiting
    }

    fn start_next_load(&mut self) {
        use Argument::{Flag, Number, Text};
        let Some((id, load)) = self.queued_loads.pop_front_if(|_| activity::load().is_none()) else { return };
        activity::set_load(Some(id));
        if load.describe {
            process_state::begin_description();
        }
        for (name, value) in &load.placeholders {
            process_state::process_state().withheld.lock().remove(name);
            process_state::process_state().variables.lock().insert(name.clone(), value.clone());
        }
        let url = self.loader.prepare_entry(&load);
        let stem = load.file.file_stem().unwrap_or_default().to_string_lossy();
        let arguments = [Number(id), Text(url.as_str()), Text(&stem), Text(&load.kind), Flag(load.describe)];
        invoke(&mut self.worker.js_runtime, &self.entries.load, arguments);
    }
}

fn take_entries(runtime: &mut JsRuntime) -> Option<Entries> {
    deno_core::scope!(scope, runtime);
    let global = scope.get_current_context().global(scope);
    let name = v8::String::new(scope, "toolhostBoot")?;
    let boot = global.get(scope, name.into())?.try_cast::<v8::Function>().ok()?;
    global.delete(scope, name.into());
    let entries = boot.call(scope, global.into(), &[])?.try_cast::<v8::Object>().ok()?;
    let entry = |name| {
        let function = entries.get(scope, v8::String::new(scope, name)?.into())?.try_cast::<v8::Function>().ok()?;
        Some(v8::Global::new(scope, function))
    };
    Some(Entries {
        enter_process: entry("enterProcess")?,
        start: entry("start")?,
        load: entry("load")?,
        call: entry("call")?,
        cancel: entry("cancel")?,
        warm_up: entry("warmUp")?,
        run: entry("run")?,
    })
}

fn invoke<const N: usize>(runtime: &mut JsRuntime, function: &v8::Global<v8::Function>, arguments: [Argument; N]) {
    deno_core::scope!(scope, runtime);
    v8::tc_scope!(scope, scope);
    let receiver = v8::undefined(scope).into();
    let arguments: [v8::Local<v8::Value>; N] = arguments.map(|argument| match argument {
        Argument::Number(number) => v8::Integer::new_from_unsigned(scope, number).into(),
        Argument::Text(text) => v8::String::new(scope, text).map_or(receiver, Into::into),
        Argument::Flag(flag) => v8::Boolean::new(scope, flag).into(),
    });
    if function.open(scope).call(scope, receiver, &arguments).is_none() {
        let exception = scope.exception().map(|exception| exception.to_rust_string_lossy(scope));
        link::die(&format!("the tool broke its sandbox: {}", exception.unwrap_or_default()));
    }
}
