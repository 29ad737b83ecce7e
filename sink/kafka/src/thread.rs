//! Threads whose panic ends the process.

/// Starts a thread without which the worker cannot go on: if it panics, the process ends and is restarted.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let guarded = move || {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
            std::process::exit(101);
        }
    };
    std::thread::Builder::new().name(name.to_owned()).spawn(guarded).expect("a thread can be started");
}
