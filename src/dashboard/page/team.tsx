import type { ViewData } from '../protocol.ts';
import { AccountBar } from './accounts.tsx';
import { IncompleteGroups } from './incomplete.tsx';
import { Badge, dateText, Notes, Tile } from './parts.tsx';
import { linkTo } from './route.ts';
import { Table, WORKLOAD, type Column } from './table.tsx';

type Holder = ViewData<'team'>['holders'][number];
type Waiting = ViewData<'team'>['waiting'][number];

const AMOUNT: Column<Holder | Waiting> = {
  title: 'Amount',
  style: 'number',
  value: ({ size }) => size,
  show: ({ amount }) => amount,
};

const WAITING: Column<Waiting>[] = [
  {
    title: 'Place',
    value: ({ position = Number.MAX_SAFE_INTEGER }) => position,
    show: ({ position }) => position ?? '-',
  },
  WORKLOAD,
  { title: 'Why', style: 'prose', value: ({ reason }) => reason },
  { title: 'Pods', isMinor: true, style: 'number', value: ({ pods }) => pods },
  AMOUNT,
];
const EXPECTED_START: Column<Waiting> = {
  title: 'Expected start',
  value: ({ expectedStart = 'unknown' }) => expectedStart,
  show: ({ expectedStart, isDue }) => (isDue ? 'Due' : expectedStart ? dateText(expectedStart) : '-'),
};
/** A cluster without time limits has no estimates, and gets no column for them. */
const WAITING_WITH_START = [...WAITING.slice(0, 2), EXPECTED_START, ...WAITING.slice(2)];

const HOLDERS: Column<Holder>[] = [
  WORKLOAD,
  { title: 'Phase', value: ({ phase = '' }) => phase, show: ({ phase = '' }) => <Badge text={phase} /> },
  { title: 'User', isMinor: true, value: ({ user = '' }) => user },
  {
    title: 'Created',
    isMinor: true,
    value: ({ created = '' }) => created,
    show: ({ created }) => created && dateText(created),
  },
  AMOUNT,
];

export function Team({ accounts, holders, waiting, incomplete, notes, namespace }: ViewData<'team'>) {
  if (accounts.length === 0)
    return (
      <p class="card empty">
        It has no grant and uses nothing, as far as you can see. <a href={linkTo('team')}>Choose another</a>.
      </p>
    );
  return (
    <>
      <div class="tiles">
        {accounts.map((account) => {
          const { type, used, limit, borrowed, queued, isDefault, renews } = account;
          const notes = [
            borrowed?.value && `${borrowed.text} borrowed`,
            queued.value && `${queued.text} ${type} queued`,
            isDefault && 'a default limit',
            renews && `renews ${dateText(renews)}`,
          ];
          return (
            <Tile
              key={type}
              title={type}
              figure={used.text}
              of={`of ${borrowed ? 'a share of ' : ''}${limit.text}`}
            >
              <AccountBar {...account} />
              <p class="quiet">{notes.filter(Boolean).join(' · ')}</p>
            </Tile>
          );
        })}
      </div>
      {namespace !== undefined && (
        <p class="quiet">
          The figures above are for every namespace. The lists below are only for {namespace}.
        </p>
      )}
      <Notes notes={notes} />
      <IncompleteGroups groups={incomplete} />
      <Table
        title="Waiting"
        rows={waiting}
        columns={waiting.some(({ expectedStart }) => expectedStart) ? WAITING_WITH_START : WAITING}
        empty={
          <>
            Nothing waits. If a job has no pods,{' '}
            <code>kubectl get events --field-selector reason=QuotaExceeded</code> shows whether they were
            refused.
          </>
        }
      />
      <Table
        title="Holding quota"
        rows={holders}
        columns={HOLDERS}
        empty="Nothing holds quota. A pod shows here a few seconds after it is admitted."
      />
    </>
  );
}
