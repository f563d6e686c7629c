"""What only S3 can suffer, on SeaweedFS behind a proxy that spoils chosen requests."""

import os
import socket
import threading
import time
import unicodedata

import pytest

from runner.stores import s3_bucket
from runner.stores.objects import Uploaded, upload
from runner.stores.protocols import ObjectSurvey
from runner.stores.s3 import beyond_limits, is_r2
from runner.stores.s3_client import S3Client
from runner.system import retry, stopping
from runner.system.errors import Mismatch, Refused, Stopped, Transient
from tests.stores.places import item_of
from tests.support.faulty_proxy import FaultyProxy, answer, drop, on, stall, strip_condition

PART = 5 << 20


def send(bucket, files, concurrency=4, **settings):
    return upload(bucket.open(**settings), bucket.items(files), bucket.media, concurrency)


def test_text_is_labelled_as_utf_8_only_if_it_is(bucket):
    files = {"a.txt": "é".encode(), "latin.txt": "é".encode("latin-1"), "apple-app-site-association": b"{}"}
    send(bucket, files)
    types = [bucket.client.head_object(**bucket.at(key))["ContentType"] for key in files]
    assert types == ["text/plain; charset=utf-8", "text/plain", "application/json"]


def test_an_object_is_one_create_only_request_with_its_type(bucket, proxy):
    types = {"a.webp": "image/webp", "b.woff2": "font/woff2", "c.M4A": "audio/mp4"}
    assert send(bucket, dict.fromkeys(types, b"x")) == Uploaded(uploaded=3)
    assert {key: bucket.client.head_object(**bucket.at(key))["ContentType"] for key in types} == types
    assert {request.method for request in proxy.requests} == {"PUT"}
    for request in proxy.uploads:
        assert request.headers["If-None-Match"] == "*"
        assert request.headers["Content-MD5"] == "ndTkYSaMgDT1yFZOFVxnpg=="
        assert not [name for name in request.headers if "checksum" in name.lower()]


def test_1001_files_cut_off_at_767_need_only_the_rest(bucket, proxy):
    """One more than a page of a listing holds."""
    items = bucket.items({f"{n % 7}/{n}.png": b"%d" % n for n in range(1001)})
    proxy.before = on(answer(403, "AccessDenied"), "PUT", ".png", skip=767, times=None)
    first = upload(bucket.open(), items, bucket.media, 16)
    assert 1 <= first.failed <= 16
    proxy.before, proxy.requests = None, []
    survey = bucket.open().survey(items)
    assert len(survey.present) == first.uploaded > 700
    assert upload(bucket.open(), survey.missing, bucket.media, 16) == Uploaded(1001 - first.uploaded)
    sent = {request.path.split(bucket.prefix)[1] for request in proxy.uploads}
    assert sent == {item.key for item in survey.missing}
    proxy.requests = []
    assert bucket.open().survey(items) == ObjectSurvey(present=items)
    assert len(proxy.requests) == 2  # the pages of one listing


@pytest.mark.parametrize("fault", [drop, stall, answer(500, "InternalError")])
def test_a_reply_lost_after_the_object_was_stored_is_settled_by_reading(bucket, proxy, fault):
    proxy.after = on(fault, "PUT", "a.png")
    assert send(bucket, {"a.png": b"picture"}, timeout=2) == Uploaded(uploaded=1)
    assert [request.status for request in proxy.uploads] == [200]
    assert bucket.contents() == {"a.png": b"picture"}


def test_an_empty_file_whose_reply_is_lost_counts_as_uploaded(bucket, proxy):
    proxy.after = on(drop, "PUT", "empty.txt")
    assert send(bucket, {"empty.txt": b""}) == Uploaded(uploaded=1)


def test_the_reservation_says_whose_write_a_lost_reply_or_a_412_met(bucket, proxy):
    proxy.after = on(drop, "PUT", "ours.png")
    proxy.before = on(lambda _: (bucket.write("raced.png", b"x"), drop()), "PUT", "raced.png")
    bucket.write("taken.png", b"x")
    result = send(bucket, dict.fromkeys(["ours.png", "raced.png", "taken.png", "plain.png"], b"x"))
    assert result == Uploaded(uploaded=2, skipped=2)
    assert result.settled == {"ours.png": True, "raced.png": False, "taken.png": False}


