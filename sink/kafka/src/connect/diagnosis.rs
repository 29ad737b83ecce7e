//! Why connections to the brokers fail. A request that cannot be sent only times out; the cause arrives apart from it,
//! as text from librdkafka.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_api::report::Reason;
use s3sink_api::spec::{Kafka, SecretRef};
use s3sink_credentials::tls::TlsError;
use s3sink_ledger::Fault;

use super::security;

/// librdkafka repeats an error that lasts every 30 seconds, after its next attempt.
const EXPLAINS_FOR: Duration = Duration::from_secs(45);

/// In the order in which they make the best explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Server(TlsError),
    ClientCertificateRefused,
    TlsExpected,
    SaslNotExpected,
    MechanismNotEnabled,
    LoginRefused,
    /// A broker that is starting or stopping also hangs up, so these three are only suspicions.
    HungUpOnTls,
    HungUpAfterGreeting,
    HungUpOnGreeting,
    /// No connection was made, so the broker's earlier symptoms no longer apply.
    Unreachable,
}

impl Symptom {
    /// The broker's address and its symptom, from a line such as `ssl://kafka:9093/bootstrap: SSL handshake failed: …`.
    pub fn read(line: &str) -> Option<(&str, Self)> {
        let has = |words: &[&str]| words.iter().any(|words| line.contains(words));
        let symptom = if has(&["certificate verify failed"]) {
            Self::Server(TlsError::BadCertificate)
        } else if has(&["alert bad certificate", "alert certificate", "alert unknown ca"]) {
            Self::ClientCertificateRefused
        } else if has(&["PLAINTEXT broker listener", "wrong version number"])
            || has(&["SSL handshake failed"]) && has(&["unexpected eof"])
        {
            Self::HungUpOnTls
        } else if has(&["SSL handshake failed"]) {
            Self::Server(TlsError::Handshake)
        } else if has(&["not valid in current SASL state"]) {
            Self::SaslNotExpected
        } else if has(&["Unsupported SASL mechanism"]) {
            Self::MechanismNotEnabled
        } else if has(&["SASL authentication error", "authentication failed"]) && !has(&["Local: "]) {
            Self::LoginRefused
        } else if has(&["Disconnected", "Invalid response size"]) && has(&["in state APIVERSION_QUERY"]) {
            Self::HungUpOnGreeting
        } else if has(&["Disconnected"]) && has(&["in state UP"]) {
            Self::HungUpAfterGreeting
        } else if has(&["Connect to ", "Failed to resolve", "Failed to connect"]) {
            Self::Unreachable
        } else {
            return None;
        };
        let line = line.strip_prefix("[thrd:").and_then(|rest| Some(rest.split_once("]: ")?.1)).unwrap_or(line);
        // A coordinator's line has its role first, and then its address.
        let name = line.split(": ").take(2).find(|name| name.contains(':'))?;
        Some((name.rsplit("://").next()?.split('/').next()?, symptom))
    }

    fn is_suspicion(self) -> bool {
        matches!(self, Self::HungUpOnTls | Self::HungUpOnGreeting | Self::HungUpAfterGreeting)
    }

    fn fault(self, address: &str, spec: &Kafka) -> Option<Fault> {
        let has_certificate = spec.tls.as_ref().is_some_and(|tls| tls.certificate.is_some());
        let tls = |message: String| Fault::new(Reason::KafkaTlsFailed, message);
        let login = |message: String| Fault::new(Reason::KafkaAuthenticationFailed, message);
        let other_port = "or use another listener's port";
        Some(match self {
            Self::Server(error) => tls(error.sentence(
                &format!("the broker {address}"),
                "spec.kafka.tls.ca",
                "spec.kafka.bootstrapServers",
            )),
            Self::ClientCertificateRefused if has_certificate => {
                tls("Kafka refused the client certificate; check that spec.kafka.tls.certificate has not expired, \
                 and that the brokers trust the CA that signed it"
                    .into())
            }
            Self::ClientCertificateRefused => {
                tls("Kafka asks for a client certificate; set spec.kafka.tls.certificate and key".into())
            }
            Self::TlsExpected => tls(format!("Kafka expects TLS on this port; set spec.kafka.tls, {other_port}")),
            Self::HungUpOnTls => tls(format!(
                "Kafka hangs up on the TLS handshake, as a listener without TLS does; \
                 if the brokers are up, remove spec.kafka.tls, {other_port}"
            )),
            Self::HungUpAfterGreeting if spec.sasl.is_none() => login(format!(
                "Kafka hangs up after the greeting, as a listener that needs a login does; set spec.kafka.sasl, {other_port}"
            )),
            Self::SaslNotExpected => {
                login(format!("Kafka takes no SASL login on this port; remove spec.kafka.sasl, {other_port}"))
            }
            Self::MechanismNotEnabled => login(format!(
                "Kafka does not offer the mechanism {:?} on this port; change spec.kafka.sasl.mechanism, {other_port}",
                spec.sasl.as_ref()?.mechanism
            )),
            Self::LoginRefused if security::uses_msk(spec) => login(
                "MSK refused the IAM login; allow the role kafka-cluster:Connect on the cluster, \
                 and check spec.kafka.sasl.region"
                    .into(),
            ),
            Self::LoginRefused => {
                let sasl = spec.sasl.as_ref()?;
                let user = match &sasl.username {
                    Some(user) => format!(" of {user:?}; check spec.kafka.sasl.username"),
                    None => "; check spec.kafka.sasl.usernameFrom".to_owned(),
                };
                login(match &sasl.password {
                    Some(SecretRef { name, key, .. }) => {
                        format!("Kafka refused the login{user}, and the password in the key {key} of Secret {name}")
                    }
                    None => "Kafka refused the token; check spec.kafka.sasl.oauth.scope and extensions, and that the \
                             brokers trust its issuer and audience"
                        .to_owned(),
                })
            }
            Self::HungUpOnGreeting | Self::HungUpAfterGreeting | Self::Unreachable => return None,
        })
    }
}

