// The frame around the pages: signing in, finding the page for an address, and the bar.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { poll } from "./live.js";
import { agents } from "./pages/agents.js";
import { approvals } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { health } from "./pages/health.js";
import { overview } from "./pages/overview.js";
import { payments } from "./pages/payments.js";
import { signIn } from "./pages/sign-in.js";
import { task } from "./pages/task.js";
import { tasks } from "./pages/tasks.js";
import { webhooks } from "./pages/webhooks.js";
import { session } from "./session.js";
import { count, empty } from "./widgets.js";

/** `alert` names the figure of the status that asks for a visit. */
const PAGES = [
  { name: "", title: "Overview", page: overview },
  { name: "health", title: "Health", page: health },
  { name: "tasks", title: "Tasks", page: (context) => (context.id ? task : tasks)(context) },
  { name: "approvals", title: "Approvals", page: approvals, alert: "approvals" },
  { name: "webhooks", title: "Webhooks", page: webhooks, alert: "failingWebhooks" },
  { name: "payments", title: "Payments", page: payments, alert: "openPayments" },
  { name: "audit", title: "Audit", page: audit },
  { name: "agents", title: "Agents", page: agents },
];
const THEME = "duta-theme";

const [bar, main, nav] = ["#bar", "main", "nav"].map((selector) => document.querySelector(selector));
const notices = h("div", { id: "notices", class: "stack", role: "alert" });
let visit = new AbortController();
let status = null;

function show() {
  takeToken();
  visit.abort();
  visit = new AbortController();
  bar.hidden = !session.isOpen();
  if (!session.isOpen()) {
    document.title = "Sign in · Duta";
    main.replaceChildren(signIn(show));
    main.querySelector("input").focus();
    return;
  }
  const [, name = "", id, search] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  const { title, page } = PAGES.find((one) => one.name === name) ?? { title: "Not found", page: missing };
  const parameters = Object.fromEntries(new URLSearchParams(search));
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  const { signal } = visit;
  document.title = `${title} · Duta`;
  drawBar(name);
  main.replaceChildren(
    h("div", { class: "stack" }, notices, page({ id, parameters, signal, refreshBar: watch(name, signal) })),
  );
  // A search makes its page anew, and whoever was typing goes on where they were.
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** An address may bring the token. It is taken out at once, and out of the tab's history too. */
function takeToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (!token) return;
  history.replaceState(null, "", "#/");
  session.open(token);
}

function watch(name, signal) {
  return poll(signal, async () => {
    const answer = await get("api/status").catch((error) => error);
    if (signal.aborted) return;
    if (!(answer instanceof Error)) status = answer;
    const [words, tone] = answer.isReady
      ? ["Ready", "good"]
      : [answer.agents || answer.status ? "Not ready" : "No answer", "bad"];
    patch(document.querySelector("#health"), h("span", { class: `dot ${tone}` }, words));
    patch(document.querySelector("#operator"), status && `Signed in as ${status.operator}`);
    drawBar(name);
    drawNotices();
  });
}

/** Every page says so while the configuration's file is not what is in force. */
function drawNotices() {
  const { reloadFailure, awaitingRestart = [] } = status ?? {};
  const failed = "The last reload failed, so the configuration's file is not wholly in force.";
  const waiting = `These changes to the configuration need a restart: ${awaitingRestart.join(", ")}.`;
  patch(
    notices,
    reloadFailure && h("p", { class: "notice bad text" }, `${failed}\n${reloadFailure}`),
    awaitingRestart.length > 0 && h("p", { class: "notice wait" }, waiting),
  );
}

function drawBar(current) {
  patch(
    nav,
    PAGES.map(({ name, title, alert }) =>
      h(
        "a",
        { href: `#/${name}`, "aria-current": name === current && "page" },
        title,
        status?.[alert] > 0 && h("span", { class: `count ${name}` }, count(status[alert])),
      ),
    ),
  );
}

function missing() {
  return empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
}

/** The system's theme is followed until the other one is chosen. */
function setUpTheme() {
  const [button, system] = [document.querySelector("#theme"), matchMedia("(prefers-color-scheme: dark)")];
  const systems = () => (system.matches ? "dark" : "light");
  const other = () => ((localStorage.getItem(THEME) ?? systems()) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
  };
  button.onclick = () => {
    if (other() === systems()) localStorage.removeItem(THEME);
    else localStorage.setItem(THEME, other());
    apply();
  };
  system.onchange = apply;
  apply();
}

document.querySelector("#skip").onclick = () => main.focus();
document.querySelector("#sign-out").onclick = session.close;
setUpTheme();
takeToken();
await session.join();
addEventListener("hashchange", show);
addEventListener("sessionchange", show);
show();
