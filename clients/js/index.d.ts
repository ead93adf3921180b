/** A key whose value is `undefined` or `null` is left out. */
export type Labels = Record<string, string | number | null | undefined>;

/** A `Page` of Puppeteer or Playwright. */
export interface Page {
  mainFrame(): unknown;
}

/** A `BrowserContext` of Puppeteer or Playwright. */
export interface BrowserContext {
  pages(): readonly Page[] | Promise<readonly Page[]>;
}

/**
 * Gives the CPU time of a page, or of all pages of a context, to a job from now on. The labels replace
 * those of the last call, so `{}` ends a job. It never rejects, and waits a quarter of a second at most.
 */
export function label(target: Page | BrowserContext, labels: Labels): Promise<void>;
