//! One connector in each form that people keep it in.

use super::*;

fn lines(spell: impl Fn(&str, &str) -> String) -> String {
    PLAIN.lines().map(|line| line.split_once('=').unwrap()).map(|(key, value)| spell(key, value) + "\n").collect()
}

fn flat() -> Value {
    PLAIN.lines().map(|line| line.split_once('=').unwrap()).collect()
}

#[test]
fn every_form_gives_the_same_sink() {
    let mut typed = flat();
    (typed["flush.size"], typed["value.converter.schemas.enable"], typed["topics"]) =
        (json!(1e3), json!(false), json!(["orders", "refunds"]));
    let indented = lines(|key, value| format!("    {key}={value}"));
    let yaml = lines(|key, value| format!("    {key}: {value}"));
    let hcl = lines(|key, value| format!("    \"{key}\" = \"{value}\" # why"));
    let source = json!({"name": "other", "config": {"connector.class": "io.debezium.connector.mysql.MySqlConnector"}});
    let forms = [
        lines(|key, value| format!("  {key} :\t{value}  \n\n! a comment \\")),
        lines(|key, value| format!("{key} {value}")),
        lines(|key, value| format!("{key}: {value}")),
        PLAIN.replace("orders,refunds", "orders, \\\n    refunds,").replace("lake", "l\\u0061ke"),
        flat().to_string(),
        format!("{typed:#}"),
        format!("// the sink\n{{\n{}/* the end */}}", lines(|key, value| format!("\t\"{key}\": \"{value}\", # why"))),
        json!({"name": "orders", "config": flat(), "tasks": [{"config": flat()}], "type": "sink"}).to_string(),
        json!({"orders": {"info": {"name": "orders", "config": flat()}}, "other": {"info": source}}).to_string(),
        json!({"connectorName": "orders", "connectorConfiguration": flat()}).to_string(),
        format!("kind: ConfigMap\ndata:\n  a.properties: |\n{indented}"),
        format!("kind: ConfigMap\ndata:\n  a.json: '{}'", flat()),
        format!("# a comment\n---\nkind: Secret\n---\nkind: ConfigMap\ndata:\n{yaml}"),
        format!(
            "kind: KafkaConnector\nmetadata: {{name: orders, annotations: {{last: '{}'}}}}\nspec:\n  config:\n{yaml}",
            flat()
        ),
        format!("resource \"aws_mskconnect_connector\" \"a\" {{\n  connector_configuration = {{\n{hcl}  }}\n}}\n"),
        format!(
            "locals {{\n  end = \"ke\"\n  shared = {{\n{hcl}  }}\n}}\nresource \"kafka-connect_connector\" \"a\" {{\n  \
             config = merge(local.shared, {{ \"s3.bucket.name\" = \"la${{local.end}}\", \"flush.size\" : 1000 }})\n}}\n"
        ),
    ];
    let plain = with("");
    for form in forms {
        for text in [format!("\u{FEFF}{}", form.replace('\n', "\r\n")), form] {
            let imported = try_import(&text).unwrap_or_else(|error| panic!("{error:#}: {text}"));
            assert_eq!((&imported.manifest, imported.said()), (&plain.manifest, plain.said()), "{text}");
        }
    }
}

#[test]
fn every_form_gives_the_same_sink_for_the_other_vendors() {
    let template = "file.name.template=raw/{{topic}}/{{timestamp:unit=yyyy}}/{{partition}}-{{start_offset}}\n";
    for properties in [cloud::CLOUD.to_owned(), format!("{}{template}", aiven::AIVEN), lenses::LENSES.to_owned()] {
        let flat: Value = properties.lines().map(|line| line.split_once('=').unwrap()).collect();
        let indented: String = properties.lines().map(|line| format!("    {line}\n")).collect();
        let mut config = flat.clone();
        let class = config["connector.class"].take();
        let expected = try_import(&properties).unwrap();
        assert!(expected.manifest.is_some(), "{}", expected.said());
        for text in [
            flat.to_string(),
            json!({"name": "orders", "config": flat}).to_string(),
            format!("kind: ConfigMap\ndata:\n  a.properties: |\n{indented}"),
            format!("kind: KafkaConnector\nmetadata: {{name: orders}}\nspec:\n  class: {class}\n  config: {config}\n"),
            format!("resource \"aws_mskconnect_connector\" \"a\" {{\n  connector_configuration = {flat}\n}}\n"),
        ] {
            let imported = try_import(&text).unwrap();
            assert_eq!((&imported.manifest, imported.said()), (&expected.manifest, expected.said()), "{text}");
        }
    }
}

