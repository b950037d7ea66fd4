"""Which theme is in use: chosen, remembered, and read again when its file is saved."""

from pathlib import Path

from aimem.store import InvalidInput
from aimem.store.base.files import stamp
from aimem.tui.host import Host
from aimem.tui.look.themes import BUILT_IN, DEFAULT, TERMINAL, load_theme, theme_files


class Theming:
    def __init__(self, app: Host) -> None:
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
        from aimem.tui.dialogs.picker import Choice, Picker

        app, before = self._app, self._app.theme
        choices = [
            Choice(name, name, "" if path.parent == BUILT_IN else "yours")
            for name, path in theme_files(app.store.home.themes).items()
        ]
        name = await app.ask(Picker("Theme", choices, before, self._try))
        self._apply(name or before)
        if name:
            app.preferences.set(theme=name, theme_setting=app.store.settings.theme or "")

    def follow_file(self) -> None:
        if stamp(self._path) not in (self._stamp, ""):
            self._try(self._path.stem)

    def _preferred(self) -> str:
        """The later word wins: a choice in the app, or a change to the setting."""
        app = self._app
        chosen, setting = app.preferences.get("theme"), app.store.settings.theme or ""
        stands = app.preferences.get("theme_setting") == setting
        return (
            chosen
            if stands and chosen in theme_files(app.store.home.themes)
            else setting or DEFAULT
        )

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
            app.set_reactive(Host.theme, name)
            app.stylesheet.set_variables(app.get_css_variables())
        elif app.theme == name:
            app.mutate_reactive(Host.theme)
        else:
            app.theme = name
