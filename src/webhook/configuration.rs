//! Keeps one webhook configuration as it should be, without fighting other replicas or an administrator.

use std::time::{Duration, Instant};

use kube::Client;
use kube::api::DynamicObject;

use crate::cluster::{Configuration, Followed, Registration, Route, Seen, Stage, Stored};

/// What another replica wrote is left alone this long: it may know of a change that has yet to reach this one.
const DEFERENCE: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub(super) struct ConfigurationKeeper {
    pub configuration: Configuration,
    pub followed: Followed<DynamicObject>,
    /// The goal that this replica last wrote, or found in place.
    settled: Option<String>,
    differs_since: Option<Instant>,
    retry_at: Instant,
    was_absent: bool,
    position: Option<Position>,
    position_since: Instant,
}

/// Where a filled-in configuration stands.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    pub stage: Stage,
    pub route: Route,
    pub has_old_replica: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    Registered,
    /// Deleted, which is how an administrator switches the webhook off. It is never created again from here.
    Absent,
    Empty,
    /// Filled in without this replica's CA, or not read yet.
    Untrusted,
}

impl ConfigurationKeeper {
    pub fn start(configuration: Configuration, client: &Client, name: &str) -> Self {
        Self {
            configuration,
            followed: configuration.follow(client, name),
            settled: None,
            differs_since: None,
            retry_at: Instant::now(),
            was_absent: false,
            position: None,
            position_since: Instant::now(),
        }
    }

    /// Takes in what the watch has delivered. One round of decisions rests on one such reading.
    pub fn read(&mut self) -> Seen<Stored> {
        let seen = match self.followed.latest() {
            Seen::NotYet => Seen::NotYet,
            Seen::Absent => Seen::Absent,
            Seen::Present(object) => Seen::Present(Stored(object)),
        };
        let is_absent = matches!(seen, Seen::Absent);
        if is_absent && !self.was_absent {
            tracing::warn!(
                kind = self.configuration.kind(),
                "the webhook configuration does not exist, so it is not called; install or upgrade the chart to restore it"
            );
        }
        self.was_absent = is_absent;
        let position = match &seen {
            Seen::Present(stored) if !stored.is_empty() => Some(Position {
                stage: stored.stamp().map_or(Stage::Handover, |stamp| stamp.stage),
                route: stored.route().unwrap_or(Route::Direct),
                has_old_replica: stored.stamp().is_none() || stored.has_old_replica(),
            }),
            _ => None,
        };
        if position != self.position {
            (self.position, self.position_since) = (position, Instant::now());
        }
        seen
    }

    /// `None` unless it is filled in.
    pub fn position(&self) -> Option<&Position> {
        self.position.as_ref()
    }

    pub fn has_stood_for(&self, time: Duration) -> bool {
        self.position_since.elapsed() >= time
    }

    /// Writes what needs writing. Until `may_write`, that is only this replica's CA.
    pub async fn keep(
        &mut self,
        seen: Seen<Stored>,
        registration: &Registration<'_>,
        ca_bundle: &[String],
        may_write: bool,
    ) -> Trust {
        let mut stored = match seen {
            Seen::NotYet => return Trust::Untrusted,
            Seen::Absent => return Trust::Absent,
            Seen::Present(stored) => stored,
        };
        let (wanted, found, mut trusted) = (registration.stamp(self.configuration), stored.stamp(), stored.ca_bundle());
        let trust = if stored.is_empty() {
            Trust::Empty
        } else if ca_bundle.iter().any(|ca| !trusted.contains(ca)) {
            Trust::Untrusted
        } else {
            Trust::Registered
        };

        let shares_goal = found.as_ref().is_some_and(|found| found.goal == wanted.goal);
        let has_stale_ca = !ca_bundle.is_empty() && trusted.iter().any(|ca| !ca_bundle.contains(ca));
        if shares_goal && !has_stale_ca {
            self.differs_since = None;
        } else {
            self.differs_since.get_or_insert_with(Instant::now);
        }
        if shares_goal {
            self.settled = Some(wanted.goal.clone());
        }
        let has_waited = may_write && self.differs_since.is_some_and(|since| since.elapsed() >= DEFERENCE);
        let is_goal_new = self.settled.as_ref() != Some(&wanted.goal);
        let has_the_say = may_write && (shares_goal || found.is_none() || is_goal_new || has_waited);
        let is_rerouted =
            self.configuration == Configuration::Mutating && stored.route().as_ref() != Some(&registration.route);
        let needs_update = has_the_say && (found.as_ref() != Some(&wanted) || is_rerouted || stored.has_old_replica());

        if Instant::now() < self.retry_at {
            return trust;
        }
        // Adding a CA harms nobody, and must come before this replica is ready.
        let written = if needs_update || trust == Trust::Untrusted || has_waited {
            if needs_update {
                stored.update(registration, self.configuration);
            }
            // Other replicas may still serve certificates of the CAs that are there.
            trusted.retain(|ca| !ca_bundle.contains(ca) && (ca_bundle.is_empty() || !has_waited));
            stored.set_ca_bundle(&[ca_bundle, &trusted].concat());
            self.write(&stored).await
        } else {
            self.followed.disown(stored.0).await.map(|()| false)
        };
        match written {
            Ok(true) if needs_update => self.settled = Some(wanted.goal),
            Ok(_) => {}
            Err(error) => {
                tracing::error!(%error, "registration failed");
                self.retry_at = Instant::now() + RETRY_DELAY;
            }
        }
        trust
    }

    /// `Ok(false)` means that someone else wrote first.
    async fn write(&mut self, stored: &Stored) -> Result<bool, crate::cluster::Error> {
        let Some(written) = self.followed.replace(&stored.0).await? else { return Ok(false) };
        let stage = stored.stamp().map(|stamp| stamp.stage.as_str());
        tracing::info!(kind = self.configuration.kind(), stage, "webhook configuration written");
        self.differs_since = None;
        self.followed.disown(written).await?;
        Ok(true)
    }
}
