"""The failures that a user or an admin is meant to read."""


class GatewayError(Exception):
    """Its message becomes a hold reason, so it names the cause and says what to do."""


class BadRequest(GatewayError):
    """The request, its ad or its job id is wrong."""


class SiteError(GatewayError):
    """The site's configuration, script or templates are wrong."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Ask the site's admin to correct it, then release the job.")
        self.cause = cause
