//! One order or click of a web shop, as JSON and as Avro, and a digest that is the same in every format.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Event<'a> {
    /// Its place in the topic's load.
    pub n: i64,
    pub id: &'a str,
    pub time: &'a str,
    /// The delivery slot, which is scattered over many hours.
    pub due: &'a str,
    pub tenant: &'a str,
    pub kind: &'a str,
    pub session: &'a str,
    pub user: User<'a>,
    pub page: &'a str,
    pub items: Vec<Item<'a>>,
    pub note: &'a str,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct User<'a> {
    pub id: i64,
    #[serde(default)]
    pub country: &'a str,
    pub agent: &'a str,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Item<'a> {
    pub sku: &'a str,
    #[serde(default)]
    pub quantity: i64,
    pub price: f64,
}

#[derive(Clone, Copy)]
pub enum Leaf<'a> {
    Integer(i64),
    Double(f64),
    Text(&'a [u8]),
}

/// An event's digest is the wrapping sum of these, so neither the order of members nor that of columns matters.
/// `field` is the top-level name, `name` the innermost, and `item` the place in a list.
pub fn leaf_digest(field: &str, name: &str, item: usize, leaf: Leaf<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (field, name, item).hash(&mut hasher);
    match leaf {
        Leaf::Integer(number) => hasher.write_i64(number),
        Leaf::Double(number) => hasher.write_u64(number.to_bits()),
        Leaf::Text(text) => hasher.write(text),
    }
    hasher.finish()
}

impl Event<'_> {
    pub fn digest(&self) -> u64 {
        let mut digest = 0_u64;
        self.for_each_leaf(|field, name, item, leaf| {
            digest = digest.wrapping_add(leaf_digest(field, name, item, leaf))
        });
        digest
    }

    /// In Confluent's wire format.
    pub fn push_avro(&self, schema_id: u32, out: &mut Vec<u8>) {
        out.push(0);
        out.extend(schema_id.to_be_bytes());
        self.for_each_leaf(|field, name, item, leaf| {
            match (field, name, item) {
                ("items", "sku", 0) => push_long(self.items.len() as i64, out),
                // The list before it ends with an empty block.
                ("note", ..) => push_long(0, out),
                _ => {}
            }
            match leaf {
                Leaf::Integer(number) => push_long(number, out),
                Leaf::Double(number) => out.extend(number.to_le_bytes()),
                Leaf::Text(text) => {
                    push_long(text.len() as i64, out);
                    out.extend(text);
                }
            }
        });
    }

    /// In the schema's order.
    fn for_each_leaf(&self, mut visit: impl FnMut(&str, &str, usize, Leaf<'_>)) {
        let Self { n, id, time, due, tenant, kind, session, user, page, items, note } = self;
        visit("n", "n", 0, Leaf::Integer(*n));
        let texts =
            [("id", id), ("time", time), ("due", due), ("tenant", tenant), ("kind", kind), ("session", session)];
        texts.into_iter().for_each(|(name, text)| visit(name, name, 0, Leaf::Text(text.as_bytes())));
        visit("user", "id", 0, Leaf::Integer(user.id));
        visit("user", "country", 0, Leaf::Text(user.country.as_bytes()));
        visit("user", "agent", 0, Leaf::Text(user.agent.as_bytes()));
        visit("page", "page", 0, Leaf::Text(page.as_bytes()));
        for (place, item) in items.iter().enumerate() {
            visit("items", "sku", place, Leaf::Text(item.sku.as_bytes()));
            visit("items", "quantity", place, Leaf::Integer(item.quantity));
            visit("items", "price", place, Leaf::Double(item.price));
        }
        visit("note", "note", 0, Leaf::Text(note.as_bytes()));
    }
}

fn push_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// Members are in the order in which Confluent's converter writes them, since the registry's stand-in compares text.
pub fn avro_schema() -> Value {
    let record = |name: &str, fields: &[(&str, Value)]| {
        let fields: Vec<_> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
        json!({"type": "record", "name": name, "fields": fields})
    };
    let (text, long) = (|name| (name, json!("string")), |name| (name, json!("long")));
    let user = record("User", &[long("id"), text("country"), text("agent")]);
    let item = record("Item", &[text("sku"), long("quantity"), ("price", json!("double"))]);
    let mut fields = vec![long("n")];
    fields.extend(["id", "time", "due", "tenant", "kind", "session"].map(text));
    fields.extend([("user", user), text("page"), ("items", json!({"type": "array", "items": item})), text("note")]);
    record("Event", &fields)
}

/// The same, as `spec.output.columns`.
pub fn columns() -> Value {
    let mut columns = vec![("n", "bigint")];
    columns.extend(["id", "time", "due", "tenant", "kind", "session"].map(|name| (name, "string")));
    columns.extend([
        ("user", "struct<id:bigint,country:string,agent:string>"),
        ("page", "string"),
        ("items", "array<struct<sku:string,quantity:bigint,price:double>>"),
        ("note", "string"),
    ]);
    columns.into_iter().map(|(name, column_type)| json!({"name": name, "type": column_type})).collect()
}

/// With the time as a timestamp, by which a table can be partitioned.
pub fn table_columns() -> Value {
    let mut columns = columns();
    for column in columns.as_array_mut().into_iter().flatten().filter(|column| column["name"] == "time") {
        column["type"] = json!("timestamp");
    }
    columns
}

pub const TIME_FIELD_ID: u32 = 3;

/// The same, as a table's schema.
pub fn iceberg_schema() -> Value {
    let structure = |first_id: u32, fields: &[(&str, Value)]| {
        let numbered = (first_id..).zip(fields);
        let fields =
            numbered.map(|(id, (name, kind))| json!({"id": id, "name": name, "type": kind, "required": false}));
        let fields: Vec<_> = fields.collect();
        json!({"type": "struct", "fields": fields})
    };
    let (text, long) = (|name| (name, json!("string")), |name| (name, json!("long")));
    let user = structure(100, &[long("id"), text("country"), text("agent")]);
    let item = structure(201, &[text("sku"), long("quantity"), ("price", json!("double"))]);
    let items = json!({"type": "list", "element-id": 200, "element": item, "element-required": false});
    let mut fields = vec![long("n"), text("id"), ("time", json!("timestamptz"))];
    fields.extend(["due", "tenant", "kind", "session"].map(text));
    fields.extend([("user", user), text("page"), ("items", items), text("note")]);
    structure(1, &fields)
}
