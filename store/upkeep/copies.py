"""When two texts are copies of each other. A brief imports this."""


def exact_form(text: str) -> str:
    """Equal for texts that differ only in spacing, a first capital or a final full stop."""
    words = " ".join(text.split()).removesuffix(".")
    return words[:1].lower() + words[1:]


def spoken_form(text: str) -> str:
    """Equal too for texts that differ in what is bold or marked as code."""
    return exact_form(text.replace("**", "").replace("`", ""))
