// Numbers, as people read them.

const BYTES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const NAMES = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["pods", "Pods"],
]);

export const count = new Intl.NumberFormat("en", { maximumFractionDigits: 3 }).format;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
/** A first word that may be a name, such as `change.yaml:` or `zone-a`, is left as it is. */
export const sentence = (text) =>
  text.replace(/^(?!berth )[a-z](?=[a-z]* )/, (first) => first.toUpperCase());

export const resourceName = (name) =>
  NAMES.get(name) ?? (name.endsWith("/gpu") ? `GPUs (${name})` : name);

/** CPU comes in millicores. */
export function amount(resource, number) {
  if (resource === "cpu") return count(number / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) || !number) return count(number);
  const power = Math.floor(Math.log2(number) / 10);
  return `${count(Number((number / 1024 ** power).toFixed(1)))} ${BYTES[power]}`;
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** So that node-2 comes before node-10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
