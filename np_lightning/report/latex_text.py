"""Any text as pdflatex can set it with no package, and about how wide it comes out."""

import re
import unicodedata

SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", '"': r"\texttt{\char34}", "*": "{*}"}
SIGNS |= {"`": r"\`{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "–": r"\textendash{}"}
SIGNS |= {"—": r"\textemdash{}"}
SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
MATH = {"±": r"\pm", "†": r"^\dagger", "‡": r"^\ddagger", "§": r"^\S", "¶": r"^\P", "²": "^2", "³": "^3"}
MATH |= {"×": r"\times", "−": "-", "°": r"^\circ", "µ": r"\mu", "≤": r"\le", "≥": r"\ge", "λ": r"\lambda"}
MATH |= {letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
SIGNS |= {sign: f"${command}$" for sign, command in MATH.items()}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def spelled(text: str) -> str:
    """A character that those fonts lack becomes its code point."""
    return "".join(
        sign if _is_settable(sign) else f"(U+{ord(sign):04X})" for sign in unicodedata.normalize("NFC", text)
    )


def escaped(text: str, longest: float = 300) -> str:
    """A word that is wider than ``longest`` may be broken."""
    words = []
    for word in spelled(text).split(" "):
        pieces = [word] if width(word) <= longest else re.findall(r"[^_,=./)]+[_,=./)]?|.", word)
        pieces = [part for piece in pieces for part in ([piece] if width(piece) <= longest else piece)]
        words.append(r"\allowbreak{}".join("".join(map(_command, piece)).replace("--", "-{}-") for piece in pieces))
    return " ".join(words)


def width(text: str) -> float:
    """In points, of 8-point Computer Modern, rounded up."""
    return sum(map(_width, spelled(text)))


def _is_settable(sign: str) -> bool:
    base, *accents = list(unicodedata.normalize("NFD", sign))
    return sign in SIGNS or (base.isascii() and base.isprintable() and all(accent in ACCENTS for accent in accents))


def _command(sign: str) -> str:
    text, *accents = list(unicodedata.normalize("NFD", sign))
    for accent in [] if sign in SIGNS else accents:
        text = f"\\{ACCENTS[accent]}{{{text}}}"
    return SIGNS.get(sign, text)


def _width(sign: str) -> float:
    if sign in "mwMW%@&#+=<>±×≤≥—−æ":
        return 8.8 if sign in "MW—" else 7.2
    if sign in " .,:;'!|()[]ijlft-":
        return 2.4 if sign in ".,:;'!|il" else 3.4
    return 6.7 if sign.isupper() else 4.25 if sign.isdigit() else 4.8
