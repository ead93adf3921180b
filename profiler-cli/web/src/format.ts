// Numbers, times and names as text.

import type { Count, Span } from "./data";
import type { Start } from "./records";
import { amount } from "./selection";

const MAX_CHARACTERS = 2000;
/** Earlier times are from a clock that began at some boot. */
const YEAR_2000 = 946_684_800e6;

/** Spells out the characters that would break a line or reorder its text. */
export const printable = (text: string): string =>
  text
    .slice(0, MAX_CHARACTERS)
    .replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (sign) => `\\u{${sign.charCodeAt(0).toString(16)}}`);

const wholeNumbers = new Intl.NumberFormat("en");
export const whole = (number: number): string => wholeNumbers.format(Math.round(number));

export const percent = (ratio: number): string =>
  ratio > 0 && ratio < 0.0005 ? "<0.1%" : `${(100 * ratio).toFixed(1)}%`;
export const share = (part: Count, all: Count): string => percent(amount(part) / (amount(all) || 1));

export function length(microseconds: number): string {
  const seconds = microseconds / 1e6;
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds > 0 && seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const cpuTime = ({ cpu, samples }: Count): string => (cpu > 0 || samples === 0 ? length(cpu / 1000) : "–");

export const isWallClock = (time: number): boolean => time >= YEAR_2000;

export const nanoseconds = (time: number): string => length(time / 1000);
export const megabytes = (bytes: number): string => `${whole(bytes / 1e6)} MB`;
export const counted = (count: number, one: string): string => `${whole(count)} ${one}${count === 1 ? "" : "s"}`;

let zone: { name: string; offsetAt(time: number): number } = { name: "UTC", offsetAt: () => 0 };

/** All times are in the zone of the notes and of the commands, wherever the page is opened. */
export function useZone({ name, offset }: Start["zone"]): void {
  const minutes = Math.abs(offset / 60);
  const hours = `${offset < 0 ? "−" : "+"}${Math.floor(minutes / 60)}:${String(Math.floor(minutes % 60)).padStart(2, "0")}`;
  zone = { name: offset ? `UTC${hours}` : "UTC", offsetAt: () => offset * 1e6 };
  if (!name) return;
  try {
    const names = new Intl.DateTimeFormat("en", { timeZone: name, timeZoneName: "longOffset" });
    const offsetAt = (time: number): number => {
      const [, sign, hour, minute] = /GMT([+-])(\d+):(\d+)/.exec(names.format(time / 1000)) ?? ["", "+", "0", "0"];
      return Number(`${sign}1`) * (60 * Number(hour) + Number(minute)) * 60e6;
    };
    zone = { name, offsetAt };
  } catch {
    // A browser that does not know the zone keeps its present offset.
  }
}

export const zoneName = (): string => zone.name;
export const zoneOffset = (time: number): number => zone.offsetAt(time);

/** Such as `2026-03-01T03:12:00.000`. */
export const localTime = (time: number): string =>
  new Date(Math.floor((time + zone.offsetAt(time)) / 1000)).toISOString().slice(0, -1);

/** The reverse. */
export function timeOf(local: string): number {
  const time = Date.parse(`${local}Z`) * 1000;
  return time - zone.offsetAt(time - zone.offsetAt(time));
}

/** As exact as steps of this length need. `origin` is zero for a source with no wall clock. */
export function clock(time: number, step: number, origin: number): string {
  if (!isWallClock(origin))
    return `${((time - origin) / 1e6).toFixed(Math.max(0, Math.min(6, Math.ceil(6 - Math.log10(step)))))} s`;
  if (step >= 6 * 3600e6) return localTime(time).slice(5, 16).replace("T", " ");
  return localTime(time).slice(11, step >= 60e6 ? 16 : step >= 1e6 ? 19 : step >= 1e5 ? 21 : 23);
}

export function spanText([start, end]: Span, origin: number): string {
  const step = Math.min(1e6, Math.max(1, (end - start) / 100));
  const [from, to] = [start, end].map((time) => moment(time, step, origin, [start, end]));
  return `${from} to ${to} (${length(end - start)})`;
}

/** A script's file name is the part of its URL that tells. */
export function shortPlace(place: string): string {
  const name = place.slice(place.lastIndexOf("/") + 1);
  return place.includes("://") && name !== "" && !name.startsWith(":") ? name : place;
}

export const samplesText = (samples: number): string => counted(samples, "sample");

/** With its date, unless the window has only one. */
export function moment(time: number, step: number, origin: number, window: Span): string {
  const [first, last] = window.map((edge) => localTime(edge).slice(0, 10));
  return (isWallClock(origin) && first !== last ? `${localTime(time).slice(5, 10)} ` : "") + clock(time, step, origin);
}