#[test]
fn one_of_several_connectors_is_chosen_by_name() {
    let mut second = flat();
    second["name"] = "second".into();
    let both = json!([flat(), second]).to_string();
    assert!(try_import(&both).err().unwrap().to_string().contains(r#"--connector: ["orders", "second"]"#));
    assert_eq!(source::connector(&both, Path::new("-"), Some("second")).unwrap().settings["name"], "second");
    assert!(try_import("").err().unwrap().to_string().contains("no connector's configuration"));
}

#[test]
fn terraform_gives_its_defaults_and_its_login_and_guesses_nothing_else() {
    let resource = |config: &str| {
        format!(
            "variable \"size\" {{\n default = 7000\n}}\nlocals {{\n a = local.b\n b = local.a\n}}\n\
             resource \"aws_mskconnect_connector\" \"a\" {{\n connector_configuration = merge({}, {config})\n \
             kafka_cluster {{\n apache_kafka_cluster {{\n bootstrap_servers = \"a:9098,b:9098\"\n }}\n }}\n \
             kafka_cluster_client_authentication {{\n authentication_type = \"IAM\"\n }}\n}}\n",
            flat()
        )
    };
    let imported = try_import(&resource(r#"{"flush.size" = var.size}"#)).unwrap();
    let spec = imported.spec();
    assert_eq!(
        [&spec["flush"]["records"], &spec["kafka"]["bootstrapServers"][1], &spec["kafka"]["sasl"]["mechanism"]],
        [&json!(7000), &json!("b:9098"), &json!("AwsMskIam")]
    );
    imported.assert_says("warning: var.size", "defaults");
    try_import(&resource(r#"{topics = "${var.stage}-orders"}"#)).unwrap().assert_says("error: topics", "unresolved");
    for (config, problem) in [("var.more", "merges in settings"), ("{topics = local.a}", "circle")] {
        assert!(try_import(&resource(config)).err().unwrap().to_string().contains(problem));
    }
}

#[test]
fn a_worker_gives_what_the_connector_leaves_to_it() {
    let import_with = |connector: &str, worker: &str| {
        let connector = source::connector(connector, Path::new("-"), None).unwrap();
        import(Connector { worker: source::worker(worker, Path::new("-")).unwrap(), ..connector })
    };
    let worker = "bootstrap.servers=w:9092\nvalue.converter=JsonConverter\nvalue.converter.schemas.enable=true\nconsumer.max.poll.records=9";
    let own = import_with(PLAIN, worker).spec();
    assert_eq!(
        [&own["kafka"]["config"], &own["input"]["value"]],
        [&json!({"max.poll.records": "9"}), &json!({"format": "Json"})]
    );

    let inherited = import_with(&PLAIN.replace("value.converter=", "#"), worker);
    assert_eq!(inherited.spec()["input"]["value"]["format"], "ConnectJson");
    inherited.assert_says("warning: value.converter.schemas.enable", "Connect ignores it");
    assert_eq!(
        import_with(PLAIN, "CONNECT_BOOTSTRAP_SERVERS=d:9092").spec()["kafka"]["bootstrapServers"],
        json!(["d:9092"])
    );

    let strimzi = "kind: KafkaConnect\nspec:\n  bootstrapServers: main:9093\n  tls: {trustedCertificates: [{secretName: ca, certificate: ca.crt}]}\n  \
                   authentication: {type: scram-sha-512, username: u, passwordSecret: {secretName: u, password: password}}";
    let kafka = import_with(PLAIN, strimzi).spec()["kafka"].take();
    assert_eq!(kafka["tls"], json!({"ca": {"name": "ca", "key": "ca.crt"}}));
    assert_eq!(
        kafka["sasl"],
        json!({"mechanism": "ScramSha512", "username": "u", "password": {"name": "u", "key": "password"}})
    );
}
