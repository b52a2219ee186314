// Follows the service, and shows the page that the address names.

import { experiments, models } from "./results.js";
import { overview } from "./overview.js";
import { call } from "./parts.js";
import { users, viewer } from "./users.js";

const PAGES = { overview, models, experiments, users, viewer };
const LIVE = [overview, models, experiments]; // the others hold what a person is doing
const KEPT_POINTS = 900;
const [main, problem, keyForm] = ["main", "#problem", "#key"].map((name) => document.querySelector(name));
let status = { points: [] };
let shown = null;

function report(error) {
  const needsKey = error?.status === 401 || error?.status === 403;
  keyForm.hidden = !needsKey;
  problem.hidden = !error || (error.status === 401 && !sessionStorage.getItem("key"));
  problem.textContent = needsKey ? `Refused: ${error.message}` : `The service didn't answer: ${error?.message}`;
}

async function refresh() {
  try {
    const latest = await call(`console/status?since=${status.points.at(-1)?.ts ?? 0}`);
    const added = latest.points.filter((point) => point.ts > (status.points.at(-1)?.ts ?? 0));
    status = { ...latest, points: [...status.points, ...added].slice(-KEPT_POINTS) };
    document.querySelector("#model").textContent = status.model;
    const asked = location.hash;
    const offered = Object.keys(PAGES).filter((name) => name !== "viewer" || status.demo);
    const name = offered.includes(asked.slice(1)) ? asked.slice(1) : "overview";
    for (const link of document.querySelectorAll("nav a")) {
      link.hidden = !offered.includes(link.hash.slice(1));
      link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    }
    const busy = !getSelection().isCollapsed || [...main.querySelectorAll(".scroll")].some((box) => box.scrollLeft);
    if (name !== shown || (LIVE.includes(PAGES[name]) && !busy)) {
      const content = await PAGES[name](status);
      if (asked !== location.hash) return;
      main.replaceChildren(...content);
      shown = name;
    }
    report(null);
  } catch (error) {
    report(error);
  }
}

keyForm.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", keyForm.key.value.replace(/[^!-~]/g, ""));
  keyForm.reset();
  refresh();
};
onhashchange = refresh;
onunhandledrejection = (event) => report(event.reason);
for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, 2000));
}
