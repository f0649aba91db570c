"""Flags that stand for a plugin's args."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import astuple, replace

from berth.config.schema import ConfigFile, PluginConfig, PluginEntry, ProfileEntry


class Shorthand(NamedTuple):
    plugin: str
    #: They replace the file's, in each profile that enables the plugin.
    args: Mapping[str, object]
    #: If no profile enables it, all do, with this weight. With None, it stays off.
    weight: int | None

    def applied_to(self, file: ConfigFile) -> ConfigFile:
        profiles = file.profiles or (ProfileEntry(),)
        if self.weight is not None and not any(map(self._is_enabled, profiles)):
            profiles = tuple(self._enabled(each, self.weight) for each in profiles)
        # Args that no profile has a use for go to the first, so that loading warns of them.
        takers = [n for n, each in enumerate(profiles) if self._is_enabled(each)] or [0]
        profiles = tuple(self._configured(p) if n in takers else p for n, p in enumerate(profiles))
        return replace(file, profiles=profiles)

    def _is_enabled(self, profile: ProfileEntry) -> bool:
        sets = astuple(profile.plugins)
        return any(each.name == self.plugin for listed in sets for each in listed.enabled)

    def _enabled(self, profile: ProfileEntry, weight: int) -> ProfileEntry:
        listed = profile.plugins.multi_point
        listed = replace(listed, enabled=(*listed.enabled, PluginEntry(self.plugin, weight)))
        return replace(profile, plugins=replace(profile.plugins, multi_point=listed))

    def _configured(self, profile: ProfileEntry) -> ProfileEntry:
        entries = profile.plugin_config
        if all(each.name != self.plugin for each in entries):
            entries += (PluginConfig(self.plugin),)
        entries = tuple(
            replace(each, args={**each.args, **self.args}) if each.name == self.plugin else each
            for each in entries
        )
        return replace(profile, plugin_config=entries)
