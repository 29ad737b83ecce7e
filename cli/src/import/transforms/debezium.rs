//! Debezium's `ExtractNewRecordState`.

use s3sink_api::spec::Rename;
use serde_json::{Value, json};

use super::fields::rename_steps;
use super::options::Options;
use super::predicate::tombstone_filter;
use super::{Chain, Part, WAY_OUT, input_format, only_when};
use crate::import::vendors::Vendor;

const MODE: &str = "delete.tombstone.handling.mode";
const NULL_VALUES: &str = "behavior.on.null.values";
const PREFIX: &str = "__";

#[derive(Clone, Copy, PartialEq)]
enum Delete {
    Dropped,
    Tombstone,
    Rewritten,
}

#[derive(Clone, Copy)]
struct Handling {
    delete: Delete,
    keeps_tombstones: bool,
}

const MODES: [(&str, Handling); 5] = [
    ("drop", Handling { delete: Delete::Dropped, keeps_tombstones: false }),
    ("tombstone", Handling { delete: Delete::Tombstone, keeps_tombstones: false }),
    ("delete-to-tombstone", Handling { delete: Delete::Tombstone, keeps_tombstones: false }),
    ("rewrite", Handling { delete: Delete::Rewritten, keeps_tombstones: false }),
    ("rewrite-with-tombstone", Handling { delete: Delete::Rewritten, keeps_tombstones: true }),
];
const OLD_MODES: [(&str, Delete); 3] =
    [("drop", Delete::Dropped), ("none", Delete::Tombstone), ("rewrite", Delete::Rewritten)];

/// An item of `add.fields` or `add.headers`.
struct Addition {
    /// In the event.
    path: String,
    name: String,
}

impl Chain {
    pub(super) fn unwrap_events(&mut self, options: &mut Options<'_>) -> Option<()> {
        let predicate = self.predicate(options)?;
        if predicate.is_for_tombstones() {
            return options.refuse("predicate", "leaves the transform no event to unwrap; negate may be missing");
        }
        let when = predicate.when(&self.topics);
        self.read_side_effects(options)?;
        let writes_nulls = options.draft.peek(NULL_VALUES).is_some_and(|it| it.eq_ignore_ascii_case("write"));
        let (stores_tombstones, way_out) = match options.draft.vendor {
            Vendor::Aiven => (self.stored.keys, "leave key out of format.output.fields".into()),
            _ => (writes_nulls, format!("use --set {NULL_VALUES}=ignore")),
        };
        let mut handling = read_handling(options, stores_tombstones)?;
        handling.keeps_tombstones |= predicate.spares_tombstones();
        let mut added = read_additions(options, "add.fields")?;
        for name in options.list("add.source.fields") {
            added.push(Addition { name: format!("{PREFIX}{name}"), path: name });
        }

        let mut steps = Vec::new();
        if !input_format(options.draft).has_schema() {
            options.warn(
                "type",
                "Debezium leaves values with no schema as they are, and so does the sink; to store their rows, \
                 add the step debezium: {} to spec.transforms",
            );
            self.steps.extend((!handling.keeps_tombstones).then(|| only_when(tombstone_filter(), when.as_ref())));
            return Some(());
        }
        // A truncate has no row.
        let is_truncate = json!([{"path": "op", "equals": "t"}, {"path": "source", "exists": true}]);
        steps.push(json!({"filter": {"drop": {"all": is_truncate}}}));
        let gives_tombstones =
            handling.delete == Delete::Tombstone || (handling.keeps_tombstones && !self.drops_tombstones);
        if !(stores_tombstones && gives_tombstones) {
            steps.extend(row_steps(options, handling.delete, &added)?);
        } else if handling.delete == Delete::Tombstone && added.is_empty() {
            steps.extend((!handling.keeps_tombstones).then(tombstone_filter));
            steps.push(json!({"extract": {"path": "after"}}));
            if when.is_none() {
                options.warn(MODE, "a value that is no change event, such as a heartbeat, then stops its partition; read only the tables' topics, or give the transform a predicate");
            }
        } else {
            return options.refuse(
                MODE,
                format_args!(
                    "the sink stores a change stream's tombstones only with tombstone or delete-to-tombstone, and with \
                     no add.fields; to do without them, {way_out}"
                ),
            );
        }
        self.push(steps, when.as_ref());
        Some(())
    }

