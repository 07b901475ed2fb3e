"""The colours of every figure: the Okabe-Ito palette, safe for colour-blind readers."""

BLUE = "#0072B2"
VERMILLION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#777777"
INK = "#222222"

CYCLE = (BLUE, VERMILLION, GREEN, ORANGE, PURPLE, SKY, INK)


def literal(text: object) -> str:
    """Keep matplotlib from reading dollar signs in a user's name as mathematics."""
    return str(text).replace("$", r"\$")
