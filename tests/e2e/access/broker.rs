//! A real broker with a listener for each way of connecting, and for each way of getting it wrong.

use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};

use s3sink_tests::command::run;
use s3sink_tests::env::{lab_var, unique};
use s3sink_tests::pki::{Authority, CURRENT, EXPIRED, Leaf};
use s3sink_tests::servers::{Brokers, Place, free_port};
use s3sink_tests::{Launch, Sink, Topic};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::secret;

/// The Secrets are named and laid out as Strimzi's are.
pub const CA_SECRET: &str = "main-cluster-ca-cert";
pub const USER_SECRET: &str = "orders-user";
pub const PLAIN_USER: &str = "orders";
pub const PLAIN_PASSWORD: &str = "plain p@ss=wörd,1";

#[derive(Clone, Copy, Debug)]
pub enum Listener {
    Plaintext,
    Controller,
    Tls,
    MutualTls,
    /// PLAIN and both SCRAMs, over TLS.
    SaslTls,
    /// SCRAM-SHA-512 alone, without TLS.
    Sasl,
    Expired,
    Misnamed,
    /// Plaintext. It advertises the port of `Msk`, on which a stand-in may listen.
    BehindMsk,
    Msk,
    /// OAUTHBEARER with unsigned tokens of the scope `kafka`. It advertises the port of `OAuth`, for a relay.
    BehindOAuth,
    OAuth,
}

pub struct Broker {
    pub host: String,
    /// As with Strimzi, one authority signs for the brokers and another for the clients.
    pub cluster_ca: Authority,
    pub clients_ca: Authority,
    ports: [u16; 12],
    files: TempDir,
}

/// A broker that stops with the last test that holds it.
pub struct SharedBroker {
    broker: Arc<Broker>,
    _running: mpsc::Sender<()>,
}

impl std::ops::Deref for SharedBroker {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl Broker {
    pub fn shared() -> Arc<SharedBroker> {
        static RUNNING: Mutex<Weak<SharedBroker>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        running.upgrade().unwrap_or_else(|| {
            let ((started, has_started), (_running, ended)) = (mpsc::channel(), mpsc::channel());
            // A server ends with the thread that started it, so that cannot be a test's.
            std::thread::spawn(move || {
                let (broker, _process) = Self::start();
                started.send(Arc::new(broker)).unwrap();
                _ = ended.recv();
            });
            let shared = Arc::new(SharedBroker { broker: has_started.recv().expect("start a broker"), _running });
            *running = Arc::downgrade(&shared);
            shared
        })
    }

    pub fn start() -> (Self, Brokers) {
        let broker = Self {
            host: lab_var("S3SINK_LAB_HOST"),
            cluster_ca: Authority::create(),
            clients_ca: Authority::create(),
            ports: std::array::from_fn(|_| free_port()),
            files: TempDir::with_prefix("s3sink-keys-").unwrap(),
        };
        let properties = broker.properties();
        (broker, Brokers::start(1, Place::Shared, &properties.lines().map(str::trim).collect::<Vec<_>>()))
    }

