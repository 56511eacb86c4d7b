// A live plot of the last ten seconds.

import { beginPicture } from "./dom.js";

const BARS = 100;
const BARS_PER_SECOND = 10;

export class Plot {
  #canvas;
  #colour;
  #leastTop;
  /** @type {number[]} The highest value in each bar's time, oldest first. */
  #bars = Array(BARS).fill(0);
  #newest = 0;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {string} colour
   * @param {number} leastTop The value at the top, unless a bar is higher.
   */
  constructor(canvas, colour, leastTop) {
    this.#canvas = canvas;
    this.#colour = colour;
    this.#leastTop = leastTop;
  }

  /**
   * @param {number} now In seconds.
   * @param {number} value
   */
  add(now, value) {
    const bar = Math.floor(now * BARS_PER_SECOND);
    const passed = Math.min(Math.max(bar - this.#newest, 0), BARS);
    this.#bars = [...this.#bars.slice(passed), ...Array(passed).fill(0)];
    this.#bars[BARS - 1] = Math.max(this.#bars[BARS - 1], value);
    this.#newest = bar;
  }

  /** The highest value of the last second. */
  recentPeak() {
    return Math.max(...this.#bars.slice(-BARS_PER_SECOND));
  }

  draw() {
    const top = 1.1 * Math.max(this.#leastTop, ...this.#bars);
    const pen = beginPicture(this.#canvas, BARS, top);
    pen.fillStyle = this.#colour;
    this.#bars.forEach((value, index) => pen.fillRect(index, top - value, 0.75, value));
  }
}
