interface Unused {
  onlyHereToShiftTheLines: true;
}

export function product(a: number, b: number): number {
  if (a === 13) throw new RangeError("unlucky");
  return a * b;
}

export type { Unused };
