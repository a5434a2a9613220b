// Where a started group is, and so where a pod that comes later must go, or had better.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { isLone, outwardFrom, type Domain, type Topology } from '../../devices/topology.ts';
import type { Siblings } from '../nodes/draining.ts';
import type { NodeNeed } from '../nodes/need.ts';
import { pin, pinnedCopy } from '../nodes/pin.ts';
import type { Arranger } from './arranger.ts';
import { bondsOf, type Bond, type Place } from './bonds.ts';

/** How many of a group's domains, at each level, are tried before any other. */
const NEAR_DOMAINS = 8;

/** A pod of the group, or a vacancy. */
export interface Occupier {
  place: Place;
  /** Where it runs, or has been sent. */
  node?: string;
  /** For a vacancy: what its pod will need. */
  need?: NodeNeed;
}

/** For a pod whose bond no domain could hold now. */
const nowhere = (depth: number): Domain => ({
  id: 'nowhere',
  depth,
  path: [],
  children: [],
  nodes: new Set(),
});

export class Site {
  /** The pods of each bond, by its key. */
  readonly #bonded = new Map<string, Occupier[]>();
  /** The domain of each bond, by its key. */
  readonly #anchors = new Map<string, Domain>();
  /** Whether it has tried to choose domains for all the bonds that have none. */
  #hasTriedAll = false;
  /** The group's domains at every level. */
  readonly #near: readonly Domain[];

  constructor(
    private readonly occupiers: readonly Occupier[],
    private readonly topology: Topology,
    private readonly arranger: Arranger,
    private readonly siblings: Siblings,
  ) {
    this.#near = topology.levels.flatMap((_, i) => this.#domainsOf(occupiers, i + 1).slice(0, NEAR_DOMAINS));
    for (const one of occupiers)
      for (const { key } of bondsOf(one.place, topology.levels))
        getOrCreate(this.#bonded, key, (): Occupier[] => []).push(one);
  }

  /** Gives a need its place, and pins it to the domain of the pods that it must be with. */
  *pin(need: NodeNeed, occupier: Occupier): Pausable<void> {
    need.place = occupier.place;
    need.near = this.#near;
    const bond = this.#bondsOf(occupier).at(-1);
    if (!bond) return;
    if (!this.#anchorOf(bond) && !this.#hasTriedAll) {
      this.#hasTriedAll = true;
      yield* this.#chooseAnchors(this.occupiers, need);
    }
    if (!this.#anchorOf(bond)) yield* this.#chooseAnchors(this.#bonded.get(bond.key) ?? [], need);
    const anchor = this.#anchorOf(bond) ?? nowhere(bond.depth);
    this.#anchors.set(bond.key, anchor);
    pin(need, anchor);
  }

  #bondsOf({ place }: Occupier): Bond[] {
    return bondsOf(place, this.topology.levels).filter(
      ({ key, size }) => (size ?? this.#bonded.get(key)?.length ?? 0) > 1,
    );
  }

  /** Where most of a bond's pods are. They are in several domains only if a label has changed under them. */
  #anchorOf({ key, depth }: Bond): Domain | undefined {
    const anchor = this.#anchors.get(key) ?? this.#domainsOf(this.#bonded.get(key) ?? [], depth)[0];
    if (anchor) this.#anchors.set(key, anchor);
    return anchor;
  }

  /** The one with the most pods comes first, and a node that has lost its label last. */
  #domainsOf(occupiers: readonly Occupier[], depth: number): Domain[] {
    const domains = occupiers.flatMap(({ node }) => this.topology.domainOf(node, depth) ?? []);
    return [...groupBy(domains, (domain) => domain)]
      .sort(([a, inA], [b, inB]) => Number(isLone(a)) - Number(isLone(b)) || inB.length - inA.length)
      .map(([domain]) => domain);
  }

  /** A bond none of whose pods has a node, as when its rack has failed, needs a domain that will hold all of them. */
  *#chooseAnchors(occupiers: readonly Occupier[], sample: NodeNeed): Pausable<void> {
    const homeless = occupiers.flatMap((one) => {
      const bonds = this.#bondsOf(one);
      const anchored = bonds.findLastIndex((bond) => this.#anchorOf(bond));
      const [last, need] = [
        bonds[anchored],
        pinnedCopy(one.need ?? { ...sample, node: undefined }, undefined),
      ];
      Object.assign(need, { place: one.place, near: this.#near, bonds: bonds.slice(anchored + 1) });
      return anchored < bonds.length - 1
        ? [{ need, within: (last && this.#anchorOf(last)) ?? this.topology.root }]
        : [];
    });
    for (const [within, alike] of groupBy(homeless, (one) => one.within)) {
      const needs = inWholeSegments(alike.map(({ need }) => need));
      if (!(yield* this.arranger.chooseDomains(needs, within, this.siblings))) continue;
      for (const { bonds = [], pinned } of needs)
        for (const { key, depth } of bonds) {
          const domain = outwardFrom(pinned?.domain).find((one) => one.depth === depth);
          if (domain) this.#anchors.set(key, domain);
        }
    }
  }
}

/** Adds a copy for each pod that a segment has yet to get. */
function inWholeSegments(needs: readonly NodeNeed[]): NodeNeed[] {
  return [...groupBy(needs, ({ bonds }) => bonds?.at(-1)?.key).values()].flatMap((alike) => {
    const length = (alike[0].bonds?.at(-1)?.size ?? 0) - alike.length;
    return [...alike, ...Array.from({ length }, () => ({ ...alike[0], node: undefined }))];
  });
}
