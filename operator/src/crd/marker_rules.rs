//! The CEL rules for `markers`. `S3Sink::validate` checks the same, and also durations, widths and changes of the clocks.

use super::rules::{Rule, rule};

pub fn all() -> Vec<Rule> {
    let with_markers =
        |expression: String, message: &str| rule("spec", format!("!has(self.markers) || ({expression})"), message);
    let needs = |(unit, above): (&str, &str)| format!("(!{} || {})", has_letter(unit), has_letter(above));
    let repeats = "with markers, the names of the time folders must not repeat";
    vec![
        with_markers("self.?flush.?scope.orValue('Partition') == 'Topic'".into(), "markers needs flush.scope: Topic"),
        with_markers(
            "self.partitionBy.exists(s, has(s.time))".into(),
            "markers needs a time folder, whose periods it marks; add one to partitionBy",
        ),
        with_markers(
            one_clock(),
            "with markers, the time folders must go by one clock; give them the same source, path and timeZone",
        ),
        with_markers(
            format!("self.partitionBy.all(s, !has(s.time)) || {}", has_letter("yYx")),
            &format!("{repeats}, so they need a year; add yyyy"),
        ),
        with_markers(
            [("d", "MwD"), ("aHkhK", "dDeE"), ("m", "HkhK"), ("s", "m")].map(needs).join(" && "),
            &format!("{repeats}, so each unit needs those above it, as in yyyy-MM-dd/HH-mm"),
        ),
        with_markers(needs(("hK", "aHk")), &format!("{repeats}, but hh counts to 12; the hour of the day is HH")),
        // CEL's durations have no days.
        rule(
            "spec.markers.grace",
            "self.contains('d') ? !self.matches('([89]|[1-9][0-9]+)d') : duration(self) <= duration('168h')",
            "must be at most 7d",
        ),
    ]
}

/// Whether some time folder has one of these letters outside quotes.
fn has_letter(letters: &str) -> String {
    format!(r#"self.partitionBy.exists(s, has(s.time) && s.time.pattern.matches("^([^']|'[^']*')*[{letters}]"))"#)
}

/// The server takes what `orValue` gives to be of any length, so that is compared only with literals.
fn one_clock() -> String {
    let all_from =
        |source| format!("self.partitionBy.all(s, !has(s.time) || s.time.?source.orValue('Record') == '{source}')");
    let same_source = ["Record", "Wallclock", "Field"].map(all_from).join(" || ");
    let same_path = "!has(a.time.path) || !has(b.time.path) || a.time.path == b.time.path";
    let same_zone = "!has(a.time.timeZone) || (has(b.time.timeZone) ? a.time.timeZone == b.time.timeZone : a.time.timeZone == 'UTC')";
    format!(
        "({same_source}) && self.partitionBy.all(a, !has(a.time) || \
         self.partitionBy.all(b, !has(b.time) || (({same_path}) && ({same_zone}))))"
    )
}
