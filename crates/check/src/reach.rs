//! Checks which frameworks and platforms could use the agent, and what each would drop.
//!
//! The frameworks' behaviour was observed (see docs/reference/frameworks.md). The platforms'
//! requirements are from their manuals.

use duta_types::{
    AgentCard, AgentInterface, Binding, Content, Part, SendMessageResponse, Task, TaskState,
    Version,
};
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::card::{CardFetcher, PublicCards};
use crate::catalog::CheckDefinition;
use crate::catalog::reach::*;
use crate::probe::VERSION;
use crate::result::{CheckEvidence, CheckResult, NotPassed, fail, quote, skip};
use crate::sample::takes_text;
use crate::session::InterfaceClient;
use crate::steps::InterfaceAnswer;

#[derive(Clone, Copy, PartialEq)]
enum Framework {
    Adk,
    Microsoft,
    Strands,
    CrewAi,
}

static FRAMEWORKS: [(Framework, &CheckDefinition); 4] = [
    (Framework::Adk, &REACH_ADK),
    (Framework::Microsoft, &REACH_MICROSOFT),
    (Framework::Strands, &REACH_STRANDS),
    (Framework::CrewAi, &REACH_CREWAI),
];

pub(crate) struct ReachChecks<'a> {
    pub(crate) fetcher: &'a CardFetcher<'a>,
    pub(crate) cards: &'a PublicCards,
    pub(crate) card: &'a AgentCard,
}

impl ReachChecks<'_> {
    /// Records what the card alone decides.
    pub(crate) async fn by_card(&self) {
        let (recorder, evidence) =
            (self.fetcher.session.findings.agent_recorder(), &self.cards.unversioned.evidence);
        for (framework, check) in &FRAMEWORKS {
            if let Err(not_passed) = self.connects(*framework).await {
                recorder.record(check, evidence, Err(not_passed));
            }
        }
        recorder.evaluate(&REACH_FOUNDRY, evidence, || {
            assume!(self.cards.url.is_some(), "the card is a file");
            ensure!(!self.cards.needs_sign_in, "it reads cards with no credential");
            Ok(())
        });
        if let Err(not_passed) = self.suits_gemini() {
            recorder.record(&REACH_GEMINI, evidence, Err(not_passed));
        }
    }

    /// A pass needs an answer on the interface that the framework would use. A failure that the
    /// card has already caused takes precedence.
    pub(crate) fn by_answers(&self, answers: &[InterfaceAnswer]) {
        let recorder = self.fetcher.session.findings.agent_recorder();
        let no_answer = "the interface that it would use gave no answer";
        let on = |version| {
            answers.iter().find(|it| (it.binding, it.version) == (Binding::JsonRpc, version))
        };
        for (framework, check) in &FRAMEWORKS {
            match on(framework.version()) {
                Some(InterfaceAnswer { answer, evidence, .. }) => {
                    recorder.record_with_detail(check, evidence, framework.shows(answer, check));
                }
                None => recorder.skip(&[check], no_answer),
            }
        }
        match on(Version::V0_3) {
            Some(it) => recorder.record(&REACH_GEMINI, &it.evidence, Ok(())),
            None => recorder.skip(&[&REACH_GEMINI], no_answer),
        }
    }

    pub(crate) async fn by_ping(&self, clients: impl Iterator<Item = &InterfaceClient>) {
        let session = self.fetcher.session;
        let (recorder, mut evidence) =
            (session.findings.agent_recorder(), self.cards.versioned.evidence.clone());
        let on_jsonrpc = Vec::from_iter(clients.filter(|it| it.raw.wire().0 == Binding::JsonRpc));
        let Some(client) = on_jsonrpc.iter().find(|client| client.raw.url().path() == "/") else {
            let result = match (on_jsonrpc.is_empty(), has_jsonrpc(self.card, None)) {
                _ if self.card.supported_interfaces.iter().any(is_on_agentcore) => {
                    skip("it is behind AgentCore already, which hides its port")
                }
                (true, true) => skip("JSON-RPC was not called"),
                _ => fail("it needs JSON-RPC at /"),
            };
            return recorder.record(&REACH_AGENTCORE, &evidence, result);
        };
        let mut url = client.raw.url().clone();
        url.set_path("/ping");
        evidence = CheckEvidence {
            sent: format!("GET {}", duta_net::display_url(&url)),
            seen: String::new(),
        };
        session.requests.update(|count| count + 1);
        let request = duta_net::Request::get(url).timeout(session.options.call_timeout());
        let result = match client.raw.send(request).await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => {
                evidence.seen = status.to_string();
                fail("it needs GET /ping")
            }
            Err(why) => skip(why.to_string()),
        };
        recorder.record(&REACH_AGENTCORE, &evidence, result);
    }

    async fn connects(&self, framework: Framework) -> CheckResult {
        let card = self.card;
        if framework.version() == Version::V0_3 {
            self.suits_v03_clients()?;
        } else {
            let is_offered = has_jsonrpc(card, Some(Version::V1_0));
            assume!(is_offered, "it has been tried only on JSON-RPC in 1.0");
        }
        ensure!(
            card.skills.iter().any(|skill| takes_text(card, skill)) || card.skills.is_empty(),
            "it sends only text, which no skill takes"
        );
        if framework == Framework::Adk && bare_address(card).is_some() {
            // An agent may have another card for the HTTP library that ADK uses.
            let as_adk = HeaderMap::from_iter([
                (USER_AGENT, HeaderValue::from_static("python-httpx (duta check)")),
                (VERSION, HeaderValue::from_static("1.0")),
            ]);
            let own =
                self.fetcher.fetch_with(self.cards, as_adk).await.and_then(|it| it.model().ok());
            if let Some(address) = bare_address(own.as_ref().unwrap_or(card)) {
                return fail(format!(
                    "it refuses the whole card, since {} is no URL",
                    quote(address)
                ));
            }
        }
        Ok(())
    }

    fn suits_v03_clients(&self) -> CheckResult {
        let unversioned = &self.cards.unversioned;
        let card = unversioned.model().or_else(|why| skip(why.to_string()))?;
        let is_readable = unversioned.versions().contains(&Version::V0_3);
        ensure!(has_jsonrpc(&card, Some(Version::V0_3)), "it needs JSON-RPC in 0.3");
        ensure!(is_readable, "it needs a card that clients of 0.3 can read");
        Ok(())
    }

    fn suits_gemini(&self) -> CheckResult {
        self.suits_v03_clients()?;
        ensure!(self.card.capabilities.streaming == Some(true), "it needs streaming");
        Ok(())
    }
}

