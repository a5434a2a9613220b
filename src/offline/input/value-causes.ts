// Why a value is refused, where a schema's own message would not say what to change.
import type { z } from 'zod';
import { parseDate } from '../../api/calendar.ts';
import { quantityFix } from './field-check.ts';

const EXAMPLES = '2027-02-16T08:00:00Z or 2027-02-16T09:00:00+01:00';
const LOOSE_TIME = /^(\d{4}-\d\d-\d\d)(?:([Tt_]| +)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(.*))?$/;

function zoneFault(zone: string): string | undefined {
  if (/^(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$/.test(zone)) return undefined;
  if (zone === '') return 'has no zone; end it with Z for UTC, or with an offset such as +01:00';
  const [, hours, minutes = '00'] = /^([+-]\d\d)(\d\d)?$/.exec(zone) ?? [];
  return hours === undefined
    ? `ends in ${JSON.stringify(zone)}; end it with Z for UTC, or with an offset such as +01:00`
    : `needs a colon and minutes in its offset; write ${hours}:${minutes}`;
}

/** Every way in which some text differs from a time of RFC 3339. */
function timeFaults(text: string): string[] {
  const [, date, separator, hour, minute, second, zone = ''] = LOOSE_TIME.exec(text) ?? [];
  if (date === undefined) return [];
  const dateFault = parseDate(date) === undefined && 'is on a day that the calendar does not have';
  const faults =
    hour === undefined
      ? [dateFault, `has no time of day; write ${date}T00:00:00Z for its start in UTC`]
      : [
          dateFault,
          separator !== 'T' && 'needs a capital T between the date and the time',
          hour.length < 2 && 'needs two digits for the hour',
          second === undefined && 'has no seconds',
          (Number(hour) > 23 || Number(minute) > 59 || Number(second) > 59) &&
            'has a time of day outside 00:00:00 to 23:59:59',
          zoneFault(zone),
        ];
  return faults.filter((fault) => typeof fault === 'string');
}

function timeCause(text: string): string {
  const faults = timeFaults(text).join(', and ') || `is not a time such as ${EXAMPLES}`;
  return `${JSON.stringify(text)} ${faults}`;
}

/** Whether it would have the type that is wanted, were it not in quotes. */
const isQuoted = (text: string, expected: string): boolean =>
  expected === 'boolean'
    ? /^(true|false)$/i.test(text)
    : ['number', 'int'].includes(expected) && /^[+-]?\d+(\.\d+)?$/.test(text);

/** `found` is the value that the issue is about. */
export function causeOf(issue: z.core.$ZodIssue, found: unknown): string {
  if (found === undefined) return 'is required';
  if (typeof found === 'string') {
    if (issue.code === 'invalid_format' && issue.format === 'datetime') return timeCause(found);
    if (issue.code === 'invalid_type' && isQuoted(found, issue.expected))
      return `must be a ${issue.expected === 'boolean' ? 'boolean' : 'number'}, and "${found}" is text; remove the quotes`;
  }
  // A field with a message of its own, such as a duration, needs more than quotes.
  const isUnquoted = issue.message.includes('expected string') && typeof found !== 'object';
  return issue.message + (isUnquoted ? '; put it in quotes' : quantityFix(found));
}
