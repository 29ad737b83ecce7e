//! Safe wrappers for the parts of librdkafka that the `rdkafka` crate does not cover.

#![allow(unsafe_code)]

mod admin;
mod configs;
mod member;
mod queue;
mod token;

use std::ffi::{CStr, CString, c_char};
use std::ptr::NonNull;

use rdkafka::error::RDKafkaErrorCode;

pub use self::admin::group_client_ids;
pub use self::configs::topic_configs;
pub use self::member::has_member_id;
pub use self::queue::{Message, MessageQueue};
pub use self::token::set_token;

/// A librdkafka object with the function that frees it.
struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or the caller owns it and `destroy` frees it. It must be dropped before its client.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, destroy })
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised by the caller of `new`.
        unsafe { (self.destroy)(self.get()) }
    }
}

fn c_string(text: &str) -> Result<CString, RDKafkaErrorCode> {
    CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument)
}

/// # Safety
/// `pointer` is null or a C string that lives for `'a`.
unsafe fn c_bytes<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: promised by the caller.
    if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}

/// # Safety
/// `pointer` is null or the start of `length` items that live for `'a`.
unsafe fn slice<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: promised by the caller.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) })
}
