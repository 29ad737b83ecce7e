//! Moving a batch out of memory.

use std::io;

use super::object::spool_fault;
use super::rows::Staged;
use super::{Buffer, SpillError};

impl Buffer {
    /// What the spool does not take stays in memory.
    pub fn spill(&mut self) -> Result<(), SpillError> {
        self.spill_blocks().and_then(|()| self.spill_rows()).map_err(|error| match error.kind() {
            io::ErrorKind::QuotaExceeded => SpillError::Full,
            _ => SpillError::Failed(spool_fault(&error)),
        })
    }

    fn spill_blocks(&mut self) -> io::Result<()> {
        (self.published..self.objects.len()).try_for_each(|index| {
            self.change(index, |object, segment| {
                object.encoded.as_mut().map_or(Ok(()), |encoded| encoded.blocks.spill(segment))
            })
        })
    }

    /// Many objects share one write, in the order in which they will be read back.
    fn spill_rows(&mut self) -> io::Result<()> {
        let piece_bytes = self.config.limits.piece_bytes;
        let mut staging = Vec::new();
        let mut staged = Vec::new();
        for index in self.published..self.objects.len() {
            while self.objects[index].rows.memory_bytes() > 0 {
                staged.push((index, self.objects[index].rows.stage(self.segment.end(), &mut staging, piece_bytes)));
                if staging.len() < piece_bytes {
                    break;
                }
                self.write_staged(&mut staging, &mut staged)?;
            }
        }
        self.write_staged(&mut staging, &mut staged)
    }

    fn write_staged(&mut self, staging: &mut Vec<u8>, staged: &mut Vec<(usize, Staged)>) -> io::Result<()> {
        self.segment.append(staging)?;
        staging.clear();
        for (index, link) in staged.drain(..) {
            self.footprint.spillable_bytes -= self.objects[index].rows.confirm_spill(link);
        }
        Ok(())
    }
}
