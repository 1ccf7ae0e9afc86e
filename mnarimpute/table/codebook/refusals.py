"""Labels that stand for no answer, such as "Refused" and "Don't know"."""

import re
import unicodedata
from collections.abc import Hashable, Mapping

import pandas as pd

_REFUSED = (
    r"refus|rechaz|rifiut|recus|verweiger|weiger|odmow|odmit|kieltayty|vagra|n[ae]gt|nekt|declin"
    r"|prefer\w* (not|no |nao|non|ne pas)|rather not|no (answer|response|reply|comment)"
    r"|not (answered|stated|ascertained|reported|given|recorded)|unanswered|non.?respon|^missing"
    r"|keine (angabe|antwort)|^k a$|(sans|pas de|non) repon|ne repond|no (contesta|responde)"
    r"|nao respond|sem resposta|sin respuesta|non rispond|nessuna risposta|geen antwoord"
    r"|wil niet|brak odpowiedzi|bez odpovedi|ej svar|vill (inte|ej)|ikke svar|uoplyst|ei vastau"
    r"|cevap yok|nem valaszol|tidak menjawab|^ns ?n[cr]$"
    r"|отказ|нет ответа|відмов|αρν|拒|無回答|无回答|무응답|거부|رفض"
)
_UNKNOWN = (
    r"do ?n ?o?t (know|remember|recall)|not sure|unsure|can ?n?o? ?t (say|choose)|^dk\b|^unknown$"
    r"|weiss (ich )?nicht|ne sai[st] pas|^nsp$|no (lo )?(se|sabe)\b|nao (sei|sabe)|non (so|sa)\b"
    r"|weet (ik |het )?niet|nie wiem|trudno powiedziec|nevi[me]|vet (inte|ikke|ej)|ved ikke"
    r"|en (osaa|tieda)|bilmiyor|nem tudo?[mj]|nu stiu|ne znam|tidak tahu"
    r"|не зна|затрудня|δεν (ξερω|γνωριζω)"
    r"|不知道|わからない|分からない|모름|모르|لا اعرف"
)
_SHARED_ANSWERS = (
    r"^(other|none|no|not|never|both|neither|mixed|neutral|andere|sonstig|kein|nie|autre|aucun"
    r"|jamais|otr[oa]|ning|nunca|outr[oa]|nenh|altr[oa]|nessun|mai|overig|geen|inn[aey]|annat)"
)
SHARED_AT_MOST = 0.2  # of a column's rows


def is_refusal(label: object) -> bool:
    return bool(re.search(_plain(_REFUSED, keep=True), _plain(label)))


def is_dont_know(label: object) -> bool:
    return bool(re.search(_plain(_UNKNOWN, keep=True), _plain(label)))


def shared_labels(shares: Mapping[Hashable, pd.Series]) -> set[Hashable]:
    """Rare labels of two questions that have no other in common: in any language, not answers.

    `shares` has the share of each label in each column.
    """
    rests: dict[Hashable, list[set[Hashable]]] = {}
    for own in shares.values():
        common = set(own.index[own > SHARED_AT_MOST])
        for label in own.index.difference(list(common), sort=False) if len(common) > 0 else ():
            rests.setdefault(label, []).append(common)
    words = (label for label in rests if len(_plain(label)) > 2 and not _plain(label).isdigit())
    return {
        label
        for label in words
        if not re.search(_SHARED_ANSWERS, _plain(label))
        and any(_unrelated(rests[label][0], other, shares) for other in rests[label][1:])
    }


def _unrelated(a: set[Hashable], b: set[Hashable], shares: Mapping[Hashable, pd.Series]) -> bool:
    """Whether no column has labels of both sets, as two items on one scale would."""
    return not any(a & set(own.index) and b & set(own.index) for own in shares.values())


def _plain(label: object, *, keep: bool = False) -> str:
    """Without accents and, unless it is a pattern to `keep`, in lower case without punctuation."""
    text = unicodedata.normalize("NFKD", str(label) if keep else str(label).casefold())
    text = "".join(letter for letter in text if not unicodedata.combining(letter))
    return text if keep else re.sub(r"[\W_]+", " ", text).strip()
