//! Deflate through Intel's ISA-L, which is several times as fast as zlib at the same size. It picks its code for the
//! processor at run time.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io;

use isal_sys::igzip_lib::{
    COMP_OK, FULL_FLUSH, ISAL_DEF_LVL1_DEFAULT, isal_deflate_stateless, isal_deflate_stateless_init, isal_zstream,
};

thread_local! {
    static DEFLATER: RefCell<Deflater> = RefCell::new(Deflater::new());
}

/// Appends deflate blocks that refer to nothing before them, end on a byte, and are not marked final.
pub fn deflate(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    DEFLATER.with_borrow_mut(|deflater| deflater.deflate(input, out))
}

struct Deflater {
    stream: Box<isal_zstream>,
    /// Words rather than bytes, because ISA-L lays a structure over them.
    tables: Vec<u64>,
}

impl Deflater {
    fn new() -> Self {
        // SAFETY: the structure holds only integers, arrays of them and raw pointers, for which zero is a valid value.
        let stream = unsafe { Box::<isal_zstream>::new_zeroed().assume_init() };
        Self { stream, tables: vec![0; (ISAL_DEF_LVL1_DEFAULT as usize).div_ceil(size_of::<u64>())] }
    }

    fn deflate(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        // Data that does not shrink is stored, with 5 bytes added to every 64 KiB.
        let room = u32::try_from(input.len() + input.len() / 1024 + 1024).map_err(io::Error::other)?;
        out.reserve(room as usize);
        let stream = &mut *self.stream;
        // SAFETY: the call is given `input`, which it only reads, `room` bytes of spare capacity and the tables, each
        // with its true length. All three outlive it, and the next call sets every pointer anew.
        let status = unsafe {
            isal_deflate_stateless_init(stream);
            stream.level = 1;
            stream.level_buf = self.tables.as_mut_ptr().cast();
            stream.level_buf_size = ISAL_DEF_LVL1_DEFAULT;
            stream.flush = FULL_FLUSH as u16;
            stream.next_in = input.as_ptr().cast_mut();
            stream.avail_in = input.len() as u32;
            stream.next_out = out.spare_capacity_mut().as_mut_ptr().cast();
            stream.avail_out = room;
            isal_deflate_stateless(stream)
        };
        if status != COMP_OK as i32 {
            return Err(io::Error::other(format!("deflate failed with status {status}")));
        }
        // SAFETY: ISA-L has written the part of the reserved room that it no longer counts as available.
        unsafe { out.set_len(out.len() + (room - stream.avail_out) as usize) };
        Ok(())
    }
}
