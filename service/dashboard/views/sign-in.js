// The token form. The service stores the token in an HttpOnly cookie.

import { sendRequest } from "../api.js";
import { createElement, createLabel } from "../dom.js";
import { reconnectStream } from "../state/connection.js";

const INVALID_TOKEN_MESSAGE = "The token is not valid. Check that it was copied completely.";

export function createSignInView() {
  const tokenInput = createElement("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    autofocus: true,
  });
  const errorText = createElement("p", { class: "form-error", role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    errorText.textContent = "";
    // Header values are limited to Latin-1.
    const headers = { authorization: `Bearer ${encodeURIComponent(tokenInput.value.trim())}` };
    try {
      await sendRequest("/v1/session", { method: "POST", headers });
      reconnectStream();
    } catch (error) {
      errorText.textContent = error.status === 401 ? INVALID_TOKEN_MESSAGE : error.message;
    }
  };
  const form = createElement(
    "form",
    { class: "panel sign-in", onsubmit },
    createElement("h2", {}, "Sign in"),
    createElement(
      "p",
      {},
      "An administrator creates tokens with ",
      createElement("code", {}, "steelsight token"),
      ".",
    ),
    createLabel("Token", tokenInput),
    errorText,
    createElement("button", { class: "primary" }, "Sign in"),
  );
  return { node: createElement("div", { class: "view" }, form) };
}
