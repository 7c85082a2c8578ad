//! With many keys, the time goes on cache misses. Asking for memory early lets them overlap.

/// How many lanes are fetched together.
pub const GROUP: usize = 64;
const CACHE_LINE: usize = 64;

/// Starts to bring all of `value` into the cache, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for offset in (0..size_of::<T>()).step_by(CACHE_LINE).chain([size_of::<T>() - 1]) {
        branches::prefetch_read_data::<u8, 3>(start.wrapping_add(offset));
    }
}
