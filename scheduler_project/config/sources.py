"""Reads settings as text from config.ini and the environment, and remembers where each came from."""

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from scheduler_project.config.errors import ConfigError
from scheduler_project.config.schema import CONFIG_VARIABLE, PROBE_PREFIX, VARIABLES

KEY_PREFIX = "com_gicbrasil_framework_"
SECTIONS = ("scheduler", "probes")


class Given(NamedTuple):
    """One setting as someone wrote it. A probe's key is `probes.NAME`."""

    key: str
    text: str
    origin: str


def read_settings(environ: Mapping[str, str]) -> dict[str, Given]:
    """What the file and the environment set. The environment wins, and an empty value sets nothing."""
    named = environ.get(CONFIG_VARIABLE, "").strip()
    path = Path(named or "config.ini").expanduser().absolute()
    in_file = _from_file(path, named=bool(named)) if named or path.exists() else ()
    return {given.key: given for given in (*in_file, *_from_environment(environ)) if given.text}


def _from_environment(environ: Mapping[str, str]) -> Iterator[Given]:
    keys = {variable: key for key, variable in VARIABLES.items()}
    for variable, text in environ.items():
        if variable in keys:
            yield Given(keys[variable], text.strip(), variable)
        elif variable.startswith(PROBE_PREFIX):
            yield Given(_probe_key(variable.removeprefix(PROBE_PREFIX), variable), text.strip(), variable)
        # Only a near miss is refused: Kubernetes fills the environment with AGENDA_PORT and the like.
        elif variable.startswith("AGENDA_") and (
            meant := _nearest(variable.removeprefix("AGENDA_").lower(), VARIABLES, cutoff=0.85)
        ):
            raise ConfigError(f"{variable} is not a setting. Did you mean {VARIABLES[meant]}?")


def _from_file(path: Path, *, named: bool) -> Iterable[Given]:
    parser = _parse(path)
    found: dict[str, Given] = {}
    sections = {heading: heading.strip().lower() for heading in parser.sections()}
    for heading, section in sections.items():
        if section not in SECTIONS:
            # Other sections may belong to the project whose folder this is.
            if meant := _nearest(section, SECTIONS, cutoff=0.8):
                raise ConfigError(f"{path} has an unknown section [{heading}]. Did you mean [{meant}]?")
            continue
        for name, text in parser.items(heading):
            origin = f"{name} in {path}"
            key = _probe_key(name, origin) if section == "probes" else _setting_key(name, origin)
            if key in found:
                raise ConfigError(f"{path} sets {key} twice. Keep one.")
            text = re.sub(r"""^(["'])(.*)\1$""", r"\2", text)
            if key == "home" and text:
                text = str(path.parent / Path(text).expanduser())
            found[key] = Given(key, text, origin)
    if named and sections and not set(SECTIONS) & set(sections.values()):
        raise ConfigError(f"{path} has no [scheduler] section.")
    return found.values()


def _parse(path: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(
        interpolation=None, delimiters=["="], inline_comment_prefixes=["#", ";"], default_section=""
    )
    # configparser's own messages quote the faulty line, which may hold a password.
    try:
        # Stripped, or an indented key would be read as more of the value above it.
        parser.read_file(map(str.strip, path.read_text(encoding="utf-8-sig").split("\n")))
    except OSError as error:
        raise ConfigError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.MissingSectionHeaderError as error:
        raise ConfigError(f"{path}, line {error.lineno}: settings go under a [scheduler] line.") from None
    except configparser.DuplicateOptionError as error:
        raise ConfigError(f"{path}, line {error.lineno}: {error.option} is set twice. Keep one.") from None
    except configparser.DuplicateSectionError as error:
        raise ConfigError(f"{path}, line {error.lineno}: [{error.section}] appears twice.") from None
    except configparser.ParsingError as error:
        raise ConfigError(f"{path}, line {error.errors[0][0]}: write each setting as key = value.") from None
    for section in parser.sections():
        # In `key: postgres://user:password@host?option=1`, all before the = would pass for a key.
        if section.strip().lower() in SECTIONS and (odd := [k for k in parser[section] if ":" in k]):
            raise ConfigError(f"{path}: write {odd[0].partition(':')[0]} = value, with = and not a colon.")
    return parser


def _setting_key(name: str, origin: str) -> str:
    key = re.sub(r"[.-]", "_", name).removeprefix(KEY_PREFIX)
    if key in VARIABLES:
        return key
    meant = _nearest(key.removeprefix("agenda_"), VARIABLES, cutoff=0.6)
    raise ConfigError(f"{origin} is not a setting." + (f" Did you mean {meant}?" if meant else ""))


def _probe_key(name: str, origin: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ConfigError(f"{origin}: a probe's name is letters, digits and underscores, as in upstream_erp.")
    return f"probes.{name.lower()}"


def _nearest(word: str, words: Iterable[str], *, cutoff: float) -> str | None:
    return next(iter(get_close_matches(word, list(words), n=1, cutoff=cutoff)), None)
