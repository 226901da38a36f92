"""Choosing a step for each site. A plan holds only names, so it serves batches of any shape."""

from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpyro.distributions as dist

from mmtopics.inference.derived.analysis import spreads, structure
from mmtopics.inference.derived.analysis.positions import axes_of_positions
from mmtopics.inference.derived.families import sampled_family
from mmtopics.inference.derived.families.family import Conjugate, Entry, Exact
from mmtopics.inference.derived.reading.sites import Site
from mmtopics.inference.derived.sampling.factoring import Factored

Names = tuple[str, ...]

# Each of these numbers costs the warm-up a few gradients, to measure its curvature.
_MOST_DENSE = 512
# A token's choices are drawn together, if they have at most so many combinations.
_MOST_COMBINED = 1024


class Conditional(NamedTuple):
    """The density of some sites, given all the others."""

    moving: Names
    # The sites whose densities it adds up.
    terms: Names
    # The conjugate sites among those that it integrates out. Each must be drawn anew before any
    # step depends on its value (van Dyk and Park 2008).
    integrated: Names = ()


class Tokens(NamedTuple):
    """The step for one or more choices that each token of a plate makes."""

    choices: Names
    # The other sites that read them position by position, and those that read many positions.
    own: Names
    later: Names
    # The document's Dirichlet that can be integrated out of the step, if any.
    theta: str | None


class Block(NamedTuple):
    """Shared sites that take one Hamiltonian step together."""

    # Those whose correlations the step allows for, and the others.
    dense: Names
    diagonal: Names
    # Sites that keep their standardised values meanwhile (Yu and Meng 2011).
    carried: Names = ()


