//! A chain of single message transforms as `spec.transforms`, `spec.output.fields` and the topic's folder.

mod debezium;
mod fields;
mod fold;
mod options;
mod predicate;
mod times;
mod topics;
mod values;

use s3sink_api::spec::{InputFormat, OutputFormat, Transform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::fields::Edit;
use self::options::Options;
use self::predicate::{Predicate, Test};
use self::topics::Topics;
use super::draft::{Draft, Severity};
use super::formats::StoredParts;
use super::vendors::Vendor;

const KAFKA: &str = "org.apache.kafka.connect.transforms.";
const WAY_OUT: &str = "leave it out with --set transforms=…, and do its work upstream or in spec.transforms";
const SUPPORTED: &str = "ExtractNewRecordState, Kafka's Filter and RegexRouter, and the $Value forms of Cast, ExtractField, Flatten, \
                         HoistField, InsertField, MaskField, ReplaceField and TimestampConverter";

/// What the transforms that were read so far do.
pub struct Chain {
    /// Whether no tombstone reaches the connector.
    pub drops_tombstones: bool,
    stored: StoredParts,
    steps: Vec<Value>,
    /// The unconditional edits since the last step that changes the value. If none follows, they are `output.fields`.
    edits: Vec<Edit>,
    topics: Topics,
    /// Headers that a transform adds or removes, which the sink does not.
    changed_headers: Vec<String>,
    /// The transforms that were left out, each by its key and with the part of a record that it changes.
    left_out: Vec<(String, Part)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Key,
    Headers,
}

pub fn map(draft: &mut Draft, stored: StoredParts) -> Chain {
    let mut chain = Chain {
        drops_tombstones: false,
        stored,
        steps: Vec::new(),
        edits: Vec::new(),
        topics: Topics::of(draft),
        changed_headers: Vec::new(),
        left_out: Vec::new(),
    };
    for alias in draft.list("transforms") {
        let mut options = Options::new(draft, format!("transforms.{alias}."));
        if chain.read(&mut options).is_none() {
            options.dismiss();
        }
    }
    // `output.fields` comes after all steps, and so would edit the envelope that Aiven's rows get.
    let fields = fold::fold(&chain.edits).filter(|_| draft.vendor != Vendor::Aiven);
    if fields.is_none() {
        chain.spell_out_edits();
    }
    if !chain.steps.is_empty() {
        draft.set("transforms", chain.steps.clone());
    }
    if let Some(fields) = fields.filter(|fields| *fields != Default::default()) {
        // To these transforms a dot is part of a name.
        draft.set("output.fields", json!(fields.at_top_level()));
    }
    chain
}

impl Chain {
    /// The part that needs `spec.partitionBy` and `spec.errors`.
    pub fn finish(self, draft: &mut Draft) {
        self.topics.set_folder(draft);
        if self.steps.iter().any(|step| step["flatten"]["delimiter"] == "." && step["when"].is_null()) {
            follow_flat_names(draft);
        }
        let segments = spec_field::<Vec<Value>>(draft, "/partitionBy").unwrap_or_default();
        for (key, part) in &self.left_out {
            let names_folder = |segment: &Value| match part {
                Part::Key => segment["field"]["from"] == "Key" || segment["keyHash"].is_object(),
                Part::Headers => segment["header"].is_object(),
            };
            if segments.iter().any(names_folder) {
                draft.block(
                    key,
                    format_args!("changes what a folder is named after, which is not supported; {WAY_OUT}"),
                );
            } else {
                draft.report(Severity::Unneeded, key, "it changes only what is not stored");
            }
        }
        let hides = spec_field::<Vec<Transform>>(draft, "/transforms").iter().flatten().any(Transform::hides);
        if hides && draft.manifest["spec"]["errors"]["onBadRecord"] == "DeadLetter" {
            draft.set("errors.deadLetters.payload", "Keep");
            draft.note(
                "transforms",
                "as in Connect, a dead letter holds the record from before any field was masked or dropped; \
                 spec.errors.deadLetters.payload: Omit would store only its position",
            );
        }
    }

    /// `None` if the transform's other keys need no finding: it is refused, or has no effect.
    fn read(&mut self, options: &mut Options<'_>) -> Option<()> {
        let class = options.required("type")?;
        let name = class.strip_prefix(KAFKA).unwrap_or(&class);
        let name = name.replace(".Value", "$Value").replace(".Key", "$Key");
        options.accept("plugin.version");
        let read_steps = match name.as_str() {
            // Debezium's class of this name runs a script.
            "Filter" if options.is_set("condition") => return self.leave_out(options, &class, &name),
            "Filter" => return self.filter(options),
            "RegexRouter" => {
                let predicate = self.predicate(options)?;
                return self.topics.route(options, &predicate);
            }
            "ExtractNewRecordState" | "io.debezium.transforms.ExtractNewRecordState" => {
                return self.unwrap_events(options);
            }
            "InsertField$Value" | "ReplaceField$Value" => return self.edit(options, &name),
            "HoistField$Value" => return self.hoist(options),
            "Cast$Value" => values::cast,
            "ExtractField$Value" => values::extract,
            "Flatten$Value" => values::flatten,
            "MaskField$Value" => values::mask,
            "TimestampConverter$Value" => times::convert,
            _ => return self.leave_out(options, &class, &name),
        };
        let when = self.condition_of_edit(options)?;
        self.push(read_steps(options)?, when.as_ref());
        Some(())
    }

    fn leave_out(&mut self, options: &mut Options<'_>, class: &str, name: &str) -> Option<()> {
        let parts: &[Part] = match name {
            "InsertHeader" | "DropHeaders" => &[Part::Headers],
            "HeaderFrom$Key" | "HeaderFrom$Value" if options.text("operation").as_deref() == Some("copy") => {
                &[Part::Headers]
            }
            "HeaderFrom$Key" => &[Part::Key, Part::Headers],
            _ if !name.contains('.') && (name.ends_with("$Key") || name == "ValueToKey") => &[Part::Key],
            _ => &[],
        };
        let is_stored = |part: &Part| if *part == Part::Key { self.stored.keys } else { self.stored.headers };
        let is_known = !name.contains('.') || class.starts_with("io.debezium.") || class.starts_with("io.confluent.");
        let problem = match parts {
            [] if is_known => format!("is not supported; {SUPPORTED} are"),
            [] => "is a custom class, which s3sink cannot run".into(),
            _ if parts.iter().any(is_stored) => {
                "changes keys or headers that are stored, which is not supported".into()
            }
            _ => {
                if parts.contains(&Part::Headers) {
                    self.changed_headers.extend(options.list("header").into_iter().chain(options.list("headers")));
                }
                self.left_out.push((options.key("type"), parts[0]));
                return None;
            }
        };
        options.refuse("type", format_args!("{class} {problem}; {WAY_OUT}"))
    }

    fn predicate(&self, options: &mut Options<'_>) -> Option<Predicate> {
        let predicate = Predicate::read(options)?;
        match &predicate.test {
            Test::Header(name) if self.changed_headers.contains(name) => options.refuse(
                "predicate",
                format_args!(
                    "tests the header {name}, which an earlier transform changes and the sink does not; {WAY_OUT}"
                ),
            ),
            Test::Topic(_) if !self.topics.are_known() => options.refuse("predicate", topics::UNKNOWN_NAMES),
            _ => Some(predicate),
        }
    }

    /// The `when` of a transform that leaves tombstones alone.
    fn condition_of_edit(&self, options: &mut Options<'_>) -> Option<Option<Value>> {
        let predicate = self.predicate(options)?;
        if predicate.is_for_tombstones() {
            options
                .warn("predicate", "leaves the transform only tombstones, which have no fields; negate may be missing");
            return None;
        }
        Some(predicate.when(&self.topics))
    }

    fn filter(&mut self, options: &mut Options<'_>) -> Option<()> {
        let predicate = self.predicate(options)?;
        if predicate.is_for_tombstones() {
            self.drops_tombstones = true;
            return Some(());
        }
        if predicate.test == Test::None {
            options.warn("type", "a Filter with no predicate drops every record, and so does the sink");
        }
        let verb = if predicate.is_negated { "keep" } else { "drop" };
        // No edit changes what it tests, so it may go before those that are waiting.
        self.steps.push(json!({"filter": {verb: predicate.test.condition(&self.topics)}}));
        Some(())
    }

    fn edit(&mut self, options: &mut Options<'_>, name: &str) -> Option<()> {
        let when = self.condition_of_edit(options)?;
        let edit =
            if name == "InsertField$Value" { Edit::insert(options, &self.topics) } else { Edit::replace(options) }?;
        match when {
            None => self.edits.push(edit),
            Some(_) => self.push(edit.steps(), when.as_ref()),
        }
        Some(())
    }

    fn hoist(&mut self, options: &mut Options<'_>) -> Option<()> {
        let predicate = self.predicate(options)?;
        let name = options.required("field")?;
        let makes_schema = spec_field(options.draft, "/output/format").is_some_and(OutputFormat::has_schema);
        if makes_schema && !input_format(options.draft).has_fields() {
            return options.refuse(
                "type",
                "hoisted text or bytes have no schema here; import with JSON as the output's format, then set \
                 spec.output.format and declare spec.output.columns",
            );
        }
        if predicate.is_for_tombstones() {
            return options.refuse("predicate", format_args!("the sink cannot make a row of a tombstone; {WAY_OUT}"));
        }
        if !self.drops_tombstones && !predicate.spares_tombstones() {
            options.note("type", "a tombstone stays one and follows spec.errors.onTombstone, where Connect stores a row with a null field");
        }
        self.push(vec![json!({"hoist": {"name": name}})], predicate.when(&self.topics).as_ref());
        Some(())
    }

    /// Adds steps that change the value.
    fn push(&mut self, steps: Vec<Value>, when: Option<&Value>) {
        self.spell_out_edits();
        // The tombstones that these make come after the filter, so `errors.onTombstone` cannot stand for it.
        if steps.iter().any(|step| step["extract"].is_object()) && std::mem::take(&mut self.drops_tombstones) {
            self.steps.push(predicate::tombstone_filter());
        }
        self.steps.extend(steps.into_iter().map(|step| only_when(step, when)));
    }

    fn spell_out_edits(&mut self) {
        self.steps.extend(self.edits.drain(..).flat_map(|edit| edit.steps()));
    }
}

/// After `Flatten`, the dots in a folder's path are part of one name.
fn follow_flat_names(draft: &mut Draft) {
    let Some(mut segments) = spec_field::<Vec<Value>>(draft, "/partitionBy") else { return };
    for (kind, folder) in segments.iter_mut().filter_map(Value::as_object_mut).flatten() {
        let dotted = folder["path"].as_str().filter(|it| it.contains('.') && !it.starts_with('/'));
        let Some(dotted) = dotted.filter(|_| folder["from"].is_null()).map(String::from) else { continue };
        folder["path"] = path(&[&dotted]).into();
        if kind == "field" && folder["name"].is_null() {
            folder["name"] = dotted.into();
        }
    }
    draft.set("partitionBy", segments);
}

fn only_when(mut step: Value, when: Option<&Value>) -> Value {
    if let Some(when) = when {
        step["when"] = step.get("when").map_or_else(|| when.clone(), |own| json!({"all": [when, own]}));
    }
    step
}

fn spec_field<T: DeserializeOwned>(draft: &Draft, pointer: &str) -> Option<T> {
    T::deserialize(draft.manifest["spec"].pointer(pointer)?).ok()
}

fn input_format(draft: &Draft) -> InputFormat {
    spec_field(draft, "/input/value/format").unwrap_or_default()
}

/// The path of the field that these names lead to. To a transform, a dot or a bracket is part of a name.
fn path(names: &[impl AsRef<str>]) -> String {
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    if names.iter().all(|name| !name.is_empty() && !name.contains(['.', '[', ']', '*', '/', '$'])) {
        return names.join(".");
    }
    names.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect()
}
