// Lengths of time, exactly enough to compare.

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];

export function elapsed(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const at = UNITS.findIndex(([, size]) => ms >= size);
  const [[unit, size], [lesser, lesserSize]] = UNITS.slice(at);
  const rest = Math.floor((ms % size) / lesserSize);
  return `${Math.floor(ms / size)} ${unit}${rest ? ` ${rest} ${lesser}` : ""}`;
}

export function elapsedOf({ startedAt, endedAt }) {
  return endedAt && elapsed(Math.max(0, Date.parse(endedAt) - Date.parse(startedAt)));
}
