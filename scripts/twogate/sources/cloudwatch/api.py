"""The two CloudWatch calls that are made, page by page, with errors in our words."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from twogate.errors import SourceError, missing_extra
from twogate.sources.backends.backend import BadQueryError, DownError, StrainError
from twogate.system.http import origin

_TRIES = 3
_NOT_ALLOWED = ("AccessDenied", "Token", "Signature", "Unrecognized", "Throttl")


class Api:
    def __init__(self, profile: str, region: str, url: str, timeout_s: float) -> None:
        self.profile, self.region, self.url, self.timeout_s = profile, region, url, timeout_s
        self._client: Any = None
        self._lock = threading.Lock()

    def published(
        self, namespace: str, name: str, dimensions: Mapping[str, str | None]
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """Names and dimensions of the metrics that have these dimensions (None: any value)."""
        filters = [{"Name": k} | ({"Value": v} if v else {}) for k, v in dimensions.items()]
        wanted = {"Namespace": namespace, "MetricName": name, "Dimensions": filters}
        for page in self.pages("list_metrics", {key: it for key, it in wanted.items() if it}):
            for found in page["Metrics"]:
                own = {each["Name"]: each["Value"] for each in found.get("Dimensions", [])}
                if all(k in own and v in (None, own[k]) for k, v in dimensions.items()):
                    yield found["MetricName"], own

    def pages(self, operation: str, request: Mapping[str, Any]) -> Iterator[Any]:
        try:
            from botocore import exceptions
            from botocore.parsers import ResponseParserError
        except ImportError:
            raise missing_extra("CloudWatch", "aws") from None

        try:
            for page in self._connected().get_paginator(operation).paginate(**request):
                if not page.keys() & {"Metrics", "MetricDataResults"}:
                    raise DownError("the endpoint does not answer as CloudWatch does", "Check it.")
                yield page
        except exceptions.ClientError as error:
            raise _refusal(error.response) from None
        except exceptions.ConnectionError:
            where = origin(self._client.meta.endpoint_url) if self._client else "its endpoint"
            remedy = "Check the region and the network."
            raise DownError(f"CloudWatch at {where} cannot be reached", remedy) from None
        except exceptions.HTTPClientError:
            raise StrainError(f"CloudWatch did not answer within {self.timeout_s:g} s") from None
        except exceptions.ParamValidationError as error:
            raise BadQueryError(f"CloudWatch cannot take this query: {error}") from None
        except (exceptions.BotoCoreError, ResponseParserError, ValueError, KeyError) as error:
            remedy = "Check the region, the profile and the credentials."
            raise DownError(f"CloudWatch cannot be used: {error}", remedy) from None

    def _connected(self) -> Any:
        import boto3
        from botocore.config import Config

        with self._lock:  # a client may be shared by threads, but making one may not
            if self._client is None:
                config = Config(
                    connect_timeout=min(10, self.timeout_s),
                    read_timeout=self.timeout_s,
                    retries={"mode": "standard", "total_max_attempts": _TRIES},
                )
                session = boto3.Session(
                    profile_name=self.profile or None, region_name=self.region or None
                )
                url = self.url or None
                self._client = session.client("cloudwatch", endpoint_url=url, config=config)
        return self._client


def _refusal(response: Mapping[str, Any]) -> SourceError:
    code, message = (response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    problem = f"CloudWatch answered {code or status}: {message[:300]}"
    if status in (401, 403) or any(word in code for word in _NOT_ALLOWED):
        remedy = "The credentials need cloudwatch:GetMetricData and cloudwatch:ListMetrics."
        return DownError(problem, "Try again later." if "Throttl" in code else remedy)
    return StrainError(problem) if status >= 500 else BadQueryError(problem)
