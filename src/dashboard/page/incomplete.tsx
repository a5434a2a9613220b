import type { IncompleteRow } from '../protocol.ts';
import { dateText } from './parts.tsx';
import { Table, WORKLOAD, type Column } from './table.tsx';

const COLUMNS: Column<IncompleteRow>[] = [
  WORKLOAD,
  { title: 'Why', style: 'prose', value: ({ reason }) => reason },
  { title: 'Since', isMinor: true, value: ({ since }) => since, show: ({ since }) => dateText(since) },
  {
    title: 'Can be taken back from',
    isMinor: true,
    value: ({ takenBackFrom = '' }) => takenBackFrom,
    show: ({ takenBackFrom }) => (takenBackFrom ? dateText(takenBackFrom) : '-'),
  },
];

/** Takes no room while every group is whole. */
export const IncompleteGroups = ({ groups }: { groups: IncompleteRow[] }) =>
  groups.length > 0 ? <Table title="Incomplete groups" rows={groups} columns={COLUMNS} empty="" /> : null;