class Plan:
    """The steps of a sweep.

    Args:
        traced: The model, on its example.
        hidden: Observed sites to leave out.
        predicts: Leave out a document's sites that nothing else then reads. They can be drawn
            afterwards from their priors.
    """

    def __init__(
        self, traced: Factored, hidden: Collection[str] = (), predicts: bool = False
    ) -> None:
        self.traced = traced
        sites = traced.with_role("parameter", "local", "choice", "observed")
        self.reads = {s.name: structure.density_form(traced, [s]).reads - {s.name} for s in sites}
        self.sites = {site.name: site for site in sites if site.name not in hidden}
        for site in reversed(sites) if predicts else ():
            if site.in_documents and site.role != "observed" and not self.readers([site.name]):
                del self.sites[site.name]
        drawn = [s for s in self.sites.values() if s.is_continuous and s.kind != "param"]
        self.families = {site.name: sampled_family(site) for site in drawn}
        # For each continuous site, how it enters each density that reads it.
        self.entries: dict[str, dict[str, Entry | None]] = {
            name: {r: family.entry(traced, self.sites[r], name) for r in self.readers([name])}
            for name, family in self.families.items()
        }
        exact = [site for site in drawn if self._is_exact(site)]
        self.shared_exact, self.local_exact = _apart(exact)
        self.proposed = tuple(s.name for s in drawn if s not in exact and self._is_proposed(s))
        self.shared_stepped, self.local_stepped = _apart(
            site for site in drawn if site not in exact and site.name not in self.proposed
        )
        self.thetas = tuple(name for name in self.local_exact if self._is_theta(name))
        choices = [site for site in self.sites.values() if site.role == "choice"]
        self.document_choices = tuple(site.name for site in choices if not site.plate)
        self.tokens = tuple(self._token_steps([site for site in choices if site.plate]))
        self.blocks = () if predicts else (*self._blocks(), *self._standardised_block())

    def readers(self, names: Collection[str]) -> Names:
        """The other sites whose densities depend on any of these."""
        return tuple(
            n for n in self.sites if n not in names and not self.reads[n].isdisjoint(names)
        )

    def ancestors(self, names: Collection[str]) -> frozenset[str]:
        """These sites, and all that they read, directly or through others."""
        found = set(names)
        for name, reads in reversed(self.reads.items()):
            found |= reads if name in found else set()
        return frozenset(found)

    def integrates_out(self, name: str) -> bool:
        """Whether a site is conjugate, and its counts have a probability in closed form."""
        family = self.families.get(name)
        is_exact = name in self.shared_exact + self.local_exact
        return is_exact and isinstance(family, Exact) and family.integrates_out

    def conditional(self, moving: Names, leaving_out: Collection[str] = ()) -> Conditional:
        """The density of these sites. A conjugate site whose prior reads them is integrated out."""
        terms = tuple(name for name in (*moving, *self.readers(moving)) if name not in leaving_out)
        # Its counts would change with a choice that its own readers depend on.
        by_choice = self.readers([name for name in moving if self.sites[name].role == "choice"])
        integrated = (
            name
            for name in terms
            if name not in moving and self.integrates_out(name)
            if self.entries[name].keys().isdisjoint(by_choice)
        )
        return Conditional(moving, terms, tuple(integrated))

    def conjugate(self, name: str, entry: Entry) -> Conditional:
        """The densities that a site enters in one way."""
        return Conditional((name,), tuple(n for n, e in self.entries[name].items() if e == entry))

    @property
    def hyperparameters(self) -> Names:
        """The shared sites with no exact draw, on which the spread or place of others depends."""
        priors = (self.reads[name] for name in self.families)
        factors = (self.traced.form_of(node).reads for node, _ in self.traced.multipliers.values())
        read = frozenset[str]().union(*priors, *factors)
        return tuple(name for name in self.shared_stepped if name in read)

    @property
    def has_hierarchy(self) -> bool:
        """Whether it has hyperparameters, or a site with no exact draw that sets topics' shares."""
        choices = (site for site in self.sites.values() if site.role == "choice")
        read = frozenset[str]().union(*(self.reads[site.name] for site in choices))
        return bool(self.hyperparameters or read.intersection(self.shared_stepped))

    def _is_exact(self, site: Site) -> bool:
        is_exact = isinstance(self.families[site.name], Exact)
        return is_exact and all(self.entries[site.name].values())

    def _is_proposed(self, site: Site) -> bool:
        """Whether its tokens are conjugate, so that their exact draw is a good proposal."""
        entries = self.entries[site.name]
        by_token = [entry for name, entry in entries.items() if self.sites[name].plate]
        is_conjugate = isinstance(self.families[site.name], Conjugate)
        return site.in_documents and is_conjugate and bool(by_token) and all(by_token)

    def _is_theta(self, name: str) -> bool:
        """Whether it is a document's Dirichlet that is only ever the chances of tokens' choices."""
        site, readers = self.sites[name], map(self.sites.__getitem__, self.entries[name])
        is_one_row = site.distribution is dist.Dirichlet and site.shape[1:-1] == (1,)
        return is_one_row and all(
            (reader.role == "choice" and reader.plate and "scale" not in reader.parts)
            and ("mask" not in reader.parts or reader.kind == "implied")
            and self.traced.is_copy(reader.parts["chances"], name)
            for reader in readers
        )

    def _later_readers(self, choice: Site) -> Names:
        axes = axes_of_positions(self.traced.program, self.traced.nodes[choice.name])

        def is_own(site: Site) -> bool:
            if site.is_continuous or choice.name in self.traced.form(site, "topics").reads:
                return False
            nodes = (n for part in structure.density_parts(site) for n in site.parts[part].nodes)
            return site.shape == choice.shape and all(axes.get(node, 1) == 1 for node in nodes)

        return tuple(name for name in self.readers([choice.name]) if not is_own(self.sites[name]))

    def _token_steps(self, choices: list[Site]) -> Iterator[Tokens]:
        later = {site.name: self._later_readers(site) for site in choices}
        for plate in dict.fromkeys(site.plate for site in choices):
            names = tuple(site.name for site in choices if site.plate == plate)
            n_combined = prod(self.sites[name].n_choices for name in names)
            together = n_combined <= _MOST_COMBINED and not any(map(later.get, names))
            for group in [names] if together else [(name,) for name in names]:
                own = tuple(name for name in self.readers(group) if name not in later[group[0]])
                # A plate that is entered again may read a choice where this one has no token.
                is_plain = all(self.sites[name].plate == plate for name in own)
                thetas = (name for name in self.thetas if is_plain and name in self.reads[group[0]])
                yield Tokens(group, own, later[group[0]], None if group[1:] else next(thetas, None))

    def _block(self, names: Collection[str], carried: Names = ()) -> Block:
        sizes = {name: prod(self.sites[name].shape) for name in self.sites if name in names}
        ordered = sorted(sizes, key=sizes.__getitem__)
        n_dense = sum(total <= _MOST_DENSE for total in accumulate(map(sizes.__getitem__, ordered)))
        return Block(tuple(ordered[:n_dense]), tuple(ordered[n_dense:]), carried)

    def _blocks(self) -> Iterator[Block]:
        """Sites move together if any density reads them together."""
        groups = [{name} for name in self.shared_stepped]
        for name in self.sites:
            joined = [group for group in groups if group & {name, *self.reads[name]}]
            groups = [group for group in groups if group not in joined]
            groups += [set[str]().union(*joined)] * bool(joined)
        return map(self._block, groups)

    def _standardised_block(self) -> Iterator[Block]:
        """Spreads move again, with their effects in whichever form the model does not use."""
        traced, stepped, drivers = self.traced, set(self.shared_stepped), {}
        for name in (*self.shared_stepped, *self.local_stepped, *self.shared_exact):
            if spreads.can_be_standardised(site := self.sites[name]):
                # A large site in a location, such as a regression's matrix, is too costly here.
                small = self._block(traced.form(site, spreads.LOCATION).reads & stepped).dense
                own = traced.form(site, spreads.SCALE, spreads.ROOT).reads & stepped | set(small)
                if own:
                    drivers[name] = own
        for name, (node, _) in traced.multipliers.items():
            own = traced.form_of(node).reads
            is_free = name in self.sites and not self.reads[name] & traced.nodes.keys()
            fits = _fits(traced.program.types[node].shape, traced.sites[name].shape)
            if is_free and fits and own <= stepped - drivers.keys() - traced.multipliers.keys():
                drivers[name] = own
        if moving := set[str]().union(*drivers.values()) - drivers.keys():
            yield self._block(moving, tuple(name for name in self.sites if name in drivers))


def _apart(sites: Iterable[Site]) -> tuple[Names, Names]:
    """The names of the shared sites among these, and of the documents' own."""
    sites = list(sites)
    shared, local = (tuple(s.name for s in sites if s.in_documents == own) for own in (False, True))
    return shared, local


def _fits(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    """Whether one shape broadcasts to another, once any leading axes of size 1 are dropped."""
    pairs = zip(shape[::-1], (*whole[::-1], *[1] * len(shape)), strict=False)
    return all(size in (1, wanted) for size, wanted in pairs)
