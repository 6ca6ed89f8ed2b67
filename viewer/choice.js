// The event, threads, route and time that the state names. What cannot be shown as it is named has
// a notice, and is never replaced by something else in silence.
import { amount, counted, moment } from "./amounts.js";
import { allSeries, baseline } from "./profile.js";
import { data } from "./stacks.js";
import { remembered, state } from "./state.js";

/** @typedef {import("./profile.js").Group} Group */

/** @type {Record<string, number>} in nanoseconds */
const TIME_UNITS = { ns: 1, us: 1e3, ms: 1e6, "": 1e9, s: 1e9, m: 60e9, min: 60e9, h: 3600e9 };

/** @returns {import("./profile.js").Series} */
export function shownSeries() {
  return allSeries.find(({ event }) => event === state.event) ?? allSeries[0];
}

/** @returns {boolean} */
export function isByThread() {
  return state.thread === "each" && !baseline;
}

/**
 * @param {import("./profile.js").Series} series
 * @param {string} text a thread or pool as the list has it; or a thread's id or name
 * @returns {Group | undefined}
 */
function findGroup({ lanes, pools }, text) {
  const listed = [...lanes, ...pools].find(
    ({ id }) => id === text || id === text.replace(/ \([\d,]+ threads?\)$/, ""),
  );
  if (listed) return listed.members.length === 1 ? listed.members[0] : listed;
  const members = lanes.filter(({ name }) => {
    const [, ...spellings] = /^thread (\d+)(?: \((.*)\))?$/.exec(name.toLowerCase()) ?? [];
    return spellings.includes(text.toLowerCase());
  });
  if (members.length < 2) return members[0];
  const name = `${text} (${counted(members.length, "thread")})`;
  const weight = members.reduce((sum, member) => sum + member.weight, 0);
  return { id: text, name, lanes: members.flatMap(({ lanes }) => lanes), weight, members };
}

/** The chosen thread or pool, if any. It has no lanes if the series lacks it. */
export const shownGroup = remembered(
  () => [shownSeries(), state.thread],
  /** @returns {Group | undefined} */
  () => {
    const id = state.thread;
    if (baseline || !id || isByThread()) return undefined;
    return findGroup(shownSeries(), id) ?? { id, name: id, lanes: [], weight: 0, members: [] };
  },
);

/** @returns {string} */
function threadNotice() {
  const [{ threads, measure }, id] = [shownSeries(), state.thread];
  if (!shownGroup() || shownGroup()?.lanes.length) return "";
  if (!allSeries.some((series) => findGroup(series, id)))
    return `No thread or pool is called ${id}`;
  return threads.length ? `${id} has no ${measure}` : `Here, threads are told apart only by pool`;
}

/**
 * @param {string} text such as "2.5" or "300ms"
 * @param {number} absent what no text stands for
 * @returns {number} nanoseconds; or NaN
 */
function parseTime(text, absent) {
  const [, digits, unit] = /^([\d.]+) ?([a-z]*)$/.exec(text.trim().toLowerCase()) ?? [];
  return text ? Math.round(Number(digits) * TIME_UNITS[unit]) : absent;
}

/**
 * @typedef {object} Buckets of the shown series
 * @property {number} count
 * @property {number} length of each
 * @property {number} first that is chosen; none is if `last` is less
 * @property {number} last
 * @property {boolean} isPart
 * @property {string} notice
 */

export const shownBuckets = remembered(
  () => [shownSeries(), state.from, state.to],
  /** @returns {Buckets} */
  () => {
    const { heat, shift } = shownSeries();
    const [count, length] = [Math.ceil(heat.length / 2 ** shift), data.bucket * 2 ** shift];
    const [from, to] = [parseTime(state.from, 0), parseTime(state.to, Infinity)];
    const end = data.start + heat.length * data.bucket;
    const all = {
      count,
      length,
      first: 0,
      last: Math.max(count - 1, 0),
      isPart: false,
      notice: "",
    };
    if (!state.from && !state.to) return all;
    if (!count) return { ...all, notice: "These samples have no times, so all are shown" };
    if (!(from < to)) {
      const range = `From ${state.from || "the start"} to ${state.to || "the end"}`;
      return { ...all, notice: `${range} is no range, so all is shown. Times are like 2.5s` };
    }
    if (from >= end || to <= data.start) {
      const notice = `The range lies outside the profile, ${moment(data.start)} to ${moment(end)}`;
      return { ...all, last: -1, isPart: true, notice };
    }
    const edges = [Math.max(from - data.start, 0) / length, (to - data.start) / length];
    const [first, last] = [Math.floor(edges[0]), Math.min(Math.ceil(edges[1]), count) - 1];
    const isWidened = first < edges[0] || (last + 1 > edges[1] && to < end);
    const notice = isWidened ? `Widened to whole steps of ${amount(length, "nanoseconds")}` : "";
    return { count, length, first, last, isPart: first > 0 || last < count - 1, notice };
  },
);

/** Whether a cell of the shown series is of the chosen threads and route, at whatever time. */
export const isChosenAtAnyTime = remembered(
  () => [shownSeries(), shownGroup(), state.route],
  /** @returns {(cell: number) => boolean} */
  () => {
    const [{ cells, lanes }, group] = [shownSeries(), shownGroup()];
    const isKept = new Uint8Array(lanes.length).fill(group ? 0 : 1);
    for (const lane of group?.lanes ?? []) isKept[lane] = 1;
    const route = state.route ? data.routes.indexOf(state.route) + 1 || -1 : 0;
    return (cell) => isKept[cells.lane[cell]] > 0 && (!route || cells.route[cell] === route);
  },
);

/** @returns {boolean} whether only some of the series' samples are chosen */
export function isNarrowed() {
  return shownBuckets().isPart || Boolean(shownGroup() || state.route);
}

/** @returns {string[]} */
export function choiceNotices() {
  const { event, measure, hasRoutes } = shownSeries();
  const lacksRoute = state.route && !(hasRoutes && data.routes.includes(state.route));
  return [
    event === state.event ? "" : `This page has no event ${state.event}, so it shows ${measure}`,
    threadNotice(),
    lacksRoute ? `Which of these samples are of ${state.route} is not known` : "",
    shownBuckets().notice,
  ].filter(Boolean);
}
