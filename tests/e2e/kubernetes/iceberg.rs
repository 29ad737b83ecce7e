//! A sink with a table, under the operator.

use s3sink_tests::{Bucket, Catalog, CatalogProxy, Namespace, Topic, wait};
use serde_json::json;

use super::support::{apply_core, plugin};
use crate::access::secret;
use crate::iceberg::columns;

const TOKEN: &str = "the-catalogs-token";

#[test]
fn a_pod_logs_in_with_a_secrets_token_and_the_plugin_shows_its_table() {
    let (topic, bucket, namespace) = (Topic::create("table", 2), Bucket::create("table"), Namespace::create("table"));
    let table = Catalog::shared().table(&bucket, "orders");
    let proxy = CatalogProxy::start(&table.catalog);
    proxy.require_token(TOKEN);
    apply_core(&namespace, "Secret", "catalog", json!({"stringData": {"token": TOKEN}}));
    let iceberg = json!({"catalog": {"token": secret("catalog", "token")}, "partitionBy": ["bucket(2, n)"]});
    let sink = namespace.sink(&topic, &bucket).with(table.spec()).with(proxy.spec());
    let sink = sink.with(json!({"output": columns(&[]), "iceberg": iceberg}));
    namespace.apply(&sink.manifest);
    topic.send_numbered(100);
    table.wait_exact(&topic);
    namespace.wait_ready(&sink);

    let shown = wait::until_ok("the status to show the table", || {
        let (_, output) = plugin(&namespace, &["status", sink.name()]);
        let is_row = |line: &str| [&*table.name, &*topic.name, "bucket(2, n)"].iter().all(|part| line.contains(part));
        if output.lines().any(is_row) { Ok(output) } else { Err(output) }
    });
    assert!(!shown.contains(TOKEN), "{shown}");
    let (code, output) = plugin(&namespace, &["verify", sink.name(), "--deep"]);
    assert!(code == 0 && output.contains("no findings"), "{code}: {output}");
}