def test_changed_headers_among_many_objects_are_found_by_the_listing_alone(bucket, proxy):
    files = {f"{n}.png": b"x" for n in range(5)}
    send(bucket, files)
    store, items = bucket.open(), bucket.items(files)
    store.survey(items).require_no_conflict("the store")
    time.sleep(1)
    bucket.spoil_serving("3.png")
    proxy.requests = []
    assert [list(store.survey(items).changed) for _ in range(2)] == [["3.png"], ["3.png"]]
    assert [request.method for request in proxy.requests] == ["GET", "GET"]


@pytest.mark.parametrize("status", [409, 403])
def test_a_bucket_lock_is_taken_for_create_only(bucket, proxy, status):
    def locked(request):
        key = request.path.partition(bucket.prefix)[2]
        if request.method == "PUT" and bucket.client.list_objects_v2(
            Bucket=bucket.bucket, Prefix=bucket.prefix + key
        ).get("Contents"):
            answer(status, "ObjectLockedByBucketPolicy")()

    proxy.before = locked
    bucket.write("there.png", b"x")
    assert bucket.open().honours_create_only()
    assert send(bucket, {"new.png": b"x", "there.png": b"x"}) == Uploaded(uploaded=1, skipped=1)


def test_a_lost_request_is_not_mistaken_for_another_writers_object(bucket, proxy):
    proxy.before = on(lambda _: (bucket.write("a.png", b"PICTURE"), drop()), "PUT", "a.png")
    [error] = send(bucket, {"a.png": b"picture"}).errors
    assert isinstance(error, Mismatch)
    assert bucket.contents() == {"a.png": b"PICTURE"}


@pytest.mark.parametrize(
    "fault",
    [
        drop,
        answer(409),
        answer(503, "SlowDown"),
        answer(400, "RequestTimeout"),
        answer(400, "ClientDisconnect"),
    ],
)
def test_a_passing_fault_is_retried_under_the_same_reservation(bucket, proxy, fault):
    proxy.before = on(fault, "PUT", "a.png", times=2)
    assert send(bucket, {"a.png": b"picture"}) == Uploaded(uploaded=1)
    sent = [request.headers["x-amz-meta-reservation"] for request in proxy.uploads]
    assert sent == [item_of("a.png", b"picture").reservation] * 3


def test_a_tls_handshake_that_times_out_is_retried(bucket, s3, tmp_path, monkeypatch, capsys):
    with FaultyProxy(s3.port, tmp_path) as proxy:
        monkeypatch.setenv("AWS_CA_BUNDLE", str(proxy.ca_file))
        proxy.before = on(lambda _: (proxy.stall_next_handshake(), drop()), "PUT", "a.png")
        assert send(bucket, {"a.png": b"picture"}, endpoint=proxy.url, timeout=2) == Uploaded(uploaded=1)
    assert "timeout" in capsys.readouterr().err
    assert proxy.connections >= 3


def test_a_stop_does_not_wait_for_a_stalled_handshake(bucket):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        stopping.watching(lambda: Stopped("stopped by SIGINT", "start again")),
        pytest.raises(Stopped),
    ):
        S3Client("media", f"https://127.0.0.1:{silent.getsockname()[1]}", None, timeout=10).send("GET", "a")


def test_a_certificate_for_another_name_is_refused(bucket, s3, tmp_path, monkeypatch):
    with FaultyProxy(s3.port, tmp_path) as proxy, pytest.raises(Refused, match="localhost"):
        monkeypatch.setenv("AWS_CA_BUNDLE", str(proxy.ca_file))
        S3Client("media", f"https://localhost:{proxy.port}", None, timeout=10).send("GET", "a")
    assert proxy.requests == []


@pytest.mark.parametrize("status", [301, 307])
def test_no_redirect_is_followed(bucket, proxy, s3, status):
    with FaultyProxy(s3.port) as elsewhere, pytest.raises(Refused, match=str(status)):
        proxy.before = answer(status, "Moved", {"Location": elsewhere.url})
        bucket.open().survey([item_of("a", b"")])
    assert elsewhere.connections == 0


