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
  /** The nodes that it merges, and if inverted the leaf that each was reached from. */
  nodes: number[];
  leaves: number[];
  children?: Box[];
}

export class Flame {
  readonly root: Box;
  /** Only if inverted: the samples that end at each node. */
  private readonly own?: Counts;

  constructor(
    readonly selection: Selection,
    readonly allFrames: boolean,
    readonly inverted: boolean,
  ) {
    const { data, through } = selection;
    this.root = {
      key: "",
      label: "all",
      count: through.at(0),
      category: CATEGORIES.length - 1,
      tiers: [],
      nodes: [0],
      leaves: [],
    };
    if (inverted) this.own = selection.count((allFrames ? leafNodes : ownerNodes)(data), data.tree.caller.length);
  }

  isShown(node: number): boolean {
    const style = this.selection.data.tree.style[node];
    return !(this.allFrames ? isCharge(style) : isEngine(style));
  }

  private eachNext(box: Box, take: (node: number, leaf: number) => void): void {
    const { data, through } = this.selection;
    const { caller, end, owner } = data.tree;
    const { own } = this;
    if (own && box === this.root) {
      for (let node = 1; node < caller.length; node++) if (own.samples[node] > 0) take(node, node);
    } else if (own) {
      box.nodes.forEach((node, at) => take(this.allFrames ? caller[node] : owner[caller[node]], box.leaves[at]));
    } else {
      for (const parent of box.nodes) {
        for (let node = parent + 1; node < end[parent];) {
          const isEmpty = through.samples[node] === 0;
          const isTaken = !isEmpty && this.isShown(node);
          if (isTaken) take(node, node);
          node = isEmpty || isTaken ? end[node] : node + 1;
        }
      }
    }
  }

  /** The largest first. */
  childrenOf(parent: Box): Box[] {
    if (parent.children) return parent.children;
    const { functions, tree } = this.selection.data;
    const [counts, boxes] = [this.own ?? this.selection.through, new Map<number, Box>()];
    this.eachNext(parent, (node, leaf) => {
      if (node === 0) return;
      const func = functions[tree.function[node]];
      const category = categoryOf(tree.style[node]);
      // Code with no name is told apart by what it does.
      const kind = func.isNameless ? category : 0;
      let box = boxes.get(tree.function[node] * 16 + kind);
      if (!box) {
        const label = func.isNameless
          ? `[${CATEGORIES[category] === "other" ? func.place || "unknown" : CATEGORIES[category]}]`
          : func.name;
        const [key, tiers] = [func.key.slice(0, 7) + kind.toString(16), TIERS.map(() => 0)];
        box = {
          parent,
          key,
          label,
          function: func,
          count: { samples: 0, cpu: 0 },
          category,
          tiers,
          nodes: [],
          leaves: [],
        };
        boxes.set(tree.function[node] * 16 + kind, box);
      }
      const tier = tierOf(tree.style[node]);
      if (tier >= 0) box.tiers[tier] += counts.samples[leaf];
      box.count.samples += counts.samples[leaf];
      box.count.cpu += counts.cpu[leaf];
      box.nodes.push(node);
      if (this.own) box.leaves.push(leaf);
    });
    parent.children = [...boxes.values()].toSorted((one, other) => amount(other.count) - amount(one.count));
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
