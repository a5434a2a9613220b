import {
  EvaluationError,
  ParseError,
  TypeError as CheckError,
  type ASTNode,
  type Environment,
} from '@marcbachmann/cel-js';
import { RE2JS } from 're2js';
import { messageOf } from '../api/object.ts';
import { suggestion } from '../api/text.ts';
import { adaptNode, calledName, countSteps, freeNamesOf, nodesOf } from './internals.ts';
import { createEnvironment, FUNCTIONS } from './library.ts';

/** An expression that cannot be compiled or evaluated. `offset` is where in its text, if that is known. */
export class CelError extends Error {
  constructor(
    message: string,
    readonly offset?: number,
  ) {
    super(message);
  }
}

export type Variables = Readonly<Record<string, unknown>>;

export interface Expression {
  /** What the checker could tell of the result: `bool`, `int`, or `dyn` where it depends on the object. */
  type: string;
  /** The variables that it reads. */
  reads: ReadonlySet<string>;
  evaluate(variables: Variables): unknown;
}

/**
 * The step limit of one expression. It matches the API server's CEL cost limit, and a step is about one unit
 * of that cost.
 */
const DEFAULT_STEP_LIMIT = 1_000_000;

function toCelError(error: unknown): CelError {
  if (error instanceof CelError) return error;
  const known =
    error instanceof ParseError || error instanceof CheckError || error instanceof EvaluationError;
  return known ? new CelError(error.summary, error.range?.start) : new CelError(messageOf(error));
}

interface CompilerOptions {
  stepLimit?: number;
  extraFunctions?: string[];
  /** If set, the patterns of `matches` must be literals, of at most this size in all. */
  maxPatternSize?: number;
}

/** Compiles expressions over a fixed set of variables. */
export class Compiler {
  readonly #environment: Environment;
  readonly #functions: ReadonlySet<string>;
  readonly #stepLimit: number;
  readonly #maxPatternSize?: number;

  constructor(
    readonly variables: readonly string[],
    { stepLimit = DEFAULT_STEP_LIMIT, extraFunctions = [], maxPatternSize }: CompilerOptions = {},
  ) {
    this.#environment = createEnvironment(variables);
    this.#functions = new Set([...Object.values(FUNCTIONS).flat(), ...extraFunctions]);
    this.#stepLimit = stepLimit;
    this.#maxPatternSize = maxPatternSize;
  }

  compile(source: string): Expression {
    try {
      return this.#compile(source);
    } catch (error) {
      throw toCelError(error);
    }
  }

  #compile(source: string): Expression {
    const program = this.#environment.parse(source);
    const nodes = nodesOf(program.ast);
    if (this.#maxPatternSize !== undefined && sizeOfPatterns(nodes) > this.#maxPatternSize)
      throw new CelError('its regular expressions are too large, or are not literals');
    for (const node of nodes) {
      const name = calledName(node);
      if (name !== undefined && !this.#functions.has(name)) {
        throw new CelError(
          `${name}() is not in Berth's subset of CEL${suggestion(name, this.#functions)}`,
          node.start,
        );
      }
      const pattern = node.op === 'rcall' && name === 'matches' ? node.args[2][0] : undefined;
      if (pattern?.op === 'value' && typeof pattern.args === 'string')
        checkPattern(pattern.args, pattern.start);
      adaptNode(node);
    }
    const { error, type = 'dyn' } = program.check();
    if (error) throw error;

    let left = 0;
    const overLimit = new CelError(`the expression took more than ${this.#stepLimit} steps`);
    const spend = (steps: number) => {
      if ((left -= steps) < 0) throw overLimit;
    };
    for (const node of nodes) countSteps(node, spend);

    const names = freeNamesOf(program.ast);
    const evaluate = (variables: Variables): unknown => {
      left = this.#stepLimit;
      try {
        const result: unknown = program(variables);
        // `||` and `exists` swallow errors, including the one for too many steps, so check the count
        // again.
        spend(0);
        return result;
      } catch (failure) {
        throw toCelError(failure);
      }
    };
    return { type, reads: new Set(names.filter((name) => this.variables.includes(name))), evaluate };
  }
}

/** Estimates the total size of the patterns given to `matches`, with repeats such as `{50}` written out. */
function sizeOfPatterns(nodes: readonly ASTNode[]): number {
  let size = 0;
  for (const node of nodes.filter((one) => calledName(one) === 'matches')) {
    const pattern = node.op === 'rcall' ? node.args[2][0] : node.op === 'call' ? node.args[1][1] : undefined;
    if (pattern?.op !== 'value' || typeof pattern.args !== 'string') return Infinity;
    let [length, factor] = [pattern.args.length, 1];
    for (const [, group, least, most] of pattern.args.matchAll(/(\)?)\{(\d+),?(\d*)\}/g)) {
      const count = Math.max(1, Number(least), Number(most));
      if (group) factor *= count;
      else length += count;
    }
    size += length * factor;
  }
  return size;
}

function checkPattern(pattern: string, offset: number): void {
  try {
    RE2JS.compile(pattern);
  } catch (error) {
    throw new CelError(messageOf(error), offset);
  }
}

/** Quotes text as a CEL string literal. Every JSON escape is valid in CEL. */
export const quote = (text: string): string => JSON.stringify(text);
