// Everything that reaches into @marcbachmann/cel-js is here, which is why its version is pinned.
import { Optional, type ASTNode } from '@marcbachmann/cel-js';
import { isObject } from '../api/object.ts';
import { LINEAR_MATCHES } from './library.ts';

type Handle = (left: unknown, right: unknown, ...rest: unknown[]) => unknown;

interface Internals {
  meta: { alternate?: { op: string; args: { condition?: (accumulated: unknown) => boolean } } };
  handle?: Handle;
  setMeta(key: string, value: unknown): void;
}

const internalsOf = (node: ASTNode) => node as ASTNode & Internals;
const isNode = (value: unknown): value is ASTNode => isObject(value) && 'op' in value && 'range' in value;

function operandsOf(node: ASTNode): ASTNode[] {
  const operands: unknown[] = node.op === 'value' ? [] : [node.args].flat(3);
  return operands.filter(isNode);
}

export const nodesOf = (node: ASTNode): ASTNode[] => [node, ...operandsOf(node).flatMap(nodesOf)];

/** The macros whose first argument names a variable of their own, which hides any other of that name. */
const BINDING_MACROS = ['all', 'exists', 'exists_one', 'map', 'filter'];

/** The names that an expression takes from outside. */
export function freeNamesOf(node: ASTNode): string[] {
  if (node.op === 'id') return [node.args];
  if (node.op !== 'rcall' || !BINDING_MACROS.includes(node.args[0]))
    return operandsOf(node).flatMap(freeNamesOf);
  const [, receiver, [bound, ...body]] = node.args;
  return [...freeNamesOf(receiver), ...body.flatMap(freeNamesOf).filter((name) => name !== bound?.args)];
}

export const calledName = (node: ASTNode): string | undefined =>
  node.op === 'call' || node.op === 'rcall' ? node.args[0] : undefined;

function hasField(holder: unknown, field: string): boolean {
  if (holder instanceof Optional) return holder.hasValue() && hasField(holder.value(), field);
  if (holder instanceof Map) return holder.has(field);
  if (isObject(holder)) return Object.hasOwn(holder, field);
  throw new TypeError(`has() cannot look for ${field} in a value that is not a map`);
}

/** The library's `has` refuses any operand but a chain of names, such as `has(a[0].b)`. */
function replaceHas(node: ASTNode, [operand, field]: [ASTNode, string]): void {
  internalsOf(node).setMeta('macro', {
    typeCheck(checker: { check: Handle; getType(name: string): unknown }, _: unknown, context: unknown) {
      checker.check(operand, context);
      return checker.getType('bool');
    },
    evaluate: (evaluator: { run: Handle }, _: unknown, context: unknown) =>
      hasField(evaluator.run(operand, context), field),
  });
}

/** Swaps in Berth's `matches` and `has`. Call it on each node after parsing and before type checking. */
export function adaptNode(node: ASTNode): void {
  if (node.op !== 'call' && node.op !== 'rcall') return;
  if (node.args[0] === 'matches') node.args[0] = LINEAR_MATCHES;
  const argument = node.op === 'call' && node.args[0] === 'has' ? node.args[1][0] : undefined;
  if (argument?.op === '.') replaceHas(node, argument.args);
}

type Spend = (steps: number) => void;

const lengthOf = (value: unknown): number =>
  typeof value === 'string' || Array.isArray(value) ? value.length : 0;

/**
 * Spends steps in proportion to a value's size. It throws as soon as the step limit is passed, without walking the
 * rest.
 */
function spendOnValue(value: unknown, spend: Spend): void {
  spend(typeof value === 'string' ? 1 + value.length / 10 : 1);
  if (value instanceof Optional) spendOnValue(value.orValue(null), spend);
  else if (Array.isArray(value) || value instanceof Map)
    for (const item of value.values()) spendOnValue(item, spend);
  else if (isObject(value)) for (const item of Object.values(value)) spendOnValue(item, spend);
}

function spendOnCall(name: string, operands: unknown[], spend: Spend): void {
  if (name === 'size' && typeof operands[0] !== 'string') return;
  spendOnValue(operands, spend);
  // These can do work, or give a result, as large as the product of their operands.
  if (['join', 'replace', LINEAR_MATCHES].includes(name)) {
    spend((lengthOf(operands[0]) * lengthOf(operands.at(-1))) / 10);
  }
}

/**
 * Makes a node count its steps before each loop iteration, and before each operation whose cost
 * grows with its operands. Call it after type checking.
 */
export function countSteps(node: ASTNode, spend: Spend): void {
  const internals = internalsOf(node);
  const { alternate } = internals.meta;
  if (alternate?.op === 'comprehension') {
    const { condition } = alternate.args;
    const steps = nodesOf(node).length / 4;
    alternate.args.condition = (accumulated) => {
      spend(steps);
      return condition?.(accumulated) ?? true;
    };
    return;
  }
  const { handle } = internals;
  const name = calledName(node);
  if (!handle || (name === undefined && !['+', '==', '!=', 'in'].includes(node.op))) return;
  internals.handle = (left, right, ...rest) => {
    if (name !== undefined) spendOnCall(name, Array.isArray(left) ? left : [], spend);
    else spendOnValue(node.op === 'in' && right instanceof Map ? left : [left, right], spend);
    return handle(left, right, ...rest);
  };
}
