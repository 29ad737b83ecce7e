//! Whether the time folders divide time into periods that can each have one marker.
//!
//! A period lasts while all the time folders keep their names. If a name came back, its marker would be there before
//! the records of its second period.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::time_pattern::{DAY_MS, SECOND_MS, Token};
use super::{Folder, Layout, TimePattern, ensure, time_zone};

/// The start of 2026. It is fixed, so that a spec that is valid stays so.
const RULES_FROM: Timestamp = Timestamp::constant(1_767_225_600, 0);
const CLOCK_CHANGES_CHECKED: usize = 20;

struct TimeFolder {
    pattern: TimePattern,
    duration_ms: Option<i64>,
}

impl TimeFolder {
    /// The duration, if it changes any name.
    fn rounding_ms(&self) -> Option<i64> {
        self.duration_ms.filter(|duration_ms| self.pattern.finest_unit_ms() % duration_ms != 0)
    }

    fn step_ms(&self) -> i64 {
        self.pattern.finest_unit_ms().max(self.duration_ms.unwrap_or(0))
    }

    /// Equal for two local times that get one name.
    fn period_at(&self, local_ms: i64) -> i64 {
        (local_ms - local_ms % self.duration_ms.unwrap_or(1)) / self.pattern.finest_unit_ms()
    }

    fn shows_offset(&self) -> bool {
        self.pattern.tokens().iter().any(|token| matches!(token, Token::Field { letter: 'Z', width: ..3 }))
    }
}

impl Layout {
    /// For a layout that is valid otherwise.
    pub(crate) fn validate_periods(&self) -> Result<(), String> {
        let (mut folders, mut clocks) = (Vec::new(), Vec::new());
        for folder in &self.folders {
            if let Folder::Time { pattern, duration_ms, time_zone, source, path, unit, input_pattern, .. } = folder {
                folders.push(TimeFolder { pattern: TimePattern::parse(pattern)?, duration_ms: *duration_ms });
                clocks.push((time_zone, source, path, unit, input_pattern));
            }
        }
        let &(zone_name, ..) =
            clocks.first().ok_or("needs a time folder, whose periods it marks; add one to partitionBy")?;
        ensure(
            clocks.iter().all(|clock| *clock == clocks[0]),
            "the time folders go by different clocks; give them the same source, path, unit, inputPattern and timeZone",
        )?;
        ensure(
            folders.iter().all(|folder| folder.step_ms() >= SECOND_MS),
            "a period is shorter than a second, and each gets a marker; leave out S, or set a duration",
        )?;
        let zone = time_zone(zone_name)?;
        check_units(&folders)
            .and_then(|()| folders.iter().try_for_each(|folder| check_widths(&folder.pattern)))
            .and_then(|()| check_durations(&folders))
            .and_then(|()| check_clock_changes(&folders, &zone, zone_name))
            .map_err(|problem| format!("the names of the time folders repeat, since {problem}"))
    }
}

/// The units that patterns name, each only if the units above it are named too.
struct Units {
    letters: String,
    month: bool,
    week: bool,
    day: bool,
    hour: bool,
}

impl Units {
    fn of<'a>(folders: impl IntoIterator<Item = &'a TimeFolder>) -> Self {
        let tokens = folders.into_iter().flat_map(|folder| folder.pattern.tokens());
        let letters: String = tokens.filter_map(Token::letter).collect();
        let has = |any: &str| letters.contains(|letter| any.contains(letter));
        let month = has("yY") && has("M");
        let week = has("w") && (has("x") || month);
        let day = has("yY") && has("D") || month && has("d") || week && has("eEdD");
        let hour = day && (has("Hk") || has("hK") && has("a"));
        Self { letters, month, week, day, hour }
    }

    fn has(&self, any: &str) -> bool {
        self.letters.contains(|letter| any.contains(letter))
    }
}

