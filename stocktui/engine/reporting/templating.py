"""The Jinja environment of the HTML report. Every value is escaped unless it is `Markup`."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stocktui.engine.core.text import sanitize_text


def _sanitize_value(value: object) -> str:
    return value if isinstance(value, Markup) else sanitize_text(value)


_ENVIRONMENT = Environment(
    loader=PackageLoader("stocktui.engine.reporting"),
    autoescape=True,
    finalize=_sanitize_value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(name: str, **context: object) -> Markup:
    """Render the file `name` of the `templates` directory."""
    return Markup(_ENVIRONMENT.get_template(name).render(context))