    fn properties(&self) -> String {
        use Listener::*;
        let protocols = [
            (Plaintext, "PLAINTEXT"),
            (Controller, "PLAINTEXT"),
            (Tls, "SSL"),
            (MutualTls, "SSL"),
            (SaslTls, "SASL_SSL"),
            (Sasl, "SASL_PLAINTEXT"),
            (Expired, "SSL"),
            (Misnamed, "SSL"),
            (BehindMsk, "PLAINTEXT"),
            (BehindOAuth, "SASL_PLAINTEXT"),
        ];
        let names = protocols.map(|(listener, protocol)| (format!("{listener:?}").to_uppercase(), listener, protocol));
        let listeners = names.each_ref().map(|(name, listener, _)| format!("{name}://{}", self.address(*listener)));
        let listeners = listeners.join(",");
        let advertised = listeners.replace(&self.address(BehindMsk), &self.address(Msk));
        let advertised = advertised.replace(&self.address(BehindOAuth), &self.address(OAuth));
        let protocols = names.map(|(name, _, protocol)| format!("{name}:{protocol}")).join(",");

        let write = |name: &str, content: &str| {
            let path = self.files.path().join(name);
            std::fs::write(&path, content).unwrap();
            path.display().to_string()
        };
        let keystore = |name: &str, leaf: Leaf| write(name, &(leaf.key + &leaf.certificate));
        let own_name = format!("IP:{}", self.host);
        let good = keystore("good", self.cluster_ca.issue(&own_name, CURRENT));
        let expired = keystore("expired", self.cluster_ca.issue(&own_name, EXPIRED));
        let misnamed = keystore("misnamed", self.cluster_ca.issue("DNS:other.invalid", CURRENT));
        let truststore = write("clients", &self.clients_ca.certificate);
        let controller = self.address(Controller);
        let scram = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;";
        let plain = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required";
        let bearer = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
        // Properties are read as Latin-1.
        let password = PLAIN_PASSWORD.replace('ö', r"\u00f6");
        format!(
            "listeners={listeners}
            advertised.listeners={advertised}
            listener.security.protocol.map={protocols}
            controller.quorum.voters=1@{controller}
            broker.session.timeout.ms=30000
            num.network.threads=1
            ssl.keystore.type=PEM
            ssl.keystore.location={good}
            ssl.truststore.type=PEM
            ssl.truststore.location={truststore}
            listener.name.mutualtls.ssl.client.auth=required
            listener.name.expired.ssl.keystore.location={expired}
            listener.name.misnamed.ssl.keystore.location={misnamed}
            listener.name.sasltls.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            listener.name.sasltls.plain.{plain} user_{PLAIN_USER}=\"{password}\";
            listener.name.sasltls.scram-sha-256.{scram}
            listener.name.sasltls.scram-sha-512.{scram}
            listener.name.sasl.sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.sasl.scram-sha-512.{scram}
            listener.name.sasl.scram-sha-512.connections.max.reauth.ms=10000
            listener.name.behindoauth.sasl.enabled.mechanisms=OAUTHBEARER
            listener.name.behindoauth.oauthbearer.{bearer} unsecuredLoginStringClaim_sub=\"broker\" unsecuredValidatorRequiredScope=\"kafka\";
            listener.name.behindoauth.oauthbearer.connections.max.reauth.ms=3600000
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            allow.everyone.if.no.acl.found=true
            super.users=User:ANONYMOUS"
        )
    }

    pub fn address(&self, listener: Listener) -> String {
        format!("{}:{}", self.host, self.ports[listener as usize])
    }

    pub fn topic(&self, label: &str, partitions: i32) -> Topic {
        Topic::create_on(&self.address(Listener::Plaintext), &unique(label), partitions, 1, &[])
    }

    /// One of Kafka's own tools, with arguments that have no spaces.
    pub fn administer(&self, tool: &str, arguments: &str) {
        let bootstrap = self.address(Listener::Plaintext);
        run(&[tool, "--bootstrap-server", &bootstrap].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
    }

    /// On the listener `Sasl`, open connections must log in again within ten seconds.
    pub fn set_password(&self, user: &str, mechanism: &str, password: &str) {
        let change = format!("--add-config {mechanism}=[password={password}]");
        self.administer("kafka-configs", &format!("--alter --entity-type users --entity-name {user} {change}"));
    }

    /// The sink on another listener, with `kafka` merged into its `spec.kafka`.
    pub fn connect(&self, sink: &Sink, listener: Listener, kafka: Value) -> Sink {
        sink.with(json!({"kafka": {"bootstrapServers": [self.address(listener)]}})).with(json!({"kafka": kafka}))
    }

    /// A worker that has the cluster's CA.
    pub fn launch(&self, sink: &Sink) -> Launch {
        Launch::new(sink).secret(CA_SECRET, "ca.crt", &self.cluster_ca.certificate)
    }
}

pub fn tls() -> Value {
    json!({"ca": secret(CA_SECRET, "ca.crt")})
}

pub fn mutual_tls() -> Value {
    let (certificate, key) = (secret(USER_SECRET, "user.crt"), secret(USER_SECRET, "user.key"));
    json!({"ca": secret(CA_SECRET, "ca.crt"), "certificate": certificate, "key": key})
}

pub fn sasl(mechanism: &str, user: &str) -> Value {
    json!({"mechanism": mechanism, "username": user, "password": secret(USER_SECRET, "password")})
}

pub fn with_leaf(launch: Launch, leaf: &Leaf) -> Launch {
    launch.secret(USER_SECRET, "user.crt", &leaf.certificate).secret(USER_SECRET, "user.key", &leaf.key)
}
