// Formats durations, times, counts and paths for display.

export function duration(ms: number): string {
  if (ms < 1000) return `${ms.toFixed(ms < 1 ? 2 : ms < 10 ? 1 : 0)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : `${(ms / 60_000).toFixed(1)} min`;
}

/** The time of day, after the date unless that is today's. */
export function moment(time: number | string): string {
  const date = new Date(time);
  const clock = date.toLocaleTimeString([], { hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${date.toLocaleDateString([], { year: "numeric", month: "short", day: "numeric" })} ${clock}`;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function lastPart(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1) || path;
}

/** Paths inside the project are shown from its root. */
export function fromRoot(text: string, root: string): string {
  return text.startsWith(`${root}/`) ? text.slice(root.length + 1) : text;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
