import type { AccountRow, ViewData } from '../protocol.ts';
import { Accounts } from './accounts.tsx';
import { IncompleteGroups } from './incomplete.tsx';
import { Bar, Notes, Tile } from './parts.tsx';
import { Table, type Column } from './table.tsx';

const PROBLEMS: Column<{ message: string; remedy?: string }>[] = [
  { title: 'What', style: 'prose', value: ({ message }) => message },
  { title: 'Why', style: 'prose', value: ({ remedy = '' }) => remedy },
];

const UNPAID: Column<ViewData<'overview'>['unpaid'][number]>[] = [
  { title: 'Namespace', value: ({ namespace }) => namespace },
  { title: 'Type', value: ({ type }) => type },
  {
    title: 'Amount',
    style: 'number',
    value: ({ amount }) => amount.value,
    show: ({ amount }) => amount.text,
  },
  { title: 'Why', style: 'prose', isMinor: true, value: ({ reason }) => reason },
];

/** A team can be in several of these. */
const COUNTS: { title: string; test: (team: AccountRow) => boolean }[] = [
  { title: 'Waiting', test: ({ queued }) => queued.value > 0 },
  { title: 'Borrowing', test: ({ borrowed }) => Boolean(borrowed?.value) },
  {
    title: 'At their limit or share',
    test: ({ used, limit }) => used.value > 0 && used.value >= limit.value,
  },
];
const NAMES_SHOWN = 3;

export function Overview({
  totals,
  accounts,
  incomplete,
  first,
  unpaid,
  problems,
  notes,
}: ViewData<'overview'>) {
  const teams = accounts.filter(
    ({ kind, type, name }) => kind === first?.kind && type === first.type && name !== '*',
  );
  return (
    <>
      <div class="tiles">
        {totals.map(({ title, type, used, limit, queued }) => (
          <Tile key={`${title} ${type}`} title={title} figure={used.text} of={`of ${limit.text} ${type}`}>
            <Bar used={used.value} limit={limit.value} />
            <p class="quiet">
              {limit.value > 0 && `${Math.round((100 * used.value) / limit.value)}% in use, `}
              {queued.text} {type} queued
            </p>
          </Tile>
        ))}
        {COUNTS.map(({ title, test }) => {
          const names = teams.filter(test).map(({ name }) => name);
          return (
            teams.length > 1 && (
              <Tile
                key={title}
                title={title}
                figure={names.length.toLocaleString()}
                of={`of ${teams.length.toLocaleString()} ${first?.kind ?? ''}s`}
              >
                <p class="quiet">
                  {names.slice(0, NAMES_SHOWN).join(', ')}
                  {names.length > NAMES_SHOWN && ', …'}
                </p>
              </Tile>
            )
          );
        })}
      </div>
      <Notes notes={notes} />
      <IncompleteGroups groups={incomplete} />
      <Accounts accounts={accounts} first={first} />
      {unpaid.length > 0 && <Table title="Nobody pays for" rows={unpaid} columns={UNPAID} empty="" />}
      {problems && (
        <Table
          title="Not in force"
          rows={problems}
          columns={PROBLEMS}
          empty={
            <>
              Every policy and grant is in force. <code>berth doctor</code> checks the rest of the
              installation.
            </>
          }
        />
      )}
    </>
  );
}
