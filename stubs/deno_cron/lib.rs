//! Replaces `Deno.cron`.

deno_core::extension!(deno_cron, options = { _handler: Box<dyn CronHandler> }, state = |_state, _options| {});

pub trait CronHandler {
    fn maybe_reload(&self) -> Option<Box<dyn CronHandler>> {
        None
    }
}

pub struct CronHandlerImpl;

impl CronHandler for CronHandlerImpl {}

impl CronHandlerImpl {
    pub fn new() -> Self {
        Self
    }

    pub fn create_from_env() -> Self {
        Self
    }
}

pub mod local {
    pub use super::CronHandlerImpl as LocalCronHandler;
}
