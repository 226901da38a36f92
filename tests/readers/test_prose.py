"""The words that prose is split into."""

import random
import unicodedata

import pytest

from mmtopics.readers.prose import STOP_WORDS
from mmtopics.readers.tokeniser import words_of


def words(text):
    return " ".join(words_of([text], STOP_WORDS)[0])


@pytest.mark.parametrize(
    "text",
    [
        "BRCA1 BRCA2 p53 H1N1 5G CO2 1990s",
        "COVID-19 SARS-CoV-2 IL-6 5-HT2A GPT-3.5 PM2.5 H.264 1,3-butadiene α-synuclein",
        "R&D AT&T C++ C# CD4+ I/O U.S Ph.D node.js snake_case o'clock",
        'col·lecció צה"ל צה״ל',
        "λόγος Straße ภาษา น้ำ",
        "می\u200cخواهم ශ්\u200dරී",
    ],
)
def test_a_term_stays_whole_and_keeps_its_spelling(text):
    assert words(f"({text}).") == text.lower()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ΛΟΓΟΣ.ΟΔΟΣ İzmir’s", "λογος οδος izmir"),
        ("CO₂ km² ﬁnal ＧＰＴ４ 𝐛𝐨𝐥𝐝 Acme™", "co2 km2 final gpt4 bold acme"),
        ("covid\u201119 covid\u201019", "covid-19 covid-19"),
        ("COVID–19 IL−6 o´clock east–west", "covid-19 il-6 o'clock east west"),
        ("de\u0301\u200cbat", "débat"),
        ("well-\nknown parlia\u00ad\r\nment", "well-known parliament"),
        ("كتـــاب", "كتاب"),
        ("ภาษา\u200bไทย", "ภาษา ไทย"),
        ("2020 3.5 1,000 12-14 1990's 1️⃣", ""),
        ("taxes.Jobs cats&dogs yes/maybe", "taxes jobs cats dogs yes maybe"),
        ("war--peace east—west p53,5G", "war peace east west p53 5g"),
        ("herons, e.g. _grey_ ones 'wade' #birds", "herons grey ones wade birds"),
    ],
)
def test_typography_and_punctuation_make_no_new_word(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize("seed", range(10))
def test_what_cannot_be_seen_changes_no_word(seed):
    rng, text = random.Random(seed), "Parliament débat, λόγος; бюджет BRCA1 covid-19."
    unseen = [*"\u00ad\u034f\u200b\u200c\u200d\u200e\u202c\u2060\ufe0f\ufeff", "&shy;", "<wbr>"]
    hidden = "".join(letter + rng.choice(["", *unseen]) for letter in text)
    assert words(unicodedata.normalize(rng.choice(["NFC", "NFD"]), hidden)) == words(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k<n holds, unless n>2", "holds unless"),
        ("dose<threshold helps patients aged>limit", "dose threshold helps patients aged limit"),
        ("a<b holds unless b>c, <b>clearly</b>", "holds unless clearly"),
        ("x<y given z=1 unless w>2", "given unless"),
        ("List<String> <laughs> p &lt;small&gt;", "list string laughs small"),
        (
            "health&ethics salt &amp;amp; caf&eacute;&nbsp;cr&#232;me",
            "health ethics salt café crème",
        ),
        ("<P ALIGN=left>heron<br>goat<BR/>wren</P><td nowrap>owl</td>", "heron goat wren owl"),
        ("<img alt=\"a > b\" src=x.png ismap>heron<a\nhref='u'>goat</a>", "heron goat"),
        ("\x1b[1;32mheron\x1b[0m", "heron"),
        ("CO<sub>2</sub> <b>H</b>eron <jats:p>goat</jats:p><o:p/>", "co2 heron goat"),
        ("<!DOCTYPE html><style>p {color: red}</style><!-- hidden -->heron", "heron"),
        ("heron https://a.example/b?c=d&e—goat www.a.example <ann@a.example>", "heron goat"),
        ("狗https://a.example/b，猫 [heron](ftp://a.example) recall@10", "狗 猫 heron recall"),
    ],
)
def test_only_real_markup_and_links_are_dropped(text, expected):
    assert words(text) == expected
