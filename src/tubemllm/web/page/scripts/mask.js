// A mask, and the history of its edits.

import { decodeLevels, encodeMask, toBase64 } from "./png.js";

export class Mask {
  facts = new Map(); // what the server has said about these pixels
  done = []; // strokes, each the indices of the pixels that it flipped
  undone = [];
  version = 0;
  #base64 = null;

  /** `origin` is model, given, refined or edited, or in a review run or saved. `drawing` is the server's, if it drew this. */
  constructor(sheet, pixels, { id, name, origin, structure = "vessels", parent, drawing }) {
    id ??= crypto.randomUUID();
    Object.assign(this, { sheet, pixels, id, name, origin, structure, parent, drawing });
  }

  static async decode(sheet, base64, description) {
    const mask = new Mask(sheet, await decodeLevels(base64, 255), description);
    mask.source = mask.#base64 = base64;
    return mask;
  }

  /** The model’s own mask or an edit of it, whose widths are read from the image. */
  get isTheModels() {
    return (
      ["model", "run"].includes(this.origin) ||
      (this.origin === "edited" && this.parent.isTheModels)
    );
  }

  get isCorrection() {
    return this.origin === "edited" && (this.done.length > 0 || this.parent.origin === "saved");
  }

  get root() {
    return this.parent?.root ?? this;
  }

  file() {
    return encodeMask(this.pixels, this.sheet.study.width, this.sheet.study.height);
  }

  async base64() {
    return (this.#base64 ??= this.file().then(toBase64));
  }

  /** Strokes go on a copy, of which a mask, or a structure other than the vessels, has only one. */
  editable() {
    if (this.origin === "edited") return this;
    const isCopy = (mask) =>
      this.structure === "vessels" ? mask.parent === this : mask.structure === this.structure;
    const copy = this.sheet.masks.find((mask) => mask.origin === "edited" && isCopy(mask));
    const description = {
      name: `${this.name}, edited`,
      origin: "edited",
      structure: this.structure,
    };
    return copy ?? new Mask(this.sheet, this.pixels.slice(), { ...description, parent: this });
  }

  /** Takes on these pixels, as one stroke. */
  become(pixels) {
    const stroke = [];
    for (let i = 0; i < pixels.length; i++) if (pixels[i] !== this.pixels[i]) stroke.push(i);
    this.pixels.set(pixels);
    this.record(Uint32Array.from(stroke));
  }

  record(stroke) {
    this.done.push(stroke);
    this.undone = [];
    this.#forget();
  }

  undo() {
    this.#replay(this.done, this.undone);
  }

  redo() {
    this.#replay(this.undone, this.done);
  }

  #replay(from, to) {
    if (!from.length) return;
    to.push(from.pop());
    for (const index of to.at(-1)) this.pixels[index] ^= 1;
    this.#forget();
  }

  #forget() {
    this.facts = new Map();
    this.version++;
    this.#base64 = null;
  }
}
