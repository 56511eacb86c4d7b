// Small helpers for the page. Other people's words only ever reach it as `textContent`.

const COLOURS = ["#4cc9f0", "#ff5d8f", "#ffc83d", "#62e08a", "#b388ff", "#ff8c42", "#f2f2f2", "#2ec4b6"];

/** @param {number} slot */
export function colourOf(slot) {
  return COLOURS[slot % COLOURS.length];
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * Leaves an element alone if it has this text already, so that a screen reader does not repeat it.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  const element = find(id, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} tag
 * @param {string} text
 * @param {{className?: string, colour?: string}} [look]
 */
export function make(tag, text, { className = "", colour = "" } = {}) {
  const element = document.createElement(tag);
  element.textContent = text;
  element.className = className;
  element.style.color = colour;
  return element;
}

/**
 * Clears a canvas at the screen's resolution, and gives it coordinates from 0 to `width` and `height`.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function beginPicture(canvas, width, height) {
  const [x, y] = [canvas.clientWidth, canvas.clientHeight].map((it) => Math.round(it * devicePixelRatio));
  if (canvas.width !== x || canvas.height !== y) Object.assign(canvas, { width: x, height: y });
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("the browser has no canvas");
  pen.setTransform(x / width, 0, 0, y / height, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}
