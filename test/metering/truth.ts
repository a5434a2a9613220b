// What the pods of a simulation really used, counted without any of Berth's code.

/** For each second of the calendar, it notes the pods that were running in it. */
export class Truth {
  readonly seconds = new Map();
  /** The seconds that came twice. Each may count once. */
  readonly repeated = new Set();
  #last;

  note(now, running) {
    const first = this.#last === undefined || now <= this.#last ? now : this.#last + 1;
    for (let second = first; second <= now; second++) {
      const before = this.seconds.get(second);
      if (before) this.repeated.add(second);
      // A clock that jumps skips seconds in which the same pods ran on.
      const pods = second === now ? running : this.seconds.get(this.#last).latest;
      this.seconds.set(second, { all: new Set([...(before?.all ?? []), ...pods]), latest: [...pods] });
    }
    this.#last = now;
  }

  /**
   * The least and the most that a report may give, by profile, user and date. A gap lowers the least, and never raises
   * the most. Each pod has a user of its own or shares one with few, so one error seldom hides another.
   */
  bounds(timeZone, gaps) {
    const format = new Intl.DateTimeFormat('sv', { timeZone });
    const dates = new Map();
    const spans = gaps.map(({ from, to, profile }) => [
      Date.parse(from) / 1000,
      Date.parse(to) / 1000,
      profile,
    ]);
    const bounds = new Map();
    for (const [second, { all }] of this.seconds) {
      const minute = Math.floor(second / 60);
      if (!dates.has(minute)) dates.set(minute, format.format(second * 1000));
      for (const { profile, user, devices } of all) {
        const isNamed = spans.some(
          ([from, to, only = profile]) => only === profile && from <= second && second < to,
        );
        const key = `${profile} ${user} ${dates.get(minute)}`;
        const [least, most] = bounds.get(key) ?? [0, 0];
        bounds.set(key, [least + (isNamed || this.repeated.has(second) ? 0 : devices), most + devices]);
      }
    }
    return bounds;
  }
}
