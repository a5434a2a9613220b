// The check for import cycles. eslint-plugin-import's `no-cycle` would pass over type imports.
export default {
  forbidden: [
    {
      name: 'no-import-cycle',
      comment: 'Move what these files share to the one that it belongs in, or join them.',
      severity: 'error',
      from: {},
      to: { circular: true },
    },
  ],
  options: {
    includeOnly: '^src/',
    // Reads the TypeScript as it is written, with its type imports.
    tsPreCompilationDeps: true,
  },
};
