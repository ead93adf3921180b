// The DevTools protocol, as both drivers offer it.

import { EventEmitter } from "node:events";

/**
 * @typedef {object} Session
 * @property {(method: string, params?: object) => Promise<any>} send
 * @property {(event: string, listener: (params: any) => void) => unknown} on
 */

/**
 * One of its own, so that nothing is changed in the driver's.
 * @param {any} page
 * @returns {Promise<Session>}
 */
export const openSession = (page) => page.createCDPSession?.() ?? page.context().newCDPSession(page);

/** A cross-site frame's. Its messages travel inside its parent's, since Playwright hands out no others. */
export class FrameSession extends EventEmitter {
  /** @type {Map<number, { resolve: (result: unknown) => void, reject: (cause: unknown) => void }>} */
  #waiting = new Map();
  #lastId = 0;
  #parent;
  #sessionId;

  /**
   * @param {Session} parent
   * @param {string} sessionId
   */
  constructor(parent, sessionId) {
    super();
    this.#parent = parent;
    this.#sessionId = sessionId;
  }

  /**
   * @param {string} method
   * @param {object} [params]
   */
  send(method, params) {
    const id = ++this.#lastId;
    const message = JSON.stringify({ id, method, params });
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject });
      this.#parent.send("Target.sendMessageToTarget", { sessionId: this.#sessionId, message }).catch(reject);
    }).finally(() => this.#waiting.delete(id));
  }

  /** @param {string} message */
  receive(message) {
    const { id, result, error, method, params } = JSON.parse(message);
    if (method) this.emit(method, params);
    else if (error) this.#waiting.get(id)?.reject(new Error(error.message));
    else this.#waiting.get(id)?.resolve(result);
  }
}

/**
 * It tells a renderer from all others, and costs next to nothing.
 * @param {Session} session
 * @returns {Promise<string>}
 */
export const isolateOf = async (session) => (await session.send("Runtime.getIsolateId")).id;

/**
 * The protocol has no call for a pid, and a trace would shut out the job's own. But Blink starts the id
 * of a search with its pid, as the browser sees that.
 * @param {Session} session
 * @returns {Promise<number>}
 */
export async function pidOf(session) {
  const [, { searchId }] = await Promise.all([
    session.send("DOM.enable"),
    session.send("DOM.performSearch", { query: "\u0001" }),
    session.send("DOM.disable"),
  ]);
  return Number(/^(\d+)\.\d+$/.exec(searchId)?.[1]);
}
