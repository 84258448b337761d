// The operator's actions on one alarm or one alarm group.

import { fetchJson, postJson } from "../api.js";
import { createElement, createLabel, createSelect, setAttributes } from "../dom.js";
import { isUnacknowledged } from "../state/alarms.js";
import { canOperate, store } from "../state/store.js";
import { createActionButton, runAction } from "./notice.js";

const SHELVE_DURATIONS_S = [
  ["900", "for 15 minutes"],
  ["3600", "for 1 hour"],
  ["14400", "for 4 hours"],
  ["28800", "for 8 hours"],
  ["86400", "for 24 hours"],
];

/** Whether an alarm's `current` record shows the effect of an action on its `previous` one. */
const ACTION_CHECKS = {
  ack: (current) => current.acknowledged !== null,
  shelve: (current, previous) => ![null, previous.shelved_until].includes(current.shelved_until),
  unshelve: (current) => current.shelved_until === null,
  verdict: (current, _, body) => current.verdict === body.verdict,
  comment: (current, _, body) => current.comment === body.comment,
};

/** The store is updated only by the stream, so the page shows only what the service has stored. */
export function runAlarmAction(alarms, description, action, body = {}) {
  const isAppliedTo = async (alarm) =>
    ACTION_CHECKS[action](await fetchJson(`/v1/alarms/${alarm.id}`), alarm, body);
  return runAction({
    description,
    key: `${action} ${alarms.map(({ id }) => id)}`,
    send: () => Promise.all(alarms.map(({ id }) => postJson(`/v1/alarms/${id}/${action}`, body))),
    isApplied: async () => (await Promise.all(alarms.map(isAppliedTo))).every(Boolean),
  });
}

export function createAlarmActions(onComplete) {
  let alarms = [];
  const commentInput = createElement("input", {
    maxlength: 2000,
    placeholder: "Saved with the next action",
  });
  const submitAction = async (description, action, body) => {
    const comment = commentInput.value;
    const succeeded = await runAlarmAction(alarms, description, action, {
      comment: comment.trim(),
      ...body,
    });
    if (succeeded && commentInput.value === comment) commentInput.value = "";
    onComplete();
  };
  const acknowledgeButton = createActionButton(
    "Acknowledge",
    () => submitAction("acknowledge", "ack"),
    { class: "primary" },
  );
  const durationSelect = createSelect(
    { "aria-label": "Shelve duration" },
    SHELVE_DURATIONS_S,
    "3600",
  );
  const shelveButton = createActionButton("Shelve", () =>
    submitAction("shelve", "shelve", { duration_s: Number(durationSelect.value) }),
  );
  const shelveGroup = createElement(
    "span",
    { class: "button-group" },
    shelveButton,
    durationSelect,
  );
  const unshelveButton = createActionButton("Unshelve", () => submitAction("unshelve", "unshelve"));
  const submitVerdict = (verdict) => {
    const isChange = alarms.some((alarm) => alarm.verdict !== verdict) || commentInput.value.trim();
    if (isChange) submitAction("save the verdict", "verdict", { verdict });
  };
  const trueButton = createActionButton("True alarm", () => submitVerdict("true"));
  const falseButton = createActionButton("False alarm", () => submitVerdict("false"));
  const verdictGroup = createElement("span", { class: "button-group" }, trueButton, falseButton);
  const onsubmit = (event) => {
    event.preventDefault();
    if (commentInput.value.trim()) submitAction("save the comment", "comment");
  };
  const node = createElement(
    "fieldset",
    { class: "actions", "aria-label": "Actions" },
    createElement(
      "div",
      { class: "buttons" },
      acknowledgeButton,
      shelveGroup,
      unshelveButton,
      verdictGroup,
    ),
    createElement(
      "form",
      { onsubmit },
      createLabel("Comment", commentInput),
      createElement("button", {}, "Add comment"),
    ),
  );

  const render = (group) => {
    alarms = group;
    const [alarm] = alarms;
    setAttributes(node, { disabled: !canOperate() });
    setAttributes(acknowledgeButton, { disabled: !isUnacknowledged(alarm) });
    setAttributes(shelveGroup, {
      hidden: !store.alarms.has(alarm.id) || alarm.shelved_until !== null,
    });
    setAttributes(unshelveButton, { hidden: alarm.shelved_until === null });
    setAttributes(trueButton, { "aria-pressed": String(alarm.verdict === "true") });
    setAttributes(falseButton, { "aria-pressed": String(alarm.verdict === "false") });
  };
  return { node, render };
}
