use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use super::*;

/// What the stand-in answers for each path and query, and the `Authorization` of each request that it has had.
#[derive(Default)]
struct Server {
    answers: Mutex<HashMap<String, (u16, String)>>,
    requests: Mutex<Vec<Option<String>>>,
}

impl Server {
    fn answer(&self, path: &str, status: u16, body: Value) {
        lock(&self.answers).insert(format!("/api/{path}"), (status, body.to_string()));
    }
}

async fn start() -> (Arc<Server>, String) {
    let serve = async |State(server): State<Arc<Server>>, uri: Uri, headers: HeaderMap| {
        lock(&server.requests).push(headers.get("authorization").map(|value| value.to_str().unwrap().into()));
        let (status, body) =
            lock(&server.answers).get(&uri.to_string()).cloned().unwrap_or((404, "no such page".into()));
        (StatusCode::from_u16(status).unwrap(), body)
    };
    let (server, listener) = (Arc::<Server>::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/api/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve).with_state(server.clone())).into_future());
    (server, url)
}

fn open(url: &str) -> Schemas {
    Schemas::open(&SchemaRegistry { url: url.into(), basic_auth: None, tls: None }, Path::new("")).unwrap()
}

async fn outcome_when(
    schemas: &Schemas,
    id: u32,
    is_it: fn(&Result<Arc<Document>, Refusal>) -> bool,
) -> Result<Arc<Document>, Refusal> {
    for _ in 0..20_000 {
        match schemas.get(id) {
            outcome if is_it(&outcome) => return outcome,
            _ => tokio::time::sleep(Duration::from_millis(3)).await,
        }
    }
    panic!("schema {id} stays {:?}", schemas.get(id));
}

async fn answer(schemas: &Schemas, id: u32) -> Result<Arc<Document>, Refusal> {
    outcome_when(schemas, id, |outcome| !matches!(outcome, Err(Refusal::Wait(None)))).await
}

#[tokio::test]
async fn a_schema_is_fetched_once_with_its_references_in_order() {
    let (server, url) = start().await;
    let link = |name: &str| json!({"name": name, "subject": format!("x/{name}"), "version": 1});
    server.answer(
        "schemas/ids/7",
        200,
        json!({"schema": "main", "schemaType": "PROTOBUF", "references": [link("a"), link("b")]}),
    );
    server.answer(
        "subjects/x%2Fa/versions/1?deleted=true",
        200,
        json!({"schema": "A", "references": [link("b"), link("a")]}),
    );
    server.answer("subjects/x%2Fb/versions/1?deleted=true", 200, json!({"schema": "B"}));
    let secrets = tempfile::tempdir().unwrap();
    std::fs::create_dir(secrets.path().join("registry")).unwrap();
    std::fs::write(secrets.path().join("registry/password"), "secret\n").unwrap();
    let registry =
        json!({"url": url, "basicAuth": {"username": "me", "password": {"name": "registry", "key": "password"}}});
    let schemas = Schemas::open(&serde_json::from_value(registry).unwrap(), secrets.path()).unwrap();

    let references = [("b", "B"), ("a", "A")].map(|(name, text)| Reference { name: name.into(), text: text.into() });
    let expected = Document { format: InputFormat::Protobuf, text: "main".into(), references: references.into() };
    assert_eq!(*answer(&schemas, 7).await.unwrap(), expected);
    assert_eq!(*schemas.get(7).unwrap(), expected);
    assert_eq!(*lock(&server.requests), vec![Some("Basic bWU6c2VjcmV0".into()); 3]);
}

#[tokio::test]
async fn only_the_registrys_own_word_makes_a_bad_record() {
    let (server, url) = start().await;
    let schemas = open(&url.replace("http://", "http://me:hunter2@"));
    server.answer("schemas/ids/1", 404, json!({"error_code": 40403, "message": "Schema 1 not found"}));
    assert!(matches!(answer(&schemas, 1).await, Err(Refusal::Bad(cause)) if cause.contains("does not know")));

    server.answer("schemas/ids/3", 503, json!({}));
    server.answer("schemas/ids/4", 401, json!({"error_code": 40101}));
    server.answer("schemas/ids/5", 200, json!("a login page"));
    server.answer(
        "schemas/ids/6",
        200,
        json!({"schema": "", "references": [{"name": "a", "subject": "gone", "version": 1}]}),
    );
    for (id, expected) in
        [(2, "check its url"), (3, "503"), (4, "check basicAuth"), (5, "not as a registry"), (6, "\"gone\"")]
    {
        let Err(Refusal::Wait(Some(fault))) = answer(&schemas, id).await else {
            panic!("schema {id} is not waited for")
        };
        assert!(fault.message.contains(expected) && !fault.message.contains("hunter2"), "{fault}");
    }

    server.answer("schemas/ids/3", 200, json!({"schema": "\"int\""}));
    assert_eq!(outcome_when(&schemas, 3, Result::is_ok).await.unwrap().format, InputFormat::Avro);
}

#[tokio::test]
async fn the_cache_and_each_schema_have_a_limit() {
    let (server, url) = start().await;
    let schemas = open(&url);
    for id in 1..=12 {
        server.answer(&format!("schemas/ids/{id}"), 200, json!({"schema": " ".repeat(1 << 20)}));
        answer(&schemas, id).await.unwrap();
        assert!(lock(&schemas.0.cache).values().map(Entry::memory_bytes).sum::<usize>() <= CACHE_BYTES);
    }
    assert!(answer(&schemas, 1).await.is_ok(), "what was forgotten is fetched again");
    server.answer("schemas/ids/13", 200, json!({"schema": " ".repeat(4 << 20)}));
    assert!(matches!(answer(&schemas, 13).await, Err(Refusal::Bad(cause)) if cause.contains("more than 3 MiB")));
}