def test_a_bucket_that_signs_in_its_own_way_is_refused_by_name(bucket, s3):
    with pytest.raises(Refused, match="S3 Express"):
        S3Client("media--usw2-az1--x-s3", s3.url, "us-west-2", 1)


def test_an_untrusted_certificate_is_not_retried(bucket, s3, tmp_path):
    with FaultyProxy(s3.port, tmp_path) as proxy, pytest.raises(Refused, match="AWS_CA_BUNDLE"):
        bucket.open(endpoint=proxy.url).survey([item_of("a", b"")])
    assert proxy.connections == 1


@pytest.mark.parametrize(("headers", "least"), [({"Retry-After": "7"}, 7), ({}, 1)])
def test_a_429_waits_as_long_as_asked_and_at_least_a_second(bucket, proxy, monkeypatch, headers, least):
    waits = []
    monkeypatch.setattr(stopping, "sleep", waits.append)
    proxy.before = on(answer(429, headers=headers), "PUT", "a.png")
    assert send(bucket, {"a.png": b"x"}) == Uploaded(uploaded=1)
    assert waits == [least]


@pytest.mark.parametrize(
    ("status", "kind", "attempts"), [(403, Refused, 1), (400, Refused, 1), (503, Transient, retry.ATTEMPTS)]
)
def test_only_understood_failures_are_retried_and_not_for_ever(bucket, proxy, status, kind, attempts):
    proxy.before = on(answer(status), "PUT", ".png", times=None)
    result = send(bucket, {"a.png": b"x", "b.png": b"y"}, concurrency=1)
    assert (result.uploaded, result.failed, len(proxy.uploads)) == (0, 1, attempts)
    assert isinstance(result.errors[0], kind)
    assert f"a.png: the store answered {status}" in result.errors[0].cause


def test_wrong_credentials_are_refused_at_once_and_not_quoted(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret-at-all")
    with pytest.raises(Refused, match="check the credentials") as refusal:
        bucket.open().survey([item_of("a", b"")])
    assert "not-the-secret" not in str(refusal.value)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("bucket_name", "endpoint", "region", "url", "signed_for"),
    [
        ("media", None, None, "https://media.s3.amazonaws.com", "us-east-1"),
        ("media", None, "eu-west-1", "https://media.s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("a.b", None, "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn/a.b", "cn-north-1"),
        ("media", "https://store.example/s3/", "auto", "https://store.example/s3/media", "auto"),
    ],
)
def test_a_bucket_is_where_boto3_looks_for_it(monkeypatch, bucket_name, endpoint, region, url, signed_for):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("finding a bucket sends nothing"))
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    assert S3Client(bucket_name, endpoint, region, 1)._place[:2] == (url, signed_for)


@pytest.mark.parametrize(
    ("status", "code", "names_it"),
    [
        (301, "PermanentRedirect", True),
        (400, "AuthorizationHeaderMalformed", True),
        (400, "IllegalLocationConstraintException", False),
    ],
)
def test_a_bucket_in_another_region_is_found_there_once(bucket, proxy, status, code, names_it):
    def elsewhere(request):
        if "/eu-west-1/s3/" not in request.headers["Authorization"]:
            is_named = names_it or request.method == "HEAD"
            answer(status, code, {"x-amz-bucket-region": "eu-west-1"} if is_named else {})()

    proxy.before = elsewhere
    assert send(bucket, {"a.png": b"x"}, region="us-east-2") == Uploaded(uploaded=1)
    assert sum(request.reply is None for request in proxy.requests) == (1 if names_it else 2)


@pytest.mark.parametrize(("no_proxy", "uploads"), [("", 1), ("127.0.0.1", 0)])
def test_the_environments_proxy_is_used_unless_it_exempts_the_store(
    bucket, s3, monkeypatch, no_proxy, uploads
):
    with FaultyProxy(s3.port) as proxy, monkeypatch.context() as patch:
        patch.setenv("HTTP_PROXY", proxy.url)
        patch.setenv("no_proxy", no_proxy)
        patch.setenv("NO_PROXY", no_proxy)
        patch.delenv("http_proxy", raising=False)
        assert send(bucket, {"a.png": b"x"}) == Uploaded(uploaded=1)
    assert len(proxy.uploads) == uploads


