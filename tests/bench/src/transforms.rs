//! The contender with transforms: a filter, two nested drops and a keyed hash, and what they must make of an event.

use aws_lc_rs::hmac;
use serde_json::{Value, json};

use crate::event::{Event, Item, User};

pub const SECRET: [&str; 3] = ["pii", "hmac", "a key for the benchmark"];

/// The filter and the drops take away little, so that they do not pay for themselves.
pub fn spec() -> Value {
    json!([
        {"filter": {"drop": {"path": "n", "matches": ".*07|7"}}},
        {"drop": ["user.country", "items[].quantity"]},
        {"hash": {"path": "session", "key": {"name": SECRET[0], "key": SECRET[1]}}},
    ])
}

/// Of so many consecutive events, which are a multiple of 100.
pub fn stored_events(events: usize) -> usize {
    events / 100 * 99
}

/// `None` if it is left out. A field that is dropped reads as empty.
pub fn digest(event: &Event<'_>) -> Option<u64> {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET[2].as_bytes()), event.session.as_bytes());
    let edited = Event {
        session: &hex::encode(tag),
        user: User { country: "", ..event.user },
        items: event.items.iter().map(|item| Item { quantity: 0, ..*item }).collect(),
        ..*event
    };
    (event.n % 100 != 7).then(|| edited.digest())
}
