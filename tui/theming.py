"""Reads themes from TOML files, and keeps the app in the chosen one as its file changes."""

import tomllib
from pathlib import Path
from typing import Any

from textual.color import Color, ColorParseError
from textual.theme import Theme

import aimem.themes
from aimem.store import InvalidInput
from aimem.store.base.files import stamp
from aimem.tui.base_app import BaseApp

BUILT_IN = Path(aimem.themes.__file__).parent
DEFAULT = "dark"
TERMINAL = "terminal"
_TABLES = ("colors", "syntax")
_TEXTUAL_COLORS = (
    *("background", "surface", "foreground", "primary", "secondary"),
    *("accent", "success", "warning", "error"),
)


def theme_files(user_folder: Path) -> dict[str, Path]:
    """Each theme's file, by name. The user's replaces ours of the same name."""
    folders = (BUILT_IN, user_folder)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def load_theme(path: Path) -> Theme:
    """A colour that the file leaves out comes from our dark theme, or from our light one."""
    given = _read(path)
    dark = given.pop("dark", True)
    if not isinstance(dark, bool):
        raise InvalidInput(f"{path}: dark must be true or false.")
    tables = _read(BUILT_IN / ("dark.toml" if dark else "light.toml"))
    for table, colors in given.items():
        if table not in _TABLES or not isinstance(colors, dict):
            raise InvalidInput(f"{path}: a theme has dark, [colors] and [syntax], not {table}.")
        for name, color in colors.items():
            if name not in tables[table]:
                raise InvalidInput(
                    f"{path}: {table}.{name} is unknown. Choose from {', '.join(tables[table])}."
                )
            tables[table][name] = _color(color, f"{path}: {table}.{name}")
    return _build(path.stem, dark, tables["colors"], tables["syntax"])


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid TOML in UTF-8: {error}.") from error


def _color(value: object, field: str) -> str:
    try:
        return Color.parse(str(value)).hex
    except (ColorParseError, ValueError):
        raise InvalidInput(
            f'{field}: {value!r} is not a colour. Write it as "#7fa8f5" or "ansi_blue".'
        ) from None


def _build(name: str, dark: bool, colors: dict[str, str], syntax: dict[str, str]) -> Theme:
    ansi = colors["background"].startswith("ansi_")
    variables = {
        **{ours: colors[ours] for ours in ("muted", "frame", "cursor")},
        **{f"syntax-{token}": color for token, color in syntax.items()},
        "scrollbar": colors["frame"],
        "scrollbar-hover": colors["muted"],
        "scrollbar-active": colors["primary"],
        **{f"scrollbar-background{at}": colors["background"] for at in ("", "-hover", "-active")},
    }
    if ansi:
        variables |= {"ansi-background": "ansi_black", "ansi-foreground": "ansi_white"}
    textual_colors: dict[str, Any] = {theirs: colors[theirs] for theirs in _TEXTUAL_COLORS}
    return Theme(name, dark=dark, ansi=ansi, variables=variables, **textual_colors)


class ThemeSwitcher:
    def __init__(self, app: BaseApp) -> None:
        self._app = app
        self._path = BUILT_IN / f"{DEFAULT}.toml"
        self._stamp = ""

    def start(self) -> str | None:
        """Apply the first theme. If that cannot be, apply ours and give the reason."""
        app = self._app
        try:
            self._apply(TERMINAL if app.no_color else self._preferred())
        except InvalidInput as error:
            self._use(BUILT_IN / f"{DEFAULT}.toml")
            return str(error)
        return None

    async def pick(self) -> None:
        from aimem.tui.dialogs import Choice, Picker

        app, before = self._app, self._app.theme
        choices = [
            Choice(name, name, "" if path.parent == BUILT_IN else "yours")
            for name, path in theme_files(app.store.home.themes).items()
        ]
        name = await app.ask(Picker("Theme", choices, before, self._try))
        self._apply(name or before)
        if name:
            app.preferences.update(theme=name, theme_setting=app.store.settings.theme or "")

    def follow_file(self) -> None:
        if stamp(self._path) not in (self._stamp, ""):
            self._try(self._path.stem)

    def _preferred(self) -> str:
        """The later word wins: a choice in the app, or a change to the setting."""
        app = self._app
        chosen, setting = app.preferences.get("theme", ""), app.store.settings.theme or ""
        stands = app.preferences.get("theme_setting", "") == setting
        known = chosen in theme_files(app.store.home.themes)
        return chosen if stands and known else setting or DEFAULT

    def _try(self, name: str) -> None:
        with self._app.reporting():
            self._apply(name)

    def _apply(self, name: str) -> None:
        app = self._app
        files = theme_files(app.store.home.themes)
        if name not in files:
            raise InvalidInput(
                f"{app.store.home.settings}: theme: there is none named {name}. "
                f"Choose from {', '.join(files)}."
            )
        if (self._path, self._stamp) != (files[name], stamp(files[name])):
            self._use(files[name])

    def _use(self, path: Path) -> None:
        app, name = self._app, path.stem
        self._path, self._stamp = path, stamp(path)
        app.register_theme(theme := load_theme(path))
        if not (app.is_running or theme.ansi):  # Assigning it would have all styles parsed twice.
            app.set_reactive(BaseApp.theme, name)
            app.stylesheet.set_variables(app.get_css_variables())
        elif app.theme == name:
            app.mutate_reactive(BaseApp.theme)
        else:
            app.theme = name
