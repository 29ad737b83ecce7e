use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use s3sink_api::spec::{InputFormat, RegistryKind};
use s3sink_format::{Reference, SchemaId};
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
        self.answers.lock().insert(format!("/api/{path}"), (status, body.to_string()));
    }
}

async fn start() -> (Arc<Server>, String) {
    let serve = async |State(server): State<Arc<Server>>, uri: Uri, headers: HeaderMap| {
        server.requests.lock().push(headers.get("authorization").map(|value| value.to_str().unwrap().into()));
        let (status, body) =
            server.answers.lock().get(&uri.to_string()).cloned().unwrap_or((404, "no such page".into()));
        (StatusCode::from_u16(status).unwrap(), body)
    };
    let (server, listener) = (Arc::<Server>::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/api/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve).with_state(server.clone())).into_future());
    (server, url)
}

fn open(url: &str) -> Schemas {
    Schemas::open(&SchemaRegistry { url: url.into(), ..SchemaRegistry::default() }, Path::new("")).unwrap()
}

fn key(id: u32) -> SchemaKey {
    SchemaKey { id: SchemaId::Number(id), subject: None, format: InputFormat::Avro }
}

async fn outcome_when(
    schemas: &Schemas,
    key: &SchemaKey,
    is_it: fn(&Result<Arc<Document>, DecodeError>) -> bool,
) -> Result<Arc<Document>, DecodeError> {
    for _ in 0..20_000 {
        match schemas.get(key) {
            outcome if is_it(&outcome) => return outcome,
            _ => tokio::time::sleep(Duration::from_millis(3)).await,
        }
    }
    panic!("{key:?} stays {:?}", schemas.get(key));
}

async fn answer(schemas: &Schemas, id: u32) -> Result<Arc<Document>, DecodeError> {
    settled(schemas, &key(id)).await
}

async fn settled(schemas: &Schemas, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
    outcome_when(schemas, key, |outcome| !matches!(outcome, Err(DecodeError::Wait(None)))).await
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
    assert_eq!(*schemas.get(&key(7)).unwrap(), expected);
    assert_eq!(*server.requests.lock(), vec![Some("Basic bWU6c2VjcmV0".into()); 3]);
}

#[tokio::test]
async fn of_two_versions_of_a_reference_one_is_taken() {
    let (server, url) = start().await;
    let link = |name: &str, version: u8| json!({"name": name, "subject": name, "version": version});
    for (name, version, references) in [
        ("currency", 1, json!([])),
        ("money", 1, json!([link("currency", 1)])),
        ("money", 2, json!([])),
        ("line", 1, json!([link("money", 1)])),
        ("money", 10, json!([])),
        ("cart", 1, json!([link("line", 1), link("money", 10)])),
    ] {
        let schema = json!({"schema": format!("{name} {version}"), "references": references});
        server.answer(&format!("subjects/{name}/versions/{version}?deleted=true"), 200, schema);
    }
    let (money_first, line_first) = ([link("money", 2), link("line", 1)], [link("line", 1), link("money", 2)]);
    let cases: [(_, &[Value], _); _] = [
        ("PROTOBUF", &money_first, "money 2, line 1"),
        ("PROTOBUF", &line_first, "money 2, line 1"),
        ("PROTOBUF", &[link("money", 2), link("cart", 1)], "money 10, line 1, cart 1"),
        ("PROTOBUF", &[link("cart", 1), link("money", 2)], "money 10, line 1, cart 1"),
        ("JSON", &money_first, "money 2, line 1"),
        ("JSON", &line_first, "money 2, line 1"),
        ("AVRO", &money_first, "money 2, line 1"),
        ("AVRO", &line_first, "currency 1, money 1, line 1"),
    ];
    let schemas = open(&url);
    for (id, (format, links, expected)) in (1..).zip(cases) {
        let schema = json!({"schema": "", "schemaType": format, "references": links});
        server.answer(&format!("schemas/ids/{id}"), 200, schema);
        let document = answer(&schemas, id).await.unwrap();
        let texts: Vec<_> = document.references.iter().map(|reference| reference.text.as_str()).collect();
        assert_eq!(texts.join(", "), expected, "{format} {links:?}");
    }
}

#[tokio::test]
async fn only_the_registrys_own_word_makes_a_bad_record() {
    let (server, url) = start().await;
    let schemas = open(&url.replace("http://", "http://me:hunter2@"));
    server.answer("schemas/ids/1", 404, json!({"error_code": 40403, "message": "Schema 1 not found"}));
    assert!(matches!(answer(&schemas, 1).await, Err(DecodeError::Bad(cause)) if cause.contains("does not know")));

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
        let Err(DecodeError::Wait(Some(fault))) = answer(&schemas, id).await else {
            panic!("schema {id} is not waited for")
        };
        assert!(fault.message.contains(expected) && !fault.message.contains("hunter2"), "{fault}");
    }

    server.answer("schemas/ids/3", 200, json!({"schema": "\"int\""}));
    assert_eq!(outcome_when(&schemas, &key(3), Result::is_ok).await.unwrap().format, InputFormat::Avro);
}

#[tokio::test]
async fn the_cache_and_each_schema_have_a_limit() {
    let (server, url) = start().await;
    let schemas = open(&url);
    for id in 1..=12 {
        server.answer(&format!("schemas/ids/{id}"), 200, json!({"schema": " ".repeat(1 << 20)}));
        answer(&schemas, id).await.unwrap();
        assert!(schemas.0.cache.lock().values().map(CachedSchema::memory_bytes).sum::<usize>() <= CACHE_BYTES);
    }
    assert!(answer(&schemas, 1).await.is_ok(), "what was forgotten is fetched again");
    server.answer("schemas/ids/13", 200, json!({"schema": " ".repeat(4 << 20)}));
    assert!(
        matches!(answer(&schemas, 13).await, Err(DecodeError::Unusable(cause)) if cause.contains("more than 3 MiB"))
    );
}

