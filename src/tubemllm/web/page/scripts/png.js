// Grey PNG files. A canvas could only write them in colour, at four times the size.

const SIGNATURE = Uint8Array.of(137, 80, 78, 71, 13, 10, 26, 10);
const CRC = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

const bigEndian = (value) => Uint8Array.of(value >>> 24, value >>> 16, value >>> 8, value);

function chunk(name, content) {
  const type = new TextEncoder().encode(name);
  const add = (sum, byte) => CRC[(sum ^ byte) & 255] ^ (sum >>> 8);
  return [
    bigEndian(content.length),
    type,
    content,
    bigEndian(~content.reduce(add, type.reduce(add, -1))),
  ];
}

/** From pixels of 0 and 1, to 8 bits of 0 and 255. */
export async function encodeMask(pixels, width, height) {
  const rows = new Uint8Array((width + 1) * height); // each starts with 0, for no filter
  for (let y = 0, from = 0; y < height; y++) {
    for (let x = 0; x < width; x++, from++) rows[from + y + 1] = pixels[from] * 255;
  }
  const deflated = new Response(rows).body.pipeThrough(new CompressionStream("deflate"));
  const content = new Uint8Array(await new Response(deflated).arrayBuffer());
  const header = Uint8Array.of(...bigEndian(width), ...bigEndian(height), 8, 0, 0, 0, 0);
  const chunks = [chunk("IHDR", header), chunk("IDAT", content), chunk("IEND", Uint8Array.of())];
  return new Blob([SIGNATURE, ...chunks.flat()], { type: "image/png" });
}

/** Each pixel's grey level, in multiples of `step`. */
export async function decodeLevels(base64, step) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes]), { colorSpaceConversion: "none" });
  const { width, height } = picture;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  picture.close();
  const colours = context.getImageData(0, 0, width, height).data;
  const levels = new Uint8Array(width * height);
  for (let i = 0; i < levels.length; i++) levels[i] = colours[4 * i] / step + 0.5;
  return levels;
}

export function toBase64(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.readAsDataURL(blob);
  });
}
