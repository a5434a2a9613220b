import { PREFIX } from '../api/keys.ts';
import { messageOf, type FieldProblem, type StringMap } from '../api/object.ts';
import { parseAmount } from '../api/quantity.ts';
import { isLabelKey } from '../api/selector.ts';
import { CelError, type Compiler, type Variables } from './compiler.ts';
import { compileTemplate } from './template.ts';
import { typeName } from './values.ts';

/** An expression that failed on one object, with the field of the policy that holds it. */
export class FieldError extends Error implements FieldProblem {
  constructor(
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

/** Runs `evaluate`, and returns a FieldError instead of throwing it. */
export function catchFieldError<T>(evaluate: () => T): T | FieldError {
  try {
    return evaluate();
  } catch (error) {
    if (error instanceof FieldError) return error;
    throw error;
  }
}

export type Evaluator<T> = (variables: Variables) => T;

function positionIn(text: string, offset = 0): string {
  const lines = text.slice(0, offset).split('\n');
  return `line ${lines.length}, column ${(lines.at(-1) ?? '').length + 1}`;
}

/** Compiles the expressions of one policy, and gathers every problem in them by field. */
export class FieldCompiler {
  readonly problems: FieldProblem[] = [];
  readonly reads = new Set<string>();

  constructor(private readonly compiler: Compiler) {}

  /** `read` turns the rendered text into the result, and throws if it cannot. */
  template<T>(field: string, text: string, read: (rendered: string) => T): Evaluator<T> {
    return this.#field(field, text, () => {
      const template = compileTemplate(this.compiler, text);
      const evaluate = (variables: Variables) => read(template.render(variables));
      if (template.reads.size > 0) return { reads: template.reads, evaluate };
      const constant = evaluate({});
      return { reads: template.reads, evaluate: () => constant };
    });
  }

  amount(field: string, value: string | number): Evaluator<bigint> {
    return this.template(field, String(value), (text) => {
      const amount = parseAmount(text.trim());
      if (amount < 0n) throw new CelError(`an amount cannot be negative, and this is ${text}`);
      return amount;
    });
  }

  /** Labels or annotations, whose values are templates. */
  map(field: string, templates: StringMap = {}, read = (text: string) => text): Evaluator<StringMap> {
    const entries = Object.entries(templates).map(([key, text]) => {
      const at = `${field}[${key}]`;
      if (!isLabelKey(key)) this.problems.push({ field: at, message: 'is not a valid key' });
      if (key.startsWith(PREFIX))
        this.problems.push({ field: at, message: `${PREFIX} is reserved for Berth` });
      return [key, this.template(at, text, read)] as const;
    });
    return (variables) => Object.fromEntries(entries.map(([key, render]) => [key, render(variables)]));
  }

  /**
   * Compiles match conditions. As in Kubernetes, if one is false the result is false, even if another fails
   * to evaluate.
   */
  conditions(conditions: readonly { expression: string }[] = []): Evaluator<boolean> {
    const all = conditions.map(({ expression }, i) =>
      this.#condition(`spec.matchConditions[${i}].expression`, expression),
    );
    return (variables) => {
      let failure: FieldError | undefined;
      for (const condition of all) {
        const result = catchFieldError(() => condition(variables));
        if (result === false) return false;
        if (result !== true) failure ??= result;
      }
      if (failure) throw failure;
      return true;
    };
  }

  #condition(field: string, source: string): Evaluator<boolean> {
    return this.#field(field, source, () => {
      const expression = this.compiler.compile(source);
      if (!['bool', 'dyn'].includes(expression.type))
        throw new CelError(`must give a bool, not ${expression.type}`);
      const evaluate = (variables: Variables) => {
        const result = expression.evaluate(variables);
        if (typeof result !== 'boolean') throw new CelError(`must give a bool, not ${typeName(result)}`);
        return result;
      };
      return { reads: expression.reads, evaluate };
    });
  }

  #field<T>(field: string, text: string, compile: () => { reads: Iterable<string>; evaluate: Evaluator<T> }) {
    let evaluate: Evaluator<T>;
    try {
      const compiled = compile();
      for (const name of compiled.reads) this.reads.add(name);
      evaluate = compiled.evaluate;
    } catch (error) {
      const position = positionIn(text, error instanceof CelError ? error.offset : 0);
      this.problems.push({ field, message: `${position}: ${messageOf(error)}` });
      evaluate = () => {
        throw error;
      };
    }
    return (variables: Variables) => {
      try {
        return evaluate(variables);
      } catch (error) {
        throw new FieldError(field, messageOf(error));
      }
    };
  }
}
