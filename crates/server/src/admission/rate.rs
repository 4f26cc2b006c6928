//! Rates, such as `120/min`, and the counts that hold callers to them.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use duta_engine::{HumanDuration, Owner};
use duta_types::{Error, ErrorKind};
use parking_lot::Mutex;

/// A number of calls in a period. The period starts at the first of those calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    calls: u32,
    period: Duration,
}

/// A text is not a [`Rate`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a rate like \"10/s\", \"120/min\", \"50/15min\" or \"5000/day\"")]
pub struct RateError(String);

impl Rate {
    /// At most `calls` in each `period`.
    pub fn new(calls: u32, period: Duration) -> Self {
        Self { calls, period }
    }
}

impl FromStr for Rate {
    type Err = RateError;

    fn from_str(text: &str) -> Result<Self, RateError> {
        let rate = || {
            let (calls, period) = text.split_once('/')?;
            let one = if period.trim_start().starts_with(char::is_alphabetic) { "1" } else { "" };
            let period = humantime::parse_duration(&format!("{one}{}", period.trim())).ok()?;
            Some(Self::new(calls.trim().parse().ok()?, period))
        };
        rate()
            .filter(|rate| rate.calls > 0 && !rate.period.is_zero())
            .ok_or_else(|| RateError(text.to_owned()))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = HumanDuration(self.period).to_string();
        let period = period.strip_prefix("1 ").unwrap_or(&period).replace(' ', "");
        write!(f, "{}/{period}", self.calls)
    }
}

/// Holds each owner to several rates at once. A call that any rate refuses is not counted.
pub(crate) struct RateLimiter {
    what: &'static str,
    key: &'static str,
    rates: Vec<Rate>,
    windows: Mutex<HashMap<Owner, Vec<RateWindow>>>,
}

#[derive(Clone, Copy)]
struct RateWindow {
    opened: Instant,
    calls: u32,
}

impl RateWindow {
    fn time_left(&self, rate: &Rate, now: Instant) -> Duration {
        rate.period.saturating_sub(now.duration_since(self.opened))
    }
}

impl RateLimiter {
    pub(crate) fn new(what: &'static str, key: &'static str, rates: &[Rate]) -> Self {
        Self { what, key, rates: rates.to_vec(), windows: Mutex::default() }
    }

    pub(crate) fn of_failed_sign_ins(rates: &[Rate]) -> Self {
        Self::new("failed sign-ins from this address", "failed_sign_ins", rates)
    }

    /// This limiter if it has these `rates`, and else one like it that has counted nothing yet.
    pub(crate) fn with_rates(self: &Arc<Self>, rates: &[Rate]) -> Arc<Self> {
        match self.rates == rates {
            true => Arc::clone(self),
            false => Self::new(self.what, self.key, rates).into(),
        }
    }

    /// Refuses if [`Self::count`] would.
    pub(crate) fn check(&self, owner: &Owner, now: Instant) -> Result<(), Error> {
        self.windows.lock().get(owner).map_or(Ok(()), |windows| self.has_room(windows, now))
    }

    pub(crate) fn count(&self, owner: &Owner, now: Instant) -> Result<(), Error> {
        if self.rates.is_empty() {
            return Ok(());
        }
        let mut all = self.windows.lock();
        // Sweeping only when the map is full, and leaving it half empty, costs each call a constant.
        if all.len() == all.capacity() && !all.contains_key(owner) {
            let open = |(window, rate): (&RateWindow, _)| !window.time_left(rate, now).is_zero();
            all.retain(|_, windows| windows.iter().zip(&self.rates).any(open));
            let live = all.len();
            all.shrink_to(live * 2);
            all.reserve(live);
        }
        let fresh = RateWindow { opened: now, calls: 0 };
        let windows = all.entry(owner.clone()).or_insert_with(|| vec![fresh; self.rates.len()]);
        self.has_room(windows, now)?;
        for (window, rate) in windows.iter_mut().zip(&self.rates) {
            if window.time_left(rate, now).is_zero() {
                *window = fresh;
            }
            window.calls += 1;
        }
        Ok(())
    }

    fn has_room(&self, windows: &[RateWindow], now: Instant) -> Result<(), Error> {
        let full =
            windows.iter().zip(&self.rates).filter(|(window, rate)| window.calls >= rate.calls);
        let waits = full.map(|(window, rate)| (window.time_left(rate, now), rate));
        let longest = waits.filter(|(wait, _)| !wait.is_zero()).max_by_key(|(wait, _)| *wait);
        let Some((wait, rate)) = longest else {
            return Ok(());
        };
        let message = format!("too many {}: the limit is {rate} (limits.{})", self.what, self.key);
        Err(Error::new(ErrorKind::LimitExceeded, message).with_retry_after(wait))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limiter(rates: &[&str]) -> RateLimiter {
        RateLimiter::new(
            "calls",
            "per_caller",
            &rates.iter().map(|rate| rate.parse().unwrap()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn rates_read_as_people_write_them() {
        for (text, shown) in [
            ("120/min", "120/min"),
            ("5000 / day", "5000/d"),
            ("9/15m", "9/15min"),
            ("1/second", "1/s"),
        ] {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), shown);
        }
        for text in ["120", "0/min", "-1/min", "1/0s", "1/fortnight", "/min"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_refused_call_counts_against_no_rate_and_names_the_longest_wait() {
        let (limiter, owner, start) =
            (limiter(&["2/s", "3/min"]), Owner::from_stored("a"), Instant::now());
        let at = |seconds| {
            limiter.count(&owner, start + Duration::from_secs(seconds)).map_err(|e| e.retry_after())
        };
        assert_eq!([at(0), at(0)], [Ok(()), Ok(())]);
        assert_eq!([at(0), at(0)], [Err(Some(Duration::from_secs(1))); 2]);
        assert_eq!(at(1), Ok(()));
        assert_eq!(at(2), Err(Some(Duration::from_secs(58))));
        assert_eq!(at(60), Ok(()));
    }

    #[test]
    fn owners_whose_periods_are_over_are_forgotten() {
        let (limiter, start) = (limiter(&["1/s"]), Instant::now());
        for n in 0..10_000 {
            let now = start + Duration::from_millis(n * 100);
            limiter.count(&Owner::from_stored(&n.to_string()), now).unwrap();
        }
        assert!(limiter.windows.lock().len() < 100);
    }
}
