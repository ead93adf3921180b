// Follows a page from renderer to renderer.

import { Renderer, runsPagesHere } from "./renderer.js";
import { FrameSession, isolateOf, openSession, pidOf } from "./session.js";
import { warnOnce } from "./warning.js";

/** @typedef {import("./renderer.js").Labels} Labels */
/** @typedef {import("./session.js").Session} Session */

const CROSS_SITE_FRAMES = {
  autoAttach: true,
  flatten: false,
  // Nothing that the helper does may hold a page up.
  waitForDebuggerOnStart: false,
  filter: [{ type: "iframe" }],
};

/** A call fails when its frame goes away, which leaves nothing to label. */
const ignore = () => {};

/** The main frame, or one that has a renderer apart from its parent's. */
class FollowedFrame {
  /** @type {Map<string, { session: FrameSession, frame: FollowedFrame }>} */
  #children = new Map();
  /** @type {Renderer | undefined} */
  #renderer;
  #isolate = "";
  #isGone = false;
  /** Until then, a frame that turns up may be an earlier job's. */
  #isWatching = false;
  /** @type {Promise<void> | undefined} */
  #search;
  #mayHaveMoved = false;
  #page;
  #session;

  /**
   * @param {FollowedPage} page
   * @param {Session} session
   */
  constructor(page, session) {
    this.#page = page;
    this.#session = session;
    // The browser holds calls back during a navigation. So the first of these is answered before the new page runs.
    session.on("Page.frameStartedLoading", () => this.#find(true));
    session.on("Page.frameNavigated", () => this.#find(true));
    session.on("Inspector.targetCrashed", () => this.#moveTo(undefined, ""));
    session.on("Target.attachedToTarget", ({ sessionId }) => {
      const child = new FrameSession(session, sessionId);
      const frame = new FollowedFrame(page, child);
      this.#children.set(sessionId, { session: child, frame });
      frame.start(this.#isWatching);
    });
    session.on("Target.receivedMessageFromTarget", ({ sessionId, message }) => {
      this.#children.get(sessionId)?.session.receive(message);
    });
    session.on("Target.detachedFromTarget", ({ sessionId }) => {
      this.#children.get(sessionId)?.frame.end();
      this.#children.delete(sessionId);
    });
  }

  /** @param {boolean} fromStart */
  start(fromStart) {
    const found = this.#find(fromStart);
    this.#isWatching = fromStart;
    this.#session.send("Page.enable").catch(ignore);
    this.#session.send("Target.setAutoAttach", CROSS_SITE_FRAMES).then(() => (this.#isWatching = true), ignore);
    return found;
  }

  end() {
    this.#isGone = true;
    this.#children.forEach(({ frame }) => frame.end());
    this.#moveTo(undefined, "");
  }

  /** @param {boolean} fromStart */
  #find(fromStart) {
    this.#mayHaveMoved = true;
    return (this.#search ??= this.#askUntilSure(fromStart));
  }

  /** @param {boolean} fromStart */
  async #askUntilSure(fromStart) {
    while (this.#mayHaveMoved) {
      this.#mayHaveMoved = false;
      await this.#ask(fromStart).catch(ignore);
      fromStart = true;
    }
    this.#search = undefined;
  }

  /** @param {boolean} fromStart */
  async #ask(fromStart) {
    const [session, job] = [this.#session, this.#page.labels];
    if (this.#isolate && this.#isolate === (await isolateOf(session))) return;
    const [isolate, pid, isolateAfter] = await Promise.all([isolateOf(session), pidOf(session), isolateOf(session)]);
    this.#mayHaveMoved ||= isolate !== isolateAfter;
    if (this.#isGone || isolate !== isolateAfter) return;
    if (!runsPagesHere(pid)) {
      warnOnce("elsewhere", "a job got no labels: its browser must run on this host, in this pid namespace");
      return this.#moveTo(undefined, isolate);
    }
    const renderer = Renderer.of(pid);
    this.#moveTo(renderer, isolate);
    // A busy renderer may answer only during the next job, which must not get this one's time.
    await renderer.tellDaemon(fromStart && job === this.#page.labels);
  }

  /**
   * @param {Renderer | undefined} renderer
   * @param {string} isolate
   */
  #moveTo(renderer, isolate) {
    const previous = this.#renderer;
    [this.#renderer, this.#isolate] = [renderer, isolate];
    if (renderer) this.#page.enter(renderer);
    previous?.countFrame(this.#page, -1);
    previous?.tellDaemon(false);
  }
}

export class FollowedPage {
  /** @type {Labels} */
  labels;
  /** Those that it has used in this job. */
  #renderers = /** @type {Set<Renderer>} */ (new Set());
  /** Resolves once its first job has begun. */
  started;

  /**
   * @param {any} page
   * @param {Labels} labels
   * @param {boolean} isNew whether all that it has done so far was for this job
   */
  constructor(page, labels, isNew) {
    this.labels = labels;
    this.started = this.#follow(page, isNew);
  }

  /**
   * @param {any} page
   * @param {boolean} isNew
   */
  async #follow(page, isNew) {
    const frame = new FollowedFrame(this, await openSession(page));
    const end = () => {
      page.browser?.().off("disconnected", end);
      frame.end();
      this.beginJob({});
    };
    page.once("close", end);
    // Puppeteer's pages are not closed when it lets go of their browser.
    page.browser?.().on("disconnected", end);
    await frame.start(isNew);
  }

  /** @param {Renderer} renderer */
  enter(renderer) {
    this.#renderers.add(renderer);
    renderer.countFrame(this, 1);
  }

  /** @param {Labels} labels */
  async beginJob(labels) {
    this.labels = labels;
    const used = [...this.#renderers];
    this.#renderers = new Set(used.filter((renderer) => !renderer.forgetIfGone(this)));
    await Promise.all(used.map((renderer) => renderer.tellDaemon(false)));
  }
}
