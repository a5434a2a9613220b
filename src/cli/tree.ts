export interface Branch {
  label: string;
  children?: readonly Branch[];
}

/** One line for each branch, before those of its children. */
export const drawTree = (branches: readonly Branch[], indent = ''): string[] =>
  branches.flatMap(({ label, children = [] }, i) => {
    const last = i === branches.length - 1;
    return [
      `${indent}${last ? '└─' : '├─'} ${label}`,
      ...drawTree(children, indent + (last ? '   ' : '│  ')),
    ];
  });
