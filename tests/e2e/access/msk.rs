//! A stand-in for MSK's IAM listener. It ends TLS, checks each login's token, and passes the rest to a real broker.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use s3sink_tests::pki::CURRENT;

use super::broker::{Broker, Listener};
use super::token_service::{Books, TokenService};

pub const REGION: &str = "eu-west-1";
const API_VERSIONS: i16 = 18;
const SASL_HANDSHAKE: i16 = 17;
const SASL_AUTHENTICATE: i16 = 36;
const SASL_AUTHENTICATION_FAILED: i16 = 58;

/// The principal, as role and session name, or why the login was refused.
pub type Login = Result<String, &'static str>;

pub struct Msk {
    gate: Arc<Gate>,
    listener: TcpListener,
}

struct Gate {
    tls: Arc<ServerConfig>,
    upstream: String,
    books: Arc<Mutex<Books>>,
    logins: Mutex<Vec<Login>>,
}

impl Msk {
    /// One at a time for a broker.
    pub fn start(broker: &Broker, tokens: &TokenService) -> Self {
        let leaf = broker.cluster_ca.issue(&format!("IP:{}", broker.host), CURRENT);
        let chain = vec![CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap()];
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls =
            Arc::new(tls.with_single_cert(chain, PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap()).unwrap());
        let (upstream, books) = (broker.address(Listener::BehindMsk), tokens.books.clone());
        let gate = Arc::new(Gate { tls, upstream, books, logins: Mutex::default() });
        let listener = TcpListener::bind(broker.address(Listener::Msk)).unwrap();
        let (clients, own_gate) = (listener.try_clone().unwrap(), gate.clone());
        std::thread::spawn(move || {
            for client in clients.incoming().map_while(Result::ok) {
                let gate = own_gate.clone();
                std::thread::spawn(move || gate.serve(client));
            }
        });
        Self { gate, listener }
    }

    pub fn logins(&self) -> Vec<Login> {
        self.gate.logins.lock().unwrap().clone()
    }
}

impl Drop for Msk {
    fn drop(&mut self) {
        // Shutting a listening socket down ends the thread that waits on it.
        let socket = std::os::fd::OwnedFd::from(self.listener.try_clone().unwrap());
        _ = TcpStream::from(socket).shutdown(std::net::Shutdown::Both);
    }
}

impl Gate {
    /// One request at a time, as a broker does. It hangs up on a request whose session has expired.
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        let mut broker = TcpStream::connect(&self.upstream)?;
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        let mut client = StreamOwned::new(ServerConnection::new(self.tls.clone()).unwrap(), client);
        let mut session_end = Timestamp::UNIX_EPOCH;
        loop {
            let request = read_frame(&mut client)?;
            let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
            let (correlation, body) = (&request[4..8], &request[10 + short(8) as usize..]);
            let response = match short(0) {
                SASL_HANDSHAKE => [correlation, &[0, 0, 0, 0, 0, 1, 0, 11], b"OAUTHBEARER"].concat(),
                SASL_AUTHENTICATE => {
                    let outcome = self.check(&String::from_utf8_lossy(&body[4..]));
                    self.logins.lock().unwrap().push(outcome.clone().map(|(principal, _)| principal));
                    let code = if outcome.is_ok() { 0 } else { SASL_AUTHENTICATION_FAILED };
                    session_end = outcome.map_or(Timestamp::UNIX_EPOCH, |(_, end)| end);
                    let lifetime_ms = (session_end.as_millisecond() - Timestamp::now().as_millisecond()).max(1);
                    [correlation, &code.to_be_bytes(), &[0; 6], &lifetime_ms.to_be_bytes()].concat()
                }
                key if key == API_VERSIONS || Timestamp::now() < session_end => {
                    write_frame(&mut broker, &request)?;
                    read_frame(&mut broker)?
                }
                _ => return Ok(()),
            };
            write_frame(&mut client, &response)?;
        }
    }

    /// Checks the token's Signature Version 4. Gives the principal and the end of its session.
    fn check(&self, message: &str) -> Result<(String, Timestamp), &'static str> {
        let token = message.split('\u{1}').find_map(|part| part.strip_prefix("auth=Bearer ")).ok_or("no token")?;
        let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).or(Err("not base64"))?).or(Err("not text"))?;
        let host = format!("kafka.{REGION}.amazonaws.com");
        let query = url.strip_prefix(&format!("https://{host}/?")).ok_or("another region")?;
        let mut query: BTreeMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let signature = query.remove("X-Amz-Signature").ok_or("no signature")?;
        query.remove("User-Agent").ok_or("no user agent")?;
        let value = |name: &str| percent_decode_str(query.get(name).unwrap_or(&"")).decode_utf8_lossy().into_owned();
        let (credential, date) = (value("X-Amz-Credential"), value("X-Amz-Date"));
        let (key_id, scope) = credential.split_once('/').ok_or("no credential")?;
        let grant = self.books.lock().unwrap().grant_of(key_id).ok_or("an unknown key")?.clone();

        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let hash = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());
        let sorted = query.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
        let request = hash(&format!("GET\n/\n{sorted}\nhost:{host}\n\nhost\n{}", hash("")));
        let signed = format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n{request}");
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let steps = [&date[..8], REGION, "kafka-cluster", "aws4_request", &signed];
        if hex(&steps.into_iter().fold(format!("AWS4{}", grant.secret_key).into_bytes(), sign)) != signature {
            return Err("a wrong signature");
        }
        if value("Action") != "kafka-cluster:Connect" || value("X-Amz-Security-Token") != grant.session_token {
            return Err("a wrong action or session");
        }
        let signed_at: Timestamp = date.parse().or(Err("no date"))?;
        let end = grant.expiry.min(signed_at + SignedDuration::from_secs(value("X-Amz-Expires").parse().unwrap()));
        (Timestamp::now() < end).then(|| (format!("{}/{}", grant.role, grant.session_name), end)).ok_or("expired")
    }
}

fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(stream: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())?;
    stream.flush()
}
