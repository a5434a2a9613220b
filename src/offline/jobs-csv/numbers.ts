// Numbers as spreadsheets write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 and 1.2E+03.
import { AmbiguousCell, CellError, Convention } from './cell-error.ts';

const [POINT, COMMA] = ['a decimal point', 'a decimal comma'] as const;

const WITH_POINT = /^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?)(e[+-]?\d+)?$/i;
const WITH_COMMA = /^[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[+-]?\d+)?$/i;
/** These can only separate thousands. */
const SPACER = /(?<=\d)[\s'’_](?=\d{3}(?!\d))/g;

/** Reads the numbers of one file, which all have the same decimal mark. */
export class Numbers {
  readonly #mark = new Convention<typeof POINT | typeof COMMA>('write every number in the same way');

  /** Returns `undefined` if the text is no number. */
  read(text: string, line: number, { isWhole = false } = {}): number | undefined {
    if (/^\d+$/.test(text)) return Number(text);
    const bare = text.replace(SPACER, '').replace('−', '-');
    const byPoint = WITH_POINT.test(bare) ? Number(bare.replaceAll(',', '')) : undefined;
    const byComma = WITH_COMMA.test(bare) ? Number(bare.replaceAll('.', '').replace(',', '.')) : undefined;
    if (byPoint === byComma) return byPoint;
    if (byPoint === undefined || byComma === undefined) {
      this.#mark.show(byPoint === undefined ? COMMA : POINT, text, line);
      return byPoint ?? byComma;
    }
    if (this.#mark.shown) return this.#mark.shown.choice === POINT ? byPoint : byComma;
    const [small, large] = [Math.min(byPoint, byComma), Math.max(byPoint, byComma)];
    // 1,024 GPUs are not about one, but 1.5 must not become 1,500 by a zero or two.
    if (isWhole && !Number.isInteger(small) && !text.endsWith('0')) return large;
    throw new AmbiguousCell(
      `could be a fraction or have a separator of thousands; write it as ${small.toFixed(4)} or as ${large}`,
    );
  }

  whole(text: string, line: number, least: number, most: number): number {
    const value = this.read(text, line, { isWhole: true }) ?? NaN;
    if (!Number.isSafeInteger(value) || value < least || value > most)
      throw new CellError(`must be a whole number from ${least} ${most < Infinity ? `to ${most}` : 'up'}`);
    // Adding 0 makes "-0" a plain zero.
    return value + 0;
  }
}
