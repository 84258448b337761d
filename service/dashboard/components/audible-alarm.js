// A repeating tone while an alarm is unacknowledged or the connection is lost.

import { createButton, setAttributes } from "../dom.js";
import { getPreference, setPreference } from "../preferences.js";
import { compareByPriority, isUnacknowledged } from "../state/alarms.js";
import { isLive, store } from "../state/store.js";

const REPEAT_INTERVAL_MS = 3000;
const BEEP_DURATION_S = 0.15;
const TONES = {
  critical: { frequencyHz: 990, beepCount: 4 },
  high: { frequencyHz: 780, beepCount: 3 },
  medium: { frequencyHz: 590, beepCount: 2 },
  low: { frequencyHz: 440, beepCount: 1 },
  disconnected: { frequencyHz: 290, beepCount: 2 },
};

export function createAudibleAlarm() {
  let audioContext = null;
  let playedAtMs = -Infinity;
  let isAutoplayBlocked = false;
  const isEnabled = () => getPreference("sound") === "on";
  const node = createButton("", () => {
    if (!isAutoplayBlocked) setPreference("sound", isEnabled() ? "off" : "on");
    if (isEnabled()) playTone(TONES.low);
  });

  function playTone({ frequencyHz, beepCount }) {
    audioContext ??= new AudioContext();
    playedAtMs = performance.now();
    const gain = new GainNode(audioContext, { gain: 0.3 });
    gain.connect(audioContext.destination);
    for (let index = 0; index < beepCount; index += 1) {
      const oscillator = new OscillatorNode(audioContext, {
        frequency: frequencyHz,
        type: "triangle",
      });
      oscillator.connect(gain);
      oscillator.start(audioContext.currentTime + index * 2 * BEEP_DURATION_S);
      oscillator.stop(audioContext.currentTime + (index * 2 + 1) * BEEP_DURATION_S);
    }
  }

  const update = () => {
    // The browser's autoplay policy blocks audio until the first user activation.
    if (!node.matches(":active"))
      isAutoplayBlocked = isEnabled() && navigator.userActivation?.hasBeenActive === false;
    const text = isAutoplayBlocked ? "Click to allow sound" : `Sound ${getPreference("sound")}`;
    setAttributes(node, { text, "data-severity": isAutoplayBlocked && "bad" });
    if (!isEnabled() || isAutoplayBlocked) return;
    if (performance.now() - playedAtMs < REPEAT_INTERVAL_MS) return;
    const [alarm] = [...store.alarms.values()].filter(isUnacknowledged).sort(compareByPriority);
    if (store.user && !isLive()) playTone(TONES.disconnected);
    else if (alarm) playTone(TONES[alarm.priority]);
  };
  return { node, update };
}
