"""Each language's stop words and stemmer, and telling which language a text is in."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from mmtopics.errors import InputError, warn
from mmtopics.readers import prose

NO_LANGUAGE = "none"

# Running text has these as well as the stop words of a caption.
_OF_RUNNING_TEXT = """
    again already although always am aren't can't cannot couldn't didn't doesn't doing don't else
    even ever every get got hadn't hasn't haven't he'd herself himself however i'd i'll i'm i've
    isn't let may might must myself neither never nor now once only ours own per quite rather really
    said same say says shall should shouldn't since still themselves they'd they'll they're they've
    though thus until wasn't we'd we'll we're we've well weren't whether whom why won't wouldn't yet
    you'd you'll you're you've yours yourself
"""
# Words in six of the published lists that can be what a text is about. They are kept.
_MEANINGFUL = {
    "de": """beispiel dasein ehrlich ende ernst gott jahr jahre jahren mann mensch menschen mittel
        ordnung recht rechte rechten rechter rechtes sache tag tage tagen tat wissen zeit""",
    "es": """acuerdo cuenta empleais emplean emplear empleas empleo estado estados general horas
        informo lugar mayor medio pais pasado poder sal tiempo trabaja trabajais trabajamos trabajan
        trabajar trabajas trabajo uso valor verdad""",
    "fr": """droite effet essai état force gens mine mot naturel naturelle naturelles parole passé
        personnes pièce retour sein sujet valeur voie""",
    "it": """anni anno attesa caso citta città comprare consiglio forza futuro generale gente giorni
        giorno gruppo luogo mesi miliardi milioni mondo nome paese persone posto registrazione scopo
        stati stato tempo titolo uomo vita""",
    "pt": """ano anos apoio área caminho conselho corrente custa direita dúvida estado falta grupo
        local lugar maioria maiorias meses noite nome nível número obra pessoas poder posição povo
        questão relação sistema tempo trabalhar trabalho valor verdade viagem""",
    "ru": """белый вечер взгляд вода война вопрос времени время глаз год года году голова голос
        город дверь дело день деньги дом дорога друг душа жена женщина жизнь жить земля имя книга
        комната конец лицо любить люди мать машина место минута мир мира москва народ нога ночь окно
        отец писать плечо пол правда процентов путь работа работать ребенок россия рука русский свет
        сила слово случай советский старый стол сторона страна товарищ улица утро час человек""",
}
# Snowball's stemmers, by the languages' ISO 639-1 codes.
_NAMES = {
    **{"ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german"},
    **{"el": "greek", "en": "english", "eo": "esperanto", "es": "spanish", "et": "estonian"},
    **{"eu": "basque", "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish"},
    **{"hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian"},
    **{"lt": "lithuanian", "nl": "dutch", "no": "norwegian", "pl": "polish", "pt": "portuguese"},
    **{"ro": "romanian", "ru": "russian", "sv": "swedish", "tr": "turkish", "uk": "ukrainian"},
}
# A text is in a language if its stop words are this share of the terms, and there are so many.
_LEAST_SHARE, _LEAST_DISTINCT = 0.12, 5
# English has few words with other letters than ASCII's. Under so many terms, that shows little.
_MOST_FOREIGN, _LEAST_TERMS = 0.2, 200


def codes_of(language: str) -> list[str]:
    """The code of each language in a text such as "German, en"."""
    import stopwordsiso

    by_name = {name: code for code, name in _NAMES.items()}
    given = (one.strip().lower() for one in language.split(","))
    codes = [by_name.get(one, one) for one in given if one != NO_LANGUAGE]
    if unknown := [code for code in codes if not stopwordsiso.has_lang(code)]:
        raise InputError(
            f"there are no stop words for the language {unknown[0]!r}; give {NO_LANGUAGE!r} and a "
            f"list of your own, or one of {', '.join(sorted(stopwordsiso.langs()))}"
        )
    return codes


@cache
def stop_words_of(code: str) -> frozenset[str]:
    """Those of Stopwords ISO. Its English list has words such as "world", so that is our own."""
    import stopwordsiso

    if code == "en":
        return prose.STOP_WORDS | frozenset(_OF_RUNNING_TEXT.split())
    # `prose.terms_of` spells an apostrophe in one way.
    listed = frozenset(word.lower().replace("’", "'") for word in stopwordsiso.stopwords(code))
    return listed.difference(_MEANINGFUL.get(code, "").split())


def stemmer_of(codes: list[str]) -> Callable[[str], str]:
    """Snowball's stemmer for the first of these languages."""
    import snowballstemmer

    if (name := _NAMES.get(codes[0]) if codes else None) not in snowballstemmer.algorithms():
        known = (code for code in _NAMES if _NAMES[code] in snowballstemmer.algorithms())
        raise InputError(f"stemming needs one of these languages: {', '.join(known)}")
    stem: Callable[[str], str] = snowballstemmer.stemmer(name).stemWord
    return stem


def language_of(uses: Counter[str]) -> str:
    """The language of a text with these terms. It is English, or else a warning says what it is."""
    import stopwordsiso

    english, least = stop_words_of("en"), _LEAST_SHARE * uses.total()

    def count(words: frozenset[str]) -> int:
        found = [uses[word] for word in words if word in uses and prose.is_word(word)]
        return sum(found) * (len(found) >= _LEAST_DISTINCT)

    others = {code: count(stop_words_of(code) - english) for code in sorted(stopwordsiso.langs())}
    if others[best := max(others, key=others.__getitem__)] > least:
        found = best + ",en" * (count(english - stop_words_of(best)) > least)
        warn(
            f"the text is not plain English, so it loses the stop words of the language {found!r}; "
            "--language (language=) settles that, and --stop-words can keep any of them"
        )
        return found
    n_foreign = sum(n for term, n in uses.items() if not term.isascii())
    if uses.total() >= _LEAST_TERMS and n_foreign > _MOST_FOREIGN * uses.total():
        warn(
            "the text is not English, and no list of stop words suits it, so it keeps them; give "
            f"--stop-words (stop_words=), and --language {NO_LANGUAGE}"
        )
    return "en"
