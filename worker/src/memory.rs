//! What the kernel says about this process's memory.

mod allocator;

use std::fs::read_to_string;
use std::path::Path;

pub use self::allocator::Allocator;

/// The tightest limit of this process's cgroup and those above it, in cgroup v1 or v2.
pub fn cgroup_limit_bytes() -> Option<usize> {
    limit_under(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").ok()?)
}

fn limit_under(root: &Path, memberships: &str) -> Option<usize> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (folder, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| read_to_string(folder.join(group).join(file)).ok()?.trim().parse::<usize>().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(read).min()
    });
    // cgroup v1 writes "no limit" as a number near 2^63.
    limits.min().filter(|&bytes| bytes < 1 << 60)
}

pub fn resident_bytes() -> Option<usize> {
    let pages: usize = read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

pub fn peak_resident_bytes() -> Option<usize> {
    let status = read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix("kB")?;
    Some(kibibytes.trim().parse::<usize>().ok()? << 10)
}

/// User and system time of all threads.
pub fn cpu_seconds() -> Option<f64> {
    let stat = read_to_string("/proc/self/stat").ok()?;
    // The fields after the name, which may itself hold spaces.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|field| field.parse::<u64>().ok());
    Some(ticks.sum::<Option<u64>>()? as f64 / rustix::param::clock_ticks_per_second() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        root
    }

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let v2 = tree(&[("a/memory.max", "268435456\n"), ("a/b/memory.max", "max\n")]);
        assert_eq!(limit_under(v2.path(), "0::/a/b\n"), Some(256 << 20));
        assert_eq!(limit_under(v2.path(), "0::/\n"), None);
    }

    #[test]
    fn a_container_on_cgroup_v1_finds_its_limit_at_the_root() {
        let limited = tree(&[("memory/memory.limit_in_bytes", "134217728\n")]);
        assert_eq!(limit_under(limited.path(), "5:cpu,cpuacct:/x\n4:memory:/kubepods/x\n"), Some(128 << 20));
        let unlimited = tree(&[("memory/memory.limit_in_bytes", "9223372036854771712\n")]);
        assert_eq!(limit_under(unlimited.path(), "4:memory:/\n"), None);
    }
}
