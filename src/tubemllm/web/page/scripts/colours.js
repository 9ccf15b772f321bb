// After Okabe and Ito, for colour-blind eyes, and brightened to stand out on a retina.
// Marks that share a view also differ in shape.

export const CYAN = "#4fe3ff";
export const BLUE = "#3d8bff";
export const YELLOW = "#f0e442";
export const ORANGE = "#ff9d1f";
export const VERMILION = "#e0560a";
export const PINK = "#f08ccb";
export const GREEN = "#00c896";
export const WHITE = "#ffffff";
export const GREY = "#aab2bb";
