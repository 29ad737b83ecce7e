//! ISO 8601 text for any number of days or seconds since 1970. Databases use far years to mean "never", and calendar
//! crates stop at 9999.

use super::timestamp::DAY_SECONDS;

/// The year, the month and the day.
pub fn civil(days: i64) -> (i64, i64, i64) {
    const ERA_DAYS: i64 = 146_097;
    // Counted from 1 March of the year 0, a leap day is the last of its year, and 400 years are one period.
    let days = days + 719_468;
    let (era, day_of_era) = (days.div_euclid(ERA_DAYS), days.rem_euclid(ERA_DAYS));
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / (ERA_DAYS - 1)) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let months_after_february = (5 * day_of_year + 2) / 153;
    let month = (months_after_february + 2) % 12 + 1;
    (era * 400 + year_of_era + i64::from(month <= 2), month, day_of_year - (153 * months_after_february + 2) / 5 + 1)
}

pub fn push_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    push_padded(year.abs(), 4, out);
    out.push(b'-');
    push_padded(month, 2, out);
    out.push(b'-');
    push_padded(day, 2, out);
}

/// `fraction` of a second has this many `digits`.
pub fn push_time(second_of_day: i64, fraction: i64, digits: u32, out: &mut Vec<u8>) {
    for (part, separator) in [(second_of_day / 3600, b':'), (second_of_day / 60 % 60, b':'), (second_of_day % 60, b'.')]
    {
        push_padded(part, 2, out);
        out.push(separator);
    }
    push_padded(fraction, digits as usize, out);
}

pub fn push_date_time(seconds: i64, fraction: i64, digits: u32, out: &mut Vec<u8>) {
    push_date(seconds.div_euclid(DAY_SECONDS), out);
    out.push(b'T');
    push_time(seconds.rem_euclid(DAY_SECONDS), fraction, digits, out);
}

#[inline]
fn push_padded(number: i64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.extend(std::iter::repeat_n(b'0', width.saturating_sub(digits.len())));
    out.extend_from_slice(digits);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(seconds: i64) -> String {
        let mut out = Vec::new();
        push_date_time(seconds, 5, 3, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_agree_with_jiff_and_go_on_where_it_stops() {
        let mut rng = fastrand::Rng::with_seed(1);
        for seconds in (0..50_000).map(|_| rng.i64(-62_135_596_800..253_402_128_000)) {
            assert_eq!(text(seconds) + "Z", jiff::Timestamp::new(seconds, 5_000_000).unwrap().to_string());
        }
        assert_eq!(text(i64::MAX / 1000), "+292278994-08-17T07:12:55.005");
        assert!(text(i64::MIN).starts_with('-'));
    }
}
