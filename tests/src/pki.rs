//! Certificates, made with the `openssl` command.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::command::run;
use crate::env::unique;

const NEW_KEY: [&str; 5] = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];
const DAY_SECONDS: i64 = 86_400;
pub const CURRENT: Range<i64> = -DAY_SECONDS..DAY_SECONDS;
pub const EXPIRED: Range<i64> = -DAY_SECONDS..-60;

pub struct Authority {
    pub certificate: String,
    home: TempDir,
}

/// Both in PEM.
pub struct Leaf {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn create() -> Self {
        let home = TempDir::with_prefix("s3sink-ca-").unwrap();
        let [key, certificate] = ["ca.key", "ca.crt"].map(|name| format!("{}/{name}", home.path().display()));
        let subject = format!("/CN={}", unique("authority"));
        let request =
            ["openssl", "req", "-x509", "-days", "2", "-subj", &subject, "-keyout", &key, "-out", &certificate];
        run(&[&request[..], &NEW_KEY].concat());
        Self { certificate: std::fs::read_to_string(certificate).unwrap(), home }
    }

    /// For a server or a client. `address` is as in `IP:127.0.0.1`; `seconds` counts from now.
    pub fn issue(&self, address: &str, seconds: Range<i64>) -> Leaf {
        // `openssl ca` is the one command that takes dates, and it keeps a database.
        let (own, work) = (self.home.path().display(), TempDir::new_in(self.home.path()).unwrap());
        let path = |name: &str| format!("{}/{name}", work.path().display());
        let config = format!(
            "[ca]\ndefault_ca=own\n[own]\ncertificate={own}/ca.crt\nprivate_key={own}/ca.key\ndatabase={}\n\
             new_certs_dir={}\nrand_serial=yes\ndefault_md=sha256\npolicy=policy\nx509_extensions=leaf\n\
             [policy]\ncommonName=supplied\n[leaf]\nsubjectAltName={address}\n",
            path("index"),
            path(""),
        );
        std::fs::write(path("config"), config).and_then(|()| std::fs::write(path("index"), "")).unwrap();
        let request = ["openssl", "req", "-subj", "/CN=orders", "-keyout", &path("key"), "-out", &path("request")];
        run(&[&request[..], &NEW_KEY].concat());
        let [start, end] = [seconds.start, seconds.end].map(|seconds| {
            (Timestamp::now() + SignedDuration::from_secs(seconds)).strftime("%y%m%d%H%M%SZ").to_string()
        });
        let sign = ["openssl", "ca", "-batch", "-notext", "-config", &path("config"), "-in", &path("request")];
        let certificate = run(&[&sign[..], &["-startdate", &start, "-enddate", &end]].concat());
        Leaf { certificate, key: std::fs::read_to_string(path("key")).unwrap() }
    }

    pub fn issue_client(&self, seconds: Range<i64>) -> Leaf {
        self.issue("DNS:orders", seconds)
    }
}
