//! The seeded source of events. No event repeats, so neither a compressor nor a dictionary is flattered.

use fastrand::Rng;
use jiff::Timestamp;

use crate::event::{Event, Item, User};

pub const FIRST_HOUR_MS: i64 = 1_772_359_200_000;
pub const HOUR_MS: i64 = 3_600_000;
/// Over how many hours the delivery slots are scattered.
pub const DUE_HOURS: usize = 1_000;
/// Visitors at a time. One is replaced after about this many of its events.
const VISITORS: usize = 300;
const VISIT_EVENTS: usize = 40;
const TENANTS: usize = 1_000;
const PRODUCTS: usize = 2_000;
const WORDS: usize = 500;
const KINDS: [&str; 5] = ["page_view", "click", "add_to_cart", "checkout", "order"];
const COUNTRIES: [&str; 8] = ["US", "DE", "GB", "IN", "BR", "FR", "JP", "NO"];
const AGENTS: [&str; 3] = ["Chrome/140.0 (Windows NT 10.0)", "Safari/19.1 (iPhone)", "Firefox/141.0 (X11; Linux)"];

pub struct Shop {
    random: Rng,
    visitors: Vec<Visitor>,
    products: Vec<Product>,
    words: Vec<String>,
    slots: Vec<String>,
}

struct Visitor {
    session: String,
    tenant: String,
    id: i64,
    country: &'static str,
    agent: &'static str,
}

struct Product {
    sku: String,
    page: String,
    price: f64,
}

impl Shop {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let visitors = (0..VISITORS).map(|_| Visitor::new(&mut random)).collect();
        let words: Vec<String> = (0..WORDS)
            .map(|rank| (0..random.usize(2..=4 + rank.min(50) / 10)).map(|_| random.lowercase()).collect())
            .collect();
        let product = |number| Product {
            sku: format!("SKU-{number:05}"),
            page: format!("/products/{}-{number}", words[random.usize(..WORDS)]),
            price: f64::from(random.u32(100..20_000)) / 100.0,
        };
        let products = (0..PRODUCTS).map(product).collect();
        let slots = (0..DUE_HOURS).map(|hour| time_text(FIRST_HOUR_MS + hour as i64 * HOUR_MS)).collect();
        Self { random, visitors, products, words, slots }
    }

    /// Makes event `n` of `count`, whose times fill the first hour. `take` is also given the hour in which it is due.
    pub fn make(&mut self, n: usize, count: usize, take: impl FnOnce(&Event<'_>, usize)) {
        let Self { random, visitors, products, words, slots } = self;
        let visitor = &mut visitors[random.usize(..VISITORS)];
        if random.usize(..VISIT_EVENTS) == 0 {
            *visitor = Visitor::new(random);
        }
        let note: Vec<_> = (0..random.usize(4..16)).map(|_| popular(words, random).as_str()).collect();
        let item = |random: &mut Rng| {
            let Product { sku, price, .. } = popular(products, random);
            Item { sku, quantity: random.i64(1..5), price: *price }
        };
        let due_hour = random.usize(..DUE_HOURS);
        let event = Event {
            n: n as i64,
            id: &uuid(random),
            time: &time_text(FIRST_HOUR_MS + n as i64 * HOUR_MS / count as i64),
            due: &slots[due_hour],
            tenant: &visitor.tenant,
            kind: KINDS[rank(KINDS.len(), random)],
            session: &visitor.session,
            user: User { id: visitor.id, country: visitor.country, agent: visitor.agent },
            page: &popular(products, random).page,
            items: (0..random.usize(1..=3)).map(|_| item(random)).collect(),
            note: &note.join(" "),
        };
        take(&event, due_hour);
    }
}

impl Visitor {
    fn new(random: &mut Rng) -> Self {
        Self {
            session: uuid(random),
            tenant: format!("t{:04}", rank(TENANTS, random)),
            id: random.i64(0..1_000_000),
            country: COUNTRIES[rank(COUNTRIES.len(), random)],
            agent: AGENTS[rank(AGENTS.len(), random)],
        }
    }
}

/// Close to Zipf's law: the first few ranks are drawn most of the time.
fn rank(count: usize, random: &mut Rng) -> usize {
    (((count + 1) as f64).powf(random.f64()) as usize - 1).min(count - 1)
}

fn popular<'a, T>(choices: &'a [T], random: &mut Rng) -> &'a T {
    &choices[rank(choices.len(), random)]
}

fn uuid(random: &mut Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

pub fn time_text(ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(ms).expect("a valid time"))
}
