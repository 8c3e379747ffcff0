"""Logging in at the site's OpenID Connect provider: the code flow, with PKCE."""

import logging
import ssl
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from blahp_py.errors import GatewayError
from blahp_py.portal.access.roles import Caller
from blahp_py.portal.access.settings import Provider, Settings
from blahp_py.portal.refusals import Forbidden, NotLoggedIn
from blahp_py.portal.web.entrance import Session
from blahp_py.portal.web.login import own_page, welcome
from blahp_py.portal.web.visit import Visit
from blahp_py.text import excerpt, one_line

log = logging.getLogger(__name__)

CALLBACK = "login/callback"
PROVIDER_SECONDS = 20


class OpenIdLogin:
    def __init__(self, settings: Settings, provider: Provider) -> None:
        self._settings = settings
        self._client = OAuth().register(
            "site",
            client_id=provider.client_id,
            client_secret=provider.client_secret.get_secret_value(),
            server_metadata_url=f"{provider.issuer}.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *provider.scopes])),
                "code_challenge_method": "S256",
                "timeout": PROVIDER_SECONDS,
                "verify": ssl.create_default_context(),  # The host's own authorities, which can include the grid's.
            },
        )
        self.routes = [Route("/login/oidc", self._begin), Route(f"/{CALLBACK}", self._finish)]

    async def _begin(self, request: Request) -> Response:
        request.session["next"] = own_page(request.query_params.get("next", ""))
        try:
            response: Response = await self._client.authorize_redirect(request, f"{self._settings.url}{CALLBACK}")
        except Exception as error:  # Whatever the network or the provider does.
            raise _provider_failure(error) from None
        return response

    async def _finish(self, request: Request) -> Response:
        try:
            claims = await self._claims(request)
        except AuthlibBaseError as error:
            log.warning("a login has failed: %s", one_line(str(error)))
            raise NotLoggedIn("The identity provider did not confirm this login. Try again.") from None
        except Exception as error:
            raise _provider_failure(error) from None
        subject = excerpt(str(claims["sub"]), 120)
        if not (roles := self._settings.roles_for(claims)):
            raise Forbidden(f"You have no role here. Ask the site's admin to give one to sub={subject}")
        # Only the subject is sure to be theirs, and it is seldom legible.
        name = excerpt(str(claims.get("preferred_username") or claims.get("email") or claims.get("name") or ""), 40)
        caller = Caller(f"oidc:{subject}" + (f" ({name})" if name else ""), roles)
        return welcome(Visit(request), Session(caller), request.session.get("next", ""))

    async def _claims(self, request: Request) -> dict[str, Any]:
        """Authlib checks the state, and the ID token's signature, issuer, audience, nonce and times."""
        token = await self._client.authorize_access_token(request)
        claims = dict(token["userinfo"])
        # Indigo IAM names a user's groups only there.
        has_more = "userinfo_endpoint" in await self._client.load_server_metadata()
        return dict(await self._client.userinfo(token=token)) | claims if has_more else claims


def _provider_failure(error: Exception) -> GatewayError:
    log.error("the identity provider cannot be used: %s", one_line(repr(error)))
    return GatewayError("The identity provider does not answer as it should, and the service's log says how.")
