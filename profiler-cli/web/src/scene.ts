// Gets the data that a state needs, and adds it up. Samples are filtered here; sums must be asked for anew.

import { type Part, askData, askProcesses, askRanking, isReport } from "./ask";
import { type Data, type Func, type Ranking, type Span, overlap } from "./data";
import { type Figures, figuresOf, rankingOf } from "./figures";
import { NO_FILTER, filterOf, isNarrowing, processPasses } from "./filter";
import { type Incident, findIncident, incidentsIn } from "./incidents";
import { type Pairing, pairingOf } from "./pairing";
import type { Filter, ProcessList, Stall, Start } from "./records";
import { samplesOf } from "./selection";
import type { State, TabName } from "./state";

/** Of a longer stall, so much of the end is read for its stack. */
const STACK_TIME = 60e6;

export interface Scene {
  start: Start;
  state: State;
  tab: TabName;
  /** A report of sums can't be narrowed. */
  isFixed: boolean;
  filter: Filter;
  /** Of the window, unfiltered. */
  whole: Data;
  /** For the timeline. */
  plotted: Data;
  window: Span;
  /** For all but the timeline. */
  detail: Data;
  range: Span;
  /** Asks for the same samples as `figures` has. */
  part: Part;
  figures: Figures;
  split: string;
  /** By the split or by task: of the range, and for the overview also of the window. */
  ranking?: Ranking;
  plottedRanking?: Ranking;
  processes: ProcessList;
  /** Those of the range, and those of the window. */
  incidents: Incident[];
  marks: Incident[];
  incident?: Incident;
  /** That of the incident, if it is a stall whose stacks are held. */
  stack?: Func[] | null;
  pairing?: Pairing;
  /** For the compared row that is open. */
  sideFigures?: Figures[];
  openedIsGone: boolean;
}

/** All of a file, or the newest part of what grows. */
async function wholeOf({ side, window, follow, split }: State, { grows }: Start): Promise<Data> {
  const now = Math.floor(Date.now() / 1000) * 1e6;
  const span: Span | undefined = follow ? [now - follow * 1e6, now] : window;
  if (grows && span && !isReport) return askData({ side, span }, split || undefined);
  const first = await askData({ side }, split || undefined);
  return first.sums && span && !isReport ? askData({ side, span }, split || undefined) : first;
}

