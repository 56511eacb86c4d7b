// Draws the arena. The game moves from cell to cell, and the figures here glide after it, which also
// hides the jump of a rollback.

/** @import { Bomb, Cell, Effect, Field, Figure, View } from "./view.js" */
import { beginPicture, colourOf } from "./dom.js";

export const COLUMNS = 22;
export const ROWS = 20;
/** The time in which a figure covers half of the way to its cell, in seconds. */
const GLIDE_HALF_LIFE = 0.045;
const PAINT_SECONDS = 0.25;
const SPLASH_SECONDS = 0.55;
const STAR_COLOUR = "#fff3b0";
const TURN = 2 * Math.PI;
const isCalm = matchMedia("(prefers-reduced-motion: reduce)");

/** @typedef {{cell: Cell, colour: string, reach: number, born: number, angles: number[]}} Splash */

export class ArenaPicture {
  #canvas;
  /** @type {Map<number, Cell>} Where each slot's figure is drawn. */
  #places = new Map();
  /** @type {{slot: number | null, since: number}[]} */
  #tiles = Array.from({ length: COLUMNS * ROWS }, () => ({ slot: null, since: 0 }));
  /** @type {Splash[]} */
  #splashes = [];
  #now = 0;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
  }

  /**
   * @param {View | null} view
   * @param {number} now In seconds.
   * @param {{from: Cell, to: Cell} | null} stick The finger that steers.
   */
  draw(view, now, stick) {
    const share = 1 - 0.5 ** ((now - this.#now) / GLIDE_HALF_LIFE);
    const pen = beginPicture(this.#canvas, COLUMNS, ROWS);
    this.#now = now;
    this.#drawFloor(pen, view?.field ?? null);
    if (!view?.field) return this.#places.clear();

    this.#drawStar(pen, view.field.star);
    for (const bomb of view.field.bombs) drawBomb(pen, bomb);
    for (const figure of view.field.figures) {
      const member = view.members.find((it) => it.slot === figure.slot);
      this.#drawFigure(pen, figure, share, member?.name ?? "", member?.isOwn ?? false);
    }
    this.#splashes = this.#splashes.filter((it) => now < it.born + SPLASH_SECONDS);
    this.#splashes.push(...view.effects.map((effect) => splashOf(effect, now)));
    for (const splash of this.#splashes) drawSplash(pen, splash, (now - splash.born) / SPLASH_SECONDS);
    if (stick) {
      disc(pen, stick.from.x, stick.from.y, 2, "#ffffff22");
      disc(pen, stick.to.x, stick.to.y, 0.9, "#ffffff66");
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Field | null} field
   */
  #drawFloor(pen, field) {
    this.#tiles.forEach((tile, index) => {
      const slot = field?.paint[index] ?? null;
      if (slot !== tile.slot) Object.assign(tile, { slot, since: this.#now });
      const dryness = slot === null ? 1 : Math.min(1, (this.#now - tile.since) / PAINT_SECONDS);
      const size = 0.5 + 0.42 * Math.sqrt(dryness);
      const margin = (1 - size) / 2;
      pen.globalAlpha = slot === null ? 1 : 0.9 - 0.45 * dryness;
      pen.fillStyle = slot === null ? "#1f2537" : colourOf(slot);
      pen.beginPath();
      pen.roundRect((index % COLUMNS) + margin, Math.floor(index / COLUMNS) + margin, size, size, 0.18);
      pen.fill();
    });
    pen.globalAlpha = 1;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Cell} cell
   */
  #drawStar(pen, { x, y }) {
    pen.beginPath();
    for (let point = 0; point < 10; point++) {
      const [angle, reach] = [(point * TURN) / 10 + this.#now, point % 2 ? 0.24 : 0.58];
      pen.lineTo(x + 0.5 + reach * Math.cos(angle), y + 0.5 + reach * Math.sin(angle));
    }
    pen.fillStyle = STAR_COLOUR;
    pen.fill();
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Figure} figure
   * @param {number} share How much of the way to its cell it covers now.
   * @param {string} name
   * @param {boolean} isOwn
   */
  #drawFigure(pen, { slot, cell, isStunned, isAway, bombRadius }, share, name, isOwn) {
    const place = this.#places.get(slot) ?? { ...cell };
    this.#places.set(slot, place);
    place.x += (cell.x - place.x) * share;
    place.y += (cell.y - place.y) * share;
    const [x, y] = [place.x + 0.5, place.y + 0.5];
    const [lookX, lookY] = [cell.x - place.x, cell.y - place.y].map((it) => 0.12 * Math.tanh(3 * it));

    pen.globalAlpha = isAway ? 0.5 : 1;
    disc(pen, x, y, 0.6, isOwn ? "#fff" : "#10131c");
    disc(pen, x, y, 0.49, colourOf(slot));
    for (const side of [-0.18, 0.18]) {
      disc(pen, x + side + lookX, y - 0.05 + lookY, isStunned ? 0.04 : 0.09, "#10131c");
    }
    for (let spark = 0; isStunned && spark < 3; spark++) {
      const angle = 8 * this.#now + (spark * TURN) / 3;
      disc(pen, x + 0.6 * Math.cos(angle), y - 0.5 + 0.2 * Math.sin(angle), 0.11, STAR_COLOUR);
    }
    for (let pip = 0; isOwn && pip < bombRadius; pip++) {
      disc(pen, x + 0.26 * (pip - (bombRadius - 1) / 2), y + 0.8, 0.09, "#fff");
    }
    label(pen, name, x, y < 1.3 ? y + 1.45 : y - 0.75);
    pen.globalAlpha = 1;
  }
}

/**
 * @param {Effect} effect
 * @param {number} born
 * @returns {Splash}
 */
function splashOf(effect, born) {
  const { cell, colour, reach } =
    "Burst" in effect
      ? { cell: effect.Burst.cell, colour: colourOf(effect.Burst.owner), reach: effect.Burst.radius + 1 }
      : { cell: effect.StarTaken, colour: STAR_COLOUR, reach: 2 };
  const angles = Array.from({ length: isCalm.matches ? 0 : 8 * reach }, () => Math.random() * TURN);
  return { cell, colour, reach, born, angles };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Splash} splash
 * @param {number} age From 0 to 1.
 */
function drawSplash(pen, { cell, colour, reach, angles }, age) {
  const [x, y, spread] = [cell.x + 0.5, cell.y + 0.5, reach * (1 - (1 - age) ** 3)];
  pen.globalAlpha = 1 - age;
  ring(pen, x, y, spread, 0.3 * (1 - age), colour, 1);
  angles.forEach((angle, index) => {
    const distance = spread * (0.5 + (index % 5) / 5);
    disc(pen, x + distance * Math.cos(angle), y + distance * Math.sin(angle), 0.22 * (1 - age), colour);
  });
  pen.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Bomb} bomb
 */
function drawBomb(pen, { owner, cell, radius, burntPercent }) {
  const [x, y, colour] = [cell.x + 0.5, cell.y + 0.5, colourOf(owner)];
  disc(pen, x, y, radius + 0.4, `${colour}22`);
  ring(pen, x, y, radius + 0.4, 0.07, colour, burntPercent / 100);
  disc(pen, x, y, 0.34, "#10131c");
  disc(pen, x, y, 0.1 + burntPercent / 600, colour);
}

/** @type {(pen: CanvasRenderingContext2D, x: number, y: number, radius: number, colour: string) => void} */
function disc(pen, x, y, radius, colour) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, TURN);
  pen.fillStyle = colour;
  pen.fill();
}

/**
 * @type {(pen: CanvasRenderingContext2D, x: number, y: number, radius: number, width: number,
 *   colour: string, share: number) => void}
 */
function ring(pen, x, y, radius, width, colour, share) {
  pen.beginPath();
  pen.arc(x, y, radius, -TURN / 4, TURN * (share - 0.25));
  pen.lineWidth = width;
  pen.strokeStyle = colour;
  pen.stroke();
}

/** @type {(pen: CanvasRenderingContext2D, text: string, x: number, y: number) => void} */
function label(pen, text, x, y) {
  // Browsers do not draw a font below a pixel well, however it is scaled.
  const [scale, maxWidth] = [30, 150];
  pen.save();
  pen.scale(1 / scale, 1 / scale);
  Object.assign(pen, { font: "600 16px system-ui, sans-serif", textAlign: "center", lineJoin: "round" });
  Object.assign(pen, { lineWidth: 4, strokeStyle: "#10131c", fillStyle: "#fff" });
  const half = Math.min(pen.measureText(text).width, maxWidth) / 2 + 2;
  const centre = Math.min(Math.max(x * scale, half), COLUMNS * scale - half);
  pen.strokeText(text, centre, y * scale, maxWidth);
  pen.fillText(text, centre, y * scale, maxWidth);
  pen.restore();
}
