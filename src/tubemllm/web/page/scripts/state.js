// What the page knows. Parts change it and call `changed`, and each part then redraws itself.

export const state = {
  study: null, // the open file
  opening: null, // a file on its way to the server: its name, and its picture if that is known
  view: "mask",
  tool: "pan",
  tab: "ask",
  zone: "", // the start of its columns' names
  isMaskHidden: false,
  isDrawing: false,
  error: null,
};

const listeners = [];
let isQueued = false;

export const onChange = (listener) => listeners.push(listener);
export const beforeChange = (listener) => listeners.unshift(listener);

export function changed(updates = {}) {
  Object.assign(state, updates);
  if (isQueued) return;
  isQueued = true;
  queueMicrotask(() => {
    isQueued = false;
    for (const listener of listeners) listener();
  });
}

export const currentSheet = () => (state.opening ? undefined : state.study?.sheet);
export const shownMask = () => currentSheet()?.shown;
export const isPainting = () => state.tool === "brush" || state.tool === "eraser";
const report = (error) => changed({ error });

/** Wraps what a user starts, so that its failure becomes a sentence in the page. */
export function action(run) {
  return async (...inputs) => {
    changed({ error: null });
    try {
      await run(...inputs);
    } catch (error) {
      report(error);
    }
    changed();
  };
}
