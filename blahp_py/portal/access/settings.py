"""`portal.toml`: the portal's address, its identity provider, and who gets which role."""

import ipaddress
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)

from blahp_py.errors import BadRequest, GatewayError
from blahp_py.portal.access.folder import SETTINGS_FILE
from blahp_py.portal.access.roles import read_roles
from blahp_py.text import excerpt, one_line


def is_local_name(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _address(text: str) -> str:
    parts = urlsplit(text)
    is_private = parts.scheme == "https" or (parts.scheme == "http" and is_local_name(parts.hostname or ""))
    if not (parts.hostname and is_private) or parts.query or parts.fragment:
        raise ValueError("write it like https://HOST/PATH/. Only localhost may do without TLS")
    return parts.geturl().rstrip("/") + "/"


def _rule(text: str) -> str:
    claim, _, value = map(str.strip, text.partition("="))
    if not (claim and value):
        raise ValueError(f"write CLAIM=VALUE, not '{excerpt(text)}'")
    return f"{claim}={value}"


def _role(text: str) -> str:
    try:
        return read_roles([text])[0]
    except BadRequest as error:
        raise ValueError(str(error).rstrip(".")) from None


def _lower_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("two keys differ only in their case")
    return lowered


Address = Annotated[str, AfterValidator(_address)]
Rules = Annotated[
    list[Annotated[str, AfterValidator(_rule)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)
    _in_any_case = model_validator(mode="before")(_lower_keys)


class Provider(_Table):
    issuer: Address
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=1)
    scopes: list[str] = ["profile", "email"]


class Settings(_Table):
    url: Address | None = None
    require_login: bool | None = None
    oidc: Provider | None = None
    roles: Annotated[dict[Annotated[str, AfterValidator(_role)], Rules], BeforeValidator(_lower_keys)] = {}

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.oidc and not self.url:
            raise ValueError("[oidc] needs url above it: the address at which browsers reach the portal")
        if self.roles and not self.oidc:
            raise ValueError("[roles] needs [oidc]. A token's roles are given to `blahp-py tokens create`")
        return self

    def roles_for(self, claims: Mapping[str, Any]) -> tuple[str, ...]:
        facts = set()
        for claim, value in claims.items():
            # At many providers, users can type any address into their profile.
            if claim != "email" or claims.get("email_verified") is True:
                facts |= {f"{claim}={each}" for each in (value if isinstance(value, list) else [value])}
        return tuple(role for role, rules in self.roles.items() if not facts.isdisjoint(rules))


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS_FILE
    try:
        settings = Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        if path.is_symlink():  # It may be the one that requires a login.
            raise
        return Settings()
    except ValidationError as error:
        raise GatewayError(f"{path}: {first_mistake(error.errors())}") from None
    except (ValueError, RecursionError) as error:
        raise GatewayError(f"{path} is not TOML in UTF-8: {one_line(str(error))}") from None
    if settings.oidc and path.stat().st_mode & 0o077:
        raise GatewayError(f"{path} holds a secret that others can read. Run chmod 600 on it, and set a new one.")
    return settings


def first_mistake(errors: Any) -> str:
    """Of those that Pydantic has found. It leaves out the value, which can be a secret."""
    error = min(errors, key=lambda each: each["type"] != "extra_forbidden")  # A misspelled key is also a missing one.
    place = ".".join(str(part) for part in error["loc"] if part not in ("[key]", "body", "query", "path"))
    what = "there is no such key" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
    return one_line(f"{place}: {what}." if place else f"{what}.")
