import type { ConnectionOptions } from 'node:tls';

/** What a request needs to trust its server, and to say who sends it. */
export interface Credentials {
  tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  headers: Record<string, string | string[]>;
  /** In milliseconds since the epoch. */
  expires: number;
}

/** Keeps credentials until they expire or are refused. Requests share one load, since it may prompt the user. */
export class CredentialCache {
  #current?: Credentials;
  #loading?: Promise<Credentials>;

  constructor(private readonly load: () => Promise<Credentials>) {}

  async get(): Promise<Credentials> {
    if (this.#current && Date.now() < this.#current.expires) return this.#current;
    this.#loading ??= this.load()
      .then((loaded) => (this.#current = loaded))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** A late refusal of credentials that have since been replaced changes nothing. */
  refuse(credentials: Credentials): void {
    if (this.#current === credentials) this.#current = undefined;
  }
}