    /// The settings that reach beyond the value.
    fn read_side_effects(&mut self, options: &mut Options<'_>) -> Option<()> {
        options.read_null_handling();
        for (option, work) in [
            ("route.by.field", "renames the topic after a field"),
            ("drop.fields.header.name", "drops the fields that a header lists"),
        ] {
            if options.is_set(option) {
                return options.refuse(option, format_args!("{work}, which is not supported; {WAY_OUT}"));
            }
            options.accept(option);
        }
        options.accept("drop.fields.from.key");
        options.accept("drop.fields.keep.schema.compatible");

        let mut headers: Vec<_> = read_additions(options, "add.headers")?.into_iter().map(|it| it.name).collect();
        let option = if headers.is_empty() { "operation.header" } else { "add.headers" };
        headers.extend((options.flag("operation.header") == Some(true)).then(|| "__op".into()));
        if headers.is_empty() {
            return Some(());
        }
        if self.stored.headers {
            let key = options.key(option);
            let cause = "adds to headers that are stored, which is not supported";
            return options.refuse(option, format_args!("{cause}; to do without, use --set {key}="));
        }
        self.changed_headers.extend(headers);
        self.left_out.push((options.key(option), Part::Headers));
        Some(())
    }
}

fn read_handling(options: &mut Options<'_>, stores_tombstones: bool) -> Option<Handling> {
    let (delete, drops) = (options.choice("delete.handling.mode", &OLD_MODES), options.flag("drop.tombstones"));
    if options.is_set(MODE) {
        return options.choice(MODE, &MODES);
    }
    options.accept(MODE);
    if delete.is_some() || drops.is_some() {
        let option = if delete.is_some() { "delete.handling.mode" } else { "drop.tombstones" };
        options.note(option, format_args!("is followed, though newer releases of Debezium read only {MODE}"));
    } else if stores_tombstones {
        let key = options.key(MODE);
        return options.refuse(
            MODE,
            format_args!("is unset, and its default depends on Debezium's release; use --set {key}=tombstone, or drop for an older one"),
        );
    }
    let delete = delete.unwrap_or(Delete::Dropped);
    Some(Handling { delete, keeps_tombstones: drops == Some(false) })
}

fn read_additions(options: &mut Options<'_>, option: &str) -> Option<Vec<Addition>> {
    let prefix = options.text_or(&format!("{option}.prefix"), PREFIX);
    let mut additions = Vec::new();
    for item in options.list(option) {
        let (field, own_name) = item.split_once(':').map_or((item.as_str(), None), |(field, name)| (field, Some(name)));
        if field.split('.').count() > 2 || own_name.is_some_and(|name| name.contains(':')) {
            return options.refuse(option, format_args!("{item:?} is not a field, as in op, source.lsn or table:name"));
        }
        let name = format!("{prefix}{}", own_name.map_or_else(|| field.replace('.', "_"), String::from));
        let is_of_transaction = matches!(field, "id" | "total_order" | "data_collection_order");
        additions.push(Addition {
            path: if is_of_transaction { format!("transaction.{field}") } else { field.into() },
            name,
        });
    }
    Some(additions)
}

fn row_steps(options: &mut Options<'_>, delete: Delete, added: &[Addition]) -> Option<Vec<Value>> {
    let paths: Vec<_> = added.iter().map(|it| &it.path).collect();
    if let Some((_, path)) = paths.iter().enumerate().find(|(index, path)| paths[..*index].contains(path)) {
        return options.refuse("add.fields", format_args!("adds {path} twice, which is not supported"));
    }
    let mut step = json!({"deletes": if delete == Delete::Rewritten { "Flag" } else { "Drop" }});
    if !paths.is_empty() {
        step["add"] = json!(paths);
    }
    let mut steps = vec![json!({"debezium": step})];
    if delete == Delete::Rewritten {
        // Debezium's flag is the text true or false.
        steps.push(json!({"cast": {"path": "__deleted", "type": "string"}}));
    } else {
        options.note("type", "deletes are left out, so a deleted row stays in the bucket with nothing to say so");
    }
    let rename = |it: &Addition| Rename { from: format!("{PREFIX}{}", it.path.replace('.', "_")), to: it.name.clone() };
    steps.extend(rename_steps(added.iter().map(rename).collect()));
    Some(steps)
}
