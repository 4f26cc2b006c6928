//! Each caller's daily quota. A day ends at midnight UTC.

use std::time::Duration;

use duta_types::{Error, ErrorKind, Money, Timestamp};

use super::Engine;
use crate::store::QuotaCharge;

const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

impl Engine {
    /// What a turn that costs `cost` takes from its caller's quota, if there is one.
    pub(super) fn charge(
        &self,
        cost: Option<Money>,
        now: Timestamp,
    ) -> Result<Option<QuotaCharge>, Error> {
        let Some((cost, quota)) = cost.zip(self.limits().daily_quota) else { return Ok(None) };
        if cost.currency() != quota.currency() {
            let message = format!("the call costs {cost}, but limits.daily_quota is {quota}");
            return Err(Error::new(ErrorKind::Internal, message));
        }
        let day = now.millis() / DAY_MILLIS;
        Ok(Some(QuotaCharge { day, amount: cost.nanos(), limit: quota.nanos() }))
    }

    pub(super) fn over_quota(&self) -> Error {
        let quota = self.limits().daily_quota.map(|quota| quota.to_string()).unwrap_or_default();
        let message = format!("a caller may spend at most {quota} a day (limits.daily_quota)");
        let until_midnight = DAY_MILLIS - Timestamp::now().millis() % DAY_MILLIS;
        Error::new(ErrorKind::LimitExceeded, message)
            .with_retry_after(Duration::from_millis(until_midnight.unsigned_abs()))
    }
}
