"""Why the portal does not do what it was asked. Each has its HTTP status in `web/problems.py`."""

from blahp_py.errors import GatewayError


class NotLoggedIn(GatewayError):
    pass


class Forbidden(GatewayError):
    """The caller's role does not allow it."""


class NotFound(GatewayError):
    pass


class Refused(GatewayError):
    """The gateway would not make the change, or could not finish it."""


class Fault(GatewayError):
    """One of ours, which the service has logged."""
