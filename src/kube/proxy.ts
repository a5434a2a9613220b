// Which proxy leads to a server, by the rules of Go's `http.ProxyFromEnvironment`. Node's libraries for this do not
// read the CIDR ranges that a cluster's NO_PROXY has.
import { BlockList, isIP } from 'node:net';

const SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];

/** `source` names the setting in an error. The text is not quoted, as it may hold a password. */
export function parseProxy(text: string, source: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (!url || !SCHEMES.includes(url.protocol))
    throw new Error(`${source} must be an http, https or socks5 URL`);
  // Go leaves it to a SOCKS proxy to resolve names, under either scheme.
  if (url.protocol === 'socks5:') url.protocol = 'socks5h:';
  return url;
}

const withoutBrackets = (host: string) => host.replace(/^\[(.*)\]$/, '$1');

/** `range` is an address, or a CIDR range. */
function isIn(address: string, range: string): boolean {
  const [, network = '', prefix] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  const [family, bits] = isIP(network) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  if (!isIP(network) || Number(prefix ?? bits) > bits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix ?? bits), family);
  return list.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');
}

/** `example.com` matches itself and its subdomains, and `.example.com` or `*.example.com` only those. */
function matches(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, name = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (!name || onlyPort !== port) return false;
  if (isIP(host)) return isIn(host, withoutBrackets(name));
  return /^\*?\./.test(name) ? host.endsWith(name.replace(/^\*/, '')) : `.${host}`.endsWith(`.${name}`);
}

export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const read = (name: string) => env[name] || env[name.toLowerCase()];
  const [variable, defaultPort] =
    server.protocol === 'https:' ? ['HTTPS_PROXY', '443'] : ['HTTP_PROXY', '80'];
  const proxy = read(variable);
  const host = withoutBrackets(server.hostname);
  if (!proxy || host === 'localhost') return undefined;
  const exceptions = ['127.0.0.0/8', '::1', ...(read('NO_PROXY') ?? '').toLowerCase().split(',')];
  const isDirect = exceptions.some((entry) => matches(entry.trim(), host, server.port || defaultPort));
  return isDirect ? undefined : parseProxy(proxy, variable);
}
