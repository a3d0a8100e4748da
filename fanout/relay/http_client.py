"""HTTP requests for one source: certificates, redirects, cookies and authentication."""

import base64
import functools
import http.client
import io
import ssl
import string
import urllib.error
import urllib.request
from typing import Any, cast, override
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

import av

DEFAULT_PORTS = {"http": 80, "https": 443}
USER_AGENT = "Lavf/" + ".".join(map(str, av.library_versions["libavformat"]))
"""FFmpeg's, since many CDNs refuse urllib's."""
REQUEST_ERRORS = (OSError, EOFError, ValueError, http.client.HTTPException)

type Origin = tuple[str, str | None, int | None]


class FetchError(Exception):
    """Its message contains no URL, and no text from the other server."""


class UnavailableError(FetchError):
    """This resource failed, which does not imply that the source's other resources will."""


class HttpClient:
    """The `user:password@` of a URL applies to all requests to that origin, and to no other."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._credentials = timeout, Credentials()
        self._opener = urllib.request.build_opener(
            HttpHandler,
            urllib.request.HTTPSHandler(context=ssl.create_default_context()),
            urllib.request.HTTPCookieProcessor,
            RedirectHandler(self._credentials),
            BasicAuthHandler(self._credentials),
            urllib.request.HTTPDigestAuthHandler(self._credentials),
        )
        self._opener.addheaders = [("User-Agent", USER_AGENT), ("Accept", "*/*")]

    def request_range(self, url: str, start: int = 0, end: int = 0) -> http.client.HTTPResponse:
        """GET bytes `start` to `end` (exclusive; 0 means no limit). Raises FetchError."""
        headers = {"Range": f"bytes={start}-{end - 1 if end else ''}"}
        try:
            check_reference("its playlist names", "", url)
            request = urllib.request.Request(self._credentials.extract_from(url), headers=headers)
            response: http.client.HTTPResponse = self._opener.open(request, timeout=self._timeout)
        except REQUEST_ERRORS as error:
            raise self.convert_error(error) from None
        if start and response.status != http.HTTPStatus.PARTIAL_CONTENT:
            response.close()
            raise FetchError(f"it answered a Range request with HTTP {response.status}, not 206")
        return response

    def convert_error(self, error: BaseException) -> FetchError:
        """Describe one of REQUEST_ERRORS, whose own message may quote a URL."""
        match error:
            case urllib.error.HTTPError(code=status):
                error.close()
                phrase = http.client.responses.get(status, "")
                return UnavailableError(f"it answered HTTP {status} {phrase}".rstrip())
            case urllib.error.URLError(reason=BaseException() as cause):
                return self.convert_error(cause)
            case ssl.SSLCertVerificationError():
                return FetchError(f"its certificate is not trusted: {error.verify_message}")
            case TimeoutError():
                return FetchError(f"it sent nothing for {self._timeout:g} s")
            case OSError(strerror=str(message)):
                return UnavailableError(message)
        return UnavailableError(f"the HTTP request failed with {type(error).__name__}")


def check_reference(action: str, referrer: str, url: str) -> None:
    """Raise FetchError unless `referrer` may lead to `url`. The message starts with `action`."""
    scheme = urlsplit(url).scheme
    if scheme not in DEFAULT_PORTS:
        raise FetchError(f"{action} a URL whose scheme is neither http nor https")
    if scheme == "http" and urlsplit(referrer).scheme == "https":
        raise FetchError(f"{action} an http:// URL: a downgrade from HTTPS is refused")


def get_origin(url: str) -> Origin:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme)


class Credentials(urllib.request.HTTPPasswordMgr):
    """Matches whole origins. urllib's password managers ignore the scheme."""

    def __init__(self) -> None:
        self.by_origin: dict[Origin, tuple[str, str]] = {}
        """Percent-encoded user names and passwords."""

    def extract_from(self, url: str) -> str:
        """Store the credentials in `url`. Returns it without them, and percent-encoded."""
        parts = urlsplit(url)
        if parts.username is not None:
            self.by_origin.setdefault(get_origin(url), (parts.username, parts.password or ""))
        encode = functools.partial(quote, safe=string.punctuation, errors="surrogateescape")
        host = parts.netloc.rpartition("@")[2]
        return parts._replace(
            netloc=host, path=encode(parts.path), query=encode(parts.query), fragment=""
        ).geturl()

    @override
    def find_user_password(self, realm: str | None, authuri: str) -> tuple[str | None, str | None]:
        if (pair := self.by_origin.get(get_origin(authuri))) is None:
            return None, None
        return unquote(pair[0]), unquote(pair[1])


class BasicAuthHandler(urllib.request.BaseHandler):
    """Over plain HTTP it waits for a challenge, so a Digest server's password is never exposed."""

    handler_order = 480  # before the Digest handler

    def __init__(self, credentials: Credentials) -> None:
        self._credentials, self._challenged_origins = credentials, set[Origin]()

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        origin = get_origin(request.full_url)
        pair = self._credentials.by_origin.get(origin)
        is_allowed = request.type == "https" or origin in self._challenged_origins
        if pair and is_allowed and not request.has_header("Authorization"):
            token = base64.b64encode(unquote_to_bytes(":".join(pair))).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    https_request = http_request

    def http_error_401(self, request: urllib.request.Request, response: Any, *_: Any) -> Any:
        challenges = response.headers.get_all("WWW-Authenticate", [])
        if any(challenge.lower().startswith("digest") for challenge in challenges):
            return None
        origin = get_origin(request.full_url)
        if request.has_header("Authorization") or origin not in self._credentials.by_origin:
            raise urllib.error.HTTPError(request.full_url, 401, "", response.headers, response)
        response.close()
        self._challenged_origins.add(origin)
        return self.parent.open(request, timeout=request.timeout)


class RedirectHandler(urllib.request.HTTPRedirectHandler):
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    @override
    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        check_reference("it redirects to", req.full_url, newurl)
        fp.close()  # or urllib reads the whole body, which may be endless
        url = self._credentials.extract_from(newurl)
        return super().redirect_request(req, fp, code, msg, headers, url)


class IcyResponse(http.client.HTTPResponse):
    """Also accepts SHOUTcast's status line, `ICY 200 OK`."""

    def _read_status(self) -> tuple[str, int, str]:
        if self.fp.peek().startswith(b"ICY 200"):
            self.fp.readline(io.DEFAULT_BUFFER_SIZE)
            return "HTTP/1.0", 200, "OK"
        return cast(tuple[str, int, str], super()._read_status())  # type: ignore[misc]


class IcyConnection(http.client.HTTPConnection):
    response_class = IcyResponse


class HttpHandler(urllib.request.HTTPHandler):
    @override
    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(IcyConnection, req)
