//! An agent made of skills, as it is served. It is made again when its sources' offers or its rules change.

use std::sync::Arc;

use duta::Skills;
use duta_engine::ReplaceableAgent;
use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use toml::Spanned;

use super::publish::Rules;
use super::reload::{Commit, Revisable};
use super::source::Offer;
use crate::config::{Agent, Config};
use crate::problem::Problem;

#[derive(Clone)]
pub(super) struct Publication {
    made_from: Arc<Mutex<(Rules, Vec<Offer>)>>,
    served: ReplaceableAgent,
}

impl Publication {
    /// `skills` is what `rules` make of `offers`.
    pub(super) fn start(skills: Skills, rules: Rules, offers: Vec<Offer>) -> Self {
        let feed =
            |(index, offer): (_, &Offer)| Some((index, offer.feed.as_ref()?.changes.clone()));
        let feeds: Vec<_> = offers.iter().enumerate().filter_map(feed).collect();
        let served = ReplaceableAgent::new(Skills::new("", ""));
        rules.trade.serve(skills, &rules.agent, &served);
        let publication = Self { made_from: Arc::new(Mutex::new((rules, offers))), served };
        if !feeds.is_empty() {
            tokio::spawn(publication.clone().follow(feeds));
        }
        publication
    }

    async fn follow(self, mut feeds: Vec<(usize, watch::Receiver<()>)>) {
        loop {
            let changes = feeds.iter_mut().map(|(index, changes)| {
                Box::pin(async move { changes.changed().await.map(|()| *index) })
            });
            let Ok(changed) = select_all(changes).await.0 else { return };
            self.remake(|_, offers| offers[changed].refresh());
        }
    }

    /// Problems now only go to the log.
    fn remake(&self, change: impl FnOnce(&mut Rules, &mut [Offer])) {
        let (rules, offers) = &mut *self.made_from.lock();
        change(rules, offers);
        let (skills, report, mut problems) = rules.apply(offers);
        rules.trade.serve(skills, &rules.agent, &self.served);
        problems.extend(rules.check_tables(offers).err());
        problems.iter().for_each(|problem| tracing::warn!("{:?}", problem.to_string()));
        let left_out = report.omitted.len() + report.withheld.len();
        let (name, published) = (&rules.name, report.published.len());
        tracing::info!(
            "the skills of {name} have changed: {published} published, {left_out} left out"
        );
    }
}

impl Revisable for Publication {
    fn served(&self) -> ReplaceableAgent {
        self.served.clone()
    }

    fn revise(
        &self,
        name: &Spanned<String>,
        new: &Agent,
        config: &Config,
    ) -> Result<Commit, Problem> {
        let (old, offers) = &*self.made_from.lock();
        let mut revised =
            Rules { agent: new.clone(), origin: config.origin.clone(), ..old.clone() };
        revised.apply_strictly(name, offers)?;
        let publication = self.clone();
        Ok(Box::new(move || publication.remake(|rules, _| *rules = revised)))
    }
}
