// Builds elements. Text only ever becomes text nodes, so a page's names can't become markup.

import { printable } from "./format";

type Child = Node | string | false | undefined;
type Properties<Tag extends keyof HTMLElementTagNameMap> = Partial<
  Omit<HTMLElementTagNameMap[Tag], "style" | "innerHTML" | "outerHTML">
> & {
  /** When it is made anew, the element with the same key takes over the focus. */
  key?: string;
};

const nodes = (children: Child[]): (Node | string)[] =>
  children.flatMap((child) => (typeof child === "string" ? printable(child) : child || []));

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  { key, ...properties }: Properties<Tag> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  if (key) made.dataset.key = key;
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

/** Replaces the children, and keeps the focus. */
export function fill(parent: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && parent.contains(focused) ? focused.dataset.key : undefined;
  const wanted = nodes(children);
  if (wanted.length === parent.childNodes.length && wanted.every((node, at) => node === parent.childNodes[at])) return;
  parent.replaceChildren(...wanted);
  if (key) parent.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
