//! The spool's file. It has a name, because the kubelet counts a pod's disk by the files that it can list.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempPath;

const PREFIX: &str = "s3sink-spool-";

/// The file is locked while it is open, and removed when its path is dropped. Those of killed workers are removed here.
pub fn create(folder: &Path) -> io::Result<(File, TempPath)> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)?.flatten() {
        let is_spool = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|file_type| file_type.is_file());
        if is_spool && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok()) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let (file, path) = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?.into_parts();
    // Without the lock another worker may take the name away, which leaves the open file as it is.
    let _ = file.try_lock();
    Ok((file, path))
}
