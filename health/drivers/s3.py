"""S3, and what speaks its protocol: list one key of a bucket.

botocore only signs the request. No session or client of it is made, so nothing looks for credentials in the
environment, in files or at a metadata address: a company's URL must not act as the server.
"""

import re
from urllib.parse import quote, unquote

import httpx
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from health.drivers.address import split_address
from health.drivers.http import checked_address, trust
from health.drivers.options import Options
from health.phrases import phrase
from health.probes import Check, Probe, deadline_for

_FORM = phrase(
    "an S3 URL is s3://KEY:SECRET@bucket?region=REGION, with &endpoint=https://host:port outside AWS"
)


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    options = Options(parts, ("region", "endpoint", "endpoint_url"))
    bucket, region = parts.netloc.rpartition("@")[2], options.text("region") or "us-east-1"
    if not re.fullmatch(r"\w[\w.-]*/[\w-]+", f"{bucket}/{region}", re.ASCII):
        raise ValueError(_FORM)
    key, secret = unquote(parts.username or ""), unquote(parts.password or "")
    if bool(key) != bool(secret) or not (key.isascii() and key.isprintable()):
        raise ValueError(_FORM)
    endpoint = options.text("endpoint") or options.text("endpoint_url") or _aws_endpoint(region)
    if not re.fullmatch(r"https?://[^@?#]+", endpoint):
        raise ValueError(_FORM)
    prefix = quote(unquote(parts.path.removeprefix("/")), safe="")
    address = checked_address(f"{endpoint.rstrip('/')}/{bucket}?list-type=2&max-keys=1&prefix={prefix}")
    timeout = deadline_for(name)
    authorities = trust()

    def run() -> Check | None:
        request = AWSRequest("GET", str(address))
        if key:
            S3SigV4Auth(Credentials(key, secret), "s3", region).add_auth(request)
        headers = dict(request.headers.items())
        with httpx.stream("GET", address, headers=headers, timeout=timeout, verify=authorities) as response:
            return _check_of(response, region)

    return Probe(name, run, tls=address.scheme == "https")


def _aws_endpoint(region: str) -> str:
    return f"https://s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"


def _check_of(response: httpx.Response, region: str) -> Check | None:
    body = next(response.iter_text(4096), "")  # A wrong address may answer with a large file.
    if response.is_success:
        return None if "ListBucketResult" in body else Check("down", error="the answer is not S3's")
    # Only the code: the rest of an error repeats the key and the signature.
    code = re.search(r"<Code>(\w{1,80})</Code>", body)
    error = f"HTTP {response.status_code}{f' {code[1]}' if code else ''}"
    if (its_region := response.headers.get("x-amz-bucket-region", region)) != region:
        error += f"; the bucket is in the region {its_region[:40]}"
    return Check("down", error=error)
