// Marks over the picture. Places are in the image's pixels, and sizes in the screen's.

const OUTLINE = "#000000b0";

export class Marks {
  constructor(context, { x, y, scale, stretch: [across, down] }) {
    Object.assign(this, { context, scale });
    this.at = ([column, row]) => [
      x + (column + 0.5) * across * scale,
      y + (row + 0.5) * down * scale,
    ];
  }

  #stroke(path, colour, width, dashes = []) {
    const context = this.context;
    context.setLineDash(dashes);
    context.lineJoin = "round";
    for (const [strokeStyle, lineWidth] of [
      [OUTLINE, width + 2],
      [colour, width],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
    }
  }

  ring(point, colour, radius = 9, width = 1.75, dashes = []) {
    const path = new Path2D();
    path.arc(...this.at(point), radius, 0, 2 * Math.PI);
    this.#stroke(path, colour, width, dashes);
  }

  square(point, colour) {
    const [path, [x, y]] = [new Path2D(), this.at(point)];
    path.rect(x - 7, y - 7, 14, 14);
    this.#stroke(path, colour, 1.75);
  }

  cross(point, colour) {
    const [x, y] = this.at(point);
    this.#stroke(new Path2D(`M${x - 8} ${y}h16M${x} ${y - 8}v16`), colour, 1);
  }

  line(points, colour, width = 2) {
    const path = new Path2D();
    for (const point of points) path.lineTo(...this.at(point));
    this.#stroke(path, colour, width);
  }

  label(point, text, colour, rise = 0, aside = 0) {
    const [context, [x, y]] = [this.context, this.at(point)];
    context.setLineDash([]);
    Object.assign(context, {
      textAlign: aside ? "left" : "center",
      textBaseline: "middle",
      lineWidth: 4,
    });
    Object.assign(context, { font: "600 14px Inter, system-ui, sans-serif" });
    Object.assign(context, { strokeStyle: OUTLINE, fillStyle: colour });
    context.strokeText(text, x + aside, y - rise);
    context.fillText(text, x + aside, y - rise);
  }
}
