// Columns that follow from the others. Each is made once, when it is first needed.

import { type Exact, TIERS, isCharge, isEngine, tierOf } from "./data";

/** In a column of functions. */
export const NONE = 0xffff_ffff;
/** Each function has a place for each tier, and before those one for none. */
export const TIER_PLACES = TIERS.length + 1;

function derived(make: (data: Exact) => Uint32Array): (data: Exact) => Uint32Array {
  const columns = new WeakMap<Exact, Uint32Array>();
  return (data) => {
    const column = columns.get(data) ?? make(data);
    columns.set(data, column);
    return column;
  };
}

/** For each case, the node that it is charged to. */
export const ownerNodes = derived(({ cases, tree }) => {
  const column = new Uint32Array(cases.node.length);
  for (let index = 0; index < column.length; index++) column[index] = tree.owner[cases.node[index]];
  return column;
});

/** For each case, its innermost real frame. */
export const leafNodes = derived(({ cases, tree }) =>
  cases.node.map((node) => (isCharge(tree.style[node]) ? tree.caller[node] : node)),
);

export const ownersAndTiers = derived((data) => {
  const [nodes, { function: functions, style }] = [ownerNodes(data), data.tree];
  const column = new Uint32Array(nodes.length);
  for (let index = 0; index < column.length; index++)
    column[index] = functions[nodes[index]] * TIER_PLACES + tierOf(style[nodes[index]]) + 1;
  return column;
});

export const owners = derived((data) => ownersAndTiers(data).map((place) => place / TIER_PLACES));

/** For each node that is not the engine's, the nearest function above it that is not either. */
export const callers = derived(({ tree: { caller, owner, style, function: functions } }) => {
  const column = new Uint32Array(caller.length);
  for (let node = 0; node < column.length; node++) {
    const above = owner[caller[node]];
    column[node] = above > 0 && !isEngine(style[node]) ? functions[above] : NONE;
  }
  return column;
});
