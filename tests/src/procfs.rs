//! What the kernel counts for a process. Each gives `None` once the process is gone.

pub fn read(pid: u32, file: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok()
}

/// What follows `name:` on its line, in a file such as `status` or `meminfo`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

pub fn first_number(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

/// The most that it has had resident.
pub fn peak_bytes(pid: u32) -> Option<u64> {
    first_number(&read(pid, "status")?, "VmHWM").map(|kibibytes| kibibytes << 10)
}

/// User and system time of all its threads. It can be read until the process is reaped.
pub fn cpu_seconds(pid: u32) -> Option<f64> {
    seconds_in(&read(pid, "stat")?)
}

/// User and system time in the `stat` file of a process or a thread.
pub fn seconds_in(stat: &str) -> Option<f64> {
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}
