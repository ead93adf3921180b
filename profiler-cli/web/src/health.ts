// Watches whether the source still answers, and whether its past has changed.

import { askPulse, forgetAnswers } from "./ask";
import { messageOf } from "./dom";
import type { Pulse } from "./records";

const PAUSE_MS = 1000;
/** A large fleet takes long to ask, and is asked that much more seldom. */
const PAUSE_FOR_EACH_MS = 4;

export interface Health {
  /** When it stopped answering, and why. */
  silence?: { since: number; cause: string };
  missing: Pulse["missing"];
}

interface Watcher {
  show(health: Health): void;
  isLoading(): boolean;
  reload(): void;
}

export function watchHealth({ show, isLoading, reload }: Watcher): void {
  let [health, known, isOwed]: [Health, Pulse["versions"] | undefined, boolean] = [{ missing: [] }, undefined, false];
  const beat = async (): Promise<number> => {
    const began = Date.now();
    try {
      const { versions, missing } = await askPulse();
      const hasChanged = Object.entries(versions).some(([name, version]) => known && known[name] !== version);
      isOwed ||= health.silence !== undefined;
      health = { missing };
      // A source that changes all the time must not keep every answer from arriving.
      if (hasChanged && isLoading()) return PAUSE_MS;
      if (hasChanged) forgetAnswers();
      known = versions;
      if ((hasChanged || isOwed) && !isLoading()) {
        isOwed = false;
        reload();
      }
      return Math.max(PAUSE_MS, PAUSE_FOR_EACH_MS * (Date.now() - began));
    } catch (error) {
      health = { silence: { since: health.silence?.since ?? began * 1000, cause: messageOf(error) }, missing: [] };
      return PAUSE_MS;
    }
  };
  const go = async (): Promise<void> => {
    const pause = document.hidden && known ? PAUSE_MS : await beat();
    show(health);
    setTimeout(go, pause);
  };
  void go();
}
