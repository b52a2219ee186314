// One user's history and list: looked up by an operator, or made by a person who tries the demo.

import { call, element, number, panel, percent, quiet } from "./parts.js";

const YOU = "you";
const WATCHED = 600; // seconds: most of any video in the demo
const SOURCES = {
  index: "near their taste",
  together: "watched together",
  trending: "trending",
  fresh: "new",
  series: "series",
  catalog: "from the catalog",
  explore: "being explored",
};

async function fetched(user, surface) {
  const held = call(`v1/users/${encodeURIComponent(user)}`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  return Promise.all([held, call("v1/recommendations", { user, surface: surface || null, explain: true })]);
}

function describe(video, titles) {
  const { click, seconds } = video.predictions;
  const facts = [
    video.sources.map((source) => SOURCES[source]).join(", "),
    click === undefined ? "" : `click ${percent(click)}`,
    seconds === undefined ? "" : `${number(seconds)} s expected`,
  ];
  const because = video.because && quiet(`Because of: ${titles.get(video.because) ?? video.because}`);
  return element("div", {}, element("div", { className: "title" }, video.title ?? video.video), because, quiet(facts.filter(Boolean).join(" · ")));
}

function columns([held, list], item) {
  const titles = new Map(Object.entries(held?.titles ?? {}));
  const facts = held && [
    quiet(`${number(held.watches)} watched, ${number(held.impressions)} shown`),
    ...Object.entries({ Searches: held.searches, "Visitor ids": held.visitors, Attributes: Object.entries(held.attrs).map((pair) => pair.join("=")) })
      .map(([name, values]) => (values.length ? quiet(`${name}: ${values.slice(0, 20).join(", ")}`) : null)),
    element("ol", { id: "history" }, held.history.slice(0, 50).map((video) => element("li", {}, titles.get(video) ?? video))),
  ];
  const videos = element("ol", { id: "list" }, list.videos.map((video) => item(video, describe(video, titles))));
  return element(
    "div",
    { className: "columns" },
    panel(list.arm ? `List, in arm ${list.arm}` : "List", list.videos.length ? videos : quiet("No video can be shown.")),
    panel("History, newest first", facts ?? quiet("Nothing is held about this user.")),
  );
}

export function users({ surfaces, demo }) {
  const user = element("input", { name: "user", required: true, placeholder: demo ? "viewer-1" : "" });
  const surface = element("select", { name: "surface" }, ["", ...surfaces].map((value) => element("option", { value }, value || "none")));
  const result = element("div", { className: "stack" });
  async function onsubmit(event) {
    event.preventDefault();
    result.replaceChildren(columns(await fetched(user.value, surface.value), (_, text) => element("li", {}, text)));
  }
  const fields = [element("label", {}, "User ", user), element("label", {}, "Surface ", surface), element("button", {}, "Look up")];
  return [element("form", { className: "panel", onsubmit }, fields), result];
}

export async function viewer() {
  const result = element("div", { className: "stack" });
  let before = null;
  async function show() {
    const reply = await fetched(YOU, "home");
    const { request, videos } = reply[1];
    const ids = videos.map((video) => video.video);
    if (ids.length) await call("v1/events", { type: "impression", id: request, request, user: YOU, videos: ids, context: { surface: "home" } });
    const button = (label, video, ...events) => {
      const onclick = () => call("v1/events", events.map((event) => ({ ...event, user: YOU, video, impression: request }))).then(show);
      return element("button", { onclick }, label);
    };
    const watch = { type: "watch", seconds: WATCHED };
    const item = ({ video }, text) =>
      element("li", { className: before && !before.includes(video) ? "arrived" : "" }, text, element(
        "div",
        { className: "actions" },
        button("Click", video, { type: "watch", seconds: 10 }),
        button("Watch", video, watch),
        button("Like", video, watch, { type: "feedback", action: "like" }),
        button("Dislike", video, { type: "feedback", action: "dislike" }),
      ));
    result.replaceChildren(columns(reply, item));
    before = ids;
  }
  await show();
  return [quiet("You are one more viewer among the simulated ones. Videos that your last action brought into the list are in colour."), result];
}
