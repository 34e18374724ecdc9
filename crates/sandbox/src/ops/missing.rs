//! Stubs for the switched-off ops that Node's API can reach, so that the error names the unsupported API.

use deno_core::{OpDecl, op2};
use deno_error::JsErrorBox;

macro_rules! stubs {
    ($($op:ident for $starts:expr => $what:literal;)*) => {
        $(
            #[op2(nofast)]
            fn $op() -> Result<(), JsErrorBox> {
                Err(JsErrorBox::generic(concat!($what, " is not supported by toolhost")))
            }
        )*

        /// The stub for the switched-off op called `name`, if there is one.
        pub fn stub(name: &str) -> Option<OpDecl> {
            $(
                if $starts.iter().any(|start| name.starts_with(start)) {
                    return Some($op());
                }
            )*
            None
        }
    };
}

stubs! {
    op_no_records for ["op_dns_resolve", "op_node_getnameinfo"] => "node:dns, other than dns.lookup,";
    op_no_env_file for ["op_node_load_env_file"] => "process.loadEnvFile";
}
