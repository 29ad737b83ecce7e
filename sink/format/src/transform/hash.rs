//! The `hash` step, and the keys that it may use.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use s3sink_api::layout::Layout;
use s3sink_api::spec::SecretRef;
use sha2::{Digest, Sha256};

use super::tree::{At, Mode, Tree};
use crate::error::ValueError;

/// The values of the Secrets that `hash` steps name. Deliberately not `Debug`.
#[derive(Clone, Default)]
pub struct HashKeys(BTreeMap<String, Hmac<Sha256>>);

impl HashKeys {
    pub fn insert(&mut self, secret: &SecretRef, key: &[u8]) {
        self.0.insert(secret.path(), Hmac::new_from_slice(key).expect("HMAC takes a key of any length"));
    }

    /// The first key that the layout needs and that is not among these.
    pub fn lacking<'l>(&self, layout: &'l Layout) -> Option<&'l SecretRef> {
        let mut secrets = layout.transforms.iter().filter_map(|transform| transform.hash.as_ref()?.key.as_ref());
        secrets.find(|secret| !self.0.contains_key(&secret.path()))
    }
}

pub struct Hasher(Option<Hmac<Sha256>>);

impl Hasher {
    pub fn new(secret: Option<&SecretRef>, keys: &HashKeys) -> Result<Self, String> {
        let find = |secret: &SecretRef| {
            let SecretRef { name, key, .. } = secret;
            keys.0
                .get(&secret.path())
                .cloned()
                .ok_or_else(|| format!("a hash step needs the key {key} of the Secret {name}, which was not given"))
        };
        secret.map(find).transpose().map(Self)
    }

    pub fn apply(&self, tree: &mut Tree<'_>, at: At, scratch: &mut Vec<u8>) -> Result<(), ValueError> {
        let mut hex = [0; 64];
        if tree.mode != Mode::Prototype {
            let text = tree.text(at, scratch)?;
            let digest = match &self.0 {
                Some(keyed) => keyed.clone().chain_update(text).finalize().into_bytes(),
                None => Sha256::digest(text),
            };
            hex::encode_to_slice(digest, &mut hex).expect("the room was made to measure");
        }
        tree.set_plain_text(at, &hex)
    }
}