def test_an_endpoint_in_capitals_is_signed_as_it_is_sent(bucket, s3):
    assert send(bucket, {"a.png": b"x"}, endpoint=f"http://LocalHost:{s3.port}") == Uploaded(uploaded=1)


def test_a_reply_that_trickles_for_longer_than_the_timeout_is_awaited():
    def trickle(listener):
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n")
            for _ in range(3):
                time.sleep(1.2)
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=[listener], daemon=True).start()
        client = S3Client("media", f"http://127.0.0.1:{listener.getsockname()[1]}", None, timeout=3)
        assert client.send("GET", "a").content == b"   "


def test_half_of_the_credentials_is_a_finding(bucket, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    [error] = bucket.open().check([])
    assert "AWS_SECRET_ACCESS_KEY is not set" in error.cause


def test_a_bucket_that_does_not_exist_is_not_an_empty_one(bucket):
    with pytest.raises(Refused, match="NoSuchBucket"):
        bucket.open(store="s3://mistyped").survey([item_of("a", b"")])


def test_looking_writes_nothing(bucket, proxy):
    store, items = bucket.open(), [item_of("a", b"")]
    assert (store.check(items), store.survey(items).missing) == ([], items)
    assert [request.method for request in proxy.requests] == ["GET"]


def refuse_condition(request):
    if "If-None-Match" in request.headers:
        answer(501, "NotImplemented")()


@pytest.mark.parametrize("service", [strip_condition, refuse_condition])
def test_a_store_without_create_only_is_found_out_and_still_not_overwritten(bucket, proxy, service):
    proxy.before = service
    bucket.write("taken.png", b"theirs")
    assert bucket.open().honours_create_only() is False
    result = send(bucket, {"free.png": b"ours", "taken.png": b"ours"}, concurrency=1)
    assert (result.uploaded, result.failed) == (1, 1)
    assert bucket.contents() == {"free.png": b"ours", "taken.png": b"theirs"}


def test_the_probe_gives_one_answer_the_first_time_after_a_lost_reply_and_later(bucket, proxy):
    proxy.after = on(drop, "PUT")
    assert [bucket.open().honours_create_only() for _ in range(2)] == [True, True]
    assert proxy.uploads == []


def test_a_few_keys_in_a_crowded_bucket_do_not_list_it_all(bucket, proxy):
    for key in ("a1", "a2", "a3", "z-present"):
        bucket.write(key, b"x")

    def short_pages(request):
        if "list-type" in request.query:
            page = bucket.client.list_objects_v2(Bucket=bucket.bucket, Prefix=bucket.prefix, MaxKeys=2)
            body = f"""<ListBucketResult><IsTruncated>true</IsTruncated>
                <NextContinuationToken>{page["NextContinuationToken"]}</NextContinuationToken></ListBucketResult>"""
            request.reply.body, request.reply.headers = body.encode(), [("Content-Length", str(len(body)))]

    proxy.after = short_pages
    present, missing = item_of("z-present", b"x"), item_of("y-missing", b"x")
    assert bucket.open().survey([present, missing]) == ObjectSurvey([present], [missing])
    assert [request.method for request in proxy.requests] == ["GET", "HEAD", "HEAD"]


def test_only_the_folder_that_the_keys_share_is_listed(bucket, proxy):
    bucket.write("a/é/x/1", b"x")
    present, missing = item_of("a/é/x/1", b"x"), item_of("a/é/x/2", b"x")
    assert bucket.open().survey([present, missing]) == ObjectSurvey([present], [missing])
    assert [request.query["prefix"] for request in proxy.requests] == [[bucket.prefix + "a/"]]


def test_r2_is_refused_keys_that_it_would_take_for_one():
    twins = [unicodedata.normalize(form, "café.png") for form in ("NFC", "NFD")]
    [error] = beyond_limits([*twins, "other.png"], "", is_r2("https://id.eu.r2.cloudflarestorage.com"))
    assert "'caf\\xe9.png', 'cafe\\u0301.png'" in error.cause
    assert beyond_limits(twins, "", is_r2(None)) == []


def test_the_prefix_counts_towards_the_longest_key():
    assert beyond_limits(["k" * 1020], "pre/", True) == []
    assert len(beyond_limits(["k" * 1021], "pre/", True)) == 1


@pytest.mark.parametrize("size", [65 << 20, 80 << 30, (80 << 30) + 1, 4995 << 30])
def test_parts_stay_within_the_limits_of_s3_and_r2(size):
    assert 5 << 20 <= s3_bucket.part_size(size) <= 5 << 30
    assert s3_bucket.part_size(size) * 10_000 >= size


class TestInParts:
    DATA = os.urandom(2 * PART + 123)

    @pytest.fixture(autouse=True)
    def small_parts(self, monkeypatch):
        monkeypatch.setattr(s3_bucket, "LARGEST_SINGLE_PART", PART)
        monkeypatch.setattr(s3_bucket, "SMALLEST_PART", PART + 1)

    def test_parts_are_equal_and_a_lost_one_is_sent_again_alone(self, bucket, proxy):
        proxy.after = on(drop, "PUT", "film.mp4", skip=1)
        assert send(bucket, {"film.mp4": self.DATA}) == Uploaded(uploaded=1)
        sent = [(request.query["partNumber"], request.size) for request in proxy.uploads]
        assert sent == [(["1"], PART + 1), (["2"], PART + 1), (["2"], PART + 1), (["3"], 121)]
        assert bucket.contents() == {"film.mp4": self.DATA}
        assert bucket.client.head_object(**bucket.at("film.mp4"))["ContentType"] == "video/mp4"
        assert bucket.reservation("film.mp4") == item_of("film.mp4", self.DATA).reservation

    def test_an_etag_that_is_no_md5_is_settled_by_the_bytes(self, bucket):
        send(bucket, {"film.mp4": self.DATA})
        same, other = item_of("film.mp4", self.DATA), item_of("film.mp4", self.DATA[::-1])
        assert bucket.open().survey([same, other]) == ObjectSurvey([same], [], [other])

    @pytest.mark.parametrize("which", [0, 1], ids=["start", "completion"])
    def test_a_lost_reply_leaves_one_object_and_no_unfinished_upload(self, bucket, proxy, which):
        proxy.after = on(drop, "POST", skip=which)
        assert send(bucket, {"film.mp4": self.DATA}) == Uploaded(uploaded=1)
        assert (len(proxy.uploads), bucket.unfinished_uploads()) == (3, [])
        assert bucket.contents() == {"film.mp4": self.DATA}

    def test_a_completion_that_fails_within_a_200_is_no_upload(self, bucket, proxy):
        proxy.before = on(answer(200, "InternalError"), "POST", skip=1)
        assert send(bucket, {"film.mp4": self.DATA}) == Uploaded(uploaded=1)
        assert (bucket.contents(), bucket.unfinished_uploads()) == ({"film.mp4": self.DATA}, [])

    def test_a_key_taken_during_the_upload_is_not_overwritten(self, bucket, proxy):
        proxy.before = on(lambda _: bucket.write("film.mp4", b"theirs"), "POST", skip=1)
        [error] = send(bucket, {"film.mp4": self.DATA}).errors
        assert isinstance(error, Mismatch)
        assert (bucket.contents(), bucket.unfinished_uploads()) == ({"film.mp4": b"theirs"}, [])

    def test_an_edited_file_is_never_completed(self, bucket):
        item, source = bucket.item("film.mp4", self.DATA)
        source.write_bytes(self.DATA[::-1])
        with pytest.raises(Refused, match="changed since the seal"):
            bucket.open().put(item, source)
        assert (bucket.contents(), bucket.unfinished_uploads()) == ({}, [])

    def test_what_a_crash_left_is_cleared(self, bucket):
        for key in ("film.mp4", "film.mp4.theirs"):
            bucket.client.create_multipart_upload(**bucket.at(key))
        send(bucket, {"film.mp4": self.DATA})
        assert [left["Key"] for left in bucket.unfinished_uploads()] == [bucket.prefix + "film.mp4.theirs"]
