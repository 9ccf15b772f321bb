// The server. It may forget an image at any time, so the page keeps the file and all masks.

const GONE = 410;
const UNREACHABLE =
  "TubeMLLM did not answer. Check that “tubemllm serve” is running and that the file has not " +
  "moved. Your masks are still here, and can be downloaded.";
const FORGOTTEN = "TubeMLLM holds this image no longer. Open its file again: your work is kept.";

export async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const { status } = response;
  const unexplained = `TubeMLLM failed with status ${status}. Its terminal shows the cause.`;
  const { message = unexplained } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(status === GONE ? FORGOTTEN : message), { status });
}

export const withJson = (fields, method = "POST") => ({
  method,
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify(fields),
});

const fetchJson = async (path) => (await send(path)).json();
export const [meanings, structures] = await Promise.all(["warnings", "structures"].map(fetchJson));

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
    if (error.status !== GONE || study.isClosed || !study.reopen) throw error;
  }
  if (study.id === id) {
    study.resending ??= study.reopen().finally(() => (study.resending = null));
    study.id = (await study.resending).id;
  }
  return send(`images/${study.id}/${path}`, options);
}

export function post(sheet, route, fields = {}) {
  const about = { frame: sheet.frame, modality: sheet.study.modality };
  return sendAbout(sheet.study, route, withJson({ ...about, ...fields }));
}

export const call = async (sheet, route, fields) => (await post(sheet, route, fields)).json();
