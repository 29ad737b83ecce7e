//! The process of `tests/python/lake.py`. It ends when its stdin does, and so never outlives this one.

use std::fs::File;
use std::process::Child;

use serde_json::Value;

use super::exchange;
use crate::env::{http_client, lab_var};
use crate::{Store, python, wait};

pub struct Lake {
    process: Child,
    port: u16,
}

impl Lake {
    pub fn start(catalog_url: &str, store: &Store) -> Self {
        let path = format!("{}/log/lake.log", lab_var("S3SINK_LAB_DIR"));
        let log = File::options().create(true).append(true).open(path).expect("open the log");
        let (process, port) = python::serve("lake.py", &[catalog_url, &store.endpoint], log.into());
        Self { process, port }
    }

    pub fn ask(&self, method: &str, arguments: &Value) -> Result<Value, String> {
        let request = http_client().post(format!("http://127.0.0.1:{}/{method}", self.port));
        // It may have to start Spark, or to wait for other tests' statements.
        match exchange(request.json(arguments).timeout(wait::LIMIT * 5))? {
            (200, text) => Ok(serde_json::from_str(&text).expect("a reply in JSON")),
            (_, trace) => Err(format!("{method} of {arguments}: {trace}")),
        }
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        _ = self.process.wait();
    }
}
