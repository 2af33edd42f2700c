"""GitHub's REST API for one repository: its address, token, paging and rate-limit rules."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from twogate.base.errors import InputError
from twogate.base.http import Client, HttpError, Reply, is_http_url
from twogate.base.secrets import secret
from twogate.base.settings import Settings

SETTINGS = frozenset({"repo", "api_url", "token_env"})
PAGE_SIZE = 100  # the most that GitHub gives

_PUBLIC_API = "https://api.github.com"
_TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
_REPO = re.compile(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)
_NEXT_PAGE = re.compile(r'<([^<>]+)>\s*;\s*rel="next"')
_MOST_PAGES = 1000
_UNSTATED_WAIT_S = 60  # GitHub's advice for a limit that comes with no time


class GitHub:
    """A client for one repository. Paths start there, as in `pulls`; a refusal is an HttpError."""

    def __init__(self, repo: str, api_url: str = "", token_env: str = "", where: str = "") -> None:
        """Check the name and address, without the network. `where` locates them, for errors."""
        if not _REPO.fullmatch(repo):
            problem = f"{repo[:80]!r} is not a GitHub repository"
            raise InputError(problem, 'Write repo = "OWNER/NAME".', where)
        usual_api = (os.environ.get("GITHUB_API_URL") or _PUBLIC_API).rstrip("/")
        self.repo, self.api_url = repo, api_url.rstrip("/") or usual_api
        if not is_http_url(self.api_url):
            remedy = 'Write, for example, api_url = "https://HOST/api/v3".'
            raise InputError("GitHub's API address is not an HTTP URL", remedy, where)
        self._token_env, self._where = token_env, where
        # A file can name any address, so a token that nobody named goes only to the usual one.
        self._own_tokens = _TOKEN_VARIABLES if self.api_url == usual_api else ()
        self._client: Client | None = None

    @classmethod
    def from_settings(cls, settings: Settings, default_repo: str = "") -> "GitHub":
        """A client from the keys in `SETTINGS`. In GitHub Actions `repo` may be left out."""
        default = default_repo or os.environ.get("GITHUB_REPOSITORY") or None
        return cls(
            settings.text("repo", default),
            settings.text("api_url", ""),
            settings.text("token_env", ""),
            settings.where,
        )

    @property
    def token_variable(self) -> str:
        """The environment variable that holds the token; "" when requests are anonymous."""
        present = (name for name in self._own_tokens if os.environ.get(name, "").strip())
        return self._token_env or next(present, "")

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        return self.request("GET", path, params=params).json()

    def post(self, path: str, body: Mapping[str, Any]) -> Any:
        return self.request("POST", path, json=body).json()

    def pages(self, path: str, params: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """The body of each page. The next is fetched only when it is asked for."""
        reply = self.request("GET", path, params={"per_page": PAGE_SIZE, **(params or {})})
        for _ in range(_MOST_PAGES):
            yield reply.json()
            if not (following := _NEXT_PAGE.search(reply.headers.get("link", ""))):
                return
            reply = self.request("GET", following[1])
        raise HttpError(f"{reply.peer} gave over {_MOST_PAGES} pages", "Ask for less at a time.")

    def request(self, method: str, path: str, **options: Any) -> Reply:
        """Send a request, with the options of `http.Client.request`. Errors get a remedy."""
        try:
            return self._connected().request(method, path, **options)
        except HttpError as error:
            remedy = self._remedy(error)
            raise HttpError(error.problem, remedy, error.reply, may_pass=error.may_pass) from None

    def _connected(self) -> Client:
        if self._client is None:
            headers = {
                "Accept": "application/vnd.github+json",
                "X-GitHub-Api-Version": "2022-11-28",
            }
            if variable := self.token_variable:
                headers["Authorization"] = f"Bearer {secret(variable, self._where)}"
            url = f"{self.api_url}/repos/{self.repo}"
            self._client = Client("GitHub", url, headers, wait_rule=rate_limit_wait)
        return self._client

    def _remedy(self, error: HttpError) -> str:
        if self.token_variable:
            unseen = f"Check the name {self.repo}, and that {self.token_variable} may read it."
            return unseen if error.status == 404 else error.remedy
        if error.status not in (401, 403, 404, 429):
            return error.remedy
        how = "set GITHUB_TOKEN" if self._own_tokens else "name its variable in token_env"
        first = f"Check the name {self.repo}." if error.status == 404 else error.remedy
        return f"{first} No token was sent: {how}."


def rate_limit_wait(reply: Reply) -> float | None:
    """The seconds to wait if this refusal is a rate limit. A 403 can also be a plain refusal."""
    if reply.status not in (403, 429):
        return None
    with suppress(KeyError, ValueError):
        return int(reply.headers["retry-after"])
    if reply.headers.get("x-ratelimit-remaining") == "0":
        with suppress(KeyError, ValueError):
            return max(0.0, int(reply.headers["x-ratelimit-reset"]) - time.time())
    limited = reply.status == 429 or "rate limit" in reply.text.lower()
    return _UNSTATED_WAIT_S if limited else None