impl Framework {
    fn version(self) -> Version {
        if matches!(self, Self::Strands | Self::CrewAi) { Version::V0_3 } else { Version::V1_0 }
    }

    fn shows(self, answer: &SendMessageResponse, check: &CheckDefinition) -> CheckResult<String> {
        let (parts, mut drops): (Vec<&Part>, _) = match answer {
            SendMessageResponse::Message(message) => (message.parts.iter().collect(), Vec::new()),
            SendMessageResponse::Task(task) => {
                let said = task.status.message.iter().flat_map(|message| &message.parts);
                let parts = task.artifacts.iter().flat_map(|it| &it.parts).chain(said);
                (parts.collect(), self.quirks(task)?)
            }
        };
        let has = |is: fn(&Content) -> bool| parts.iter().any(|part| is(&part.content));
        let has_data = has(|it| matches!(it, Content::Data(_)));
        let is_shown = has(|it| matches!(it, Content::Text(text) if !text.is_empty()))
            || (has_data && self == Self::Microsoft);
        ensure!(is_shown, "its model would see nothing, since the answer has no text");
        drops.extend((has_data && self != Self::Microsoft).then_some("the data part"));
        drops.extend(has(|it| matches!(it, Content::Url(_))).then_some("the file's URL"));
        Ok(match drops.is_empty() {
            true => check.rule.to_owned(),
            false => format!("{}. It would drop {}", check.rule, drops.join(", and ")),
        })
    }

    fn quirks(self, task: &Task) -> Result<Vec<&'static str>, NotPassed> {
        let (state, has_status_text) = (task.status.state, task.status.message.is_some());
        assume!(state.is_settled(), "the task did not end");
        ensure!(
            self != Self::Adk || state != TaskState::InputRequired,
            "it takes a question for an error, and loses it"
        );
        let is_doubled =
            state == TaskState::Completed && has_status_text && !task.artifacts.is_empty();
        let quirks = [
            (
                is_doubled && matches!(self, Self::Adk | Self::Strands),
                "the artifact when it streams, for the status text",
            ),
            (is_doubled && self == Self::Microsoft, "the status text"),
            (
                task.artifacts.len() > 1 && self == Self::Adk,
                "all artifacts but the last when it streams",
            ),
            (
                state == TaskState::Failed && task.artifacts.is_empty() && self == Self::Microsoft,
                "the reason for the failure",
            ),
            (
                state == TaskState::InputRequired && self == Self::Strands,
                "the task's id, so that no answer reaches it",
            ),
        ];
        Ok(quirks.into_iter().filter_map(|(applies, what)| applies.then_some(what)).collect())
    }
}

fn has_jsonrpc(card: &AgentCard, version: Option<Version>) -> bool {
    let mut wires = card.supported_interfaces.iter().filter_map(|it| it.wire());
    wires.any(|wire| wire.0 == Binding::JsonRpc && version.is_none_or(|it| it == wire.1))
}

fn bare_address(card: &AgentCard) -> Option<&str> {
    let mut addresses = card.supported_interfaces.iter().map(|it| &*it.url);
    addresses.find(|address| !Url::parse(address).is_ok_and(|url| url.has_host()))
}

fn is_on_agentcore(interface: &AgentInterface) -> bool {
    interface.url.contains("/runtimes/")
        && interface.url.trim_end_matches('/').ends_with("/invocations")
}
