// The server. It may forget an image at any time, so the page keeps the file and all masks.

const GONE = 410;
const UNREACHABLE =
  "TubeMLLM did not answer. Check that “tubemllm serve” is running and that the file has not " +
  "moved. Your masks are still here, and can be downloaded.";

export async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).message), { status: response.status });
}

const meanings = await (await send("warnings")).json();

/** A sentence for each of a result's warnings. */
export const warningsOf = (result) => result.warnings.map((code) => meanings[code]);

export async function upload(file) {
  return (await send("images", { method: "POST", body: file })).json();
}

export function forget(id) {
  // If this fails, the server drops the image when it needs the room.
  send(`images/${id}`, { method: "DELETE", keepalive: true }).catch(() => {});
}

export async function sendAbout(study, path, options) {
  const id = study.id;
  try {
    return await send(`images/${id}/${path}`, options);
  } catch (error) {
    if (error.status !== GONE || study.isClosed) throw error;
  }
  if (study.id === id) {
    study.resending ??= upload(study.file).finally(() => (study.resending = null));
    study.id = (await study.resending).id;
  }
  return send(`images/${study.id}/${path}`, options);
}

export function post(sheet, route, fields = {}) {
  return sendAbout(sheet.study, route, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ frame: sheet.frame, modality: sheet.study.modality, ...fields }),
  });
}

export const call = async (sheet, route, fields) => (await post(sheet, route, fields)).json();
