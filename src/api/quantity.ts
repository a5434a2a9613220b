/** The amount 1. Berth holds every amount exactly, as a bigint of thousandths. */
export const ONE_UNIT = 1000n;

export const NANOS_PER_UNIT = 1_000_000_000n;
const NANOS_PER_MILLI = 1_000_000n;
const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+)|([KMGTPE])i|([numkMGTPE]))?$/;
/** Nearly every request of a pod has this form, which is quick to read. */
const COMMON_QUANTITY = /^(\d{1,15})(m|Mi|Gi|)$/;
const COMMON_UNITS = new Map([
  ['', ONE_UNIT],
  ['m', 1n],
  ['Mi', 2n ** 20n * ONE_UNIT],
  ['Gi', 2n ** 30n * ONE_UNIT],
]);
const POWERS_OF_TEN = new Map(Object.entries({ n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 }));
const BINARY_PREFIXES = 'KMGTPE';
/**
 * Digits past this many are dropped and the exponent is clamped. Kubernetes stores such huge quantities, so
 * they must parse quickly and still exceed every limit.
 */
const MAX_DIGITS = 100;

export class QuantityError extends Error {
  constructor(text: string) {
    super(`${JSON.stringify(text.slice(0, 40))} is not a quantity such as 8, 500m or 80Gi`);
  }
}

export function divideAwayFromZero(value: bigint, divisor: bigint): bigint {
  return (value < 0n ? value - divisor + 1n : value + divisor - 1n) / divisor;
}

/** Reads a Kubernetes quantity at Kubernetes' own precision, billionths. */
export function parseNanos(value: string | number): bigint {
  const text = String(value);
  const [, sign, whole = '', fraction = '', exponent, binary, decimal = ''] = QUANTITY.exec(text) ?? [];
  if (whole + fraction === '') throw new QuantityError(text);

  const significant = (whole + fraction).replace(/^0+/, '');
  const kept = significant.slice(0, MAX_DIGITS);
  const power =
    9 -
    fraction.length +
    significant.length -
    kept.length +
    Number(exponent ?? POWERS_OF_TEN.get(decimal) ?? 0);
  const scale = Math.max(-2 * MAX_DIGITS, Math.min(power, MAX_DIGITS));
  let digits = BigInt(kept) * (sign === '-' ? -1n : 1n);
  if (binary) digits *= 1024n ** BigInt(BINARY_PREFIXES.indexOf(binary) + 1);
  return scale >= 0 ? digits * 10n ** BigInt(scale) : divideAwayFromZero(digits, 10n ** BigInt(-scale));
}

export const nanosToAmount = (nanos: bigint): bigint => divideAwayFromZero(nanos, NANOS_PER_MILLI);
export const amountToNanos = (amount: bigint): bigint => amount * NANOS_PER_MILLI;

/** Reads a quantity in thousandths, rounding up as a resource list does. */
export function parseAmount(value: string | number): bigint {
  const [, digits, suffix = ''] = COMMON_QUANTITY.exec(String(value)) ?? [];
  const unit = COMMON_UNITS.get(suffix);
  return digits && unit ? BigInt(digits) * unit : nanosToAmount(parseNanos(value));
}

export type DisplayUnit = 'Count' | 'Bytes';

/** An exact quantity string. Bytes take the largest binary suffix that divides them. */
export function formatAmount(amount: bigint, unit: DisplayUnit = 'Count'): string {
  if (amount % ONE_UNIT !== 0n) return `${amount}m`;
  let whole = amount / ONE_UNIT;
  let suffix = '';
  for (const prefix of unit === 'Bytes' && whole !== 0n ? BINARY_PREFIXES : '') {
    if (whole % 1024n !== 0n) break;
    whole /= 1024n;
    suffix = `${prefix}i`;
  }
  return `${whole}${suffix}`;
}

/** The largest amount that a field of Berth's kinds can hold, which is 30 digits. */
export const MAX_AMOUNT = (10n ** 30n - 1n) * ONE_UNIT;

/**
 * An amount as a JSON integer if it is a safe one, and otherwise as a quantity string. One that would not fit its field
 * loses its fraction, and is capped: the API server would refuse the whole status that has it.
 */
export function amountToJson(exact: bigint): number | string {
  const amount = exact * ONE_UNIT > MAX_AMOUNT ? smaller(exact - (exact % ONE_UNIT), MAX_AMOUNT) : exact;
  const whole = Number(amount / ONE_UNIT);
  return amount % ONE_UNIT === 0n && Number.isSafeInteger(whole) ? whole : formatAmount(amount);
}

/** For display and metrics only, as it can lose digits. */
export const toUnits = (amount: bigint): number => Number(amount) / Number(ONE_UNIT);

export const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);
export const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);

/** Amounts by name: of resources, or of resource types. A missing name is zero. */
export type Amounts = ReadonlyMap<string, bigint>;

/** Reads a resource list, such as a container's requests. */
export function parseAmounts(list: Readonly<Record<string, string | number>> = {}): Amounts {
  const amounts = new Map<string, bigint>();
  for (const [name, quantity] of Object.entries(list)) amounts.set(name, parseAmount(quantity));
  return amounts;
}

/** Text that only equal amounts share. A name can hold any character until the API server has validated its pod. */
export function amountsKey(amounts: Amounts): string {
  let key = '';
  for (const [name, amount] of amounts) key += `${name.length}:${name}=${amount},`;
  return key;
}

function combine(all: Iterable<Amounts>, merge: (a: bigint, b: bigint) => bigint): Map<string, bigint> {
  const result = new Map<string, bigint>();
  for (const amounts of all) {
    for (const [name, amount] of amounts) result.set(name, merge(result.get(name) ?? 0n, amount));
  }
  return result;
}

export const sumAmounts = (all: Iterable<Amounts>): Map<string, bigint> => combine(all, (a, b) => a + b);
export const maxAmounts = (all: Iterable<Amounts>): Map<string, bigint> => combine(all, larger);

export function minAmounts([first, ...rest]: readonly Amounts[]): Amounts {
  return new Map(
    [...(first ?? [])].map(([name, amount]) => [
      name,
      rest.reduce((least, other) => smaller(least, other.get(name) ?? 0n), amount),
    ]),
  );
}
