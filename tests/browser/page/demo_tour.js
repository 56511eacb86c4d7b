// Goes through the demo as two visitors would, each in a frame of this page.

const PATIENCE_MS = 30_000;
const NAME = "<img src=x>&lt;";
const WORDS = "<img src=x onerror=alert(1)><script>alert(2)</script>";

class Visitor {
  #frame = document.createElement("iframe");

  /** @param {string} url */
  constructor(url) {
    Object.assign(this.#frame, { src: url, width: 380, height: 420 });
    document.body.append(this.#frame);
    this.#frame.addEventListener("load", () => {
      this.#frame.contentWindow?.addEventListener("error", (event) => reportError(event.error));
    });
  }

  /** @param {string} code */
  holds(code) {
    this.#frame.contentWindow?.dispatchEvent(new KeyboardEvent("keydown", { code }));
  }

  /** @param {string} selector */
  find(selector) {
    return /** @type {HTMLInputElement | null} */ (
      this.#frame.contentDocument?.querySelector(selector) ?? null
    );
  }

  /** @type {(selector: string, pattern: string | RegExp) => Promise<HTMLInputElement>} */
  async sees(selector, pattern) {
    for (const end = performance.now() + PATIENCE_MS; performance.now() < end;) {
      const element = this.find(selector);
      const text = element?.textContent ?? "";
      const matches = typeof pattern === "string" ? text.includes(pattern) : pattern.test(text);
      if (element && matches && !element.closest("[hidden]")) return element;
      await new Promise((resume) => setTimeout(resume, 50));
    }
    throw new Error(`${selector} never showed ${pattern}: ${this.find("body")?.innerText}`);
  }

  /** @type {(selector: string, label: string) => Promise<void>} */
  async clicks(selector, label) {
    (await this.sees(selector, label)).click();
  }

  /** @type {(selector: string, text: string) => Promise<void>} */
  async types(selector, text) {
    const input = await this.sees(selector, "");
    input.value = text;
    input.dispatchEvent(new Event("input"));
  }
}

export async function tourDemo() {
  const stranger = new Visitor("/?session=nobody&watch");
  await stranger.sees("#status", "Refused");
  await stranger.sees("#notice-text", "no-such-session");
  document.body.replaceChildren();

  const host = new Visitor("/?session=tour&seconds=4");
  await host.types("#name", NAME);
  await host.clicks("#play", "Play");
  await host.sees("#notice-title", "Lobby · 3 of 6");
  // The frames share one storage, and the next is not to take itself for a reload of this one.
  sessionStorage.clear();
  const guest = new Visitor(host.find("#invite-spectator")?.getAttribute("href")?.replace("?", "/?") ?? "");
  await guest.sees("#members", NAME);
  await host.types("#words", WORDS);
  await host.clicks("#say button", "Send");
  await guest.sees("#lines", NAME + WORDS);

  await host.types("#latency", "120");
  await host.sees("#round-trip-value", /^1[2-9]\d ms/);
  await host.clicks("#action", "Start");
  await host.sees("#clock", "0:03");
  await host.sees("#members", "you, host0");
  host.holds("ArrowRight");
  await host.sees("#members", /you, host[1-9]/);
  await host.clicks("#pause", "Pause");
  await guest.sees("#notice-text", `${NAME} has stopped`);
  await host.clicks("#action", "Go on");
  await guest.sees("#notice-title", "wins");
  if (host.find("main img, main script") ?? guest.find("main img, main script")) {
    throw new Error("a name or a message has become markup");
  }
  await host.clicks("#action", "Rematch");
  await host.clicks("#action", "Start");
  await guest.sees("#clock", "0:03");
}
