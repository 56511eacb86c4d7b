// Asks `cargo xtask browser` for its task, and then keeps reporting and taking orders.
// `xtask/web/src/check/tab.rs` has the same types.

import { tourDemo } from "./demo_tour.js";
import init, { bevyStatus, Offline, Online, startBevy } from "./probe.js";

const REPORT_INTERVAL_MS = 100;

/** @type {{failure?: string, souvenirs?: unknown, hasToured?: boolean}} */
const report = {};
/** @type {() => string | undefined} */
let status = () => undefined;
/** @type {Window | null} */
let otherTab = null;

/** @param {unknown} error */
function fail(error) {
  report.failure ??= error instanceof Error ? error.message : String(error);
}

/**
 * A game's usual loop, which knows nothing of hidden tabs.
 * @param {() => void} step
 */
function everyFrame(step) {
  requestAnimationFrame(() => {
    everyFrame(step);
    step();
  });
}

/** Gives the page two frames in a row, once a second. */
function throttleFrames() {
  /** @type {Map<number, FrameRequestCallback>} */
  const requests = new Map();
  let lastId = 0;
  window.requestAnimationFrame = (call) => (requests.set(++lastId, call), lastId);
  window.cancelAnimationFrame = (id) => void requests.delete(id);
  const giveFrame = () => {
    for (const [id, call] of [...requests]) if (requests.delete(id)) call(performance.now());
  };
  setInterval(() => (giveFrame(), giveFrame()), 1000);
}

async function start() {
  const [task] = await Promise.all([fetch("/task").then((it) => it.json()), init()]);
  if (task.lacks) Reflect.deleteProperty(window, task.lacks);
  if (task.isThrottled) throttleFrames();
  if (task.kind === "online") {
    if (task.dropsOnUnload) addEventListener("pagehide", () => player.free());
    if (task.disconnectsOnUnload) addEventListener("pagehide", () => player.disconnect());
    let player = new Online(JSON.stringify(task.plan));
    status = () => player.status();
    everyFrame(() => {
      player.step();
      if (task.resumes && player.is_running()) {
        task.resumes = false;
        player = player.resume(JSON.stringify(task.plan));
        if (sessionStorage.length > 0) fail("a duplicate of this tab would take its seat");
      }
    });
  } else if (task.kind === "bevy") {
    status = bevyStatus;
    startBevy(JSON.stringify(task.plan));
  } else if (task.kind === "offline") {
    const game = new Offline();
    everyFrame(() => (report.souvenirs = JSON.parse(game.step() ?? "null")));
  } else {
    await tourDemo();
    report.hasToured = true;
  }
}

async function exchange() {
  const body = JSON.stringify({
    ...report,
    status: JSON.parse(status() ?? "null") ?? undefined,
    isHidden: document.hidden,
    loadedAt: String(performance.timeOrigin),
  });
  const order = await (await fetch("/report", { method: "POST", body })).json();
  if (order === "hide") otherTab = open("blank.html", "_blank");
  if (order === "show") otherTab?.close();
  if (order === "reload") location.reload();
}

addEventListener("error", (event) => fail(event.error ?? event.message));
addEventListener("unhandledrejection", (event) => fail(event.reason));
start().catch(fail);
for (;;) {
  await exchange().catch(() => {});
  await new Promise((resume) => setTimeout(resume, REPORT_INTERVAL_MS));
}