/// The latest symptom of each broker.
#[derive(Default)]
pub struct Diagnosis {
    symptoms: BTreeMap<String, (Symptom, Instant)>,
    has_answered: bool,
}

impl Diagnosis {
    pub fn note(&mut self, address: &str, symptom: Symptom, now: Instant) {
        self.symptoms.retain(|_, (_, at)| now.duration_since(*at) < EXPLAINS_FOR);
        let is_vague = symptom.is_suspicion() || symptom == Symptom::Server(TlsError::BadCertificate);
        let knows_better = is_vague && self.symptoms.get(address).is_some_and(|(known, _)| *known < symptom);
        if !(knows_better || symptom.is_suspicion() && self.has_answered) {
            self.symptoms.insert(address.to_owned(), (symptom, now));
        }
    }

    /// The settings have worked, so from now on a broker that hangs up is only down.
    pub fn note_answer(&mut self) {
        if !std::mem::replace(&mut self.has_answered, true) {
            self.symptoms.retain(|_, (symptom, _)| !symptom.is_suspicion());
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// The same for as long as the symptoms are, in whichever order they come.
    pub fn fault(&self, spec: &Kafka, now: Instant) -> Option<Fault> {
        let recent = self.symptoms.iter().filter(|(_, (_, at))| now.duration_since(*at) < EXPLAINS_FOR);
        let (symptom, address) = recent.map(|(address, (symptom, _))| (*symptom, address)).min()?;
        symptom.fault(address, spec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason(diagnosis: &Diagnosis, now: Instant) -> Option<Reason> {
        diagnosis.fault(&Kafka::default(), now).map(|fault| fault.reason)
    }

    #[test]
    fn a_line_gives_the_address_however_the_broker_is_named() {
        for (name, address) in [
            ("ssl://kafka:9093/bootstrap", "kafka:9093"),
            ("[thrd:ssl://kafka:9093/1]: ssl://kafka:9093/1", "kafka:9093"),
            ("[thrd:GroupCoordinator]: GroupCoordinator: kafka:9093", "kafka:9093"),
            ("[thrd:[fd00::1]:9092/2]: [fd00::1]:9092/2", "[fd00::1]:9092"),
        ] {
            let line = format!("{name}: SSL handshake failed: error:0A000086:SSL routines::certificate verify failed");
            assert_eq!(Symptom::read(&line), Some((address, Symptom::Server(TlsError::BadCertificate))));
        }
    }

    #[test]
    fn a_cause_outlasts_the_silence_between_repeats_and_another_broker_being_down() {
        let (mut diagnosis, now) = (Diagnosis::default(), Instant::now());
        diagnosis.note("b:1", Symptom::SaslNotExpected, now);
        diagnosis.note("a:1", Symptom::Unreachable, now);
        diagnosis.note("b:1", Symptom::HungUpOnTls, now);
        assert_eq!(reason(&diagnosis, now + Duration::from_secs(35)), Some(Reason::KafkaAuthenticationFailed));
        assert_eq!(reason(&diagnosis, now + EXPLAINS_FOR), None);
        diagnosis.note("b:1", Symptom::Unreachable, now);
        assert_eq!(reason(&diagnosis, now), None);
    }

    #[test]
    fn a_hang_up_is_not_blamed_on_settings_that_have_worked() {
        let (mut diagnosis, now) = (Diagnosis::default(), Instant::now());
        diagnosis.note("a:1", Symptom::HungUpAfterGreeting, now);
        assert_eq!(reason(&diagnosis, now), Some(Reason::KafkaAuthenticationFailed));
        diagnosis.note_answer();
        diagnosis.note("a:1", Symptom::HungUpAfterGreeting, now);
        assert_eq!(reason(&diagnosis, now), None);
    }
}
