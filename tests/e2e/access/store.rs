//! HTTPS to a real MinIO, the options of objects, and what a worker says when the store will not have it.

use aws_sdk_s3::Client;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use s3sink_tests::env::{block_on, lab_var, unique};
use s3sink_tests::pki::{Authority, CURRENT};
use s3sink_tests::servers::{Place, Server};
use s3sink_tests::{Action, Bucket, Launch, Operation, Proxy, Record, Sink, Store, Topic, When, Worker, wait};
use serde_json::json;

use super::{assert_keeps_secret, secret, wait_told};

/// A MinIO with HTTPS and the KMS key `lake`, and a bucket on it.
fn secure_store(authority: &Authority) -> (Server, Bucket) {
    let mut server = Server::unstarted_minio(Place::Shared);
    let (leaf, folder) = (authority.issue(&format!("IP:{}", server.ip), CURRENT), server.folder().join("certs"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("public.crt"), leaf.certificate).unwrap();
    std::fs::write(folder.join("private.key"), leaf.key).unwrap();
    server.environment.push(("MINIO_KMS_SECRET_KEY".into(), format!("lake:{}=", "A".repeat(43))));
    server.start();

    let store = Store { endpoint: format!("https://{}", server.address()), versioned: false };
    let mut bucket = Bucket::existing(store, &unique("secure"));
    let trust =
        TlsContext::builder().with_trust_store(TrustStore::empty().with_pem_certificate(&*authority.certificate));
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
    let http = http.tls_context(trust.build().unwrap()).build_https();
    bucket.client = Client::from_conf(bucket.client.config().to_builder().http_client(http).build());
    wait::until_ok("MinIO to start", || block_on(bucket.client.list_buckets().send()).map_err(Box::new));
    block_on(bucket.client.create_bucket().bucket(&bucket.name).send()).unwrap();
    (server, bucket)
}

/// One small object in partition 0, and one of two parts in partition 1.
fn send_small_and_large(topic: &Topic) {
    let large = Record::with_fields(format!(r#""text":"{}""#, "x".repeat(7 << 20)));
    topic.send([Record::numbered().partition(0), large.partition(1)]);
}

#[test]
fn https_with_a_private_authority_stores_encrypted_and_tagged_objects() {
    let authority = Authority::create();
    let ((server, bucket), topic) = (secure_store(&authority), Topic::create("https", 2));
    let sink = Sink::new(&topic, &bucket).with(json!({"s3": {
        "tls": {"ca": secret("minio", "ca.crt")},
        "partSize": "5Mi",
        "encryption": {"type": "Kms", "keyId": "lake"},
        "storageClass": "REDUCED_REDUNDANCY",
        "tags": {"team": "data platform", "cost=centre": "a+b/c"},
    }}));
    let launch = |s3| Launch::new(&sink.with(json!({"s3": s3}))).secret("minio", "ca.crt", &authority.certificate);
    let no_ca = launch(json!({"tls": null})).start();
    let no_tls = launch(json!({"tls": null, "endpoint": format!("http://{}", server.address())})).start();
    let plain_store = launch(json!({"endpoint": lab_var("AWS_ENDPOINT_URL").replace("http:", "https:")})).start();
    let unknown_class = launch(json!({"storageClass": "CELLAR"})).start();
    let unknown_key = launch(json!({"encryption": {"keyId": "pond"}, "prefix": "other"})).start();
    let worker = Launch::new(&sink).secret("minio", "ca.crt", &Authority::create().certificate).start();
    let untrusted = [&bucket.store.endpoint, "not signed by a trusted authority", "spec.s3.tls.ca"];
    wait_told(&no_ca, "StoreTlsFailed", &untrusted);
    // MinIO answers 400 or resets the connection, as timing has it.
    no_tls.wait("a hint at HTTPS", |status| status.problems.iter().any(|problem| problem.message.contains("https://")));
    wait_told(&plain_store, "StoreTlsFailed", &["does not speak TLS", "spec.s3.endpoint"]);
    wait_told(&unknown_class, "StoreRefused", &["spec.s3.storageClass", "change or remove it"]);
    wait_told(&unknown_key, "StoreRefused", &["spec.s3.encryption.keyId"]);
    wait_told(&worker, "StoreTlsFailed", &untrusted);
    drop((no_ca, no_tls, plain_store, unknown_class, unknown_key));

    worker.set_secret("minio", "ca.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    wait_told(&worker, "SecretUnreadable", &["ca.crt of Secret minio", "damaged"]);
    worker.set_secret("minio", "ca.crt", &authority.certificate);
    send_small_and_large(&topic);
    assert_eq!(sink.wait_exact(&topic).batches().len(), 2);
    worker.wait_untroubled();
    for key in bucket.keys("topics/") {
        let head = block_on(bucket.client.head_object().bucket(&bucket.name).key(&key).send()).unwrap();
        let tags = block_on(bucket.client.get_object_tagging().bucket(&bucket.name).key(&key).send()).unwrap().tag_set;
        let mut tags: Vec<_> = tags.iter().map(|tag| (tag.key(), tag.value())).collect();
        tags.sort_unstable();
        assert!(head.ssekms_key_id().is_some_and(|id| id.ends_with("lake")), "{key}: {head:?}");
        let class = head.storage_class().map(|class| class.as_str());
        if key.contains("/_s3sink/") {
            assert_eq!((class, tags), (None, vec![]), "{key}");
        } else {
            assert_eq!(class, Some("REDUCED_REDUNDANCY"), "{key}");
            assert_eq!(tags, [("cost=centre", "a+b/c"), ("team", "data platform")], "{key}");
        }
    }

    let own_keys = json!({"prefix": "own-keys", "encryption": {"type": "S3", "keyId": null}});
    let _other = Launch::new(&sink.named("default", &unique("sink")).with(json!({"s3": own_keys})))
        .secret("minio", "ca.crt", &authority.certificate)
        .start();
    let key = wait::until_ok("an object", || bucket.keys(&format!("own-keys/{}/", topic.name)).pop().ok_or("none"));
    let head = block_on(bucket.client.head_object().bucket(&bucket.name).key(key).send()).unwrap();
    assert_eq!(head.server_side_encryption().map(|kind| kind.as_str()), Some("AES256"));
}

/// MinIO keeps no ACL, so the requests are the evidence.
#[test]
fn every_write_has_the_acl_and_a_refusal_names_the_permissions() {
    let (topic, bucket) = (Topic::create("acl", 2), Bucket::create("acl"));
    let proxy = Proxy::start(&bucket);
    let options = json!({"acl": "bucket-owner-full-control", "tags": {"team": "data"}, "partSize": "5Mi"});
    let sink = Sink::new(&topic, &bucket).through(&proxy).with(json!({"s3": options}));
    let refusal = proxy.inject(When::publishing(), Action::Refuse);
    let worker = Worker::start(&sink);
    send_small_and_large(&topic);
    wait_told(&worker, "StoreAccessDenied", &[&bucket.name, "403", "s3:PutObjectAcl", "s3:PutObjectTagging"]);
    refusal.lift();
    sink.wait_exact(&topic);
    worker.wait_untroubled();

    let mut writes = proxy.exchanges();
    writes.retain(|write| matches!(write.request.operation, Operation::Put | Operation::StartUpload));
    for kind in [(Operation::Put, true), (Operation::Put, false), (Operation::StartUpload, false)] {
        assert!(writes.iter().any(|write| (write.request.operation, write.request.is_state()) == kind), "{kind:?}");
    }
    for write in writes {
        assert_eq!(write.headers["x-amz-acl"], "bucket-owner-full-control", "{write:?}");
    }
}

#[test]
fn bad_keys_and_then_a_missing_bucket_are_named_until_they_are_mended() {
    let (topic, bucket) = (Topic::create("keys", 1), Bucket::existing(Store::minio(), &unique("late")));
    let keys = json!({"accessKeyId": secret("lake", "id"), "secretAccessKey": secret("lake", "secret")});
    let sink = Sink::new(&topic, &bucket).with(json!({"s3": {"credentials": keys}}));
    // The lab's own keys are in the worker's environment, and must not be fallen back on.
    let worker = Launch::new(&sink).secret("lake", "id", "one\ntwo").secret("lake", "secret", "wrong-secret").start();
    wait_told(&worker, "SecretUnreadable", &["id of Secret lake has more than one line"]);
    worker.set_secret("lake", "id", "nobody");
    wait_told(&worker, "StoreCredentialsFailed", &["InvalidAccessKeyId", "spec.s3.credentials"]);
    worker.set_secret("lake", "id", &lab_var("AWS_ACCESS_KEY_ID"));
    wait_told(&worker, "StoreCredentialsFailed", &["SignatureDoesNotMatch", "spec.s3.credentials"]);
    assert_keeps_secret(&worker, "wrong-secret");
    worker.set_secret("lake", "secret", &lab_var("AWS_SECRET_ACCESS_KEY"));
    wait_told(&worker, "BucketNotFound", &[&bucket.name, "create it"]);

    let _bucket = Bucket::create_on(Store::minio(), &bucket.name);
    topic.send_numbered(10);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}
