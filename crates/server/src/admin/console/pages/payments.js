// x402 payments and AP2 purchases.

import { get } from "../api.js";
import { h } from "../dom.js";
import { filters, pager, table } from "../lists.js";
import { live } from "../live.js";
import { badge, callerName, empty, heading, moment, sentenceCase, taskLink, visible } from "../widgets.js";

const TONES = {
  paid: "good",
  ordered: "good",
  settling: "wait",
  unconfirmed: "bad",
  unpaid: "bad",
  interrupted: "bad",
  undelivered: "bad",
};

const short = (text) => (text.length > 22 ? `${text.slice(0, 10)}…${text.slice(-8)}` : text);

/** A token's decimals are not known here, so its sum stays in its smallest unit. */
function sum({ amount, unit }) {
  const [network, asset] = unit.split("/erc20:");
  if (asset) {
    return [h("b", {}, `${BigInt(amount).toLocaleString("en")} units`), h("small", { title: unit }, network)];
  }
  const money = new Intl.NumberFormat("en", { style: "currency", currency: unit });
  const exact = `${amount}e-${money.resolvedOptions().maximumFractionDigits}`;
  return [h("b", {}, money.format(exact)), h("small", {}, "By mandate")];
}

export function payments({ parameters, signal }) {
  const row = (payment) => [
    payment.id,
    [
      badge(sentenceCase(payment.state), TONES[payment.state]),
      [
        h("b", {}, visible(payment.skill)),
        h("small", {}, payment.id),
        h("small", {}, visible(payment.reason || payment.reference)),
      ],
      [taskLink(payment.taskId), h("small", {}, callerName(payment.caller))],
      [moment(payment.time), h("small", { title: payment.payer }, short(payment.payer))],
      sum(payment),
    ],
  ];
  const list = live(signal, async () => {
    const { payments, next } = await get("api/payments", parameters);
    const rows =
      payments.length > 0
        ? table("payments", ["State", "For", "Task", "When, and from", "Sum"], payments.map(row))
        : nothing(parameters);
    return [rows, pager("#/payments", parameters, next)];
  });
  const which = h(
    "select",
    {},
    h("option", { value: "" }, "All"),
    h("option", { value: "yes" }, "Unpaid or not known"),
  );
  return [
    heading("Payments", [
      "Work that was done and not paid for, and outcomes that are not known, want a look. Decide on one with ",
      h("code", {}, "duta payment resolve"),
      ".",
    ]),
    filters("#/payments", parameters, [["open", "Show", which]]),
    list.node,
  ];
}

function nothing({ open, next }) {
  if (next) return empty("No older payments");
  if (open) return empty("Nothing wants a look", "No payment is unpaid, and every outcome is known.");
  return empty("No payments yet", "One is listed here once it is accepted for a priced skill or a checkout.");
}
