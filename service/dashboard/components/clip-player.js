// An alarm's video clip.

import { sendRequest } from "../api.js";
import { createElement, setAttributes } from "../dom.js";
import { formatFileTime } from "../format.js";
import { getServiceTimeMs } from "../state/clock.js";
import { isLive } from "../state/store.js";

const RECORDING_TIMEOUT_MS = 30_000;
const RETRY_DELAY_MS = 2000;
const MAX_RELOAD_COUNT = 2;
const FAILURE_MESSAGES = {
  interrupted: "The clip could not be loaded. Retrying…",
  deleted: "The clip has been deleted.",
  unplayable: "This browser cannot play the clip. Download it instead.",
};

export function createClipPlayer({ id, source, kind, raised }) {
  const path = `/v1/alarms/${id}/clip.mp4`;
  let [failure, reloadCount, nextProbeAtMs] = [null, 0, 0];
  const video = createElement("video", {
    controls: true,
    autoplay: true,
    loop: true,
    playsinline: true,
    "aria-label": "Alarm clip",
    onerror: () => (failure = "interrupted"),
  });
  video.muted = true;
  const statusText = createElement("span", { class: "clip-status" });
  const download = `${source}_${kind}_${formatFileTime(raised)}.mp4`;
  const downloadLink = createElement("a", { class: "button", href: path, download }, "Download");

  // A media error does not tell a network failure from a 404, so the file is probed.
  async function probeClip() {
    nextProbeAtMs = Infinity;
    try {
      await sendRequest(path, { headers: { range: "bytes=0-0" } });
      reloadCount += 1;
      failure = reloadCount > MAX_RELOAD_COUNT ? "unplayable" : null;
      if (!failure) video.load();
    } catch (error) {
      if (error.status === 404) failure = "deleted";
    }
    nextProbeAtMs = performance.now() + RETRY_DELAY_MS;
  }

  const render = ({ clip: isSaved }) => {
    if (!isLive()) reloadCount = 0;
    else if (failure === "interrupted" && performance.now() >= nextProbeAtMs) probeClip();
    const isRecording = getServiceTimeMs() - Date.parse(raised) < RECORDING_TIMEOUT_MS;
    const unsavedText = isRecording
      ? "Recording: the clip is ready 10 s after the alarm."
      : "This alarm has no clip.";
    if (isSaved) setAttributes(video, { src: path });
    setAttributes(video, { hidden: !isSaved || failure !== null });
    setAttributes(downloadLink, { hidden: !isSaved || failure === "deleted" });
    setAttributes(statusText, {
      hidden: isSaved && !failure,
      text:
        FAILURE_MESSAGES[failure] ?? (isLive() ? unsavedText : "Unknown: the connection is lost."),
    });
  };
  return {
    node: createElement("div", { class: "camera-image" }, video, statusText),
    downloadLink,
    render,
  };
}
