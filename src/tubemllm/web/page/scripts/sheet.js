// One frame's masks. A cine keeps a sheet for each frame, so moving on loses nothing.

import { call, structures } from "./api.js";
import { Mask } from "./mask.js";

export const CORRECTABLE = ["arteries", "veins", "disc", "fovea"];

export class Sheet {
  masks = [];
  own = null; // the model's mask of all vessels
  shown = null;
  tree = null; // the mask of all vessels that was shown last
  first = null; // masks A and B of the conversation
  second = null;
  topic = null; // the mask that "this" means, or null if the talk has moved on
  points = []; // of a diameter profile
  catheter = []; // two points along it
  branch = null;
  lesion = null;
  landmarks = null;
  done = []; // edits, each the ids of the masks that it changed
  undone = [];
  segmenting = null;
  failure = null; // of the last try to segment it

  constructor(study, frame) {
    Object.assign(this, { study, frame });
  }

  get modality() {
    return this.own?.drawing.modality;
  }

  get isGradable() {
    return this.own?.drawing.status === "ok";
  }

  /** Measurements are of a whole tree, also while the veins or the disc are shown. */
  get measured() {
    return this.tree ?? this.own;
  }

  /** The edits of the other structures, which are measured in place of the model's. */
  get corrections() {
    const isMeasured = (mask) => mask.isCorrection && CORRECTABLE.includes(mask.structure);
    return this.modality === "xray" ? [] : this.masks.filter(isMeasured);
  }

  get isCorrected() {
    return this.measured.isCorrection || this.corrections.length > 0;
  }

  get attached() {
    return this.first ? [this.first, this.second].filter(Boolean) : [];
  }

  /** In a review, only the run's mask can be corrected. */
  get listed() {
    return this.masks.filter((mask) => !this.study.row || mask !== this.own);
  }

  get hasWork() {
    return (
      this.masks.some((mask) => mask.origin !== "model") ||
      this.points.length + this.catheter.length > 0
    );
  }

  /** A mask of the user's becomes A, or B if it is another version of B. */
  show(mask) {
    this.shown = this.topic = mask;
    if (mask.structure === "vessels") this.tree = mask;
    if (mask.origin === "model" || this.attached.includes(mask)) return;
    const isOfSecond = mask.root === this.second?.root && mask.root !== this.first?.root;
    this[isOfSecond ? "second" : "first"] = mask;
  }

  segment() {
    const modality = this.study.modality;
    this.failure = null;
    this.segmenting ??= call(this, "segment")
      .then(async (drawing) => {
        if (modality !== this.study.modality) return;
        // Kept work may be from another model.
        if (!this.#twin(drawing)) this.dropModelMasks();
        this.own = await this.addDrawing(drawing);
        if (!this.shown) this.show(this.tree ?? this.own);
      })
      .catch((error) => (this.failure = error))
      .finally(() => (this.segmenting = null));
    return this.segmenting;
  }

  #twin({ mask, structure }, parent) {
    const isAlike = (other) => other.drawing?.mask === mask && other.structure === structure;
    return this.masks.find((other) => isAlike(other) && other.parent === parent);
  }

  /** `parent` is the mask that this one is a refinement of. */
  async addDrawing(drawing, parent) {
    const name = parent ? `${parent.name}, refined` : structures[drawing.structure].title;
    const origin = parent ? "refined" : "model";
    const description = { name, origin, structure: drawing.structure, parent, drawing };
    const mask =
      this.#twin(drawing, parent) ?? this.add(await Mask.decode(this, drawing.mask, description));
    return Object.assign(mask, { drawing });
  }

  add(mask) {
    this.rename(mask, mask.name);
    this.masks.push(mask);
    return mask;
  }

  /** Notes that each of these masks has one more stroke. They are undone together. */
  edited(...masks) {
    for (const mask of masks) if (!this.masks.includes(mask)) this.add(mask);
    this.done.push(masks.map(({ id }) => id));
    this.undone = [];
  }

  /** `direction` is undo or redo. Gives the masks that it changed. */
  takeBack(direction) {
    const [from, to] = direction === "undo" ? [this.done, this.undone] : [this.undone, this.done];
    const masks = this.masks.filter(({ id }) => from.at(-1)?.includes(id));
    if (from.length) to.push(from.pop());
    for (const mask of masks) mask[direction]();
    return masks;
  }

  rename(mask, name) {
    const isTaken = () => this.masks.some((other) => other !== mask && other.name === mask.name);
    mask.name = name;
    for (let copy = 2; isTaken(); copy++) mask.name = `${name} (${copy})`;
  }

  remove(mask) {
    this.masks = this.masks.filter((other) => other !== mask);
    const isLeft = (ids) => this.masks.some(({ id }) => ids.includes(id));
    [this.done, this.undone] = [this.done.filter(isLeft), this.undone.filter(isLeft)];
    for (const role of ROLES) if (this[role] === mask) this[role] = null;
    if (!this.first) [this.first, this.second] = [this.second, null];
    if (!this.shown && this.own) this.show(this.measured);
  }

  /** For another kind of image. The user's masks stay. */
  dropModelMasks() {
    this.own = null;
    for (const mask of this.masks) {
      if (mask.origin === "model") this.remove(mask);
      else mask.facts = new Map();
    }
  }
}

export const ROLES = ["shown", "tree", "first", "second", "topic"];
