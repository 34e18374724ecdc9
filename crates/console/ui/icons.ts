// The console's icons, as SVG paths.

export const PATHS = {
  approvals: "M8 1.8 2.8 3.7v4c0 3.2 2.2 5.4 5.2 6.5 3-1.1 5.2-3.3 5.2-6.5v-4zM5.8 8l1.6 1.6 2.9-3.1",
  grants: "M7.6 8.4a3 3 0 1 1-4.2 4.2 3 3 0 0 1 4.2-4.2L13.2 2.8M11.2 4.8l2 2",
  audit: "M1.8 8h2.7l2-5 3 10 2-5h2.7",
  problem: "M8 2.2 1.6 13.4h12.8zM8 6.6v3M8 11.5v.1",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0zM10.3 10.3l3.4 3.4",
  theme: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0zM8 2v12M8 6.2l3.2-3.2M8 9.6l5-5M8 13l5.9-5.9",
  keyboard: "M1.8 4h12.4v8H1.8zM4.5 6.7h.1M6.8 6.7h.1M9.1 6.7h.1M11.4 6.7h.1M5.2 9.5h5.6",
  play: "M5 3.2v9.6L12.8 8z",
  plus: "M8 3.5v9M3.5 8h9",
  close: "m4.5 4.5 7 7M11.5 4.5l-7 7",
  file: "M9.2 2H3.5v12h9V5.3zM9 2.2v3.3h3.3",
  pencil: "m10.8 2.6 2.6 2.6-7.6 7.6-3.3.7.7-3.3zM9.3 4.1l2.6 2.6",
  globe: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0zM2 8h12M8 2c-3.2 3.4-3.2 8.6 0 12 3.2-3.4 3.2-8.6 0-12z",
  terminal: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  variable: "M3.5 6h9M3.5 10h9",
  tool: "M6 3H3v10h3M10 3h3v10h-3M8 7.9v.2",
};

export type IconName = keyof typeof PATHS;

export function icon(name: IconName): SVGElement {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
