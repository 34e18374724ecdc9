//! Stand-ins for the switched-off ops that Node's API reaches, so that the error names the API.

use deno_core::{OpDecl, op2};
use deno_error::JsErrorBox;

macro_rules! stand_ins {
    ($($op:ident for $starts:expr => $what:literal;)*) => {
        $(
            #[op2(nofast)]
            fn $op() -> Result<(), JsErrorBox> {
                Err(JsErrorBox::generic(concat!($what, " is not supported by toolhost")))
            }
        )*

        /// What takes the place of the switched-off op called `name`.
        pub fn stand_in(name: &str) -> Option<OpDecl> {
            $(
                if $starts.iter().any(|start| name.starts_with(start)) {
                    return Some($op());
                }
            )*
            None
        }
    };
}

stand_ins! {
    op_no_records for ["op_dns_resolve", "op_node_getnameinfo"] => "node:dns, other than dns.lookup,";
    op_no_env_file for ["op_node_load_env_file"] => "process.loadEnvFile";
}
