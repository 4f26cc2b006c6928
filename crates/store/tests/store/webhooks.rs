//! Webhooks, and the rule that each one which becomes due is handed out once.

use duta_engine::Owner;
use duta_engine::store::{
    CommitError, Cutoff, DeliveryProgress, TaskWrite, WebhookRegistration, WebhookState,
};
use duta_types::TaskState::{AuthRequired, Completed, Working};

use crate::fixture::{Fixture, at, id, task, then};

pub(crate) fn registration(serial: u64, id: &str) -> WebhookRegistration {
    let (id, url) = (Some(id.to_owned()).filter(|id| !id.is_empty()), "http://a/".to_owned());
    WebhookRegistration {
        serial,
        id,
        merges: false,
        replaces: None,
        url,
        settings: vec![serial as u8],
        limit: 2,
    }
}

fn owner(name: &str) -> Owner {
    Owner::from_stored(name)
}

#[tokio::test]
async fn a_webhook_is_handed_out_when_it_becomes_due_and_not_again_until_it_has_caught_up() {
    let store = Fixture::new().await;
    let first = task(1, "a", Working, 1);
    let woken = store
        .commit(TaskWrite { webhook: Some(registration(7, "").into()), ..first.clone() }.into())
        .await;
    assert!(matches!(&woken.unwrap()[..], [one] if (one.cursor, &*one.id) == (0, "default")));
    let second = then(&first, Working, b"more");
    assert_eq!(store.commit(second.clone().into()).await.unwrap(), []);

    let store = store.reopen().await;
    assert!(
        matches!(&store.due_webhooks(&[]).await.unwrap()[..], [(one, a)] if one.serial == 7 && *a == owner("a"))
    );
    let reach = async |number| {
        store.advance_webhook(7, DeliveryProgress::Reached(number)).await.unwrap().unwrap().state
    };
    assert_eq!((reach(3).await, reach(4).await), (WebhookState::Due, WebhookState::Idle));
    assert_eq!(store.due_webhooks(&[]).await.unwrap(), []);
    let woken = store.commit(then(&second, Completed, b"end").into()).await.unwrap();
    assert!(matches!(&woken[..], [one] if one.cursor == 4));
}

#[tokio::test]
async fn one_that_was_given_up_rests_until_it_is_set_anew_and_then_misses_nothing() {
    let store = Fixture::new().await;
    let first = task(1, "a", Working, 1);
    store.put([first.clone()]).await;
    assert_eq!(
        store
            .register_webhook(1, owner("a"), registration(7, "x"), Vec::new())
            .await
            .unwrap()
            .cursor,
        2
    );
    let second = then(&first, Working, b"more");
    store.put([second.clone()]).await;
    store.advance_webhook(7, DeliveryProgress::Failed(at(5), "down".into())).await.unwrap();
    let given_up =
        store.advance_webhook(7, DeliveryProgress::Abandoned(at(9), "gone".into())).await.unwrap();
    assert_eq!(given_up.unwrap().failure, Some((at(5), "gone".to_owned())));
    assert_eq!(store.commit(then(&second, Completed, b"end").into()).await.unwrap(), []);

    let anew =
        store.register_webhook(1, owner("a"), registration(8, "x"), Vec::new()).await.unwrap();
    assert_eq!((anew.cursor, anew.state), (2, WebhookState::Due));
    assert_eq!(store.advance_webhook(7, DeliveryProgress::Reached(4)).await.unwrap(), None);
    assert_eq!(store.webhooks(1).await.unwrap(), [anew]);
}

#[tokio::test]
async fn a_write_whose_webhook_is_one_too_many_changes_nothing() {
    let store = Fixture::new().await;
    let first = task(1, "a", Working, 1);
    store.put([first.clone()]).await;
    for serial in [7, 8] {
        store.register_webhook(1, owner("a"), registration(serial, ""), Vec::new()).await.unwrap();
    }
    let write =
        TaskWrite { webhook: Some(registration(9, "").into()), ..then(&first, Completed, b"end") };
    assert!(matches!(store.commit(write.into()).await, Err(CommitError::TooManyWebhooks)));
    assert_eq!(store.head(1).await.unwrap(), Some(first.head));
    assert_eq!(store.due_webhooks(&[]).await.unwrap(), []);
}

#[tokio::test]
async fn a_new_owner_takes_over_no_webhook_and_the_old_one_can_add_none() {
    let store = Fixture::new().await;
    let first = task(1, "anonymous@1", AuthRequired, 1);
    store.put([first.clone()]).await;
    store.register_webhook(1, owner("anonymous@1"), registration(7, ""), Vec::new()).await.unwrap();
    let mut adoption = then(&first, Working, b"mine");
    adoption.head.owner = owner("a");
    assert_eq!(store.commit(adoption.into()).await.unwrap(), []);
    let late =
        store.register_webhook(1, owner("anonymous@1"), registration(8, ""), Vec::new()).await;
    assert!(matches!(late, Err(CommitError::Fenced)));
    assert_eq!(store.webhooks(1).await.unwrap(), []);
}

#[tokio::test]
async fn a_task_is_not_purged_before_its_events_are_delivered() {
    let store = Fixture::new().await;
    store
        .put([TaskWrite {
            webhook: Some(registration(7, "").into()),
            ..task(1, "a", Completed, 1)
        }])
        .await;
    let purge =
        async || store.purge(Cutoff { named: at(9), anonymous: at(9) }, at(9)).await.unwrap();
    purge().await;
    assert!(store.load(id(1)).await.unwrap().is_some());
    store.advance_webhook(7, DeliveryProgress::Reached(2)).await.unwrap();
    purge().await;
    assert_eq!(
        (store.load(id(1)).await.unwrap(), store.webhooks(1).await.unwrap()),
        (None, vec![])
    );
}
