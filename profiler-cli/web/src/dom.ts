// Builds elements. Text only ever becomes text nodes, so a page's names can't become markup.

import { printable } from "./format";

export type Child = Node | string | false | undefined;
type Properties<Tag extends keyof HTMLElementTagNameMap> = Partial<
  Omit<HTMLElementTagNameMap[Tag], "style" | "innerHTML" | "outerHTML">
> & {
  /** When it is made anew, the element with the same key takes over the focus. */
  key?: string;
  /** The lines of its tooltip. Unlike a title, that outlasts being made anew. */
  tip?: string[];
};

const nodes = (children: Child[]): Node[] =>
  children.flatMap((child) => (typeof child === "string" ? new Text(printable(child)) : child || []));

export const tips = new WeakMap<Element, string[]>();

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  { key, tip, ...properties }: Properties<Tag> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  if (key) made.dataset.key = key;
  if (tip) tips.set(made, tip);
  made.append(...nodes(children));
  return made;
}

export const box = (className: string, ...children: Child[]): HTMLDivElement =>
  element("div", { className }, ...children);
export const span = (className: string, ...children: Child[]): HTMLSpanElement =>
  element("span", { className }, ...children);

export function button(label: string, onclick: () => void, properties: Properties<"button"> = {}): HTMLButtonElement {
  return element("button", { key: label, onclick, ...properties }, label);
}

/** Buttons of which one is pressed. */
export function toggle<Value>(
  choices: [label: string, value: Value][],
  chosen: Value,
  choose: (value: Value) => void,
): HTMLElement {
  return box(
    "toggle",
    ...choices.map(([label, value]) => button(label, () => choose(value), { ariaPressed: String(value === chosen) })),
  );
}

export function menu(
  label: string,
  choices: [value: string, text: string][],
  chosen: string,
  choose: (value: string) => void,
): HTMLSelectElement {
  const options = choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  const select = element("select", { key: label, ariaLabel: label, onchange: () => choose(select.value) }, ...options);
  return select;
}

/** A list of things to do. In a `select`, an arrow key would do the first one. */
export function actions(label: string, choices: [text: string, act: () => void][]): HTMLElement {
  const summary = element("summary", { key: label }, label);
  const list = element("details", { className: "actions" }, summary);
  const close = (): void => {
    list.open = false;
    summary.focus();
  };
  const buttons = choices.map(([text, act]) => button(text, () => [close, act].forEach((step) => step())));
  list.append(box("", ...buttons));
  list.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  list.addEventListener(
    "focusout",
    ({ relatedTarget }) => (list.open &&= list.contains(relatedTarget as Node | null) || list.matches(":active")),
  );
  return list;
}

export function swatch(colour: string): HTMLElement {
  const made = span("swatch");
  made.style.background = colour;
  return made;
}

/** For an empty or failed view. It says what to do next. */
export const advice = (title: string, text: string, ...actions: Child[]): HTMLElement =>
  box("advice", element("h2", {}, title), element("p", {}, text), box("row", ...actions));

/** Replaces the children, and keeps the focus. One that stays is not touched, and so keeps what is typed in it. */
export function fill(parent: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && parent.contains(focused) ? focused.dataset.key : undefined;
  const wanted = nodes(children);
  const staying = new Set(wanted);
  for (const old of Array.from(parent.childNodes)) if (!staying.has(old)) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (key) parent.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Like `fill`, but a child that would look the same stays, with any text that is selected in it. */
export function renew(parent: HTMLElement, ...children: Child[]): void {
  const old = Array.from(parent.childNodes);
  fill(parent, ...nodes(children).map((node, at) => (old[at]?.isEqualNode(node) ? old[at] : node)));
}

/** A figure, between what it is and a remark. */
export const fact = (name: string, figure: string, remark = ""): HTMLElement =>
  box("fact", span("faint", name), element("strong", {}, figure), span("faint", remark));

/** Those with no text are left out. */
export const definitions = (...pairs: [term: string, text: Child | null][]): HTMLElement =>
  element(
    "dl",
    {},
    ...pairs.flatMap(([term, text]) => (text ? [element("dt", {}, term), element("dd", {}, text)] : [])),
  );

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
