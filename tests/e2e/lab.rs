//! The lab's own promises, on which the other tests and `make` rely.

use std::path::Path;

use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::lab_var;
use tempfile::TempDir;

/// A second lab, without a node.
struct SmallLab(TempDir);

impl SmallLab {
    fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        let folder = format!("S3SINK_LAB_DIR={}", self.0.path().display());
        try_run(&[&["env", &folder, "S3SINK_LAB_NODE=no", &lab_var("S3SINK_LAB")], arguments].concat(), b"")
    }

    fn pid(&self, service: &str) -> String {
        let record = std::fs::read_to_string(self.0.path().join(format!("state/{service}.pid"))).expect("a pid file");
        record.split(' ').next().unwrap_or_default().to_owned()
    }
}

impl Drop for SmallLab {
    fn drop(&mut self) {
        _ = self.try_run(&["down"]);
    }
}

/// A process that has ended but is not yet reaped has no command line.
fn is_alive(pid: &str) -> bool {
    std::fs::read(Path::new("/proc").join(pid).join("cmdline")).is_ok_and(|line| !line.is_empty())
}

#[test]
fn a_lab_starts_once_recovers_from_an_unclean_end_and_leaves_nothing_running() {
    let lab = SmallLab(TempDir::with_prefix("s3sink lab ").unwrap());
    assert!(lab.try_run(&["run", "true"]).unwrap_err().contains("no lab is running"));
    lab.try_run(&["start"]).unwrap();
    let (kafka, minio) = (lab.pid("kafka"), lab.pid("minio"));
    lab.try_run(&["start"]).unwrap();
    assert_eq!((lab.pid("kafka"), lab.pid("minio")), (kafka.clone(), minio.clone()));

    // The broker dies, and its pid file comes to name a process that is none of the lab's: this one.
    run(&["sh", "-c", &format!("kill -KILL {kafka}")]);
    std::fs::write(lab.0.path().join("state/kafka.pid"), format!("{} 1 another-boot\n", std::process::id())).unwrap();
    lab.try_run(&["start"]).unwrap();
    assert!(!is_alive(&minio));
    let list_topics = r#"kafka-topics --bootstrap-server "$KAFKA_BOOTSTRAP" --list"#;
    assert_eq!(lab.try_run(&["run", "sh", "-c", list_topics]).unwrap().trim(), "");

    let services = [lab.pid("kafka"), lab.pid("minio")];
    assert!(services.iter().all(|pid| is_alive(pid)));
    lab.try_run(&["down"]).unwrap();
    assert!(!services.iter().any(|pid| is_alive(pid)) && !lab.0.path().join("state").exists());
}

#[test]
fn a_lab_deletes_no_folder_that_is_not_its_own() {
    let lab = SmallLab(TempDir::new().unwrap());
    let precious = lab.0.path().join("state/precious");
    std::fs::create_dir_all(&precious).unwrap();
    for verb in ["start", "seaweed", "down", "start"] {
        _ = lab.try_run(&[verb]);
    }
    assert!(lab.try_run(&["start"]).unwrap_err().contains("is not a lab's"));
    assert!(precious.exists());
}
