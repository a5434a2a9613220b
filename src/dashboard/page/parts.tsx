// The small pieces that several views share.
import type { ComponentChildren } from 'preact';

const TONES: Record<string, string> = {
  'Over limit': 'bad',
  Spent: 'bad',
  Unhealthy: 'bad',
  'Not aligned': 'bad',
  Waiting: 'warn',
  Pending: 'warn',
  Terminating: 'warn',
  'Nearly spent': 'warn',
  Borrowing: 'lent',
  Full: 'main',
  'In use': 'main',
  'Same NUMA node': 'main',
  'Has room': 'good',
  Free: 'good',
  Running: 'good',
  Allocated: 'good',
  'Same PCIe root': 'good',
};

export const Badge = ({ text }: { text: string }) =>
  text ? <span class={`badge ${TONES[text] ?? ''}`}>{text}</span> : null;

/** What is used, within its limit and past it. The figures always stand beside it, so a screen reader passes it over. */
export function Bar({ used, limit, past = 'bad' }: { used: number; limit: number; past?: 'bad' | 'lent' }) {
  const widthOf = (amount: number) => ({ width: `${(100 * amount) / (Math.max(used, limit) || 1)}%` });
  return (
    <span class="track" aria-hidden>
      <span class="main" style={widthOf(Math.min(used, limit))} />
      <span class={past} style={widthOf(Math.max(0, used - limit))} />
    </span>
  );
}

export const Tile = ({
  title,
  figure,
  of,
  children,
}: {
  title: string;
  figure: string;
  of: string;
  children: ComponentChildren;
}) => (
  <section class="card tile" aria-label={title}>
    <h2>{title}</h2>
    <p class="figure">
      {figure} <span>{of}</span>
    </p>
    {children}
  </section>
);

export function Choice({
  label,
  value,
  options,
  onChange,
}: {
  label: string;
  value: string;
  options: readonly string[];
  onChange: (value: string) => void;
}) {
  return (
    <label>
      {label}
      <select
        aria-label={label}
        value={value}
        onChange={({ currentTarget }) => {
          onChange(currentTarget.value);
        }}
      >
        {options.map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    </label>
  );
}

export const decimal = (value: number, digits = 2): string =>
  value.toLocaleString(
    undefined,
    value > 0 && value < 0.1
      ? { maximumSignificantDigits: 2 }
      : { minimumFractionDigits: digits, maximumFractionDigits: digits },
  );

export const dateText = (time: string): string =>
  new Date(time).toLocaleString(undefined, {
    year: 'numeric',
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
    timeZoneName: 'short',
  });

export const Notes = ({ notes }: { notes: string[] }) => (
  <>
    {notes.map((note) => (
      <p key={note} class="notice warn">
        {note}
      </p>
    ))}
  </>
);
