//! Replaces WebGPU.

use std::convert::Infallible;

deno_core::extension!(
    deno_webgpu,
    lazy_loaded_js = ["ext:deno_webgpu/00_init.js" = { source = "({ loadWebGPU: () => ({ initGPU() {} }) })" }],
);

/// Has no value, so no surface can be made.
#[derive(Clone)]
pub enum Instance {}

impl Instance {
    /// # Safety
    /// It cannot be called.
    pub unsafe fn instance_create_surface<D, W>(&self, _: Option<D>, _: W, _: Option<()>) -> Result<(), Infallible> {
        match *self {}
    }
}

pub mod canvas {
    pub struct SurfaceData {
        pub id: (),
        pub width: u32,
        pub height: u32,
        pub instance: super::Instance,
    }
}
