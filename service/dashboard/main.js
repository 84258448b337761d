// Entry point: selects the view, and renders the page from the store several times a second.

import { createAlarmFooter } from "./components/alarm-footer.js";
import { createHeader } from "./components/header.js";
import { createNotFound } from "./components/outlet.js";
import { createElement, createKeyedList, setAttributes } from "./dom.js";
import { getViewUrl, parseRoute } from "./router.js";
import { runConnectionLoop } from "./state/connection.js";
import { getSourceIds, store } from "./state/store.js";
import { createAlarmView } from "./views/alarm.js";
import { createAlarmsView } from "./views/alarms.js";
import { createBilletsView } from "./views/billets.js";
import { createCamerasView } from "./views/cameras.js";
import { createFurnaceView } from "./views/furnace.js";
import { createAuditView, createHistoryView } from "./views/history.js";
import { createLayoutView } from "./views/layout.js";
import { createOverviewView } from "./views/overview.js";
import { createReportView } from "./views/report.js";
import { createServiceView } from "./views/service.js";
import { createSignInView } from "./views/sign-in.js";
import { createSoftSensorsView } from "./views/soft-sensors.js";
import { createStrandsView } from "./views/strands.js";
import { createTrendsView } from "./views/trends.js";

const RENDER_INTERVAL_MS = 250;
const RENDER_DELAY_MS = 30;
const FLASH_INTERVAL_MS = 500;

const hasSources = (type) => getSourceIds(type).length > 0;
const hasTuyeres = () => hasSources("tuyere");
const hasStrands = () => hasSources("strand");
const hasSoftSensors = () => hasSources("soft-sensor");
const hasSeveralTypes = () => hasTuyeres() + hasStrands() + hasSoftSensors() > 1;

const hasCameras = () => hasTuyeres() || hasStrands();

// The first enabled view is the default. A view without a title has no menu entry.
const VIEWS = [
  ["overview", "Overview", createOverviewView, hasSeveralTypes],
  ["furnace", "Furnace", createFurnaceView, hasTuyeres],
  ["strands", "Strands", createStrandsView, hasStrands],
  ["billets", "Billets", createBilletsView, hasStrands],
  ["soft-sensors", "Soft sensors", createSoftSensorsView, hasSoftSensors],
  ["cameras", "Cameras", createCamerasView, hasCameras],
  ["trends", "Trends", createTrendsView, () => store.sources.size > 0],
  ["alarms", "Alarms", createAlarmsView],
  ["alarm", null, createAlarmView],
  ["layout", null, createLayoutView],
  ["history", "History", createHistoryView],
  ["report", "Report", createReportView],
  ["audit", null, createAuditView],
  ["service", "Service", createServiceView],
].map(([name, title, create, isEnabled = () => true]) => ({ name, title, create, isEnabled }));
// The menu entry that is highlighted for a view without one.
const PARENT_VIEWS = { alarm: "alarms", audit: "history" };
// These hold the user's input or results, and follow changes of the sources without a rebuild.
const PERSISTENT_VIEWS = ["alarm", "layout", "report", "service"];
const SIGN_IN_VIEW = { name: "sign-in", create: createSignInView };
const CONNECTING_VIEW = {
  name: "connecting",
  create: () => ({ node: createElement("p", { class: "empty" }, "Connecting…") }),
};

const findElement = (selector) => document.querySelector(selector);
const layoutComponents = [
  createHeader(findElement("#toolbar"), findElement("#banner")),
  createAlarmFooter(findElement("footer"), findElement("#live-region")),
];
const renderMenu = createKeyedList(findElement("nav"), ({ name }) => name, createMenuLink);
// The key includes the sources, so that a view is rebuilt when the plant file changes them.
const getSourcesKey = () =>
  [...store.sources].map(([id, { type, status }]) => [id, type, status.strand]);
const renderView = createKeyedList(
  findElement("main"),
  ({ name }) => (PERSISTENT_VIEWS.includes(name) ? name : `${name} ${getSourcesKey()}`),
  ({ create }) => create(),
);

function createMenuLink({ name, title }) {
  const node = createElement("a", { href: getViewUrl(name) }, title);
  const update = ({ isCurrent }) =>
    setAttributes(node, { "aria-current": isCurrent ? "page" : "false" });
  return { node, update };
}

/** After a render error the view is hidden, so that stale values do not appear current. */
function renderOrShowError() {
  let succeeded = false;
  try {
    renderPage();
    succeeded = true;
  } finally {
    setAttributes(document.body, { "data-render-error": !succeeded });
  }
}

function selectView(views) {
  if (!views.length) return store.needsToken ? SIGN_IN_VIEW : CONNECTING_VIEW;
  const { view, id } = parseRoute();
  const name = view === "alarm" && !id ? "alarms" : view || views[0].name;
  const notFoundView = { name: `not-found ${name}`, create: () => createNotFound("view", name) };
  return views.find((candidate) => candidate.name === name) ?? notFoundView;
}

function renderPage() {
  const views = store.user && !store.needsToken ? VIEWS.filter(({ isEnabled }) => isEnabled()) : [];
  const view = selectView(views);
  for (const component of layoutComponents) component.update();
  if (document.hidden) return;
  setAttributes(document.body, {
    "data-view": view.name,
    "data-flash": performance.now() % (2 * FLASH_INTERVAL_MS) < FLASH_INTERVAL_MS,
  });
  const menuViews = views.filter(({ title }) => title);
  renderMenu(
    menuViews.map((entry) => ({
      ...entry,
      isCurrent: entry.name === (PARENT_VIEWS[view.name] ?? view.name),
    })),
  );
  renderView([view]);
}

let isRenderScheduled = false;

/** Coalesces a burst of updates into one render. */
function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  setTimeout(() => {
    isRenderScheduled = false;
    renderOrShowError();
  }, RENDER_DELAY_MS);
}

addEventListener("hashchange", () => {
  const previousView = document.body.dataset.view;
  renderOrShowError();
  if (document.body.dataset.view !== previousView) findElement("main").scrollTo(0, 0);
  if (document.activeElement === document.body) findElement("main").focus();
});
for (const eventType of ["visibilitychange", "click", "change", "input"])
  document.addEventListener(eventType, scheduleRender);
findElement("main").replaceChildren();
setInterval(renderOrShowError, RENDER_INTERVAL_MS);
runConnectionLoop(scheduleRender);
