"""Any text as pdflatex can set it with no package."""

import re
import unicodedata

SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", '"': r"\texttt{\char34}", "*": "{*}"}
SIGNS |= {"`": r"\`{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "–": r"\textendash{}"}
SIGNS |= {"—": r"\textemdash{}"}
SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
MATH = {"±": r"\pm", "†": r"^\dagger", "‡": r"^\ddagger", "§": r"^\S", "²": "^2", "³": "^3"}
MATH |= {"×": r"\times", "−": "-", "°": r"^\circ", "µ": r"\mu", "≤": r"\le", "≥": r"\ge", "λ": r"\lambda"}
MATH |= {"∅": r"^\emptyset", "¶": r"^\P", "◇": r"^\diamond"}
MATH |= {letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
SIGNS |= {sign: f"${command}$" for sign, command in MATH.items()}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
BREAK = "\u200b"  # a space of no width
BREAKS = r"([_=/,](?=[^\W\d])|[^\W_]{14}(?=\w))"
SIGNS[BREAK] = r"\allowbreak{}"


def escaped(text: str) -> str:
    """A line may break after the signs that join a setting's words, and inside a very long word."""
    commands = "".join(map(_command, re.sub(BREAKS, rf"\1{BREAK}", unicodedata.normalize("NFC", text))))
    return commands.replace("--", "-{}-")


def _command(sign: str) -> str:
    """A character that the fonts lack becomes its code point."""
    if sign in SIGNS:
        return SIGNS[sign]
    text, *accents = list(unicodedata.normalize("NFD", sign))
    if not (text.isascii() and text.isprintable() and set(accents) <= set(ACCENTS)):
        return rf"(U+{ord(sign):04X})\allowbreak{{}}"
    for accent in accents:
        text = f"\\{ACCENTS[accent]}{{{text}}}"
    return text
