// Joins a session, and runs the game's loop.

/** @import { View } from "./view.js" */
import { ArenaPicture } from "./arena.js";
import { Controls } from "./controls.js";
import { find, setText } from "./dom.js";
import { addLine, show, showError, showNotice, showStatus } from "./panels.js";
import { Plot } from "./plot.js";
import init, { Session } from "./web_demo.js";

const FIRST_BOTS = 2;
/** Under this name the tab remembers who it was, to go straight back in after a reload. */
const NAME_KEY = "arena-name";

const query = new URLSearchParams(location.search);
const sessionKey = query.get("session") ?? "demo";
const matchSeconds = Number(query.get("seconds")) || 60;

const canvas = find("arena", HTMLCanvasElement);
const door = find("door", HTMLFormElement);
const [name, words, latency, loss] = ["name", "words", "latency", "loss"].map((id) =>
  find(id, HTMLInputElement),
);
const picture = new ArenaPicture(canvas);
const roundTrip = new Plot(find("round-trip", HTMLCanvasElement), "#4cc9f0", 100);
const rollback = new Plot(find("rollback", HTMLCanvasElement), "#ffc83d", 8);

/** @type {{relay: string, hasBots: boolean}} */
let site;
/** @type {Session | null} */
let session = null;
/** @type {View | null} */
let view = null;
let hasCalledBots = false;
/** In seconds. */
let now = 0;

const ownSlot = () => view?.members.find((it) => it.isOwn)?.slot ?? null;
const controls = new Controls(canvas, {
  ownCell: () => view?.field?.figures.find((it) => it.slot === ownSlot())?.cell,
  throwAt: ({ x, y }) => session?.throwAt(x, y),
  togglePause: () => ask((it) => it.togglePause()),
});

/** @param {unknown} error */
function textOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Makes a call that may be denied, and says so in the chat.
 * @param {(session: Session) => void} call
 */
function ask(call) {
  try {
    if (session) call(session);
  } catch (error) {
    if (view) addLine(view, { kind: "notice", text: textOf(error) });
  }
}

/** @param {string} [playerName] None to watch. */
function enter(playerName) {
  door.hidden = true;
  if (playerName) sessionStorage.setItem(NAME_KEY, playerName);
  try {
    session = new Session(site.relay, sessionKey, playerName, matchSeconds);
    impair();
  } catch (error) {
    showError({ isRefusal: false, text: textOf(error) });
  }
}

function showDoor() {
  session?.free();
  [session, view, hasCalledBots] = [null, null, false];
  sessionStorage.removeItem(NAME_KEY);
  showStatus("Not connected", "");
  showNotice(null);
  find("members", HTMLElement).replaceChildren();
  door.hidden = false;
}

function impair() {
  setText("latency-value", `+${latency.value} ms`);
  setText("loss-value", `${loss.value}%`);
  session?.impair(latency.valueAsNumber, loss.valueAsNumber);
}

function addBot() {
  fetch("bots", { method: "POST", body: sessionKey }).catch(() => {});
}

// While the tab is hidden, the client keeps these calls coming.
/** @param {number} ms */
function frame(ms) {
  requestAnimationFrame(frame);
  // The first frame after a hidden time may be stamped earlier than the one before it.
  now = Math.max(now, ms / 1000);
  const [dx, dy] = controls.direction();
  const hadField = Boolean(view?.field);
  view = session?.tick(dx, dy) ?? null;
  if (view) {
    if (view.field && !hadField) {
      // The keys are for the arena now, and on a phone the chat may have scrolled it out of sight.
      words.blur();
      scrollTo(0, 0);
    }
    for (const line of view.lines) addLine(view, line);
    roundTrip.add(now, view.roundTripMs ?? 0);
    rollback.add(now, view.rollbackFrames);
    if (site.hasBots && !hasCalledBots && view.members.length > 0) {
      hasCalledBots = true;
      const isAlone = view.phase === "lobby" && view.members.every((it) => it.isOwn);
      for (let bot = 0; isAlone && bot < FIRST_BOTS; bot++) addBot();
    }
  }
  if (document.hidden) return;
  picture.draw(view, now, controls.stick());
  if (!view) return;
  show(view, site.hasBots);
  roundTrip.draw();
  rollback.draw();
  setText("round-trip-value", view.roundTripMs === null ? "" : `${Math.round(view.roundTripMs)} ms`);
  setText("rollback-value", `${rollback.recentPeak()} · input delay ${view.inputDelayFrames}`);
}

/** @type {(id: string, act: (button: HTMLButtonElement) => void) => void} */
function onClick(id, act) {
  const button = find(id, HTMLButtonElement);
  button.addEventListener("click", () => {
    // The space bar is to throw, and not to press this again.
    button.blur();
    act(button);
  });
}

onClick("watch", () => enter());
onClick("add-bot", addBot);
onClick("pause", () => ask((it) => it.togglePause()));
onClick("leave", () => {
  sessionStorage.removeItem(NAME_KEY);
  session?.leave();
});
onClick("action", ({ value }) => {
  if (value === "start" || value === "rematch" || value === "togglePause") ask((it) => it[value]());
  else if (site) showDoor();
  else location.reload();
});
door.addEventListener("submit", (event) => {
  event.preventDefault();
  enter(name.value.trim() || "Player");
});
find("say", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  const text = words.value.trim();
  if (view?.field) words.blur();
  if (!text) return;
  ask((it) => {
    it.say(text);
    if (view) addLine(view, { kind: "chat", from: ownSlot(), text });
    words.value = "";
  });
});
for (const slider of [latency, loss]) slider.addEventListener("input", impair);
const invitation = `?${new URLSearchParams({ session: sessionKey })}`;
find("invite-player", HTMLAnchorElement).href = invitation;
find("invite-spectator", HTMLAnchorElement).href = `${invitation}&watch`;
impair();

try {
  [site] = await Promise.all([fetch("site.json").then((it) => it.json()), init()]);
  const earlierName = sessionStorage.getItem(NAME_KEY);
  name.value = earlierName ?? `Player ${Math.floor(10 + 90 * Math.random())}`;
  if (query.has("watch")) enter();
  else if (earlierName) enter(earlierName);
  else showDoor();
  requestAnimationFrame(frame);
} catch (error) {
  showError({ isRefusal: false, text: `the game could not be loaded: ${textOf(error)}` });
}
