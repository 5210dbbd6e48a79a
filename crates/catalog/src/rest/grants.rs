//! Keeps the credentials that the catalog vends, and renews them.

use std::collections::HashMap;
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use lakehead_connector::{Error, Grant, Result};

use super::RestCatalog;
use super::loaded::Lease;

/// After a renewal of credentials has failed, the old ones are used for so long before the next try.
const RENEWAL_PAUSE: Duration = Duration::from_secs(15);

impl RestCatalog {
    pub(super) fn leases(&self) -> MutexGuard<'_, HashMap<String, Lease>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn grant(&self, name: &str) -> Result<Grant> {
        let (known, now) = (self.leases().get(name).cloned(), SystemTime::now());
        match known {
            Some(Lease { grant, .. }) if grant.renew_at > Some(now) => Ok(grant),
            _ => match (
                self.find_table(name).await,
                known.filter(|old| old.expires > now),
            ) {
                (Ok(Some((_, loaded))), _) => Ok(loaded.lease(self.client.properties()).grant),
                // A staged table cannot be loaded, and a catalog may be down for a while.
                (_, Some(Lease { mut grant, .. })) => {
                    grant.renew_at = Some(now + RENEWAL_PAUSE);
                    Ok(grant)
                }
                (Ok(None), None) => Err(Error::invalid(format!(
                    "the catalog has no table {name}, and so no credentials for its files"
                ))),
                (Err(error), None) => Err(error),
            },
        }
    }
}
