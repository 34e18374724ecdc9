// A blocked read cannot time out by itself, so this thread kills the servers of a sample that takes too long.
declare const self: Worker;

const LIMIT_MS = 120_000;
let timer: Timer | undefined;

self.onmessage = ({ data: pid }: MessageEvent<number | null>) => {
  clearTimeout(timer);
  if (pid !== null) timer = setTimeout(() => process.kill(pid, "SIGKILL"), LIMIT_MS);
};
