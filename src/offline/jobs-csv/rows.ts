// From the cells of one row to what it says.
import { Interner } from '../../api/collections.ts';
import { OUTCOMES, type Outcome } from '../../api/job-row.ts';
import { namespaceFault } from '../check/names.ts';
import type { Job } from '../simulate/job.ts';
import { CellError } from './cell-error.ts';
import { Cells, MAX_VALUE_LENGTH, type Fault } from './cells.ts';
import type { Column, Header } from './header.ts';
import { readLength } from './lengths.ts';
import { Numbers } from './numbers.ts';
import { Times } from './times.ts';

const wordsOf = (text: string) => new Set(text.split(' '));
const NO_LIMIT = wordsOf('unlimited infinite infinity inf ∞ never no partition_limit').add('no limit');
/** Excel translates TRUE and FALSE. */
const YES = wordsOf('true t yes y on 1 1.0 x ✓ ✔ wahr vrai verdadero vero verdadeiro waar ja oui sí');
const NO = wordsOf('false f no n off 0 0.0 falsch faux falso onwaar nein nee non');
const OUTCOME_BY_WORD = new Map(OUTCOMES.map((outcome) => [outcome.toLowerCase(), outcome]));

export interface Row {
  /** Its `duration` is 0 if it never started. */
  job: Job;
  outcome?: Outcome;
  /** An outcome that Berth does not write. */
  otherOutcome?: string;
  /** Read only for a run that was evicted. */
  started?: number;
}

function readBoolean(text: string): boolean {
  const word = text.toLowerCase();
  if (!YES.has(word) && !NO.has(word)) throw new CellError('must be true or false');
  return YES.has(word);
}

/** Reads the rows of one file. */
export class RowReader {
  readonly times: Times;
  /** Whether any row has had an outcome, as those of an export have. */
  hasOutcomes = false;
  readonly #numbers = new Numbers();
  readonly #texts = new Interner<string>(16_384);
  readonly #validNamespaces = new Set<string>();
  readonly #now: number;

  constructor(now: number, timeZone: string) {
    this.#now = now;
    this.times = new Times(this.#numbers, now, timeZone);
  }

  read(texts: readonly string[], line: number, header: Header): Row | Fault[] | 'NoGpus' {
    const cells = new Cells(texts, header);
    const { columns } = header;
    const whole =
      (least: number, most = Infinity) =>
      (text: string) =>
        this.#numbers.whole(text, line, least, most);
    const time = (column: Column, ifEmpty?: string) =>
      cells.value(column, (text) => this.times.read(text, line, columns[column]?.zone), ifEmpty);
    const length = (column: Column, text: string) =>
      readLength(text, line, this.#numbers, columns[column]?.unit ?? 1);

    // Whatever a tenant has asked for must be readable. The replay names a job that is too large.
    const gpus = cells.value('gpus', whole(0), 'write how many, or 0 to leave the job out');
    if (gpus === 0) return 'NoGpus';
    const namespace = this.#namespaceOf(cells);
    const pods = cells.value('pods', whole(1));
    if (pods !== undefined && gpus !== undefined && pods > gpus)
      cells.refuse(
        'pods',
        `${pods} is more than gpus, which is ${gpus}; give the GPUs of all the pods together`,
      );
    const priority = cells.value('priority', whole(-(2 ** 31), 2 ** 31 - 1));
    const preemptible = cells.value('preemptible', readBoolean) ?? false;
    // To Slurm, 0 is no limit too.
    const timeLimit = cells.value('timeLimit', (text) =>
      NO_LIMIT.has(text.toLowerCase()) ? undefined : length('timeLimit', text) || undefined,
    );
    const submitted = time('submitted', 'write when the job was submitted');

    const word = cells.filled('outcome');
    const outcome = OUTCOME_BY_WORD.get(word?.toLowerCase() ?? '');
    this.hasOutcomes ||= outcome !== undefined;
    const isUncounted = outcome === 'Running' && !cells.filled('duration');
    const started = outcome === 'Evicted' || isUncounted ? time('started') : undefined;
    const hasRun = !word || outcome === 'Succeeded' || (isUncounted && !cells.filled('started'));
    const given = cells.value(
      'duration',
      (text) => length('duration', text),
      hasRun ? 'write how long the job ran, or remove the row' : undefined,
    );
    const ran = isUncounted && started !== undefined ? this.#now - started : given;
    const duration =
      ran === undefined || (outcome === 'Waiting' && ran === 0) ? 0 : Math.max(1, Math.ceil(ran));

    if (!namespace || gpus === undefined || submitted === undefined || cells.faults.length > 0)
      return cells.faults;
    const job: Job = {
      line,
      namespace,
      kind: this.#share(cells.text('kind')),
      name: this.#share(cells.text('name')),
      user: this.#share(cells.text('user')),
      gpus,
      pods,
      model: this.#share(cells.filled('model')),
      priority,
      preemptible,
      timeLimit,
      submitted,
      duration,
    };
    return { job, outcome, otherOutcome: outcome ? undefined : word, started };
  }

  #share(text?: string): string | undefined {
    return text && this.#texts.share(text);
  }

  #namespaceOf(cells: Cells): string | undefined {
    const name = this.#share(cells.text('namespace'));
    if (name && this.#validNamespaces.has(name)) return name;
    // A very long name is refused for its length, so that the message does not quote it.
    const fault = name
      ? namespaceFault(name.length > MAX_VALUE_LENGTH ? 'a'.repeat(name.length) : name)
      : "has no value; write the job's namespace";
    if (fault) cells.refuse('namespace', fault);
    else if (name) this.#validNamespaces.add(name);
    return name;
  }
}
