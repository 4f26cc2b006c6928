//! Each rule of a commit, and the order in which they apply.

use duta_engine::store::TaskHead;
use duta_engine::{Owner, Scopes};
use duta_types::{TaskState, Timestamp};

use super::*;
use crate::tallies::TallyChanges;

const ID: TaskId = TaskId { key: 1, secret: [1; 16] };
const FENCE: Fence = Fence { epoch: 1, last: 2 };

/// A write that takes a task from two events to four.
fn follow_up() -> TaskWrite {
    let head = TaskHead {
        id: ID,
        agent: "agent".into(),
        owner: Owner::from_stored("owner"),
        scopes: Scopes::default(),
        context: String::new(),
        opens_context: true,
        state: TaskState::Working,
        time: Timestamp::from_millis(0),
        last: 4,
        epoch: 1,
        running: true,
        awaits_approval: false,
        notes: Vec::new(),
    };
    TaskWrite {
        head,
        fence: Some(FENCE),
        segment: None,
        runner: None,
        idempotency_key: None,
        released_key: None,
        max_waiting: None,
        charge: None,
        webhook: None,
        audit: Vec::new(),
    }
}

fn task(webhooks: Vec<Webhook>) -> TaskFacts {
    TaskFacts { fence: FENCE, has_same_owner: true, webhooks }
}

fn facts(task: TaskFacts) -> WriteFacts {
    WriteFacts { task: Some(task), ..WriteFacts::default() }
}

fn registration(serial: u64) -> WebhookRegistration {
    WebhookRegistration {
        serial,
        id: Some(serial.to_string()),
        merges: false,
        replaces: None,
        url: "http://receiver/".to_owned(),
        settings: Vec::new(),
        limit: 1,
    }
}

fn webhook(serial: u64, state: WebhookState) -> Webhook {
    Webhook { state, ..registration(serial).resolve(ID.key, FENCE.last, &[]).unwrap() }
}

#[test]
fn a_plain_new_task_is_accepted_with_no_facts() {
    let decision = decide_write(&TaskWrite { fence: None, ..follow_up() }, WriteFacts::default());
    let nothing = WriteDecision { deleted_webhooks: vec![], due_webhooks: vec![], spent: None };
    assert_eq!(decision.unwrap(), nothing);
}

#[test]
fn a_write_is_fenced_if_its_task_is_gone_or_has_another_epoch_or_last_event() {
    let at = |fence| facts(TaskFacts { fence, ..task(vec![]) });
    for stale in
        [WriteFacts::default(), at(Fence { epoch: 2, ..FENCE }), at(Fence { last: 3, ..FENCE })]
    {
        assert!(matches!(decide_write(&follow_up(), stale), Err(CommitError::Fenced)));
    }
    assert!(decide_write(&follow_up(), at(FENCE)).is_ok());
}

#[test]
fn a_write_that_breaks_several_rules_is_refused_by_the_first() {
    let write = TaskWrite {
        max_waiting: Some(3),
        webhook: Some(registration(8).into()),
        charge: Some(QuotaCharge { day: 1, amount: 4, limit: 10 }),
        ..follow_up()
    };
    let with_rules_met = |met: u8| {
        let full = Vec::from_iter((met < 4).then(|| webhook(7, WebhookState::Idle)));
        let facts = WriteFacts {
            key_holder: (met < 1).then_some(ID),
            task: (met >= 2).then(|| task(full)),
            waiting: if met < 3 { 3 } else { 2 },
            spent: if met < 5 { 7 } else { 6 },
        };
        decide_write(&write, facts)
    };
    assert!(matches!(with_rules_met(0), Err(CommitError::KeyHeld(ID))));
    assert!(matches!(with_rules_met(1), Err(CommitError::Fenced)));
    assert!(matches!(with_rules_met(2), Err(CommitError::TooManyWaiting)));
    assert!(matches!(with_rules_met(3), Err(CommitError::TooManyWebhooks)));
    assert!(matches!(with_rules_met(4), Err(CommitError::OverQuota)));
    assert_eq!(with_rules_met(5).unwrap().spent, Some(10));
}

#[test]
fn a_total_that_would_overflow_is_over_quota() {
    let charge = QuotaCharge { day: 1, amount: u64::MAX, limit: u64::MAX };
    assert!(matches!(add_charge(1, charge), Err(CommitError::OverQuota)));
}

#[test]
fn new_events_make_only_idle_webhooks_due() {
    let states = [WebhookState::Idle, WebhookState::Due, WebhookState::Abandoned];
    let stored = || facts(task((7..).zip(states).map(|(n, state)| webhook(n, state)).collect()));
    let mut write = follow_up();
    let due = decide_write(&write, stored()).unwrap().due_webhooks;
    assert_eq!(due, [webhook(7, WebhookState::Due)]);
    write.head.last = FENCE.last;
    assert_eq!(decide_write(&write, stored()).unwrap().due_webhooks, []);
}

#[test]
fn adoption_deletes_the_former_owners_webhooks_which_do_not_count_against_the_new_one() {
    let write = TaskWrite { webhook: Some(registration(8).into()), ..follow_up() };
    let stored = TaskFacts { has_same_owner: false, ..task(vec![webhook(7, WebhookState::Idle)]) };
    let decision = decide_write(&write, facts(stored)).unwrap();
    assert_eq!(decision.deleted_webhooks, [7]);
    assert_eq!(decision.due_webhooks, [webhook(8, WebhookState::Due)]);
}

#[test]
fn only_the_owner_registers_a_webhook_and_a_repeat_writes_nothing() {
    let decide = |task| decide_registration(ID.key, &registration(7), task);
    for other in [None, Some(TaskFacts { has_same_owner: false, ..task(vec![]) })] {
        assert!(matches!(decide(other), Err(CommitError::Fenced)));
    }
    assert_eq!(decide(Some(task(vec![]))).unwrap(), (webhook(7, WebhookState::Idle), true));
    let earlier = Webhook { serial: 6, ..webhook(7, WebhookState::Due) };
    assert_eq!(decide(Some(task(vec![earlier.clone()]))).unwrap(), (earlier, false));
}

#[test]
fn every_document_must_be_the_next_version_of_its_key() {
    let documents = [1, 3].map(|version| StoredDocument {
        key: version.to_string(),
        collection: String::new(),
        version,
        time: Timestamp::from_millis(0),
        expires: Timestamp::from_millis(0),
        is_open: false,
        json: String::new(),
    });
    assert!(check_versions(&documents, [None, Some(2)]).is_ok());
    for stored in [[Some(1), Some(2)], [None, Some(3)], [None, Some(1)], [None, None]] {
        assert!(matches!(check_versions(&documents, stored), Err(CommitError::Fenced)));
    }
}

#[test]
fn a_batch_counts_the_tasks_that_start_and_stop_waiting_in_the_given_groups() {
    let [input, auth, working] =
        [TaskState::InputRequired, TaskState::AuthRequired, TaskState::Working]
            .map(TaskState::number);
    let mut tallies = TallyChanges::default();
    tallies.move_task(None, Some((1, input)));
    tallies.move_task(Some((2, working)), Some((2, auth)));
    tallies.move_task(Some((3, input)), None);
    assert_eq!([1..=1, 1..=2, 3..=3].map(|groups| tallies.waiting(groups)), [1, 2, -1]);
}
