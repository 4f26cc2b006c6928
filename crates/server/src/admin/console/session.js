// The admin token. Only the console's open tabs keep it, and they share it, so a link can open in a new one.

const TOKEN = "duta-token";
/** How long a new tab waits for another to answer. */
const PATIENCE = 300;

const tabs = new BroadcastChannel(TOKEN);
const changed = () => dispatchEvent(new Event("sessionchange"));

export const session = {
  token: () => sessionStorage.getItem(TOKEN),
  isOpen: () => session.token() !== null,
  open: (token) => sessionStorage.setItem(TOKEN, token),
  /** Signs out of every tab that has this token. */
  close() {
    tabs.postMessage({ closed: session.token() });
    forget();
  },
  /** Asks the other tabs for the token, and waits a moment for it. A late answer still counts. */
  async join() {
    if (session.isOpen()) return;
    tabs.postMessage({ isAsking: true });
    await new Promise((resolve) => {
      setTimeout(resolve, PATIENCE);
      addEventListener("sessionchange", resolve, { once: true });
    });
  },
};

function forget() {
  sessionStorage.removeItem(TOKEN);
  changed();
}

tabs.onmessage = ({ data: { isAsking, offered, closed } }) => {
  if (isAsking && session.isOpen()) tabs.postMessage({ offered: session.token() });
  if (closed && closed === session.token()) forget();
  if (offered && !session.isOpen()) {
    session.open(offered);
    changed();
  }
};
