"""Our own properties in a sidecar, which say what we wrote there and what its owner decided.

docs/formats.md describes the format.
"""

from collections.abc import Iterable

from mmtopics.corpus.names import among, name_key, union
from mmtopics.errors import InputError
from mmtopics.photos.item import Decision, Verdict, keyword_of
from mmtopics.photos.metadata.packet import Packet, qualified

CURRENT_VERSION = 2

VERSION = qualified("mmtopics:Version")
# Keywords that we wrote and nobody has reviewed.
SUGGESTED = qualified("mmtopics:Suggested")
# The keywords with each verdict, and the time of each decision.
VERDICTS: dict[Verdict, str] = {
    "accepted": qualified("mmtopics:Accepted"),
    "rejected": qualified("mmtopics:Rejected"),
    "deleted": qualified("mmtopics:Deleted"),
}
DECIDED = qualified("mmtopics:Decided")
# The picture's keywords and other fields, as they were when we last wrote.
COPIED, INHERITED = qualified("mmtopics:Copied"), qualified("mmtopics:Inherited")
# The owner's keywords when we last wrote, each with the lists in which we repeated it.
MIRRORED = qualified("mmtopics:Mirrored")

ABOUT_THE_SIDECAR = VERSION, COPIED, INHERITED, MIRRORED
NAMES = SUGGESTED, DECIDED, *VERDICTS.values(), *ABOUT_THE_SIDECAR


class Record:
    """Reads and changes the `mmtopics:` properties of a packet."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet

    @property
    def version(self) -> int:
        """The format of our properties, or 0 if we have never written to the packet.

        Version 1 did not state its number, so it is recognised by having any of the properties.
        """
        if not (stated := self._packet.texts(VERSION)):
            return int(any(name in self._packet for name in NAMES))
        if not stated[0].isdecimal() or int(stated[0]) > CURRENT_VERSION:
            raise InputError(f"it has format {stated[0]}, newer than this mmtopics reads; upgrade")
        return int(stated[0])

    def keywords(self, name: str) -> list[str]:
        """The keywords in one of the lists."""
        return union(map(keyword_of, self._packet.texts(name)))

    def written(self) -> list[str]:
        """The keywords that we added to the packet, and that should still be there."""
        return union(self.keywords(SUGGESTED), self.keywords(VERDICTS["accepted"]))

    def decisions(self) -> list[Decision]:
        """The latest decision on each keyword. One with a time but no verdict was cleared."""
        timed = (text.partition(" ") for text in self._packet.texts(DECIDED))
        found = {name_key(word): Decision(word, "cleared", time) for time, _, word in timed}
        for verdict, name in VERDICTS.items():
            for word in self.keywords(name):
                earlier = found.get(name_key(word))
                found[name_key(word)] = Decision(word, verdict, earlier.time if earlier else "")
        return list(found.values())

    def suggest(self, keyword: str) -> None:
        """Note a keyword as written but not reviewed."""
        self._packet.append(SUGGESTED, keyword)

    def decide(self, decision: Decision) -> None:
        """Record a decision. If it has no time, the time of the keyword's last one is kept."""
        key = name_key(decision.keyword)
        for name in (SUGGESTED, *VERDICTS.values()):
            self._packet.discard(name, lambda text: name_key(keyword_of(text)) == key)
        if decision.verdict in VERDICTS:
            self._packet.append(VERDICTS[decision.verdict], decision.keyword)
        if decision.time:
            self._packet.discard(DECIDED, lambda text: name_key(text.partition(" ")[2]) == key)
            self._packet.append(DECIDED, f"{decision.time} {decision.keyword}")

    def withdraw_refusals(self, keywords: Iterable[str]) -> None:
        """Forget that these were rejected or deleted, because the owner has since added them."""
        refused = union(self.keywords(VERDICTS["rejected"]), self.keywords(VERDICTS["deleted"]))
        for keyword in among(refused, keywords):
            self.decide(Decision(keyword, "cleared"))

    def mirrored(self) -> dict[str, list[str]]:
        """Each of the owner's keywords, and the prefixes of the lists in which we repeated it."""
        entries = (text.partition("|") for text in self._packet.texts(MIRRORED))
        return {keyword: prefixes.split() for prefixes, _, keyword in entries}

    def set_mirrored(self, mirrored: dict[str, list[str]]) -> None:
        """Store what `mirrored` returns."""
        if mirrored != self.mirrored():
            texts = [f"{' '.join(prefixes)}|{keyword}" for keyword, prefixes in mirrored.items()]
            self._packet.set_texts(MIRRORED, texts)
