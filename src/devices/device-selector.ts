import { LRUCache } from 'lru-cache';
import { getOrCreate } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { parseNanos } from '../api/quantity.ts';
import { CelError, Compiler, type Expression } from '../cel/compiler.ts';
import { Quantity, toCel } from '../cel/values.ts';
import { attributeText, type AttributeValue, type Device } from './device.ts';

/**
 * The CEL step limit of a DRA selector. Tenants write these, and each may run on every device in the
 * cluster. Real ones take under 100 steps.
 */
const STEP_LIMIT = 1000;
/** Compiling a regular expression cannot be paused, and takes time in proportion to its size with its repeats written out. */
const MAX_PATTERN_SIZE = 5000;
/** A cluster has few kinds of device. A selector with more verdicts tells each device apart, so caching them is no use. */
const MAX_VERDICTS = 64;

/**
 * Matches a selector that may read attributes whose names are not in its text, through a macro, a computed
 * index or an escape.
 */
const INDIRECT =
  /\b(all|exists|exists_one|map|filter|size|bind)\s*\(|\[(?!\??\s*("[^"\\]*"|'[^'\\]*')\s*\])|\\/;
/** Matches one that uses a whole map of attributes or capacities, as in a comparison, other than with `in`. */
const WHOLE_MAP = /(?<!\bin\s+device\.)\b(attributes|capacity)\b(?!\s*\[[^\]]*\]\s*(\[|\.\??\w+\b(?!\s*\()))/;

/** As in Kubernetes, a domain that the device does not use is an empty map rather than an error. */
class Domains extends Map<string, Map<string, unknown>> {
  override get(domain: string): Map<string, unknown> {
    return super.get(domain) ?? new Map<string, unknown>();
  }

  static of<T>(
    values: ReadonlyMap<string, T>,
    isWanted: (name: string) => boolean,
    convert: (value: T) => unknown,
  ): Domains {
    const domains = new Map<string, Map<string, unknown>>();
    for (const [name, value] of values) {
      if (!isWanted(name)) continue;
      const slash = name.indexOf('/');
      getOrCreate(domains, name.slice(0, slash), () => new Map<string, unknown>()).set(
        name.slice(slash + 1),
        convert(value),
      );
    }
    return new Domains(domains);
  }
}
// The CEL library recognises a map by its `constructor`, so this subclass has to pose as Map.
Object.defineProperty(Domains.prototype, 'constructor', { value: Map });

const celAttribute = (value: AttributeValue): unknown =>
  Array.isArray(value) ? value.map(celAttribute) : typeof value === 'number' ? toCel(value) : value;

/** Building this takes longer than most selectors do, so it has only the attributes and capacities that are wanted. */
const celDevice = (device: Device, isWanted: (name: string) => boolean) =>
  new Map<string, unknown>([
    ['driver', device.driver],
    ['allowMultipleAllocations', device.shareable],
    ['attributes', Domains.of(device.attributes, isWanted, celAttribute)],
    ['capacity', Domains.of(device.capacity, isWanted, ({ value }) => new Quantity(parseNanos(value)))],
  ]);

/**
 * A compiled DRA selector. Its result is cached by the attributes that it mentions, so identical devices need
 * one evaluation.
 */
class Selector {
  readonly #mentions = new Map<string, boolean>();
  readonly #verdicts = new Map<string, boolean>();
  readonly #indirect: boolean;
  #expression: Expression | undefined;

  constructor(
    compiler: Compiler,
    private readonly source: string,
  ) {
    this.#indirect = INDIRECT.test(source) || WHOLE_MAP.test(source);
    this.#unlessUnsupported(() => (this.#expression = compiler.compile(source)));
  }

  maySelect(device: Device): boolean {
    if (!this.#expression) return true;
    if (this.#verdicts.size > MAX_VERDICTS) this.#verdicts.clear();
    return getOrCreate(this.#verdicts, this.#signature(device), () => {
      if ([...device.attributes].some(([name, value]) => value === null && this.#mayRead(name))) return true;
      let verdict: unknown;
      this.#unlessUnsupported(
        () => (verdict = this.#expression?.evaluate({ device: celDevice(device, this.#mayRead) })),
      );
      return verdict !== false;
    });
  }

  readonly #mayRead = (name: string): boolean =>
    this.#indirect ||
    getOrCreate(this.#mentions, name, () => this.source.includes(name.slice(name.indexOf('/') + 1)));

  #signature(device: Device): string {
    let signature = `${device.driver} ${String(device.shareable)}`;
    for (const [name, value] of device.attributes) {
      if (this.#mayRead(name))
        signature += `\n${name}=${attributeText(device, name) ?? JSON.stringify(value)}`;
    }
    for (const [name, { value }] of device.capacity)
      if (this.#mayRead(name)) signature += `\n${name}:${value}`;
    return signature;
  }

  #unlessUnsupported(run: () => unknown): void {
    try {
      run();
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      // An error with an offset, such as a missing attribute, concerns only this device. One without is an
      // exceeded step limit, which would recur on every device, so stop evaluating this selector.
      if (error.offset === undefined) this.#expression = undefined;
    }
  }
}

/**
 * Evaluates DRA selectors. One that Berth cannot evaluate is assumed to match, so that the charge is never
 * too low.
 */
export class DeviceSelectors {
  readonly #compiler = new Compiler(['device'], {
    stepLimit: STEP_LIMIT,
    extraFunctions: ['bind'],
    maxPatternSize: MAX_PATTERN_SIZE,
  });
  readonly #compiled = new LRUCache<string, Selector>({ max: 512 });

  /** The devices that may match all these selectors. */
  *filter(devices: readonly Device[], expressions: readonly string[]): Pausable<readonly Device[]> {
    let left = devices;
    for (const source of expressions) {
      if (left.length === 0) break;
      const selector = getOrCreate(this.#compiled, source, () => new Selector(this.#compiler, source));
      const kept: Device[] = [];
      for (const device of left) {
        if (selector.maySelect(device)) kept.push(device);
        yield;
      }
      if (kept.length < left.length) left = kept;
    }
    return left;
  }
}
