"""What `use template : NAME` stands for: the configuration's `SUBMIT_TEMPLATE_<NAME>`."""

from kuntur.formats.config import Config
from kuntur.formats.macros.template import Scanner, Span
from kuntur.formats.macros.values import split_words


def find_template(config: Config, category: str, name: str) -> str | None:
    if category.lower() != "template":
        return None
    if not name:
        return ""
    if name.lower() not in split_words((config.text("SUBMIT_TEMPLATE_NAMES") or "").lower()):
        return None
    knob = f"submit_template_{name.lower()}"
    text = next((each.value for each in config.settings() if each.name.lower() == knob), None)
    return text and _with_configured_macros(config, text)


def _with_configured_macros(config: Config, text: str) -> str:
    """Fill in the `$(name)` that the configuration defines. The others are the description's."""
    parts: list[str] = []
    done = 0
    for span in Scanner(text).spans(0, len(text)):
        if span.start >= done and (value := _configured(config, text, span)):
            parts += text[done : span.start], value
            done = span.end
    return "".join(parts) + text[done:]


def _configured(config: Config, text: str, span: Span) -> str | None:
    name = text[span.body : span.name_end]
    return None if span.function or name.lower() == "dollar" else config.text(name)
