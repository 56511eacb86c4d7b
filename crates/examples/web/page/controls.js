// Turns keys, a mouse and fingers into a direction and throws.

/** @import { Cell } from "./view.js" */
import { COLUMNS, ROWS } from "./arena.js";

/** @type {Record<string, [number, number] | undefined>} */
const DIRECTIONS = {
  ArrowLeft: [-1, 0],
  KeyA: [-1, 0],
  ArrowRight: [1, 0],
  KeyD: [1, 0],
  ArrowUp: [0, -1],
  KeyW: [0, -1],
  ArrowDown: [0, 1],
  KeyS: [0, 1],
};
/** A pointer that moves this many cells steers. One that does not is a tap. */
const DRAG_CELLS = 0.8;
/** How far ahead the space bar throws. */
const THROW_CELLS = 5;

export class Controls {
  /** @type {Set<string>} */
  #keys = new Set();
  /** @type {Map<number, {from: Cell, to: Cell, isDrag: boolean}>} */
  #pointers = new Map();
  #facing = [1, 0];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {{ownCell(): Cell | undefined, throwAt(cell: Cell): void, togglePause(): void}} game
   */
  constructor(canvas, game) {
    /** @type {(x: number, y: number) => void} */
    const throwAt = (x, y) => game.throwAt({ x: within(x, COLUMNS), y: within(y, ROWS) });
    addEventListener("keydown", (event) => {
      const own = game.ownCell();
      const isTyping = event.target instanceof HTMLInputElement && event.target.type === "text";
      if (!own || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      if (!DIRECTIONS[event.code] && event.code !== "Space" && event.code !== "KeyP") return;
      if (event.code === "Space" && event.target instanceof HTMLButtonElement) return;
      event.preventDefault();
      if (event.repeat) return;
      this.#keys.add(event.code);
      if (event.code === "KeyP") game.togglePause();
      if (event.code === "Space") {
        throwAt(own.x + THROW_CELLS * this.#facing[0], own.y + THROW_CELLS * this.#facing[1]);
      }
    });
    addEventListener("keyup", (event) => this.#keys.delete(event.code));
    addEventListener("blur", () => this.#keys.clear());

    /** @param {PointerEvent} event */
    const placeOf = (event) => ({
      x: (event.offsetX / canvas.clientWidth) * COLUMNS,
      y: (event.offsetY / canvas.clientHeight) * ROWS,
    });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, { from: placeOf(event), to: placeOf(event), isDrag: false });
    });
    canvas.addEventListener("pointermove", (event) => {
      const pointer = this.#pointers.get(event.pointerId);
      if (!pointer) return;
      pointer.to = placeOf(event);
      pointer.isDrag ||= Math.hypot(...offsetOf(pointer)) > DRAG_CELLS;
    });
    canvas.addEventListener("pointerup", (event) => {
      const pointer = this.#pointers.get(event.pointerId);
      if (pointer && !pointer.isDrag) throwAt(pointer.to.x, pointer.to.y);
    });
    canvas.addEventListener("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
  }

  /** The pointer that steers. */
  stick() {
    return [...this.#pointers.values()].find((it) => it.isDrag) ?? null;
  }

  /** What the player holds, each from -1 to 1. */
  direction() {
    const stick = this.stick();
    let [dx, dy] = [0, 0];
    for (const [x, y] of [...this.#keys].map((key) => DIRECTIONS[key] ?? [0, 0])) {
      [dx, dy] = [dx + x, dy + y];
    }
    if (stick) {
      const [x, y] = offsetOf(stick);
      // An axis counts from 22.5 degrees on, which makes eight equal directions.
      const least = Math.max(Math.hypot(x, y), DRAG_CELLS) * Math.sin(Math.PI / 8);
      [dx, dy] = [x, y].map((it) => (Math.abs(it) > least ? it : 0));
    }
    const direction = [dx, dy].map(Math.sign);
    if (dx || dy) this.#facing = direction;
    return direction;
  }
}

/** @param {{from: Cell, to: Cell}} pointer */
function offsetOf({ from, to }) {
  return [to.x - from.x, to.y - from.y];
}

/** @type {(place: number, cells: number) => number} */
function within(place, cells) {
  return Math.min(Math.max(Math.floor(place), 0), cells - 1);
}