#[tokio::test]
async fn the_subject_leads_to_the_context_but_is_not_insisted_on() {
    let (server, url) = start().await;
    let schemas = open(&url);
    let references = json!([{"name": "a", "subject": "address", "version": 2}]);
    server.answer("schemas/ids/1", 200, json!({"schema": "default"}));
    server.answer(
        "schemas/ids/1?subject=eu-value",
        200,
        json!({"schema": "eu", "subject": ":.eu:eu-value", "references": references}),
    );
    server.answer("subjects/:.eu:address/versions/2?deleted=true", 200, json!({"schema": "address"}));
    server.answer("schemas/ids/1?subject=locked-value", 403, json!({"error_code": 40301}));
    server.answer("schemas/guids/00000000-0000-0000-0000-0000000000ff", 200, json!({"schema": "by guid"}));
    let of = |subject: &str| SchemaKey { subject: Some(subject.into()), ..key(1) };
    let by_guid = SchemaKey { id: SchemaId::Uuid(255_u128.to_be_bytes()), ..key(0) };
    for (key, expected) in
        [(of("eu-value"), "eu"), (of("locked-value"), "default"), (of("other-value"), "default"), (by_guid, "by guid")]
    {
        assert_eq!(settled(&schemas, &key).await.unwrap().text, expected);
    }
    server.answer("schemas/ids/2?subject=locked-value", 403, json!({"error_code": 40301}));
    server.answer("schemas/ids/2", 404, json!({"error_code": 40403}));
    let locked = SchemaKey { id: SchemaId::Number(2), ..of("locked-value") };
    assert!(matches!(settled(&schemas, &locked).await, Err(DecodeError::Wait(Some(_)))));
}

#[tokio::test]
async fn a_bearer_token_is_kept_until_it_is_refused() {
    let (server, url) = start().await;
    let secrets = tempfile::tempdir().unwrap();
    std::fs::create_dir(secrets.path().join("login")).unwrap();
    std::fs::write(secrets.path().join("login/secret"), "hunter2\n").unwrap();
    let open = |registry| Schemas::open(&serde_json::from_value(registry).unwrap(), secrets.path()).unwrap();
    let secret = json!({"name": "login", "key": "secret"});
    (1..=3).for_each(|id| server.answer(&format!("schemas/ids/{id}"), 200, json!({"schema": ""})));
    server.answer("schemas/ids/4", 401, json!({}));
    let seen = || std::mem::take(&mut *server.requests.lock()).into_iter().flatten().collect::<Vec<_>>();

    answer(&open(json!({"url": url, "token": secret})), 1).await.unwrap();
    assert_eq!(seen(), ["Bearer hunter2"]);

    let schemas = open(
        json!({"url": url, "oauth": {"tokenUrl": format!("{url}token"), "clientId": "me", "clientSecret": secret}}),
    );
    server.answer("token", 401, json!({"error": "invalid_client", "error_description": "hunter2 is wrong"}));
    let Err(DecodeError::Wait(Some(fault))) = answer(&schemas, 9).await else { panic!("it is not waited for") };
    assert!(
        fault.message.contains("\"invalid_client\"; check oauth.clientId") && !fault.message.contains("hunter2"),
        "{fault}"
    );
    server.answer("token", 200, json!({"access_token": "t", "expires_in": 600}));
    for id in [1, 2, 4, 3] {
        assert_eq!(answer(&schemas, id).await.is_ok(), id != 4);
    }
    let login = "Basic bWU6aHVudGVyMg==";
    assert_eq!(seen(), [login, login, "Bearer t", "Bearer t", "Bearer t", login, "Bearer t"]);
}

#[tokio::test]
async fn only_apicurios_and_glues_own_word_makes_a_bad_record() {
    let (server, url) = start().await;
    let apicurio = SchemaRegistry { kind: Some(RegistryKind::Apicurio), url: url.clone(), ..SchemaRegistry::default() };
    let schemas = Schemas::open(&apicurio, Path::new("")).unwrap();
    server.answer("ids/contentIds/1", 404, json!({"name": "ContentNotFoundException"}));
    server.answer("ids/contentIds/2", 404, json!({"name": "NotFoundException"}));
    let content = |id| SchemaKey { id: SchemaId::Content(id), ..key(0) };
    assert!(matches!(settled(&schemas, &content(1)).await, Err(DecodeError::Bad(cause)) if cause.contains("idBytes")));
    assert!(matches!(settled(&schemas, &content(2)).await, Err(DecodeError::Wait(_))));

    let glue = SchemaRegistry { kind: Some(RegistryKind::Glue), ..apicurio };
    let keys = Arc::new(|| Ok(AwsKeys { id: "id".into(), secret: "secret".into(), session_token: None }));
    let schemas = Schemas::connect_as(keys, &glue, &Secrets::read([].into_iter(), Path::new("")).unwrap()).unwrap();
    let version = |id| SchemaKey { id: SchemaId::Uuid([id; 16]), ..key(0) };
    server.answer("", 400, json!({"__type": "com.amazonaws.glue#EntityNotFoundException"}));
    assert!(matches!(settled(&schemas, &version(1)).await, Err(DecodeError::Bad(_))));
    server.answer("", 400, json!({"__type": "AccessDeniedException"}));
    let Err(DecodeError::Wait(Some(fault))) = settled(&schemas, &version(2)).await else {
        panic!("it is not waited for")
    };
    assert!(fault.message.contains("glue:GetSchemaVersion"), "{fault}");
}
