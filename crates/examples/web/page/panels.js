// Shows a view everywhere but on the canvases: the status, the notice, the players and the chat.

/** @import { Line, Member, View } from "./view.js" */
import { COLUMNS, ROWS } from "./arena.js";
import { colourOf, find, make, setText } from "./dom.js";

const MAX_LINES = 100;
const CARRIERS = { webtransport: "WebTransport", websocket: "WebSocket" };

/** @typedef {"start" | "rematch" | "togglePause" | "retry"} Action */
/** @typedef {{title: string, text?: string, button?: [Action, string], mayAddBot?: boolean}} Notice */

/** @type {(view: View, slot: number | null) => string} */
function nameOf(view, slot) {
  if (slot === null) return "A spectator";
  return view.members.find((it) => it.slot === slot)?.name || `Player ${slot + 1}`;
}

/** @type {(text: string, mood: "good" | "waiting" | "bad" | "") => void} */
export function showStatus(text, mood) {
  setText("status", text);
  find("status", HTMLElement).dataset.mood = mood;
}

/** @param {Notice | null} notice */
export function showNotice(notice) {
  find("notice", HTMLElement).hidden = !notice;
  setText("notice-title", notice?.title ?? "");
  setText("notice-text", notice?.text ?? "");
  setText("action", notice?.button?.[1] ?? "");
  Object.assign(find("action", HTMLButtonElement), {
    hidden: !notice?.button,
    value: notice?.button?.[0] ?? "",
  });
  find("add-bot", HTMLButtonElement).hidden = !notice?.mayAddBot;
}

/** @param {{isRefusal: boolean, text: string}} error */
export function showError({ isRefusal, text }) {
  const title = isRefusal ? "Refused" : "Not connected";
  showStatus(title, "bad");
  showNotice({ title, text: text[0].toUpperCase() + text.slice(1), button: ["retry", "Try again"] });
}

/**
 * @param {View} view
 * @param {boolean} hasBots Whether the site can send bots.
 */
export function show(view, hasBots) {
  if (view.error) {
    showError(view.error);
  } else {
    showStatus(...statusOf(view));
    showNotice(noticeOf(view, hasBots));
  }
  const seconds = Math.ceil(view.secondsLeft ?? 0);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  setText("clock", view.secondsLeft === null ? "" : clock);
  setText("countdown", view.countdownSeconds ? String(Math.ceil(view.countdownSeconds)) : "");
  find("pause", HTMLButtonElement).disabled = view.isSpectator || view.phase !== "running";
  find("leave", HTMLButtonElement).disabled = view.phase === "ended";
  showMembers(view);
}

/** @type {(view: View) => Parameters<typeof showStatus>} */
function statusOf({ phase, carrier, isSpectator }) {
  if (phase === "connecting") return ["Connecting", "waiting"];
  if (phase === "reconnecting") return ["Reconnecting", "waiting"];
  if (phase === "leaving" || phase === "ended") return ["Not connected", ""];
  const state = isSpectator ? "Watching" : "Connected";
  return [carrier ? `${state} · ${CARRIERS[carrier]}` : state, "good"];
}

/** @type {(view: View, hasBots: boolean) => Notice | null} */
function noticeOf(view, hasBots) {
  /** @type {(action: Action, label: string) => [Action, string] | undefined} */
  const forPlayers = (action, label) => (view.isSpectator ? undefined : [action, label]);
  switch (view.phase) {
    case "connecting":
      return { title: "Connecting to the relay" };
    case "reconnecting":
      return { title: "Reconnecting", text: "The relay has fallen silent. Trying to reach it again." };
    case "catching-up":
      return { title: "Catching up with the match" };
    case "lobby":
      return view.countdownSeconds ? null : lobbyNotice(view, hasBots);
    case "paused": {
      const text = `${nameOf(view, view.pausedBy)} has stopped everyone on the same frame.`;
      return { title: "Paused", text, button: forPlayers("togglePause", "Go on") };
    }
    case "over": {
      const isOwn = view.members.some((it) => it.isOwn && it.slot === view.winner);
      const winner = isOwn ? "You win!" : `${nameOf(view, view.winner)} wins`;
      const title = view.winner === null ? "The match is over" : winner;
      return { title, button: forPlayers("rematch", "Rematch") };
    }
    case "ended":
      return { title: "You are out of the session", button: ["retry", "Back to the start"] };
    default:
      return null;
  }
}

/** @type {(view: View, hasBots: boolean) => Notice} */
function lobbyNotice({ members, slots, isStarting }, hasBots) {
  const [own, title] = [members.find((it) => it.isOwn), `Lobby · ${members.length} of ${slots}`];
  if (own && !own.isReady && !own.isHost)
    return { title, text: "Another match?", button: ["rematch", "Ready"] };
  if (isStarting) {
    const late = members.filter((it) => !it.isReady).map((it) => it.name);
    return { title, text: `Starting once everyone is ready. Waiting for: ${late.join(", ")}` };
  }
  if (own?.isHost) {
    const text = "Start when you like. Others can drop in later.";
    return { title, text, button: ["start", "Start"], mayAddBot: hasBots && members.length < slots };
  }
  return { title, text: "Waiting for the host to start." };
}

let shownMembers = "";

/** @param {View} view */
function showMembers(view) {
  const state = JSON.stringify([view.members, view.phase]);
  if (state === shownMembers) return;
  shownMembers = state;
  const ranked = view.members.toSorted((a, b) => b.score - a.score);
  find("members", HTMLElement).replaceChildren(...ranked.map((member) => rowOf(view, member)));
  const shares = view.members.map(({ slot, score }) => {
    const share = make("div", "");
    Object.assign(share.style, { background: colourOf(slot), width: `${(100 * score) / (COLUMNS * ROWS)}%` });
    return share;
  });
  find("shares", HTMLElement).replaceChildren(...shares);
}

/** @type {(view: View, member: Member) => HTMLElement} */
function rowOf(view, { slot, isOwn, isHost, isReady, isConnected, score }) {
  const notes = [isOwn && "you", isHost && "host", !isConnected && "away"].filter(Boolean);
  const row = make("li", "");
  row.append(
    make("bdi", nameOf(view, slot), { colour: colourOf(slot) }),
    make("span", notes.join(", "), { className: "hint" }),
    make("span", view.field ? String(score) : isReady ? "ready" : "not ready"),
  );
  return row;
}

/** @type {(view: View, line: Line) => void} */
export function addLine(view, line) {
  const [lines, row] = [find("lines", HTMLElement), make("li", "")];
  if (line.kind === "chat") {
    row.append(make("b", nameOf(view, line.from), { colour: line.from === null ? "" : colourOf(line.from) }));
  }
  row.append(make("bdi", line.text, { className: line.kind === "chat" ? "" : "hint" }));
  lines.append(row);
  if (lines.children.length > MAX_LINES) lines.firstChild?.remove();
  lines.scrollTop = lines.scrollHeight;
}
