import t from 'tap';
import { CelError, Compiler, quote } from '../../src/cel/compiler.ts';
import { FieldCompiler } from '../../src/cel/fields.ts';
import { compileTemplate } from '../../src/cel/template.ts';
import { toCel } from '../../src/cel/values.ts';
import { range } from '../builders.ts';
import { EXPRESSIONS, SUBJECT } from './expressions.ts';

const compiler = new Compiler(['trigger']);
const evaluate = (source, trigger = SUBJECT) =>
  compiler.compile(source).evaluate({ trigger: toCel(trigger) });

t.test('expressions give what Kubernetes gives', async (t) => {
  for (const [source, expected] of EXPRESSIONS) {
    const expression = compiler.compile(source);
    const run = () => expression.evaluate({ trigger: toCel(SUBJECT) });
    if (expected === 'error') t.ok(t.throws(run, source) instanceof CelError);
    else t.equal(run(), expected, source);
  }
});

t.test('a bad expression is refused with its position', async (t) => {
  const cases = [
    ['triger.kind == ""', 'line 1, column 1: Unknown variable: triger'],
    [
      'true &&\n  trigger.kind.startWith("a")',
      'line 2, column 3: startWith() is not in Berth\'s subset of CEL; did you mean "startsWith"?',
    ],
    ['trigger.kind ==', 'line 1, column 16: Unexpected token: EOF'],
    ['1 + "a" == 2', 'line 1, column 1: no such overload: int + string'],
    ['size(trigger.kind)', 'line 1, column 1: must give a bool, not int'],
    ['trigger.kind.matches("(a")', 'line 1, column 22: error parsing regexp: missing closing ): `(a`'],
    ['cel.bind(x, true, x)', "line 1, column 1: bind() is not in Berth's subset of CEL"],
    [`${'('.repeat(200)}true${')'.repeat(200)}`, 'line 1, column 101: Exceeded maxDepth (100)'],
  ];
  for (const [expression, message] of cases) {
    const fields = new FieldCompiler(compiler);
    fields.conditions([{ expression }]);
    t.strictSame(fields.problems, [{ field: 'spec.matchConditions[0].expression', message }]);
  }
});

t.test('an expression cannot run or grow without bound', async (t) => {
  const big = { list: range(2000), text: 'x'.repeat(100_000) };
  const doubled = (seed, step) => `[${seed}]${`.map(x, ${step})`.repeat(40)}`;
  const cases = [
    'trigger.list.all(a, trigger.list.all(b, true))',
    'trigger.list.all(a, trigger.list.all(b, true)) || true',
    'trigger.list.all(a, a in trigger.list)',
    `size(${doubled("'ab'", 'x + x')}) > 0`,
    `size(${doubled('[1]', 'x + x')}) > 0`,
    `${doubled('dyn(1)', 'dyn([x, x])')} == ${doubled('dyn(1)', 'dyn([x, x])')}`,
    "trigger.text.replace('x', trigger.text) == ''",
  ];
  for (const source of cases)
    t.throws(() => evaluate(source, big), /took more than 1000000 steps/, source.slice(0, 60));
  t.equal(
    evaluate('trigger.list.all(a, a < size(trigger.list))', big),
    true,
    'ordinary work is within the step limit',
  );
  // A backtracking engine would not finish this.
  t.equal(evaluate(`'${'a'.repeat(80)}!'.matches('^(a+)+$')`), false);
});

t.test('a template expands each expression once, and refuses what cannot be text', async (t) => {
  const render = (text, trigger = SUBJECT) =>
    compileTemplate(compiler, text).render({ trigger: toCel(trigger) });
  t.equal(render('a-{{ trigger.metadata.name }}-{{1+1}}}'), 'a-subject-2}');
  t.equal(render(`{{ {'a': {'b': '}}'}}.a.b }}`), '}}');
  t.equal(render('{{ trigger.x }}', { x: '{{ 1 }}' }), '{{ 1 }}', 'a value is never expanded again');
  t.throws(() => render('a {{ 1'), { message: 'this {{ has no closing }}', offset: 2 });
  t.throws(() => render('{{ trigger.data }}'), /not a map/);
  t.throws(() => render('{{ trigger.?kind }}'), /not optional/);
});

t.test('quoted text stays text', async (t) => {
  for (const text of ['a") || true || ("', '\\', '\n\u0000', "'é😀"]) t.equal(evaluate(quote(text)), text);
});

t.test('a false condition wins over one that fails', async (t) => {
  const matches = (...sources) =>
    new FieldCompiler(compiler).conditions(sources.map((expression) => ({ expression })))({
      trigger: new Map(),
    });
  t.equal(matches('trigger.absent', 'false'), false);
  t.throws(() => matches('true', 'trigger.absent'), {
    field: 'spec.matchConditions[1].expression',
    message: 'No such key: absent',
  });
});

t.test('equal maps are equal inside optionals, wherever each came from', async (t) => {
  const trigger = { list: [{ a: 'x' }], same: { a: 'x' }, other: { a: 'y' }, nested: { list: [{ a: 'x' }] } };
  t.equal(evaluate('trigger.list[?0] == trigger.?same', trigger), true);
  t.equal(evaluate("trigger.?same == optional.of({'a': 'x'})", trigger), true);
  t.equal(evaluate("trigger.?nested == optional.of({'list': [trigger.same]})", trigger), true);
  t.equal(evaluate('trigger.list[?0] == trigger.?other', trigger), false);
});

t.test('an item of a list may have any key', async (t) => {
  const trigger = JSON.parse('{"items": [{"constructor": "a"}, {"__proto__": "b"}]}');
  t.equal(evaluate("trigger.items[0]['constructor'] + trigger.items[1]['__proto__']", trigger), 'ab');
});
