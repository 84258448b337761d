// Runs operator actions, and reports their outcome in a bar that is always on screen.

import { createButton, createElement, setAttributes } from "../dom.js";
import { isLive } from "../state/store.js";

const CONFIRMATION_DURATION_MS = 8000;
const VERIFY_INTERVAL_MS = 1000;

const node = document.querySelector("#notice");
const pendingKeys = new Set();

/**
 * Runs `send`, unless an action with the same `key` is pending. Returns whether it succeeded.
 * A request without a response may still take effect: `isApplied` is then polled to find out.
 */
export async function runAction({ description, key = description, send, isApplied, confirmation }) {
  if (pendingKeys.has(key)) return false;
  pendingKeys.add(key);
  try {
    await send();
    showConfirmation(confirmation);
    return true;
  } catch (error) {
    if (error.status < 500) showMessage("error", `Could not ${description}. ${error.message}`);
    else {
      const text = `Could not confirm the request to ${description}. ${error.message}`;
      const message = showMessage("error", text);
      if (isApplied) verifyAction(message, isApplied, description);
    }
    return false;
  } finally {
    pendingKeys.delete(key);
  }
}

async function verifyAction(message, isApplied, description) {
  while (message.isConnected) {
    await new Promise((resolve) => setTimeout(resolve, VERIFY_INTERVAL_MS));
    const succeeded = isLive() && (await Promise.try(isApplied).catch(() => false));
    if (succeeded && message.isConnected)
      showConfirmation(`The request to ${description} took effect.`);
  }
}

export function showConfirmation(text) {
  if (!text) return node.replaceChildren();
  const message = showMessage("confirmation", text);
  setTimeout(() => message.isConnected && node.replaceChildren(), CONFIRMATION_DURATION_MS);
}

function showMessage(kind, text) {
  const message = createElement("span", {}, text);
  setAttributes(node, { "data-kind": kind });
  node.replaceChildren(
    message,
    createButton("Dismiss", () => node.replaceChildren()),
  );
  return message;
}

/** Ignores the second click of a double click, which may also land on a button that has moved. */
export function createActionButton(text, onAction, attributes) {
  return createButton(
    text,
    (event) => (event.detail > 1 ? event.preventDefault() : onAction?.()),
    attributes,
  );
}
