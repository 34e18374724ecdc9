//! The system's allocator, with a cache of small freed blocks for the main thread, on which every call runs.
//!
//! glibc caches only seven blocks of each size, so with more calls in flight it takes a seventh of the host's time.
//! Raising that number needs a variable that is set before the process starts. mimalloc is as quick, but sets itself up
//! in every process, which slows a start by a twentieth, and its reserved space counts against a sandbox's limit.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// Sizes are rounded up to a multiple of this. glibc's own steps are multiples of it, so that wastes nothing.
const STEP_BYTES: usize = 8;
/// What `malloc` gives every block, and the size of the smallest class.
const ALIGNMENT: usize = 16;
const MAX_BLOCK_BYTES: usize = 4 << 10;
const MAX_CACHED_BYTES: usize = 1 << 20;

pub struct Allocator;

/// A freed block, which holds the address of the next one of its size.
struct Free(*mut Free);

thread_local! {
    static LISTS: [Cell<*mut Free>; MAX_BLOCK_BYTES / STEP_BYTES] = const { [const { Cell::new(null_mut()) }; _] };
    /// How many more bytes this thread may cache.
    static ROOM: Cell<usize> = const { Cell::new(0) };
}

/// Empties this thread's cache, and lets it fill from now on. The cache is lost with its thread.
pub fn reset_cache() {
    for size in (ALIGNMENT..=MAX_BLOCK_BYTES).step_by(STEP_BYTES) {
        let layout = Layout::from_size_align(size, ALIGNMENT).expect("a small size");
        while let Some(block) = take(layout) {
            // SAFETY: the block came from the system with this layout.
            unsafe { System.dealloc(block, layout) };
        }
    }
    ROOM.set(MAX_CACHED_BYTES);
}

/// The layout that all blocks of `layout`'s size class have, if it is small enough to cache.
fn class_of(layout: Layout) -> Option<Layout> {
    if layout.size() > MAX_BLOCK_BYTES || layout.align() > ALIGNMENT {
        return None;
    }
    Layout::from_size_align(layout.size().next_multiple_of(STEP_BYTES).max(ALIGNMENT), ALIGNMENT).ok()
}

fn take(class: Layout) -> Option<*mut u8> {
    LISTS.with(|lists| {
        let list = &lists[class.size() / STEP_BYTES - 1];
        // SAFETY: a listed block belongs to the list, and `dealloc` has written its link.
        let next = unsafe { list.get().as_ref() }?.0;
        ROOM.set(ROOM.get() + class.size());
        Some(list.replace(next).cast())
    })
}

// The methods are not inlined, because copies in every caller would add a megabyte.
// SAFETY: a small block is always got from and returned to the system with its class's layout, on whichever thread.
// Every other request goes to the system unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = class_of(layout);
        // SAFETY: as above.
        class.and_then(take).unwrap_or_else(|| unsafe { System.alloc(class.unwrap_or(layout)) })
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(class_of(layout).unwrap_or(layout)) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match class_of(layout) {
            Some(class) if class.size() <= ROOM.get() => LISTS.with(|lists| {
                ROOM.set(ROOM.get() - class.size());
                let next = lists[class.size() / STEP_BYTES - 1].replace(block.cast());
                // SAFETY: the block is ours now, and has the room and the alignment for a link.
                unsafe { block.cast::<Free>().write(Free(next)) };
            }),
            // SAFETY: as above.
            class => unsafe { System.dealloc(block, class.unwrap_or(layout)) },
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller promises that `size` fits a layout.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (class_of(old), class_of(new)) {
                (None, None) => System.realloc(block, old, size),
                (before, after) if before == after => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_freed_block_is_used_again_until_the_cache_is_full() {
        reset_cache();
        let address = |block: Vec<u8>| block.as_ptr() as usize;
        assert_eq!(address(Vec::with_capacity(3001)), address(Vec::with_capacity(3008)));
        drop(Vec::from_iter((0..1000).map(|_| vec![1u8; MAX_BLOCK_BYTES])));
        assert!(ROOM.get() < MAX_BLOCK_BYTES);
        reset_cache();
        assert_eq!(take(Layout::from_size_align(MAX_BLOCK_BYTES, ALIGNMENT).unwrap()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn blocks_keep_their_content_as_they_grow_and_shrink(steps in prop::collection::vec((0..8u8, 0..6000usize), 1..60)) {
            reset_cache();
            let mut blocks: [Vec<u8>; 8] = Default::default();
            for (index, size) in steps {
                let block = &mut blocks[usize::from(index)];
                block.resize(size, index);
                block.shrink_to_fit();
                prop_assert!(vec![0u8; size].iter().all(|byte| *byte == 0));
                prop_assert!(blocks.iter().zip(0u8..).all(|(block, fill)| block.iter().all(|byte| *byte == fill)));
            }
        }
    }
}
