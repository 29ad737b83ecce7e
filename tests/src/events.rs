//! Seeded order and click events of about 500 bytes, which compress about as well as real ones.

use fastrand::Rng;

use crate::Record;

/// Bodies are reused, to keep large runs quick. The count is prime, so that no partition or folder sees a short
/// cycle, and the bodies together are larger than a compressor's window.
const BODIES: usize = 8191;
const VISITORS: usize = 300;
const TENANTS: f64 = 1000.0;
const KINDS: [&str; 5] = ["page_view", "click", "add_to_cart", "checkout", "order"];
const COUNTRIES: [&str; 8] = ["NO", "DE", "US", "BR", "IN", "JP", "FR", "GB"];
const AGENTS: [&str; 3] = ["Firefox/141.0 (X11; Linux)", "Safari/19.1 (iPhone)", "Chrome/140.0 (Windows NT 10.0)"];
const WORDS: [&str; 16] = [
    "please", "leave", "parcel", "at", "the", "door", "gift", "wrap", "call", "before", "delivery", "second", "floor",
    "thanks", "urgent", "weekend",
];

/// An endless iterator of numbered records, each with a `tenant` field.
pub struct Events {
    rng: Rng,
    visitors: Vec<String>,
    bodies: Vec<String>,
    count: usize,
    tenant_folders: Option<usize>,
}

impl Events {
    /// Events of 1,000 tenants, a few of which send most.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let visitors = (0..VISITORS).map(|_| visitor(&mut rng)).collect();
        Self { rng, visitors, bodies: Vec::new(), count: 0, tenant_folders: None }
    }

    /// Takes this many tenants in turn, and expects each event in the folder `tenant=<its tenant>`.
    pub fn in_tenant_folders(mut self, tenants: usize) -> Self {
        self.tenant_folders = Some(tenants);
        self
    }

    fn body(&mut self) -> String {
        let rng = &mut self.rng;
        let time = jiff::Timestamp::from_millisecond(1_700_000_000_000 + self.count as i64 * 37).expect("a valid time");
        let items: Vec<_> = (0..rng.usize(1..=3))
            .map(|_| {
                let (sku, quantity, cents) = (rng.u32(..2000), rng.u32(1..5), rng.u32(100..20_000));
                format!(r#"{{"sku":"SKU-{sku:05}","quantity":{quantity},"price":{}.{:02}}}"#, cents / 100, cents % 100)
            })
            .collect();
        let note: Vec<_> = (0..rng.usize(8..20)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect();
        format!(
            r#""id":"{}","time":"{time}","kind":"{}",{},"page":"/products/{}","items":[{}],"note":"{}""#,
            uuid(rng),
            KINDS[rng.usize(..KINDS.len())],
            self.visitors[rng.usize(..VISITORS)],
            rng.u32(..2000),
            items.join(","),
            note.join(" "),
        )
    }
}

impl Iterator for Events {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        if self.bodies.len() < BODIES {
            let body = self.body();
            self.bodies.push(body);
        }
        let tenant = match self.tenant_folders {
            Some(tenants) => self.count % tenants,
            None => TENANTS.powf(self.rng.f64()) as usize,
        };
        let record = Record::with_fields(format!(r#""tenant":"t{tenant}",{}"#, self.bodies[self.count % BODIES]));
        self.count += 1;
        Some(if self.tenant_folders.is_some() { record.in_folder(format!("tenant=t{tenant}")) } else { record })
    }
}

fn visitor(rng: &mut Rng) -> String {
    format!(
        r#""session":"{}","user":{{"id":{},"country":"{}","agent":"{}"}}"#,
        uuid(rng),
        rng.u32(..1_000_000),
        COUNTRIES[rng.usize(..COUNTRIES.len())],
        AGENTS[rng.usize(..AGENTS.len())],
    )
}

fn uuid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

/// Letters that hardly compress, to give a record a chosen size.
pub fn noise(rng: &mut Rng, length: usize) -> String {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let mut bytes = vec![0; length * 3 / 4 + 3];
    rng.fill(&mut bytes);
    let mut text = BASE64_URL_SAFE_NO_PAD.encode(bytes);
    text.truncate(length);
    text
}
