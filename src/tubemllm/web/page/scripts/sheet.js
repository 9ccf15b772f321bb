// One frame's masks. A cine keeps a sheet for each frame, so moving on loses nothing.

import { call } from "./api.js";
import { Mask } from "./mask.js";

const NAMES = { vessels: "Vessels", arteries: "Arteries", veins: "Veins", disc: "Optic disc" };

export class Sheet {
  masks = [];
  own = null; // the model's mask of all vessels
  shown = null;
  second = null; // a mask that the user attached as B
  points = []; // the ends of a diameter profile
  branch = null;
  segmenting = null;

  constructor(study, frame) {
    Object.assign(this, { study, frame });
  }

  get modality() {
    return this.own?.drawing.modality;
  }

  get isGradable() {
    return this.own?.drawing.status === "ok";
  }

  /** Measurements are of a whole tree, so they do not follow a mask of the veins or the disc. */
  get measured() {
    return this.shown?.structure === "vessels" ? this.shown : this.own;
  }

  get isUntouched() {
    return this.masks.length <= 1 && !this.points.length;
  }

  segment() {
    const modality = this.study.modality;
    this.segmenting ??= call(this, "segment")
      .then(async (drawing) => {
        if (modality !== this.study.modality) return;
        this.own = await this.addDrawing(drawing);
        this.shown ??= this.own;
      })
      .finally(() => (this.segmenting = null));
    return this.segmenting;
  }

  /** `parent` is the mask that this one is a refinement of. */
  async addDrawing(drawing, parent) {
    const isTwin = (mask) => mask.drawing?.mask === drawing.mask && mask.parent === parent;
    const name = parent ? `${parent.name}, refined` : NAMES[drawing.structure];
    const origin = parent ? "refined" : "model";
    const description = { name, origin, structure: drawing.structure, parent, drawing };
    return this.masks.find(isTwin) ?? this.add(await Mask.decode(this, drawing.mask, description));
  }

  add(mask) {
    const name = mask.name;
    for (let copy = 2; this.masks.some((other) => other.name === mask.name); copy++) {
      mask.name = `${name} (${copy})`;
    }
    this.masks.push(mask);
    return mask;
  }

  /** For another kind of image. The user's masks stay. */
  dropModelMasks() {
    this.masks = this.masks.filter((mask) => mask.origin !== "model");
    for (const mask of this.masks) mask.facts = new Map();
    if (!this.masks.includes(this.shown)) this.shown = null;
    Object.assign(this, { own: null, second: null, points: [] });
  }
}
