"""What a channel's label says: the marker, apart from its metal, its dye and its phospho-site."""

import re
import unicodedata
from functools import lru_cache

GREEK = str.maketrans("αβγδεζθκλμ", "abgdezqklu")

# Cadmium keeps its letter case, or CD114 would be a metal.
_ELEMENT = (
    "(?:Rh|Pd|(?-i:Cd)|In|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi)"
)
_MASS = r"(?:1\d\d|20\d)"
_METAL = rf"(?:{_ELEMENT}{_MASS}|{_MASS}{_ELEMENT}|Y89|89Y)(?:[._]?D[id])?"
_DYE = (
    r"(?:FITC|PE|APC|PerCP|AmCyan|Pac(?:ific)?[ .]?(?:Blue?|Orange)|Cy\d(?:[.-]?5)?|FL\d+"
    r"|(?:Alexa(?:[ .]?Fluor)?|AF|Ax|A|BV|BUV|BB|V|eFluor|eF|Qdot)[ .]?[3-8]\d\d)"
    r"(?:[-./ ]?(?:Cy\d(?:[.-]?5)?|H7|CF594|TR|Texas Red|(?:Vio|Fire|Dazzle|R) ?\d{3}))?"
    r"(?:[-. ][AH])?"
)
_TAG = re.compile(rf"(?<![^\W_])(?:(?:FJ)?Comp[-.])?({_METAL}|{_DYE})(?![^\W_])", re.IGNORECASE)
_BRACKETS = re.compile(r"[(\[<]([^()\[\]<>]*)[)\]>](?:D[id]\b)?")
# The first letter of PIP3 is no prefix, and IP3 is another molecule.
_PHOSPHO = re.compile(r"(?:phospho|p(?!ip\d))[-_. ]?", re.IGNORECASE)
_SITES = re.compile(r"(?:p?(?:[sty]|ser|thr|tyr)\d{2,4})+$")
_TECHNICAL = re.compile(
    r"(?:[FS]SC?|time|hdr|width|center|offset|residual|(?:event|cell)[_ ]?(?:length|num\w*|id)"
    r"|file ?num\w*|bead ?dist|barcode|umap\d?|t-?sne\d?)(?![^\W_])",
    re.IGNORECASE,
)


def fold(name: object) -> str:
    """A name without its letter case and punctuation: `NF-κB` and `nfkb` fold alike."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().translate(GREEK)
    return re.sub(r"[^\w+]|_", "", text) or text


@lru_cache(maxsize=2**16)
def aliases(label: str) -> frozenset[str]:
    """The folded names that a label answers to: `pErk(Er168)Dd` gives perk, erk and er168."""
    found = {fold(label)}
    # R puts an X before a name that starts with a digit.
    for part in re.split(r"::|;", re.sub(r"^X(?=\d{2,3}[A-Z])", "", label)):
        for tag in _TAG.findall(part):
            found.add(fold(tag))
            if re.fullmatch(_METAL, tag, re.IGNORECASE):
                element, mass = (re.findall(kind, fold(tag))[0] for kind in ("[a-z]+", r"\d+"))
                element = re.sub("(?<=.)d[id]$", "", element)
                found.update([element + mass, mass + element])
        untagged = _TAG.sub(" ", _BRACKETS.sub(" ", part)).strip(" _-./")
        for marker in filter(None, {untagged, _BRACKETS.sub(" ", part).strip()}):
            found.add(fold(marker))
            if (prefix := _PHOSPHO.match(marker)) and marker[prefix.end() :][:1].isalnum():
                protein = fold(marker[prefix.end() :])
                for name in {protein, _SITES.sub("", protein) or protein}:
                    found.update([f"p{name}"] if name.isdigit() else [name, f"p{name}"])
    return frozenset(found)


def is_phospho(label: str, protein: str) -> bool:
    """Whether a label that answers to `protein` measures its phosphorylated form."""
    return f"p{fold(protein)}" in aliases(label)


def has_tag(label: str) -> bool:
    """Whether a label names a metal or a dye, as only an instrument's channels do."""
    return _TAG.search(label) is not None


def is_technical(label: str) -> bool:
    """Whether a channel is scatter, time or the like, which nobody transforms with the markers."""
    return _TECHNICAL.match(label) is not None
