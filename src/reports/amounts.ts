import { parseAmount, toUnits, type DisplayUnit } from '../api/quantity.ts';

export const toNumber = (amount: string | number): number => toUnits(parseAmount(amount));

export const unitOfProfileType = (type: string): DisplayUnit =>
  type.endsWith('/memory') ? 'Bytes' : 'Count';

/** Bytes get the largest binary suffix that they reach. */
export function humanAmount(amount: string | number, unit: DisplayUnit): string {
  const value = toNumber(amount);
  const power = unit === 'Bytes' && value >= 1024 ? Math.min(6, Math.floor(Math.log2(value) / 10)) : 0;
  return power === 0
    ? String(value)
    : `${Number((value / 1024 ** power).toFixed(1))}${'KMGTPE'.charAt(power - 1)}i`;
}
