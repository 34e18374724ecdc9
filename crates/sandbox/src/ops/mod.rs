//! Our ops, and which of Deno's they replace or switch off.

mod attributes;
mod calls;
mod data;
mod decompress;
mod environment;
mod fetch;
mod files;
mod missing;
mod pipes;
mod process;
mod record_replay;
pub mod review;
mod services;
mod watch;

use deno_core::{Extension, OpDecl, op2};
use deno_error::JsErrorBox;
use toolhost_protocol::Fault;

pub use self::record_replay::set_time_zone;
use crate::{checks, link, workers};

deno_core::extension!(
    toolhost,
    ops = [
        calls::op_toolhost_described,
        calls::op_toolhost_end,
        calls::op_toolhost_load_failed,
        calls::op_toolhost_log,
        calls::op_toolhost_progress,
        calls::op_toolhost_uncaught,
        data::op_toolhost_hash,
        data::op_toolhost_translate_data,
        decompress::op_toolhost_brotli_decoder,
        decompress::op_toolhost_decode,
        decompress::op_toolhost_zstd_decoder,
        fetch::op_toolhost_fetch,
        fetch::op_toolhost_fetch_abort,
        fetch::op_toolhost_fetch_download,
        fetch::op_toolhost_fetch_id,
        fetch::op_toolhost_fetch_upload,
        files::op_toolhost_list_free_folder,
        files::op_toolhost_read_free_text,
        record_replay::op_toolhost_fill_random,
        record_replay::op_toolhost_recorded_clock,
        process::op_toolhost_parse_shell,
        process::op_toolhost_which,
        services::op_toolhost_client,
        services::op_toolhost_secret,
        services::op_toolhost_vault,
        services::op_toolhost_vault_read,
        workers::op_toolhost_adopt_workers,
    ],
    middleware = middleware,
);

/// The same ops in the same order when the snapshot is made and when it is loaded.
pub fn extension() -> Extension {
    toolhost::init()
}

/// Ops that reach files, the network or other processes without passing our checks, by the start of their names.
const SWITCHED_OFF: &[&str] = &[
    "op_bundle",
    "op_cache_",
    "op_cron_",
    "op_desktop_",
    "op_dns_resolve",
    "op_fetch_custom_client",
    "op_ffi_",
    "op_inspector_open",
    "op_kill",
    "op_kv_",
    "op_module_hooks_register",
    "op_net_accept_tunnel",
    "op_net_accept_unix",
    "op_net_accept_vsock",
    "op_net_connect_tls",
    "op_net_connect_unix",
    "op_net_connect_vsock",
    "op_net_listen_tunnel",
    "op_net_listen_unix",
    "op_net_listen_vsock",
    "op_net_recv_unixpacket",
    "op_net_send_unixpacket",
    "op_node_getnameinfo",
    "op_node_load_env_file",
    "op_node_repl_inspector_connect",
    "op_node_udp_fd_for_ipc",
    "op_node_udp_open",
    "op_node_unstable_net_listen_unixpacket",
    "op_quic_",
    "op_read_line_prompt",
    "op_request_permission",
    "op_run_status",
    "op_v8_set_heap_snapshot_near_heap_limit",
    "op_webgpu_",
    "op_webtransport_",
    "op_worker_sync_fetch",
    // These change a file through a descriptor that may have been opened for reading.
    "op_fs_fchmod",
    "op_fs_fchown",
    "op_fs_futime",
];

/// Replaces or switches off one of Deno's ops, or else notes it for [`review`].
fn middleware(op: OpDecl) -> OpDecl {
    let replacement = match op.name {
        "op_get_env" => environment::op_read_variable(),
        "op_get_env_no_permission_check" => environment::op_peek_variable(),
        "op_env" => environment::op_list_variables(),
        "op_set_env" => environment::op_set_variable(),
        "op_delete_env" => environment::op_delete_variable(),
        "op_exit" => calls::op_exit_sandbox(),
        "op_process_abort" => calls::op_abort_sandbox(),
        "op_print" => calls::op_print_to_log(),
        "op_node_getaddrinfo" => checks::op_resolve_host(),
        "op_node_spawn_child" => process::op_start_program(),
        "op_spawn_sync" => process::op_run_program(),
        "op_spawn_wait" => process::op_wait_for_program(),
        "op_spawn_kill" => process::op_signal_program(),
        "op_node_process_kill" => process::op_signal_by_pid(),
        "op_spawn_child_ref" | "op_spawn_child_unref" => process::op_keep_program(),
        "op_node_fill_random" => record_replay::op_toolhost_fill_random(),
        "op_node_random_int" => record_replay::op_random_integer(),
        "op_node_fs_fchmod" => attributes::op_set_mode(),
        "op_node_fs_fchmod_sync" => attributes::op_set_mode_sync(),
        "op_node_fs_fchown" => attributes::op_set_owner(),
        "op_node_fs_fchown_sync" => attributes::op_set_owner_sync(),
        "op_node_fs_futimes" => attributes::op_set_times(),
        "op_node_fs_futimes_sync" => attributes::op_set_times_sync(),
        "op_node_fs_exists" => files::op_exists(),
        "op_node_fs_exists_sync" => files::op_exists_sync(),
        "op_fs_events_open" => watch::op_start_watching(),
        "op_fs_events_poll" => watch::op_next_change(),
        "op_host_terminate_worker" => workers::op_terminate_worker(),
        "op_napi_open" => op_refuse_add_on(),
        "op_fetch" | "op_run" | "op_spawn_child" => op.disable(),
        name if SWITCHED_OFF.iter().any(|start| name.starts_with(start)) => match missing::stub(name) {
            Some(stub) => stub,
            None => op.disable(),
        },
        name => {
            review::note_unchanged(name);
            return op;
        }
    };
    op.with_implementation_from(&replacement)
}

#[op2(fast)]
fn op_refuse_add_on(#[string] path: &str) -> Result<(), JsErrorBox> {
    if crate::program::is_program() {
        let remedy = "Mount this server with the command `npx -y PACKAGE` instead of `npm:PACKAGE`";
        return Err(JsErrorBox::generic(format!("{path} is a native add-on, which needs Node. {remedy}")));
    }
    // `runtime-js/src/errors.ts` adds the advice, as it does for an add-on that was never built.
    Err(JsErrorBox::generic(format!("{path} is a native add-on, which cannot run in the sandbox")))
}

fn js_error(fault: Fault) -> JsErrorBox {
    match fault {
        Fault::System { code, message } => with_code(JsErrorBox::generic(message), code),
        fault => JsErrorBox::from_err(link::io_error(fault)),
    }
}

/// Gives `error` a `code`, as Node does for a failed system call.
fn with_code(error: JsErrorBox, code: String) -> JsErrorBox {
    #[derive(Debug, thiserror::Error, deno_error::JsError)]
    #[class(inherit)]
    #[property("code" = self.code.clone())]
    #[error("{error}")]
    struct Coded {
        #[inherit]
        error: JsErrorBox,
        code: String,
    }
    JsErrorBox::from_err(Coded { error, code })
}
