// The webhooks whose last try failed.

import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { pager, table } from "../lists.js";
import { live } from "../live.js";
import {
  actionButton,
  announce,
  badge,
  callerName,
  counted,
  empty,
  heading,
  moment,
  taskLink,
  visible,
} from "../widgets.js";

export function webhooks({ parameters, signal, refreshBar }) {
  const retry = async ({ taskId, serial }) => {
    await post(path`api/tasks/${taskId}/webhooks/${serial}/retry`);
    announce("It is being sent. It leaves this list once an event gets through.", "good");
    document.querySelector("main").focus({ preventScroll: true });
    list.refresh();
    refreshBar();
  };
  const row = (webhook) => [
    webhook.serial,
    [
      webhook.isGivenUp ? badge("Given up", "bad") : badge("Backing off", "wait"),
      [
        h("b", {}, webhook.origin),
        h("small", {}, visible(webhook.reason.replace(`${webhook.origin} answered`, "It answered"))),
      ],
      [taskLink(webhook.taskId), h("small", {}, callerName(webhook.caller))],
      [moment(webhook.since), h("small", {}, `${counted(webhook.undelivered, "event")} behind`)],
      actionButton("Retry", () => retry(webhook)),
    ],
  ];
  const list = live(signal, async () => {
    const { webhooks, next } = await get("api/webhooks", { next: parameters.next });
    const rows =
      webhooks.length > 0
        ? table("webhooks", ["State", "Receiver", "Task", "Failing since", "Action"], webhooks.map(row))
        : empty(
            "No webhook is failing",
            "One is listed here from its first failed try until an event gets through.",
          );
    return [rows, pager("#/webhooks", parameters, next)];
  });
  return [
    heading(
      "Failing webhooks",
      "A retry goes on at once from the event that failed, so the receiver misses nothing.",
    ),
    list.node,
  ];
}
