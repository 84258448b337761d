// User preferences, persisted in localStorage.

const DEFAULTS = { unit: "°C", sound: "off", trendSpanS: "600", ringMode: "plume-median" };

export function getPreference(name) {
  return localStorage.getItem(`steelsight.${name}`) ?? DEFAULTS[name];
}

export function setPreference(name, value) {
  localStorage.setItem(`steelsight.${name}`, value);
}
