// Model versions and experiments.

import { call, element, number, panel, percent, quiet, table, time } from "./parts.js";

const METRICS = {
  click_rate: ["Click rate", (value) => percent(value, 2)],
  watch_time: ["Seconds per user", (value) => number(value, 1)],
  likes: ["Likes per user", (value) => number(value, 2)],
};

export async function models() {
  const versions = (await call("v1/models")).reverse();
  const row = (own) => [
    own.version + (own.pinned ? " (pinned)" : ""),
    time(own.written),
    time(own.learned_until),
    number(own.examples),
    element("td", { className: own.gate.startsWith("rejected") ? "prose bad" : "prose" }, own.gate),
  ];
  return Object.entries({ ranker: "Ranker checkpoints", candidates: "Candidate models" }).map(([model, title]) => {
    const rows = versions.filter((own) => own.version.startsWith(model)).map(row);
    return panel(title, rows.length ? table(["Version", "Written", "Learned until", "Examples", "Gate"], rows) : quiet("None yet."));
  });
}

function estimate(own, format) {
  if (!own) return "";
  return element("td", {}, format(own.value), quiet(own.low === null ? "too few users" : `${format(own.low)} to ${format(own.high)}`));
}

function experiment(result) {
  const [primary, format] = METRICS[result.primary];
  const rows = result.arms.map((arm) => [
    arm.arm,
    element("td", {}, number(arm.users), quiet(`share ${percent(arm.share, 0)}`)),
    ...Object.entries(METRICS).map(([name, [, own]]) => estimate(arm.metrics[name], own)),
    estimate(arm.difference, (value) => (value > 0 ? "+" : "") + format(value)),
  ]);
  return panel(
    result.name,
    element("p", { className: "title" }, result.verdict),
    table(["Arm", "Users", ...Object.values(METRICS).map(([title]) => title), `${primary}, less ${result.arms[0].arm}'s`], rows),
    quiet(`95% intervals over users. End: ${time(result.end)}. Check of the split: p = ${number(result.split_p_value, 3)}.`),
    result.crossed ? quiet(`${number(result.crossed)} impressions named another arm than their user's first.`) : null,
  );
}

export async function experiments() {
  const results = await call("v1/experiments");
  return results.length ? results.map(experiment) : [panel("Experiments", quiet("None has had an impression. The `experiment` setting starts one."))];
}
