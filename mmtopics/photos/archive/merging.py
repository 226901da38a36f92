"""Deciding which keywords a sidecar should gain and lose, and applying that to its content."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from mmtopics.corpus.names import among, name_key, without
from mmtopics.errors import InputError
from mmtopics.photos.datasets.review import timestamp
from mmtopics.photos.item import Decision, Item, Keywords, Trail, keyword_of, trail_of
from mmtopics.photos.metadata import inheritance, record, sidecars
from mmtopics.photos.metadata.editing import KeywordEditor
from mmtopics.photos.metadata.embedded import Embedded
from mmtopics.photos.metadata.keywords import follow, view_of
from mmtopics.photos.metadata.packet import FORBIDDEN, Packet
from mmtopics.photos.metadata.sidecars import Sidecars


class Plan(NamedTuple):
    """What each of a file's sidecars should record."""

    decisions: list[Decision]
    suggestions: list[str]
    # Where the archive keeps each keyword, by `name_key`.
    places: Mapping[str, Trail]

    def trail(self, label: str) -> Trail:
        """A label's path in the keyword hierarchy: its own, or else the archive's for it.

        A label with a bar states its own, so `|Rome` is at the top level.
        """
        trail = trail_of(label)
        place = self.places.get(name_key(label), trail)
        # At the top level, the label keeps its own spelling: "people" beside "People|Marie Curie".
        return place if place[1:] and "|" not in label else trail

    def with_standing(self, standing: Keywords) -> "Plan":
        """The plan with what the file has recorded already, to keep two sidecars alike."""
        undecided = without(standing.suggested, (one.keyword for one in self.decisions))
        return self._replace(
            decisions=[*standing.decisions, *self.decisions],
            suggestions=[*undecided, *self.suggestions],
        )


def places_in(trails: Iterable[Sequence[str]]) -> dict[str, Trail]:
    """The deepest place of each word that is in a hierarchy, by `name_key`."""
    nested = (own for own in trails if own[1:] and not FORBIDDEN.search("".join(own)))
    places = {tuple(own[: depth + 1]) for own in nested for depth in range(len(own))}
    return {name_key(place[-1]): place for place in sorted(places, key=lambda p: (len(p), p))}


def make_plan(
    item: Item, suggested: Iterable[str], standing: Keywords, places: Mapping[str, Trail]
) -> Plan:
    """Plan the decisions and suggestions that a file does not have yet.

    `standing` holds the keywords that the file has now.
    """
    now = timestamp(datetime.now(UTC))
    decisions = [
        one._replace(time=one.time or now)
        for one in item.decisions
        if _can_be_written(one.label)
        and one.overrules(standing.decisions)
        and not among([one.keyword], _owners(standing))
    ]
    # Labels that came from the keywords may be parts of one that a program had joined.
    settled = [*_settled(standing), *(item.labels if item.keywords else ())]
    settled += [one.keyword for one in item.decisions]
    new = [one for one in suggested if _can_be_written(one) and without([keyword_of(one)], settled)]
    return Plan(decisions, new, places)


def merge(
    content: bytes | None, plan: Plan, embedded: Embedded, hidden: Sidecars
) -> tuple[Packet, list[tuple[str, str]]]:
    """Apply the plan to a sidecar's `content`, and list each change as an action and a label.

    Programs read a sidecar in place of the file's `embedded` metadata and the `hidden` sidecars, so
    those are copied into it. If there are no changes, the packet must not be saved.
    """
    packet = sidecars.parse(content or b"")
    as_read, version = packet.to_bytes(), record.Record(packet).version
    editor, refusal = _opened(packet, not (content or b"").strip(), embedded, hidden)
    changes: list[tuple[str, str]] = []
    for one in plan.decisions:
        standing = editor.keywords() or Keywords([])
        # A keyword of the owner's own is never removed.
        protected = one.verdict != "accepted" and among([one.keyword], _owners(standing))
        if one.overrules(standing.decisions) and not protected:
            if _moves(one, standing):
                editor.decide(one._replace(verdict="cleared"), ())
            editor.decide(one, plan.trail(one.label))
            changes.append(("rejected" if one.verdict == "deleted" else one.verdict, one.label))
    for label in plan.suggestions:
        if without([keyword_of(label)], _settled(editor.keywords() or Keywords([]))):
            editor.suggest(plan.trail(label))
            changes.append(("suggested", label))
    if not (changes or version):
        return packet, []
    if refusal:
        raise InputError(f"a sidecar would hide metadata that cannot be copied: {refusal}")
    editor.mirror(is_new=version < record.CURRENT_VERSION and record.COPIED in editor.packet)
    return editor.packet, changes or [("updated", "")] * (editor.packet.to_bytes() != as_read)


def _opened(
    packet: Packet, is_new: bool, embedded: Embedded, hidden: Sidecars
) -> tuple[KeywordEditor, str]:
    """Open a sidecar with all that it hides copied in, and give any reason not to write it."""
    faults = [embedded.fault] if embedded.fault else []
    view = view_of(embedded, hidden, faults)
    shared = [] if faults else [sidecars.parse(sidecars.read_bytes(one)) for one in hidden.shared]
    sources = [*shared, *embedded.packets]
    if is_new and not faults:
        packet = inheritance.started_from(sources[0])
    editor = KeywordEditor(packet)
    # Version 1 copied only the keywords into the sidecars that it made.
    if is_new or (editor.record.version == 1 and record.COPIED in packet):
        starts_hiding = is_new
        packet.set_text(record.INHERITED, "")
    else:
        starts_hiding = editor.keywords() is None
    if faults:
        return editor, faults[0] if starts_hiding else ""
    if record.INHERITED in packet:
        inheritance.inherit(packet, sources)
    if starts_hiding or record.COPIED in packet:
        follow(editor, view)
    return editor, ""


def _moves(decision: Decision, standing: Keywords) -> bool:
    """Whether the decision states a place for one of our keywords, which stands elsewhere."""
    is_ours = among([decision.keyword], [*standing.suggested, *standing.with_verdict("accepted")])
    is_elsewhere = "|" in decision.label and trail_of(decision.label) not in standing.trails
    return bool(is_ours) and is_elsewhere


def _can_be_written(label: str) -> bool:
    return bool(keyword_of(label)) and not FORBIDDEN.search(label)


def _owners(keywords: Keywords) -> list[str]:
    return without(keywords.own, keywords.with_verdict("accepted"))


def _settled(keywords: Keywords) -> list[str]:
    """The keywords that are not to be suggested."""
    refused = keywords.with_verdict("rejected", "deleted")
    return [*keywords.own, *keywords.suggested, *refused]