fn check_units<'a>(folders: impl IntoIterator<Item = &'a TimeFolder>) -> Result<(), String> {
    let units = Units::of(folders);
    let Units { month, week, day, hour, .. } = units;
    let gaps = [
        (!units.has("yYx"), "they have no year; add yyyy"),
        (units.has("w") && !week && !day, "a week around New Year gets two years; the week's year is xxxx"),
        (units.has("M") && !month && !week && !day, "xxxx is the year of the week; the year is yyyy"),
        (units.has("dDeE") && !day, "a day is named without all that is above it; use yyyy, MM and dd"),
        (units.has("aHkhK") && !day, "they have a time of day but no day; use yyyy, MM and dd"),
        (units.has("hK") && !hour, "hh counts to 12; the hour of the day is HH"),
        (units.has("m") && !hour, "they have a minute but no hour; add HH, or write MM for the month"),
        (units.has("s") && !units.has("m"), "they have a second but no minute; add mm"),
        (units.has("S") && !units.has("s"), "they have a fraction but no second; add ss"),
    ];
    gaps.into_iter().try_for_each(|(is_there, problem)| ensure(!is_there, problem))
}

fn check_widths(pattern: &TimePattern) -> Result<(), String> {
    let is_digits = |token: &Token| match *token {
        Token::Literal(literal) => literal.is_ascii_digit(),
        Token::Field { letter: 'M', width } => width < 3,
        Token::Field { letter, .. } => !"GEaZ".contains(letter),
    };
    let varies = |token: &&Token| match **token {
        Token::Field { letter: 'D', width } => width < 3,
        Token::Field { letter, width } => width < 2 && "MwdKhHkms".contains(letter),
        Token::Literal(_) => false,
    };
    ensure(
        pattern.tokens().split(|token| !is_digits(token)).all(|digits| digits.iter().filter(varies).count() < 2),
        "numbers run together, so that 1 and 11 read as 11 and 1; double the letters, as in MMdd",
    )
}

/// A rounded folder may show the time of an earlier period of the others, unless its steps line up with theirs.
fn check_durations(folders: &[TimeFolder]) -> Result<(), String> {
    let Some(rounding_ms) = folders.iter().find_map(TimeFolder::rounding_ms) else { return Ok(()) };
    let others = || folders.iter().filter(|folder| folder.duration_ms != Some(rounding_ms));
    let lines_up = |other: &TimeFolder| other.rounding_ms().is_none() && other.step_ms().min(DAY_MS) % rounding_ms == 0;
    ensure(
        others().next().is_none() || others().all(lines_up) && check_units(others()).is_ok(),
        "their durations do not line up; give all of them the same duration",
    )
}

