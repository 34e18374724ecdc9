//! Replaces OffscreenCanvas and window surfaces.

deno_core::extension!(deno_canvas);

pub mod byow {
    use std::cell::RefCell;
    use std::ffi::CStr;
    use std::rc::Rc;

    use deno_core::{GarbageCollected, v8};

    pub struct UnsafeWindowSurface {
        pub data: Rc<RefCell<deno_webgpu::canvas::SurfaceData>>,
        pub active_context: (),
    }

    // SAFETY: it holds no V8 object, so there is nothing to trace.
    unsafe impl GarbageCollected for UnsafeWindowSurface {
        fn trace(&self, _visitor: &mut v8::cppgc::Visitor) {}

        fn get_name(&self) -> &'static CStr {
            c"UnsafeWindowSurface"
        }
    }
}
