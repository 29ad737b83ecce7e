//! The S3Sink in the making, the settings still to be read, and what there is to say about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde_json::{Value, json};

use super::source::{Connector, Settings};
use super::vendors::Vendor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The sink would store something else than the connector does.
    Error,
    /// Something to supply before the sink can run.
    Todo,
    /// A likely mistake, or a setting that is not carried over.
    Warning,
    /// A difference on purpose.
    Note,
    Unneeded,
}

/// It never quotes a value that could be a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    pub subject: String,
    pub message: String,
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{}: {}", self.subject, self.message).replace(char::is_control, "\u{FFFD}");
        write!(formatter, "{}: {line}", format!("{:?}", self.severity).to_lowercase())
    }
}

pub struct Draft {
    pub manifest: Value,
    /// Comments for fields that hold a stand-in, by their path from the top of the manifest.
    pub gaps: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
    pub vendor: Vendor,
    pub worker: Settings,
    settings: Settings,
    read: BTreeSet<String>,
}

/// A config provider's `${file:…}`, a shell's or Terraform's `${…}`, or a template's `{{…}}`.
pub fn is_reference(value: &str) -> bool {
    value.contains("${") || value.contains("{{")
}

impl Draft {
    pub fn new(Connector { settings, worker, namespace, defaulted_variables }: Connector) -> Self {
        let mut draft = Self {
            manifest: json!({"apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "sink"}}),
            gaps: BTreeMap::new(),
            findings: Vec::new(),
            vendor: Vendor::of(&settings),
            worker,
            settings,
            read: BTreeSet::new(),
        };
        if let Some(namespace) = namespace.filter(|namespace| !is_reference(namespace)) {
            draft.manifest["metadata"]["namespace"] = namespace.into();
        }
        if !defaulted_variables.is_empty() {
            let message = "taken from their defaults; if your tfvars say otherwise, correct the keys with --set";
            draft.warn(&Vec::from_iter(defaulted_variables).join(", "), message);
        }
        draft
    }

    pub fn name(&self) -> &str {
        self.manifest["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Sets a field of the spec, by its dotted path.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        *path.split('.').fold(&mut self.manifest["spec"], |parent, name| &mut parent[name]) = value.into();
    }

    /// A field of the spec that has been set, by its dotted path.
    pub fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.manifest["spec"], |parent, name| parent.get(name))
    }

    /// Sets a field that the user must look at, and marks it.
    pub fn set_gap(&mut self, path: &str, stand_in: impl Into<Value>, task: impl Display) {
        self.set(path, stand_in);
        let path = format!("spec.{path}");
        self.report(Severity::Todo, &path, &task);
        self.gaps.insert(path, task.to_string());
    }

    /// Looks at a key without counting it as read.
    pub fn peek(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Of a key's spellings, the first that is given, or else the first.
    pub fn spelling<'a>(&self, keys: &[&'a str]) -> &'a str {
        keys.iter().copied().find(|key| self.peek(key).is_some()).unwrap_or(keys[0])
    }

    /// Takes on a key that the connector's file does not have, such as a worker's. It is never reported as left over.
    pub fn inherit(&mut self, key: &str, value: &str) {
        self.settings.insert(key.into(), value.into());
        self.read.insert(key.into());
    }

    /// The value, even if it is only a reference. As in Connect it is trimmed, and an empty one is as good as none.
    pub fn raw(&mut self, key: &str) -> Option<String> {
        self.read.insert(key.into());
        self.peek(key).map(String::from)
    }

    /// The value as it stands, even if it is empty. A reference blocks the import.
    pub fn verbatim(&mut self, key: &str) -> Option<String> {
        let is_first_reading = self.read.insert(key.into());
        let value = self.settings.get(key).cloned()?;
        if is_reference(&value) && is_first_reading {
            self.block(key, format_args!("is an unresolved reference; give its value with --set {key}=VALUE"));
        }
        Some(value).filter(|value| !is_reference(value))
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.verbatim(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn required(&mut self, key: &str) -> Option<String> {
        if self.peek(key).is_none() {
            self.block(key, format_args!("is missing; give it with --set {key}=VALUE"));
        }
        self.text(key)
    }

    pub fn list(&mut self, key: &str) -> Vec<String> {
        split_list(&self.text(key).unwrap_or_default())
    }

    pub fn number(&mut self, key: &str) -> Option<i64> {
        let text = self.text(key)?;
        text.parse().inspect_err(|_| self.block(key, format_args!("{text:?} is not a whole number"))).ok()
    }

    /// For a key that decides nothing about the data, so that a reference can be done without.
    pub fn tuning_number(&mut self, key: &str, field: &str) -> Option<i64> {
        if self.raw(key).is_some_and(|value| is_reference(&value)) {
            self.warn(key, format_args!("is an unresolved reference, so spec.{field} keeps its default"));
            return None;
        }
        self.number(key)
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Case does not matter.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text(key)?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        if found.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.block(key, format_args!("{text:?} is not one of {}", names.join(", ")));
        }
        found.map(|&(_, choice)| choice)
    }

    /// What a class stands for, by its full name or the short ones that Connect accepts too. Any other blocks the import.
    pub fn class<T: Copy>(&mut self, key: &str, classes: &[(&str, T)]) -> Option<T> {
        let given = self.text(key)?;
        let found = classes.iter().find(|(class, _)| names_class(&given, class));
        if found.is_none() {
            let distance = |class: &&str| strsim::damerau_levenshtein(&given, class);
            let near =
                classes.iter().map(|(class, _)| *class).min_by_key(distance).filter(|class| distance(class) <= 3);
            let hint = near.map(|class| format!("; did you mean {class}?")).unwrap_or_default();
            self.block(key, format_args!("{given} is a custom or unsupported class, which s3sink cannot run{hint}"));
        }
        found.map(|&(_, meaning)| meaning)
    }

    pub fn unread(&self) -> Vec<String> {
        self.settings.keys().filter(|key| !self.read.contains(*key)).cloned().collect()
    }

    /// Counts keys as read, when a finding covers them all.
    pub fn dismiss(&mut self, prefix: &str) {
        self.read.extend(self.settings.keys().filter(|key| key.starts_with(prefix)).cloned());
    }

    pub fn block(&mut self, key: &str, message: impl Display) {
        self.report(Severity::Error, key, message);
    }

    pub fn warn(&mut self, key: &str, message: impl Display) {
        self.report(Severity::Warning, key, message);
    }

    pub fn note(&mut self, key: &str, message: impl Display) {
        self.report(Severity::Note, key, message);
    }

    pub fn report(&mut self, severity: Severity, subject: &str, message: impl Display) {
        let finding = Finding { severity, subject: subject.into(), message: message.to_string() };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

pub fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

fn names_class(given: &str, class: &str) -> bool {
    let simple = class.rsplit('.').next().unwrap_or(class);
    let shortest = simple.strip_suffix("Converter").or(simple.strip_suffix("Connector"));
    given == class || given == simple || Some(given) == shortest
}