fn check_clock_changes(folders: &[TimeFolder], zone: &TimeZone, zone_name: &str) -> Result<(), String> {
    // With a duration, both passes of a repeated hour are named with one offset.
    let tells_passes_apart = folders.iter().any(|folder| folder.shows_offset() && folder.duration_ms.is_none());
    let offset_comes_back = folders.iter().any(TimeFolder::shows_offset) && !Units::of(folders).day;
    let mut before = zone.to_offset(RULES_FROM);
    for change in zone.following(RULES_FROM).take(CLOCK_CHANGES_CHECKED) {
        ensure(!offset_comes_back, &format!("{zone_name} comes back to its offset; leave out Z"))?;
        let local_ms = |offset: Offset| change.timestamp().as_millisecond() + i64::from(offset.seconds()) * SECOND_MS;
        let (first_ms, last_ms) = (local_ms(change.offset()), local_ms(before) - 1);
        let is_split = folders.iter().any(|folder| folder.period_at(first_ms) < folder.period_at(last_ms));
        ensure(
            !is_split || tells_passes_apart,
            &format!(
                "the clocks of {zone_name} go back; use timeZone: UTC, longer periods, or Z in a pattern with no duration"
            ),
        )?;
        before = change.offset();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::sink_with;

    fn check(times: &Value) -> Result<(), String> {
        let folders: Vec<Value> = times.as_array().unwrap().iter().map(|time| json!({"time": time})).collect();
        let layout = Layout::of(&sink_with(json!({"partitionBy": folders})).spec);
        layout.validate().unwrap();
        layout.validate_periods()
    }

    fn one(pattern: &str) -> Value {
        json!([{"pattern": pattern}])
    }

    fn zoned(pattern: &str, duration: Option<&str>, zone: &str) -> Value {
        json!([{"pattern": pattern, "duration": duration, "timeZone": zone}])
    }

    #[test]
    fn folders_whose_names_never_come_back_can_have_markers() {
        for times in [
            one("'dt'=yyyy-MM-dd/'hour'=HH"),
            one("yyyy"),
            one("yy/MMM"),
            one("yyyy/DDD/a"),
            one("xxxx-'W'ww/EEE/kk"),
            one("yyyy/MM/ww"),
            one("yyyy/M/d/hh a/m/s"),
            one("yyyyMMd"),
            one("yyyy-MM Z"),
            json!([{"pattern": "HH"}, {"pattern": "yyyy-MM-dd", "duration": "1d"}]),
            json!([{"pattern": "yyyy-MM-dd"}, {"pattern": "HH-mm", "duration": "15m"}]),
            json!([{"pattern": "yyyy-MM-dd", "duration": "7h"}, {"pattern": "HH", "duration": "7h"}]),
            zoned("yyyy-MM-dd", Some("7d"), "Europe/Oslo"),
            zoned("yyyy-MM-dd", None, "America/Santiago"),
            zoned("yyyy-MM-dd/HH", None, "America/New_York"),
            zoned("yyyy-MM-dd/HH", Some("15m"), "Europe/Oslo"),
            zoned("yyyy-MM-dd/HH-mm", Some("1h"), "Europe/Oslo"),
            zoned("yyyy-MM-dd/HH-mmZ", None, "Europe/Oslo"),
            zoned("yyyy-MM-dd/HH-mm", None, "Asia/Kolkata"),
            zoned("yyyy-MM-dd/HH-mm-ss.SSS", Some("10s"), "+05:30"),
        ] {
            assert_eq!(check(&times), Ok(()), "{times}");
        }
    }

    #[test]
    fn each_cause_of_a_repeat_is_named() {
        let day = json!({"pattern": "yyyy-MM-dd"});
        let field = |pattern: &str, path: &str| json!({"pattern": pattern, "source": "Field", "path": path});
        for (times, cause) in [
            (json!([]), "needs a time folder"),
            (json!([day, {"pattern": "HH", "source": "Wallclock"}]), "different clocks"),
            (json!([day, {"pattern": "HH", "timeZone": "+01:00"}]), "different clocks"),
            (json!([field("yyyy", "created"), field("MM", "updated")]), "different clocks"),
            (one("yyyy-MM-dd/HH-mm-ss.S"), "shorter than a second"),
            (one("'year'/MM/dd"), "no year"),
            (one("yyyy-ww"), "is xxxx"),
            (one("xxxx-MM-dd"), "is yyyy"),
            (one("yyyy/dd"), "a day is named"),
            (one("yyyy/MM/EEE"), "a day is named"),
            (one("yyyy/MM/HH"), "no day"),
            (one("yyyy/MM/dd/hh"), "counts to 12"),
            (one("yyyy/MM/dd/mm"), "no hour"),
            (one("yyyy/MM/dd/HH/ss"), "no minute"),
            (zoned("yyyy/MM/dd/HH/mm/SS", Some("1500ms"), "UTC"), "no second"),
            (one("yyyyMd"), "run together"),
            (json!([{"pattern": "yyyy-MM-dd", "duration": "7d"}, {"pattern": "HH"}]), "do not line up"),
            (json!([day, {"pattern": "HH", "duration": "25m"}]), "do not line up"),
            (zoned("yyyy-MM-dd/HH-mm", None, "Europe/Oslo"), "Europe/Oslo go back"),
            (zoned("yyyy-MM-dd/HH-mm ZZZ", None, "Europe/Oslo"), "go back"),
            (zoned("yyyy-MM-dd/HH-mmZ", Some("15m"), "Europe/Oslo"), "go back"),
            (zoned("yyyy-MM-dd/HH-mm", Some("90m"), "America/New_York"), "go back"),
            (zoned("yyyy-MM-dd/HH", None, "Antarctica/Troll"), "go back"),
            (zoned("yyyy Z", None, "Europe/Oslo"), "leave out Z"),
        ] {
            let refusal = check(&times).expect_err(&times.to_string());
            assert!(refusal.contains(cause), "{times}: {refusal}");
        }
    }
}
