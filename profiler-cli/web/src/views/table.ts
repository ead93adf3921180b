// A table whose rows can be opened and sorted, by pointer or keys.

import type { Count, Func } from "../data";
import { box, button, element, span } from "../dom";
import type { Row } from "../figures";
import { cpuTime, share, shortPlace, whole } from "../format";
import { amount } from "../selection";
import { change } from "../state";

const FIRST_ROWS = 50;
const MORE_ROWS = 1000;

export interface Column<Item> {
  title: string;
  cell(item: Item): Node | string;
  /** In em. The columns that have none share the rest. */
  width?: number;
  isNumber?: boolean;
  /** It gives way in a table that is narrower. */
  needs?: "narrow" | "medium" | "wide";
  /** Its usual order. */
  compare?(one: Item, other: Item): number;
}

interface Table<Item> {
  name: string;
  rows: Item[];
  columns: Column<Item>[];
  keyOf(item: Item): string;
  isChosen?(item: Item): boolean;
  choose?(item: Item): void;
  classOf?(item: Item): string;
  /** As in the state, and then the one for a state that names none of its columns. */
  sort?: [chosen: string, usual: string];
  firstRows?: number;
}

/** By the table's name. */
const lengths = new Map<string, number>();

const classOfCell = <Item>({ isNumber, needs }: Column<Item>): string =>
  `${isNumber ? "number" : ""} ${needs ? `needs-${needs}` : ""}`;

function heading<Item>(column: Column<Item>, sort?: string): HTMLElement {
  const { title, width, isNumber, compare } = column;
  const [isUsual, isReversed] = [sort === title, sort === `-${title}`];
  const ariaSort = isUsual || isReversed ? (isUsual === Boolean(isNumber) ? "descending" : "ascending") : null;
  const label =
    sort !== undefined && compare ? button(title, () => change({ sort: isUsual ? `-${title}` : title })) : title;
  const cell = element("th", { className: classOfCell(column), ariaSort }, label);
  if (width) cell.style.width = `${width}em`;
  return cell;
}

function move(event: KeyboardEvent): void {
  const row = event.target;
  if (!(row instanceof HTMLTableRowElement)) return;
  const next = { ArrowUp: row.previousElementSibling, ArrowDown: row.nextElementSibling }[event.key];
  if (event.key === "Enter") row.click();
  else if (next instanceof HTMLElement) next.focus();
  else return;
  event.preventDefault();
}

export function table<Item>({
  name,
  rows,
  columns,
  keyOf,
  isChosen,
  classOf,
  choose,
  sort: sorts,
  firstRows = FIRST_ROWS,
}: Table<Item>): HTMLElement {
  const columnOf = (order?: string): Column<Item> | undefined =>
    columns.find(({ title }) => title === order?.replace(/^-/, ""));
  const sort = sorts && (columnOf(sorts[0]) ? sorts[0] : sorts[1]);
  const compare = columnOf(sort)?.compare;
  const sign = sort?.startsWith("-") ? -1 : 1;
  const length = lengths.get(name) ?? firstRows;
  const shown = (compare ? rows.toSorted((one, other) => sign * compare(one, other)) : rows).slice(0, length);
  const tabStop = shown.find((item) => isChosen?.(item)) ?? shown[0];
  const row = (item: Item): HTMLElement => {
    const cells = columns.map((column) => element("td", { className: classOfCell(column) }, column.cell(item)));
    const choice = choose && {
      key: `${name} ${keyOf(item)}`,
      tabIndex: item === tabStop ? 0 : -1,
      onclick: () => choose(item),
    };
    return element(
      "tr",
      { ...choice, className: `${isChosen?.(item) ? "chosen" : ""} ${classOf?.(item) ?? ""}` },
      ...cells,
    );
  };
  const showMore = (): void => {
    lengths.set(name, length + MORE_ROWS);
    change({});
  };
  const head = element("thead", {}, element("tr", {}, ...columns.map((column) => heading(column, sort))));
  return box(
    "table",
    element("table", { ariaLabel: name }, head, element("tbody", { onkeydown: move }, ...shown.map(row))),
    rows.length > length &&
      button(`Show more of ${whole(rows.length)}`, showMore, { className: "more", key: `more ${name}` }),
  );
}

/** A share, on a bar of that length. */
function shareCell(part: Count, all: Count): HTMLElement {
  const cell = span("share", share(part, all));
  cell.style.setProperty("--share", `${(100 * amount(part)) / amount(all)}%`);
  return cell;
}

export function functionCell({ name, place }: Func): HTMLElement {
  return element("span", { tip: [name, place] }, span("name", name), " ", span("faint", shortPlace(place)));
}

export const openFunction = ({ key }: Func): void =>
  change({ tab: "functions", function: key, search: "", opened: "" });

/** Whether any of some texts has what is searched for. */
export function matcher(search: string): (...texts: string[]) => boolean {
  const wanted = search.trim().toLowerCase();
  return (...texts) => texts.some((text) => text.toLowerCase().includes(wanted));
}

export function textColumn<Item>(
  title: string,
  textOf: (item: Item) => string,
  needs?: Column<Item>["needs"],
): Column<Item> {
  return {
    title,
    needs,
    cell: (item) => element("span", { tip: textOf(item) ? [textOf(item)] : undefined }, textOf(item)),
    compare: (one, other) => textOf(one).localeCompare(textOf(other), "en", { numeric: true }),
  };
}

export function countColumns<Item>(title: string, countOf: (item: Item) => Count, all: Count): Column<Item>[] {
  return [
    {
      title,
      cell: (item) => shareCell(countOf(item), all),
      width: 4.8,
      isNumber: true,
      compare: (one, other) => amount(countOf(other)) - amount(countOf(one)),
    },
    { title: "Time", cell: (item) => cpuTime(countOf(item)), width: 4.4, isNumber: true },
    { title: "Samples", cell: (item) => whole(countOf(item).samples), width: 5, isNumber: true },
  ];
}

export const openRow = (row: Row): void => row.function && openFunction(row.function);

/** A short list of shares of `all`. */
export function breakdown(
  name: string,
  rows: Row[],
  all: Count,
  choose?: ((row: Row) => void) | false,
  firstRows = 8,
): HTMLElement {
  const cell = (row: Row): Node | string =>
    row.function ? functionCell(row.function) : element("span", { tip: [row.name] }, shortPlace(row.name));
  const columns = [{ title: name, cell }, ...countColumns<Row>("Share", (row) => row.count, all)];
  return table({
    name,
    rows,
    columns,
    keyOf: (row) => row.function?.key ?? row.name,
    choose: choose || undefined,
    firstRows,
  });
}
