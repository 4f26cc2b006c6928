//! What an open mandate allows over all the purchases that are made with it here.

use duta_types::Timestamp;
use jiff::Span;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::error::{MandateResult, ensure_allowed};

pub(super) const MANDATES: &str = "mandates";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Frequency {
    OnDemand,
    Daily,
    Weekly,
    Biweekly,
    Monthly,
    Quarterly,
    Annually,
}

/// The limits of one open mandate. If the mandate states a limit twice, the stricter one holds.
#[derive(Debug)]
pub(super) struct MandateQuota {
    pub(super) mandate: String,
    pub(super) expiry: Option<Timestamp>,
    /// Without a frequency, the mandate is for one purchase.
    pub(super) frequency: Option<Frequency>,
    occurrences: u64,
    sum: u64,
}

/// What has been bought with an open mandate. It is part of the stored format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Usage {
    count: u64,
    sum: u64,
    /// The id and time of the last purchase.
    last: Option<(String, Timestamp)>,
    before_last: Option<(String, Timestamp)>,
}

impl Frequency {
    /// The earliest time of the next purchase, by the calendar in UTC.
    fn next_after(self, last: Timestamp) -> Option<Timestamp> {
        let gap = match self {
            // There is no lower bound at all, not even `last`, since replicas' clocks differ.
            Self::OnDemand => return Some(Timestamp::default()),
            Self::Daily => Span::new().days(1),
            Self::Weekly => Span::new().days(7),
            Self::Biweekly => Span::new().days(14),
            Self::Monthly => Span::new().months(1),
            Self::Quarterly => Span::new().months(3),
            Self::Annually => Span::new().months(12),
        };
        let last =
            jiff::Timestamp::from_millisecond(last.millis()).ok()?.to_zoned_datetime(TimeZone::UTC);
        Some(Timestamp::from_millis(last.checked_add(gap).ok()?.timestamp().as_millisecond()))
    }

    pub(super) fn words(self) -> String {
        match self {
            Self::OnDemand => "at any time".to_owned(),
            other => format!("at most {other:?}").to_lowercase(),
        }
    }
}

impl MandateQuota {
    pub(super) fn new(mandate: String, expiry: Option<Timestamp>) -> Self {
        Self { mandate, expiry, frequency: None, occurrences: u64::MAX, sum: u64::MAX }
    }

    pub(super) fn limit_sum(&mut self, sum: u64) {
        self.sum = self.sum.min(sum);
    }

    pub(super) fn recur(&mut self, frequency: Frequency, occurrences: Option<u64>) {
        self.frequency = self.frequency.max(Some(frequency));
        self.occurrences = self.occurrences.min(occurrences.unwrap_or(u64::MAX));
    }

    /// Adds a purchase to `usage`, if there is room for it.
    pub(super) fn take(
        &self,
        usage: &mut Usage,
        id: &str,
        amount: u64,
        now: Timestamp,
    ) -> MandateResult {
        let is_usable = self.frequency.is_some() || usage.count == 0;
        ensure_allowed(is_usable, "its open mandate has been used")?;
        ensure_allowed(usage.count < self.occurrences, "it has been used as often as it may be")?;
        let is_due = |(frequency, (_, last)): (Frequency, &(_, _))| {
            frequency.next_after(*last).is_some_and(|next| next <= now)
        };
        let recurrence = self.frequency.zip(usage.last.as_ref());
        ensure_allowed(recurrence.is_none_or(is_due), "it is too soon to use it again")?;
        let sum = usage.sum.saturating_add(amount);
        ensure_allowed(sum <= self.sum, "its budget would be exceeded")?;
        (usage.count, usage.sum) = (usage.count + 1, sum);
        usage.before_last = usage.last.replace((id.to_owned(), now));
        Ok(())
    }
}

impl Usage {
    /// Takes back a purchase whose order failed.
    pub(super) fn refund(&mut self, id: &str, amount: u64) {
        (self.count, self.sum) = (self.count.saturating_sub(1), self.sum.saturating_sub(amount));
        if self.last.as_ref().is_some_and(|(last, _)| last == id) {
            self.last = self.before_last.take();
        }
    }
}
