import type { AccountRow, ViewData } from '../protocol.ts';
import { NAME, USAGE } from './accounts.tsx';
import { HoursChart } from './hours-chart.tsx';
import { Badge, Choice, dateText, decimal } from './parts.tsx';
import { linkTo, withQuery } from './route.ts';
import { Table, type Column } from './table.tsx';

type Report = NonNullable<ViewData<'hours'>['report']>;

const stateOf = ({ used, limit }: AccountRow) =>
  used.value >= limit.value ? 'Spent' : used.value >= 0.9 * limit.value ? 'Nearly spent' : 'Has room';
const hours = (title: string, value: (row: AccountRow) => number): Column<AccountRow> => ({
  title,
  style: 'number',
  value,
  show: (row) => decimal(value(row)),
});

const BUDGETS: Column<AccountRow>[] = [
  NAME,
  { title: 'Type', isMinor: true, value: ({ type }) => type },
  { title: 'State', isMinor: true, value: stateOf, show: (row) => <Badge text={stateOf(row)} /> },
  USAGE,
  hours('Spent', ({ used }) => used.value),
  hours('Left', ({ used, limit }) => Math.max(0, limit.value - used.value)),
  {
    title: 'Renews',
    isMinor: true,
    value: ({ renews = '' }) => renews,
    show: ({ renews }) => renews && dateText(renews),
  },
];
const USE: Column<Report['rows'][number]>[] = [
  { title: 'Name', value: ({ name }) => name },
  { title: 'Type', value: ({ type }) => type },
  { title: 'Hours', style: 'number', value: (row) => row.hours, show: (row) => decimal(row.hours) },
  {
    title: 'Cost',
    style: 'number',
    value: ({ cost = 0 }) => cost,
    show: ({ cost, currency }) => cost !== undefined && `${decimal(cost)} ${currency}`,
  },
];

/** Records are kept for 25 months by default. */
function recentMonths(): string[] {
  const now = new Date();
  return Array.from({ length: 26 }, (_, i) =>
    new Date(Date.UTC(now.getFullYear(), now.getMonth() - i)).toISOString().slice(0, 7),
  );
}

function Use(report: Report) {
  const { month, by, choices, rows, estimate, gaps } = report;
  const go = (change: Record<string, string>) => {
    location.hash = linkTo('hours', { month, by, ...change });
  };
  return (
    <>
      <div class="controls">
        <Choice
          label="Month"
          value={month}
          options={[...new Set([...recentMonths(), month])]}
          onChange={(next) => {
            go({ month: next });
          }}
        />
        <Choice
          label="By"
          value={by}
          options={choices}
          onChange={(next) => {
            go({ by: next });
          }}
        />
        <a class="button" href={withQuery('api/hours.csv', { month, by })} download={`berth-${month}.csv`}>
          Download CSV
        </a>
      </div>
      {gaps.map((gap) => (
        <p key={gap} class="notice warn">
          Use may be missing: {gap}.
        </p>
      ))}
      {estimate !== undefined && <p class="quiet">This is {estimate}.</p>}
      {rows.length > 0 && <HoursChart {...report} />}
      <Table
        title="Who used what"
        rows={rows}
        columns={USE}
        empty={`No use was recorded in ${month}. Choose another month.`}
      />
    </>
  );
}

export const Hours = ({ budgets, report, unavailable }: ViewData<'hours'>) => (
  <>
    {report ? <Use {...report} /> : <p class="card empty sentence">{unavailable}</p>}
    <Table
      title="Budgets, as last counted"
      rows={budgets}
      columns={BUDGETS}
      empty={
        <>
          No budget of hours applies. An admin sets one with <code>metering.budget</code> in a DeviceProfile.
        </>
      }
    />
  </>
);
