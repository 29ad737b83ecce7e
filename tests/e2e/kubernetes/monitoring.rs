//! A real Prometheus, set up from the chart's PodMonitors, answers every query of the chart's dashboard.

use std::fs;
use std::process::{Child, Command, Stdio};

use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::{http_get, lab_var};
use s3sink_tests::load::under_load;
use s3sink_tests::proxy::{Action, When};
use s3sink_tests::record::Record;
use s3sink_tests::servers::free_port;
use s3sink_tests::{Bucket, Catalog, CatalogProxy, Proxy, Topic, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::support::{CHART, Release, wait_reason};
use crate::iceberg::columns;

#[test]
fn every_query_of_the_dashboard_returns_data_and_lag_tools_agree() {
    let (topic, stopped) = (Topic::create("watched", 2), Topic::create("stopped", 1));
    let bucket = Bucket::create("watched");
    let release = Release::install("watched", json!({"monitoring": {"dashboard": {"enabled": true}}}));
    let namespace = &release.managed;

    // Some panels show only trouble, so the sink has a stopped partition, a missing topic and failing requests.
    let proxy = Proxy::start(&bucket);
    let _errors = proxy.inject(When::publishing().times(2), Action::Unavailable);
    stopped.send([Record::numbered(), Record::raw("{oops"), Record::numbered()]);
    let topics = json!({"kafka": {"topics": [topic.name, stopped.name, "never-created"]}});
    let sink = release.sink(&topic, &bucket).through(&proxy).with(topics);
    namespace.apply(&sink.manifest);
    let lake = Bucket::create("watched-table");
    let table = Catalog::shared().table(&lake, "watched");
    let catalog = CatalogProxy::start(&table.catalog);
    let with_table = release.sink(&topic, &lake).with(table.spec()).with(catalog.spec());
    let with_table = with_table.named(&namespace.name, "with-table").with(json!({"output": columns(&[])}));
    namespace.apply(&with_table.manifest);
    wait_reason(namespace, &sink, "Ready", "BadRecord");

    let prometheus = Prometheus::start(&pod_monitors(&release));
    let dashboard = release.home.get("configmap/own-operator-dashboard")["data"]["s3sink.json"].take();
    let queries = queries(&serde_json::from_str(dashboard.as_str().unwrap()).unwrap());
    assert!(queries.len() > 20);
    under_load(&topic, 100, || {
        for query in &queries {
            let is_of_table = query.contains("s3sink_table_") || query.contains("s3sink_catalog_");
            let name = if is_of_table { with_table.name() } else { sink.name() };
            let query = query.replace("$namespace", &namespace.name).replace("$sink", name);
            let query = query.replace("$__rate_interval", "1m");
            wait::until_ok(&query, || prometheus.value(&query));
        }
    });

    let manual = include_str!("../../../docs/metrics.md");
    let names = prometheus.get("label/__name__/values", &[]).unwrap();
    let names: Vec<&str> = names.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    for name in names.iter().filter(|name| name.starts_with("s3sink_")) {
        let family = name.trim_end_matches("_bucket").trim_end_matches("_sum").trim_end_matches("_count");
        assert!(manual.contains(&format!("`{family}`")), "the manual lacks {name}");
    }
    let alerts = fs::read_to_string(format!("{CHART}/files/alerts.yaml")).unwrap();
    for name in
        alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("s3sink_"))
    {
        assert!(names.contains(&name), "an alert uses {name}, which nothing exports");
    }

    sink.group().wait_committed(&topic, &topic.end_offsets());
    let describe = ["--bootstrap-server", &topic.bootstrap, "--describe", "--group", &sink.group_id()];
    let table = run(&[&["kafka-consumer-groups"], &describe[..]].concat());
    for (topic, lag) in [(&topic, 0.0), (&stopped, 2.0)] {
        let rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
        let lags: Vec<f64> =
            rows.filter(|row| row.get(1) == Some(&&*topic.name)).map(|row| row[5].parse().unwrap()).collect();
        assert_eq!(lags, vec![lag; topic.partitions() as usize], "{table}");
        let query = format!("sum(s3sink_lag_records{{sink='{}', topic='{}'}})", sink.name(), topic.name);
        wait::until("the metric to agree", || prometheus.value(&query) == Ok(lag));
    }
}

/// Those of the panels, and the series from which the variables take their choices.
fn queries(dashboard: &Value) -> Vec<String> {
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|variable| {
        let (series, label) = variable["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(", ")?;
        Some(format!("count({series}) by ({label}"))
    });
    targets.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(variables).collect()
}

fn pod_monitors(release: &Release) -> Vec<Value> {
    let values = json!({
        "watchNamespaces": [release.managed.name], "monitoring": {"podMonitor": {"enabled": true, "interval": "1s"}},
    });
    let only = "--show-only=templates/monitoring.yaml";
    let command = ["helm", "template", "own", CHART, "--namespace", &release.home.name, only, "--values=-"];
    serde_saphyr::from_multiple(&try_run(&command, values.to_string().as_bytes()).unwrap()).unwrap()
}

/// The scrape job that the Prometheus Operator makes of a PodMonitor.
fn scrape_job(monitor: &Value) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let keep = |label: String, value: &Value| json!({"action": "keep", "source_labels": [label], "regex": value});
    let mut steps = vec![
        keep("__meta_kubernetes_pod_container_port_name".to_owned(), &endpoint["port"]),
        json!({"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"}),
        json!({"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"}),
    ];
    for (label, value) in spec["selector"]["matchLabels"].as_object().unwrap() {
        steps.push(keep(format!("__meta_kubernetes_pod_label_{}", label.replace(['.', '/'], "_")), value));
    }
    for step in endpoint["relabelings"].as_array().into_iter().flatten() {
        steps.push(json!({"action": step["action"], "source_labels": step["sourceLabels"], "target_label": step["targetLabel"]}));
    }
    let namespaces = json!({"names": spec["namespaceSelector"]["matchNames"]});
    json!({
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"] == true,
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": lab_var("KUBECONFIG"), "namespaces": namespaces}],
        "relabel_configs": steps,
    })
}

struct Prometheus {
    process: Child,
    address: String,
    _data: TempDir,
}

impl Prometheus {
    fn start(monitors: &[Value]) -> Self {
        let (data, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
        let config = json!({"scrape_configs": Vec::from_iter(monitors.iter().map(scrape_job))});
        fs::write(data.path().join("prometheus.yml"), config.to_string()).unwrap();
        let process = Command::new("prometheus")
            .args(["--log.level=error", "--web.listen-address", &address])
            .current_dir(data.path())
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        Self { process, address, _data: data }
    }

    fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value, String> {
        let url =
            reqwest::Url::parse_with_params(&format!("http://{}/api/v1/{path}", self.address), parameters).unwrap();
        let (code, body) = http_get(url.as_str())?;
        if code == 200 { Ok(serde_json::from_str::<Value>(&body).unwrap()["data"].take()) } else { Err(body) }
    }

    /// The first result of an instant query, if it is a number.
    fn value(&self, query: &str) -> Result<f64, String> {
        let data = self.get("query", &[("query", query)])?;
        let number = data["result"][0]["value"][1].as_str().and_then(|text| text.parse::<f64>().ok());
        number.filter(|number| number.is_finite()).ok_or(data.to_string())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
