import type { ComponentChildren } from 'preact';
import { useMemo, useState } from 'preact/hooks';

export interface Column<Row> {
  title: string;
  /** What it is sorted and searched by. */
  value: (row: Row) => string | number;
  show?: (row: Row) => ComponentChildren;
  style?: 'number' | 'prose' | 'bar';
  /** Left out of a narrow window. */
  isMinor?: boolean;
}

export const WORKLOAD: Column<{ kind: string; namespace: string; name: string }> = {
  title: 'Name',
  value: ({ kind, namespace, name }) => `${name} ${kind} ${namespace}`,
  show: ({ kind, namespace, name }) => (
    <>
      {name}
      <small>
        {kind} in {namespace}
      </small>
    </>
  ),
};

interface Props<Row> {
  title: string;
  rows: readonly Row[];
  columns: readonly Column<Row>[];
  /** Says what to do, in place of a table with no rows. */
  empty: ComponentChildren;
  /** More controls, beside the search box. */
  children?: ComponentChildren;
}

const PAGE = 25;
const classOf = ({ style, isMinor }: Pick<Column<never>, 'style' | 'isMinor'>) =>
  [style, isMinor && 'wide'].filter(Boolean).join(' ');
const collator = new Intl.Collator('en', { numeric: true });
const compare = (a: string | number, b: string | number) =>
  typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(String(a), String(b));

/** Draws one page of rows at a time, so that tens of thousands cost no more than a few. */
export function Table<Row>({ title, rows, columns, empty, children }: Props<Row>) {
  const [search, setSearch] = useState('');
  const [order, setOrder] = useState<{ title: string; sign: 1 | -1 }>();
  const [wantedPage, setPage] = useState(0);
  const sorted = useMemo(() => {
    const column = columns.find((one) => one.title === order?.title);
    return column && order
      ? rows.toSorted((a, b) => order.sign * compare(column.value(a), column.value(b)))
      : rows;
  }, [rows, columns, order]);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (row: Row) => {
    const text = columns
      .filter(({ style }) => style !== 'number' && style !== 'bar')
      .map(({ value }) => value(row))
      .join(' ')
      .toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const found = words.length > 0 ? sorted.filter(matches) : sorted;
  const lastPage = Math.max(0, Math.ceil(found.length / PAGE) - 1);
  const page = Math.min(wantedPage, lastPage);

  const sortBy = ({ title: own, style }: Column<Row>) => {
    const first = style === 'number' || style === 'bar' ? -1 : 1;
    setOrder({ title: own, sign: order?.title === own ? (order.sign === 1 ? -1 : 1) : first });
    setPage(0);
  };
  const turn = (label: string, to: number) => (
    <button
      aria-disabled={to < 0 || to > lastPage}
      onClick={() => {
        setPage(Math.max(0, Math.min(to, lastPage)));
      }}
    >
      {label}
    </button>
  );
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>
          {title}
          {rows.length > 0 && <span class="count">{found.length.toLocaleString()}</span>}
        </h2>
        {children}
        {rows.length > 0 && (
          <input
            type="search"
            placeholder="Search"
            aria-label={`Search ${title}`}
            value={search}
            onInput={({ currentTarget }) => {
              setSearch(currentTarget.value);
              setPage(0);
            }}
          />
        )}
      </header>
      {found.length === 0 ? (
        <p class="empty">{rows.length === 0 ? empty : 'Nothing matches. Try fewer words.'}</p>
      ) : (
        <div class="scrolls" tabIndex={0}>
          <table>
            <thead>
              <tr>
                {columns.map((column) => (
                  <th
                    key={column.title}
                    scope="col"
                    class={classOf(column)}
                    aria-sort={
                      order?.title === column.title
                        ? order.sign === 1
                          ? 'ascending'
                          : 'descending'
                        : undefined
                    }
                  >
                    <button
                      onClick={() => {
                        sortBy(column);
                      }}
                    >
                      {column.title}
                    </button>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {found.slice(page * PAGE, (page + 1) * PAGE).map((row, i) => (
                <tr key={i}>
                  {columns.map((column) => (
                    <td key={column.title} class={classOf(column)}>
                      {(column.show ?? column.value)(row)}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      {lastPage > 0 && (
        <footer>
          <span>
            Page {page + 1} of {(lastPage + 1).toLocaleString()}
          </span>
          {turn('Previous', page - 1)}
          {turn('Next', page + 1)}
        </footer>
      )}
    </section>
  );
}
