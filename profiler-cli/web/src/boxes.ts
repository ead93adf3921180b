// The flame graph's tree. A box finds its children when they are first drawn, so the cost follows what is seen.

import { CATEGORIES, type Count, type Func, TIERS, categoryOf, isCharge, isEngine, tierOf } from "./data";
import { leafNodes, ownerNodes } from "./derived";
import { type Counts, type Selection, amount } from "./selection";

export interface Box {
  parent?: Box;
  /** It tells the box from its siblings. */
  key: string;
  label: string;
  function?: Func;
  count: Count;
  category: number;
  tiers: number[];
  /** The first of the nodes that it merges, or if inverted of the leaves that lead to it. */
  first: number;
  children?: Box[];
}

/** Code with no name is told apart by what it does. */
export const labelOf = (func: Func, category: number): string =>
  func.isNameless
    ? `[${CATEGORIES[category] === "other" ? func.place || "unknown" : CATEGORIES[category]}]`
    : func.name;

export class Flame {
  private static last?: Flame;

  /** The same one as before, if nothing has changed. */
  static of(selection: Selection, allFrames: boolean, inverted: boolean): Flame {
    const { last } = Flame;
    const isSame = last?.selection === selection && last.allFrames === allFrames && last.inverted === inverted;
    return (Flame.last = isSame ? last : new Flame(selection, allFrames, inverted));
  }

  readonly root: Box;
  /** Only if inverted: the samples that end at each node, and those of the leaves that have joined it. */
  private readonly own?: Counts;
  /** Only if inverted: how far up each leaf has been followed. */
  private readonly reached: Uint32Array;
  /** Links the members of each box whose children are not yet known. Zero ends a list. */
  private readonly next: Uint32Array;
  /** For each function and kind, the box that was made last. */
  private readonly latest: (Box | undefined)[];

  private constructor(
    readonly selection: Selection,
    readonly allFrames: boolean,
    readonly inverted: boolean,
  ) {
    const { data, through } = selection;
    this.root = {
      key: "",
      label: "all",
      count: through.at(0),
      category: CATEGORIES.indexOf("unknown"),
      tiers: [],
      first: 0,
    };
    this.next = new Uint32Array(data.tree.caller.length);
    this.reached = new Uint32Array(inverted ? this.next.length : 0);
    this.latest = Array<undefined>(data.functions.length * CATEGORIES.length).fill(undefined);
    if (inverted) this.own = selection.count((allFrames ? leafNodes : ownerNodes)(data), data.tree.caller.length);
  }

  isShown(node: number): boolean {
    const style = this.selection.data.tree.style[node];
    return !(this.allFrames ? isCharge(style) : isEngine(style));
  }

  /** Moves a node, or the leaf that it was reached from, into a child of `parent`. */
  private take(parent: Box, children: Box[], node: number, member: number): void {
    const { functions, tree } = this.selection.data;
    const counts = this.own ?? this.selection.through;
    const func = functions[tree.function[node]];
    const category = categoryOf(tree.style[node]);
    const tier = tierOf(tree.style[node]);
    const kind = func.isNameless ? category : 0;
    const slot = tree.function[node] * CATEGORIES.length + kind;
    let box = this.latest[slot];
    if (box?.parent !== parent) {
      const label = labelOf(func, category);
      const [key, tiers] = [func.key.slice(0, 7) + kind.toString(36), TIERS.map(() => 0)];
      box = { parent, key, label, function: func, count: { samples: 0, cpu: 0 }, category, tiers, first: 0 };
      children.push((this.latest[slot] = box));
    }
    if (tier >= 0) box.tiers[tier] += counts.samples[member];
    box.count.samples += counts.samples[member];
    box.count.cpu += counts.cpu[member];
    this.next[member] = box.first;
    box.first = member;
  }

  private findCallees(box: Box, children: Box[]): void {
    const [{ end }, { samples }] = [this.selection.data.tree, this.selection.through];
    let member = box.first;
    do {
      for (let node = member + 1; node < end[member];) {
        const isTaken = samples[node] > 0 && this.isShown(node);
        if (isTaken) this.take(box, children, node, node);
        node = samples[node] === 0 || isTaken ? end[node] : node + 1;
      }
      member = this.next[member];
    } while (member > 0);
  }

  private findLeaves(own: Counts, children: Box[]): void {
    for (let node = 1; node < this.next.length; node++) {
      this.reached[node] = node;
      if (own.samples[node] > 0) this.take(this.root, children, node, node);
    }
  }

  private findCallers(box: Box, { samples, cpu }: Counts, children: Box[]): void {
    const [{ caller, owner }, { next, reached, allFrames }] = [this.selection.data.tree, this];
    const above = (leaf: number): number => (allFrames ? caller[reached[leaf]] : owner[caller[reached[leaf]]]);
    for (let leaf = box.first; leaf > 0;) {
      const node = above(leaf);
      let following = next[leaf];
      // Leaves that meet go on as one. Most of them are neighbours in the list.
      for (; following > 0 && above(following) === node; following = next[following]) {
        samples[leaf] += samples[following];
        cpu[leaf] += cpu[following];
      }
      reached[leaf] = node;
      if (node > 0) this.take(box, children, node, leaf);
      leaf = following;
    }
  }

  /** The samples that have a box which `isMatch` accepts. */
  matching(isMatch: (func: Func, category: number) => boolean): Count {
    const [{ functions, tree }, { samples, cpu }] = [this.selection.data, this.selection.through];
    // For each function and category: 0 until it is asked, and then 1 for no and 2 for yes.
    const [answers, sum] = [new Uint8Array(this.latest.length), { samples: 0, cpu: 0 }];
    for (let node = 1; node < tree.end.length;) {
      const category = categoryOf(tree.style[node]);
      const slot = tree.function[node] * CATEGORIES.length + category;
      answers[slot] ||= 1 + Number(isMatch(functions[tree.function[node]], category));
      const isFound = answers[slot] === 2 && this.isShown(node);
      if (isFound) [sum.samples, sum.cpu] = [sum.samples + samples[node], sum.cpu + cpu[node]];
      node = isFound || samples[node] === 0 ? tree.end[node] : node + 1;
    }
    return sum;
  }

  /** The largest first. */
  childrenOf(parent: Box): Box[] {
    if (parent.children) return parent.children;
    const children: Box[] = [];
    if (!this.own) this.findCallees(parent, children);
    else if (parent === this.root) this.findLeaves(this.own, children);
    else this.findCallers(parent, this.own, children);
    parent.children = children.toSorted((one, other) => amount(other.count) - amount(one.count));
    return parent.children;
  }

  /** As far along the path as this range has boxes. */
  find(path: string): Box {
    let box = this.root;
    for (const key of path.split(".")) {
      const child = this.childrenOf(box).find((candidate) => candidate.key === key);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/** From the root to the box. */
export function lineOf(box: Box): Box[] {
  const line = [];
  for (let next: Box | undefined = box; next; next = next.parent) line.push(next);
  return line.toReversed();
}

export const pathOf = (box: Box): string =>
  lineOf(box)
    .slice(1)
    .map(({ key }) => key)
    .join(".");
