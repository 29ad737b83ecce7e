//! The settings of one transform or predicate, by their names after its prefix.

use std::fmt::Display;

use super::input_format;
use crate::import::draft::Draft;

pub struct Options<'a> {
    pub draft: &'a mut Draft,
    prefix: String,
}

impl<'a> Options<'a> {
    pub fn new(draft: &'a mut Draft, prefix: String) -> Self {
        Self { draft, prefix }
    }

    pub fn key(&self, option: &str) -> String {
        format!("{}{option}", self.prefix)
    }

    pub fn is_set(&self, option: &str) -> bool {
        self.draft.peek(&self.key(option)).is_some()
    }

    /// Counts a real key as read, though it decides nothing here.
    pub fn accept(&mut self, option: &str) {
        self.draft.raw(&self.key(option));
    }

    pub fn text(&mut self, option: &str) -> Option<String> {
        self.draft.text(&self.key(option))
    }

    /// For a setting whose empty value is not its default.
    pub fn text_or(&mut self, option: &str, default: &str) -> String {
        self.draft.verbatim(&self.key(option)).as_deref().unwrap_or(default).trim().into()
    }

    pub fn required(&mut self, option: &str) -> Option<String> {
        self.draft.required(&self.key(option))
    }

    pub fn list(&mut self, option: &str) -> Vec<String> {
        self.draft.list(&self.key(option))
    }

    pub fn flag(&mut self, option: &str) -> Option<bool> {
        self.draft.flag(&self.key(option))
    }

    pub fn choice<T: Copy>(&mut self, option: &str, choices: &[(&str, T)]) -> Option<T> {
        self.draft.choice(&self.key(option), choices)
    }

    pub fn read_null_handling(&mut self) {
        const OPTION: &str = "replace.null.with.default";
        if self.flag(OPTION) == Some(false) && input_format(self.draft).has_schema() {
            self.warn(OPTION, "is not carried over: with output.dialect: Connect, a schema's default replaces null");
        }
    }

    /// Blocks the import.
    pub fn refuse<T>(&mut self, option: &str, cause: impl Display) -> Option<T> {
        self.draft.block(&self.key(option), cause);
        None
    }

    pub fn warn(&mut self, option: &str, message: impl Display) {
        self.draft.warn(&self.key(option), message);
    }

    pub fn note(&mut self, option: &str, message: impl Display) {
        self.draft.note(&self.key(option), message);
    }

    pub fn dismiss(&mut self) {
        self.draft.dismiss(&self.prefix);
    }
}
