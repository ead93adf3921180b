// Dark text reads on each of these, in both themes.

import { CATEGORIES, TIERS } from "./data";

const CATEGORY_COLOURS = [
  "#f2c94c",
  "#e59ad8",
  "#f4b6c2",
  "#ef8585",
  "#c4d65e",
  "#c9b59b",
  "#7fb7f0",
  "#8fdce4",
  "#b9a0ee",
  "#7fcf94",
  "#c3c8d0",
  "#a9a9a9",
  "#e8a87c",
  "#6fc7b8",
  "#a3b86c",
  "#9fa8da",
  "#d7c4e8",
];
/** The faster the tier, the deeper the gold. */
const TIER_COLOURS = ["#f1e6bb", "#fbdf7e", "#f3cdec", "#f9c277", "#f0a028"];
export const HANDLER_COLOURS = ["#5b9bea", "#f0a23c", "#5fbf84", "#e5739a", "#a488e8", "#4fc3ce"];
/** For the first rows of the overview. */
export const ROW_COLOURS = [...HANDLER_COLOURS, "#c9c34a", "#c98f6b"];
export const REST_COLOUR = "#aab1bc";

export const categoryColour = (name: string): string => CATEGORY_COLOURS[CATEGORIES.indexOf(name)] ?? REST_COLOUR;
export const tierColour = (name: string): string => TIER_COLOURS[TIERS.indexOf(name)];

/** A colour of the theme, for a canvas. */
export const themed = (name: string): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);
