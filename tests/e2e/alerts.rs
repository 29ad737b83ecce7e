//! The alert rules, under promtool.

use s3sink_tests::command::{run, try_run};
use serde_json::Value;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/alerts.yaml");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/s3sink");

#[test]
fn each_alert_fires_when_it_should_and_links_to_its_entry_in_the_manual() {
    run(&["promtool", "test", "rules", CASES]);

    let render = |disabled: &str| {
        let values = format!(
            r#"{{"monitoring": {{"alerts": {{"enabled": true, "docsUrl": "https://docs/", "disabled": [{disabled}]}}}}}}"#
        );
        let command = ["helm", "template", CHART, "--show-only=templates/monitoring.yaml", "--values=-"];
        let rendered = try_run(&command, values.as_bytes())?;
        Ok::<_, String>(serde_saphyr::from_str::<Value>(&rendered).unwrap()["spec"]["groups"][0]["rules"].take())
    };
    let rules = render("").unwrap();
    for rule in rules.as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert_eq!(rule["annotations"]["runbook_url"], format!("https://docs/monitoring.md#{}", name.to_lowercase()));
        assert!(include_str!("../../docs/monitoring.md").contains(&format!("\n### {name}\n")), "{name} has no entry");
        assert!(include_str!("../cases/alerts.yaml").contains(&format!("alertname: {name}\n")), "{name} has no case");
    }
    let fewer = render(&rules[0]["alert"].to_string()).unwrap();
    assert_eq!(fewer.as_array().unwrap()[..], rules.as_array().unwrap()[1..]);
    assert!(render("\"Typo\"").unwrap_err().contains("there is no alert Typo"));
}
