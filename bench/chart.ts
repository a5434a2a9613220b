const [LEFT, WIDTH, ROW] = [200, 420, 22];

/** Bars of medians, each with a line from the slowest round to the fastest. */
export function chart(groups) {
  const most = Math.max(...groups.flatMap(({ bars }) => bars.flatMap(({ values }) => values)));
  const x = (value) => Math.round(LEFT + (value / most) * WIDTH);
  let y = 0;
  const shapes = groups.flatMap(({ title, bars }) => [
    `<text x="8" y="${(y += ROW + 10)}" font-weight="bold">${title}: pods stored a second</text>`,
    ...bars.flatMap(({ name, values: [least, median, greatest] }) => [
      `<text x="${LEFT - 8}" y="${(y += ROW)}" text-anchor="end">${name}</text>`,
      `<rect x="${LEFT}" y="${y - 12}" width="${x(median) - LEFT}" height="16" fill="${name === 'Berth' ? '#1f6feb' : '#afb8c1'}"/>`,
      `<path d="M${x(least)} ${y - 4}H${x(greatest)}" stroke="black"/><text x="${x(greatest) + 6}" y="${y}">${Math.round(median)}</text>`,
    ]),
  ]);
  const size = `width="${LEFT + WIDTH + 60}" height="${y + ROW}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">\n<rect ${size} fill="white"/>\n${shapes.join('\n')}\n</svg>\n`;
}
