"""Reading and changing a packet's keywords, keeping its lists and our record consistent."""

from collections.abc import Iterable, Sequence

from mmtopics.corpus.names import among, name_key, union, without
from mmtopics.photos.item import Decision, Keywords, Trail
from mmtopics.photos.metadata import lists, record
from mmtopics.photos.metadata.lists import DIGIKAM, FLAT, LIGHTROOM, MAIN, Entry, KeywordList
from mmtopics.photos.metadata.packet import Packet
from mmtopics.photos.metadata.record import Record


class KeywordEditor:
    """Reads and changes the keywords of one packet.

    A photo manager updates only the lists that it knows. So when the editor is made, it looks for
    keywords that were deleted from one list since we last wrote, and deletes them from the others.
    """

    def __init__(self, packet: Packet) -> None:
        self.packet, self.record = packet, Record(packet)
        if version := self.record.version:
            self._propagate_deletions(in_every_list=version > 1)

    def keywords(self) -> Keywords | None:
        """The packet's keywords, or None if it has none and was not emptied or written by us.

        The tags that a program keeps for itself do not count.
        """
        entries = self._entries()
        emptied = FLAT.name in self.packet and not any(self.packet.texts(one.name) for one in MAIN)
        if not (entries or emptied or self.record.version):
            return None
        suggested = self.record.keywords(record.SUGGESTED)
        return Keywords(
            own=without(_present(entries), suggested),
            trails=list(dict.fromkeys(_trails(entries))),
            suggested=suggested,
            decisions=self.record.decisions(),
        )

    def follow(self, keywords: Sequence[str], trails: Sequence[Trail]) -> None:
        """Copy into this sidecar the changes to the picture's own keywords since the last copy.

        Programs that read the sidecar would not see those changes otherwise.
        """
        copied = self.record.keywords(record.COPIED)
        for keyword in without(copied, keywords):
            self._delete(keyword)
        added = without(without(keywords, copied), _present(self._entries()))
        for keyword in added:
            self._list(keyword, _places(keyword, trails), [FLAT, LIGHTROOM])
        self.record.withdraw_refusals(added)
        self.packet.set_texts(record.COPIED, keywords)

    def suggest(self, trail: Trail) -> None:
        """Add a keyword that nobody has reviewed."""
        self.record.suggest(trail[-1])
        self._list(trail[-1], [trail], MAIN)

    def decide(self, decision: Decision, trail: Trail) -> None:
        """Add an accepted keyword, or take out any other, and record the decision."""
        if decision.verdict == "accepted":
            self._list(decision.keyword, [trail], MAIN)
        else:
            self._unlist(decision.keyword, MAIN + lists.MINOR)
        self.record.decide(decision)

    def mirror(self, *, is_new: bool) -> None:
        """Put the keywords into every main list, since each program reads only the one it prefers.

        This is the last step before saving. Each of the owner's keywords is copied only once, so
        that it does not come back after the owner deletes it from a list. Lists that another
        program made before our first write stay as that program left them.
        """
        entries, ours = self._entries(), self.record.written()
        trails = _trails(entries)
        leaves, levels = (t[-1] for t in trails), (level for t in trails for level in t)
        only_parents = without(levels, leaves)
        seen_before = self.record.version > 1
        targets = [one for one in MAIN if is_new or seen_before or not self._had(one, ours)]
        earlier = {name_key(word): own for word, own in self.record.mirrored().items()}
        mirrored = {}
        for keyword in without(_present(entries), ours):
            if name_key(keyword) in earlier:
                mirrored[keyword] = earlier[name_key(keyword)]
            else:
                wanted = targets if without([keyword], only_parents) else []
                added = self._list(keyword, _places(keyword, trails), wanted)
                mirrored[keyword] = [one.prefix for one in added]
        for keyword in () if seen_before else ours:
            self._list(keyword, _places(keyword, trails), MAIN)
        self.record.set_mirrored(mirrored)
        self.packet.set_text(record.VERSION, str(record.CURRENT_VERSION))

    def _had(self, source: KeywordList, ours: Sequence[str]) -> bool:
        """Whether the list has anything in it that is not ours."""
        entries = [one for one in self._entries() if one.source == source]
        return bool(without(_present(entries), ours))

    def _entries(self) -> list[Entry]:
        owners = [*self.record.keywords(record.COPIED), *self.record.mirrored()]
        return lists.read_entries(self.packet, self.record.written(), owners)

    def _propagate_deletions(self, in_every_list: bool) -> None:
        entries = self._entries()
        parents = {name_key(level) for one in entries for level in one.trail[:-1]}
        for keyword in self.record.written():
            found = _sources(keyword, entries)
            # Lightroom may leave a plain keyword out of its own list. But darktable keeps a parent
            # in the flat list, so a parent's deletion shows in Lightroom's list alone.
            needed = {FLAT, DIGIKAM, *[LIGHTROOM] * (name_key(keyword) in parents)}
            if not found or (in_every_list and not needed <= found):
                self._delete(keyword)
        mirrored = self.record.mirrored()
        for keyword, prefixes in self.record.mirrored().items():
            # If only our own copies of the keyword are left, the owner has deleted it.
            if all(one.prefix in prefixes for one in _sources(keyword, entries)):
                self._unlist(keyword, MAIN)
                del mirrored[keyword]
        self.record.set_mirrored(mirrored)
        self.record.withdraw_refusals(_present(self._entries()))

    def _delete(self, keyword: str) -> None:
        """Take out a keyword that the owner deleted elsewhere, and never suggest it again."""
        self._unlist(keyword, MAIN + lists.MINOR)
        if among([keyword], self.record.keywords(record.SUGGESTED)):
            self.record.decide(Decision(keyword, "rejected"))
        elif among([keyword], self.record.written()):
            self.record.decide(Decision(keyword, "deleted"))

    def _list(
        self, keyword: str, places: Sequence[Trail], sources: Iterable[KeywordList]
    ) -> list[KeywordList]:
        """Add a keyword to each of the lists that lacks it, and return the lists that changed."""
        found = _sources(keyword, self._entries())
        lacking = [source for source in sources if source not in found]
        for source in lacking:
            standing = self.packet.texts(source.name)
            for text in without(union(map(source.text, places)), standing):
                self.packet.append(source.name, text, source.kind)
        return lacking

    def _unlist(self, keyword: str, sources: Iterable[KeywordList]) -> None:
        """Remove a keyword's entries, and the parents that were listed only because of it."""
        key, entries = name_key(keyword), self._entries()
        going = [one for one in entries if one.keywords.keys() == {key}]
        staying = (one.trail for one in entries if one.source != FLAT and one not in going)
        needed = [level for trail in staying for level in trail]
        going += [one for one in entries if not one.keywords and without([one.text], needed)]
        for source in sources:
            if source in MAIN:
                texts = [one.text for one in going if one.source == source]
            else:
                standing = self.packet.texts(source.name)
                texts = [t for t in standing if name_key(source.trail(t, [keyword])[-1]) == key]
            self.packet.discard(source.name, texts.__contains__)


def _present(entries: Iterable[Entry]) -> list[str]:
    return union(*(entry.keywords.values() for entry in entries))


def _sources(keyword: str, entries: Iterable[Entry]) -> set[KeywordList]:
    key = name_key(keyword)
    return {entry.source for entry in entries if key in entry.keywords}


def _trails(entries: Iterable[Entry]) -> list[Trail]:
    """Those of the hierarchies' entries that are a keyword as it was given, not a piece of one."""
    return [e.trail for e in entries if e.source != FLAT and name_key(e.trail[-1]) in e.keywords]


def _places(keyword: str, trails: Iterable[Trail]) -> list[Trail]:
    return [trail for trail in trails if name_key(trail[-1]) == name_key(keyword)] or [(keyword,)]