/** Pages with no origin count only where none has one, since every new tab is such a page at first. */
function hasSeveralPages({ threads, usualSplit }: Data): boolean {
  const pages = [...new Set(threads.map(({ page }) => page))];
  const origins = pages.filter((page) => !/^[[(]/.test(page));
  const nameless = pages.filter((page) => page.startsWith("(no origin)"));
  return usualSplit !== "page" || (origins.length > 0 ? origins : nameless).length > 1;
}

function tabOf({ tab }: State, { titles, grows }: Start, whole: Data): TabName {
  return tab || (titles.length > 1 ? "compare" : grows || hasSeveralPages(whole) ? "overview" : "flame");
}

async function rankingIn(data: Data, part: Part & { span: Span }, by: string): Promise<Ranking> {
  if (!data.sums) return rankingOf(data, samplesOf(data, part.span, { ...NO_FILTER, ...part }), by);
  const known = data.sums.rankings[by];
  if (!known && isReport) throw new Error(`This report holds no sums by ${by}.`);
  return known ?? askRanking(part, by);
}

let last: { key: string; detail: Data; figures: Figures } | undefined;

async function figuresIn(data: Data, part: Part & { span: Span }, withFunctions: boolean): Promise<Figures> {
  const figures = figuresOf(data, part.span, { ...NO_FILTER, ...part });
  const ranking = data.sums && withFunctions ? await rankingIn(data, part, "function") : undefined;
  return ranking ? { ...figures, functions: ranking.rows, ranking } : figures;
}

async function stackOf(stall: Stall, side: number): Promise<Func[] | null> {
  if (stall.stack || isReport) return stall.stack;
  const { span, thread } = stall;
  const times: Span = [Math.max(span[0], span[1] - STACK_TIME), span[1] + 1];
  const labels = thread.labels.filter(([key]) => key === "host");
  const { stalls } = await askData({ side, span: times, pids: [thread.pid], labels });
  const [same] = stalls
    .filter((other) => overlap(other.span, times))
    .toSorted((one, other) => Math.abs(one.span[0] - span[0]) - Math.abs(other.span[0] - span[0]));
  return same?.stack ?? null;
}

async function sideFiguresOf({ parts }: Pairing, { grows }: Start): Promise<Figures[]> {
  const read = async (part: Part): Promise<Figures> => {
    const whole = grows ? undefined : await askData({ side: part.side });
    const data = whole && !whole.sums ? whole : await askData(part);
    return figuresIn(data, { ...part, span: part.span ?? data.span }, true);
  };
  return Promise.all(parts.map(read));
}

function runningIn({ processes }: Data, filter: Filter, span: Span): ProcessList {
  const rows = processes.rows.filter(
    (process) =>
      processPasses(process, filter) &&
      overlap([process.start ?? 0, process.exit ? process.lastSeen + 1 : Infinity], span),
  );
  return { ...processes, rows };
}

export async function sceneOf(state: State, start: Start): Promise<Scene> {
  const whole = await wholeOf(state, start);
  const [{ side }, filter, tab] = [state, filterOf(state), tabOf(state, start, whole)];
  const window = (state.follow ? undefined : state.window) ?? whole.span;
  const range = state.range ?? window;
  const [part, split] = [{ side, span: range, ...filter }, state.split || whole.usualSplit];
  const plotted = whole.sums && isNarrowing(filter) ? await askData({ ...part, span: window }, split) : whole;
  const isWithin = whole.span[0] <= range[0] && range[1] <= whole.span[1];
  const needsMore = plotted.sums || (start.grows && !isWithin && !isReport);
  const detail = needsMore && state.range ? await askData(part, split) : plotted;

  const withFunctions = tab === "flame" || tab === "functions";
  const key = JSON.stringify([part, withFunctions && detail.sums !== undefined]);
  const figures =
    last?.key === key && last.detail === detail ? last.figures : await figuresIn(detail, part, withFunctions);
  last = { key, detail, figures };

  const listsProcesses = (tab === "processes" || tab === "incidents") && !isReport;
  const isAll = String(range) === String(whole.span) && !isNarrowing(filter);
  const processes = isAll
    ? whole.processes
    : listsProcesses
      ? await askProcesses(part)
      : runningIn(detail, filter, range);
  const incidents = incidentsIn(detail.stalls, processes.rows, filter, range);
  const marks = incidentsIn(plotted.stalls, runningIn(plotted, filter, window).rows, filter, window);
  const isFixed = isReport && whole.sums !== undefined;
  const scene: Scene = {
    start,
    state,
    tab,
    isFixed,
    filter,
    whole,
    plotted,
    window,
    detail,
    range,
    part,
    figures,
    split,
    processes,
    incidents,
    marks,
    openedIsGone: false,
  };

  if (tab === "overview") {
    scene.plottedRanking = await rankingIn(plotted, { ...part, span: window }, split);
    scene.ranking = state.range ? await rankingIn(detail, part, split) : scene.plottedRanking;
  } else if (tab === "tasks") {
    scene.ranking = await rankingIn(detail, part, "task");
  } else if (tab === "incidents") {
    const opened = findIncident(incidents, state.opened);
    const incident = (scene.incident = opened ?? incidents[0]);
    if (incident?.kind === "stall") scene.stack = await stackOf(incident.stall, side);
    scene.openedIsGone = state.opened !== "" && !opened;
  } else if (tab === "processes") {
    scene.openedIsGone = state.opened !== "" && !processes.rows.some((process) => process.key === state.opened);
  } else if (tab === "compare") {
    const pairing = (scene.pairing = await pairingOf(state, start));
    if (pairing?.opened) scene.sideFigures = await sideFiguresOf(pairing, start);
    scene.openedIsGone = state.opened !== "" && typeof pairing?.comparison === "object" && !pairing.opened;
  }
  return scene;
}
