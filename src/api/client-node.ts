// What every command needs of @kubernetes/client-node. Loading it loads its 900 generated modules as well, so the build
// replaces this file with a bundle.
export { ObjectSerializer } from '@kubernetes/client-node/dist/serializer.js';
