//! Measured figures in words, with no more digits than they deserve.

use std::time::Duration;

pub fn bytes(amount: f64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = (1..units.len()).take_while(|&power| amount >= 1000.0 * 1024_f64.powi(power as i32 - 1)).count();
    let scaled = amount / 1024_f64.powi(power as i32);
    format!("{scaled:.*} {}", usize::from(power > 0 && scaled < 10.0), units[power])
}

pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!([0.0, 999.0, 1536.0, 5e7].map(bytes), ["0 B", "999 B", "1.5 KiB", "48 MiB"]);
        assert_eq!([5, 600, 86_400, 604_800].map(Duration::from_secs).map(span), ["5 s", "10 min", "24 h", "7 days"]);
    }
}
