"""Real credentials of pilots, made on the site: VOMS proxies, and SciTokens that the schedd verifies."""

import base64
import ctypes
import json
import os
import time
from pathlib import Path

from tests.support import site

FOLDER = Path("/etc/test-credentials")
CA, HOST = FOLDER / "ca", FOLDER / "host"
KEY_CACHE = Path("/var/lib/condor/token-keys")
ISSUER = "https://localhost/issuer"
AUDIENCE = "gateway"
PROXY_SUBJECT = "/O=Example/CN=Pilot Factory"


def _certificate(path, subject, *options):
    signer = [] if path == CA else ["-CA", f"{CA}.pem", "-CAkey", f"{CA}.key", "-addext", "basicConstraints=CA:FALSE"]
    files = ["-keyout", f"{path}.key", "-out", f"{path}.pem"]
    site.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", subject, *files, *signer, *options)


def install():
    """Makes a CA, a host certificate and a token issuer, and returns the settings that make HTCondor trust them."""
    site.make_folder(FOLDER)
    _certificate(CA, "/O=Example/CN=CA")
    _certificate(HOST, "/O=Example/CN=gateway", "-addext", "subjectAltName=DNS:gateway,DNS:localhost,IP:127.0.0.1")
    _cache_the_issuers_key()
    site.write(FOLDER / "map", "SCITOKENS /.*/ pilot@gateway\n")
    return [
        "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, SCITOKENS",
        f"CERTIFICATE_MAPFILE = {FOLDER}/map",
        f"AUTH_SSL_SERVER_CERTFILE = {HOST}.pem",
        f"AUTH_SSL_SERVER_KEYFILE = {HOST}.key",
        f"AUTH_SSL_CLIENT_CAFILE = {CA}.pem",
        f"SEC_SCITOKENS_CACHE = {KEY_CACHE}",
        f"SCITOKENS_SERVER_AUDIENCE = {AUDIENCE}",
        # Debian's OpenSSL rejects the certificate request with which HTCondor delegates a proxy, so it is copied.
        "DELEGATE_JOB_GSI_CREDENTIALS = false",
    ]


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _cache_the_issuers_key():
    """The issuer signs with the CA's key. With that key in its cache, the schedd asks no server."""
    modulus = bytes.fromhex(site.sh(f"openssl rsa -in {CA}.key -noout -modulus").partition("=")[2])
    keys = {"keys": [{"kty": "RSA", "alg": "RS256", "kid": "1", "e": "AQAB", "n": _base64(modulus)}]}
    library, error = ctypes.CDLL("libSciTokens.so.0"), ctypes.c_char_p()
    library.scitoken_config_set_str(b"keycache.cache_home", bytes(site.make_folder(KEY_CACHE)), ctypes.byref(error))
    assert not library.keycache_set_jwks(ISSUER.encode(), json.dumps(keys).encode(), ctypes.byref(error)), error.value
    site.run("chown", "-R", "condor", KEY_CACHE)


def token_login(subject, groups=(), holder="pilot2"):
    """The environment in which the holder's HTCondor tools log in with a new WLCG token, which maps to `pilot`."""
    now = int(time.time())
    claims = {"iss": ISSUER, "sub": subject, "aud": AUDIENCE, "jti": subject, "wlcg.ver": "1.0"}
    claims |= {"iat": now, "nbf": now, "exp": now + 3600, "scope": "condor:/READ condor:/WRITE"}
    claims |= {"wlcg.groups": groups} if groups else {}
    signed = ".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
    signature = site.run("openssl", "dgst", "-sha256", "-hex", "-sign", f"{CA}.key", input=signed).stdout.split()[-1]
    token = site.write(f"/home/{holder}/{subject}.jwt", f"{signed}.{_base64(bytes.fromhex(signature))}", holder, 0o600)
    return {"BEARER_TOKEN_FILE": os.fspath(token), "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "SCITOKENS"}


def voms_proxy(vo, user="pilot"):
    """Makes a proxy of PROXY_SUBJECT with the VO's pilot role, and returns its path."""
    holder, made = FOLDER / "holder", FOLDER / "proxy"
    _certificate(holder, PROXY_SUBJECT)
    site.sh(
        f"voms-proxy-fake -rfc -bits 2048 -cert {holder}.pem -key {holder}.key -certdir {FOLDER} -out {made}"
        f" -hostcert {HOST}.pem -hostkey {HOST}.key -uri localhost:15000 -voms {vo} -fqan /{vo}/Role=pilot"
    )
    return site.write(f"/home/{user}/{vo}.proxy", made.read_text(), user, 0o600)
