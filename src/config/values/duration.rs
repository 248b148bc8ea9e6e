//! Durations as Go reads and prints them, plus days.

use std::fmt;
use std::str::FromStr;

use super::{InvalidValue, invalid, stored_as_text};

const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;

/// A length of time that Go can hold: up to 292 years, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(u64);

impl Duration {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds * SECOND)
    }

    pub const fn from_mins(minutes: u64) -> Self {
        Self(minutes * MINUTE)
    }

    pub const fn from_hours(hours: u64) -> Self {
        Self(hours * HOUR)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0)
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        duration.to_std()
    }
}

impl From<std::time::Duration> for Duration {
    fn from(duration: std::time::Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Duration {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with('-') {
            return Err(invalid!("a duration cannot be negative"));
        }
        let mut rest = text.strip_prefix('+').unwrap_or(text);
        if rest == "0" {
            return Ok(Self(0));
        }
        let numeric = |c: char| c.is_ascii_digit() || c == '.';
        let mut total = 0u128;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).unwrap_or(rest.len()));
            let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
            let term = nanoseconds(number, unit).ok_or_else(|| {
                invalid!("{text:?} is not a duration such as 30s, 1h30m or 90d (units: d, h, m, s, ms, us, ns)")
            })?;
            total = total.saturating_add(term);
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
        let total =
            i64::try_from(total).map_err(|_| invalid!("a duration cannot exceed 292 years"))?;
        Ok(Self(total.unsigned_abs()))
    }
}

fn nanoseconds(number: &str, unit: &str) -> Option<u128> {
    let unit = u128::from(match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        "d" => 24 * HOUR,
        _ => return None,
    });
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let value = |digits: &str| {
        digits
            .bytes()
            .fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()))
    };
    // Further digits are below a nanosecond in any unit.
    let fraction = &fraction[..fraction.len().min(18)];
    let part = value(fraction) * unit / 10u128.pow(fraction.len() as u32);
    Some(value(whole).saturating_mul(unit).saturating_add(part))
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = || decimal(self.0 % MINUTE, 9);
        f.pad(&match self.0 {
            0 => "0s".to_owned(),
            n @ 1..1_000 => format!("{n}ns"),
            n @ 1_000..1_000_000 => format!("{}µs", decimal(n, 3)),
            n @ 1_000_000..SECOND => format!("{}ms", decimal(n, 6)),
            SECOND..MINUTE => format!("{}s", seconds()),
            n @ MINUTE..HOUR => format!("{}m{}s", n / MINUTE, seconds()),
            n => format!("{}h{}m{}s", n / HOUR, n % HOUR / MINUTE, seconds()),
        })
    }
}

/// `value` with the decimal point `places` from its end, and no trailing zeros.
fn decimal(value: u64, places: usize) -> String {
    let scale = 10u64.pow(places as u32);
    let text = format!("{}.{:0places$}", value / scale, value % scale);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

stored_as_text!(Duration, to_string, {"type": "string", "format": "go-duration"});
