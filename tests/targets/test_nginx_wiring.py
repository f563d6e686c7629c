"""Faults in how nginx is connected, found on real nginx before anything is deployed."""

import subprocess

import pytest
import trustme

from runner.checks.sweep.probes import try_servers
from runner.release.settings.verify import VerifyConfig
from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.operator_config import read_local
from runner.targets.nginx.target import NginxTarget
from runner.targets.nginx.wiring import read_wiring
from tests.support.nginx_site import config_of, nginx_site
from tests.support.servers import free_port, is_listening, wait_until


@pytest.fixture
def served(folder):
    with nginx_site(folder) as site:
        yield site


def findings(served, preview_url=None, commands=None, others=(), **settings):
    commands = commands or [served.nginx.reload]
    wiring = read_wiring(
        read_local, commands, served.root, served.live_url, preview_url or served.preview_url
    )
    settings = VerifyConfig.model_validate(settings, context={"file": served.folder / "release.toml"})
    return [str(error) for error in try_servers(settings, [wiring], others)]


def test_each_missing_include_is_named_even_when_it_stands_in_a_comment(served):
    assert findings(served) == []
    for line in include_lines(served.root):
        served.nginx.configure(served.http_block().replace(line, f"# {line}"))
        (found,) = findings(served)
        assert [one for one in include_lines(served.root) if one in found] == [line]


def test_an_include_may_be_spelled_in_other_ways(served):
    (served.folder / "link").symlink_to(served.root)
    block = served.http_block().replace(f"{served.root}/http", f"{served.folder}/*/http")
    block = block.replace(f"{served.root}/live", f"{served.folder}/link/live")
    served.nginx.configure(block.replace(f"{served.root}/preview", "../www/preview"))
    assert findings(served) == []


def test_a_main_file_with_a_relative_name_is_read_where_the_commands_run(served):
    deploy = {**served.deploy_table, "test": None, "reload": ["nginx", "-c", "nginx.conf", "-s", "reload"]}
    target = NginxTarget(config_of(served.nginx.folder, served.live_url, deploy))
    served.configure(http="include mime.types;", serving=served.folder)
    (wiring,) = target.disks.wiring()
    assert include_lines(served.root)[1] in str(wiring.errors[0])


def test_a_configuration_that_cannot_be_found_refuses_nothing(served):
    assert findings(served, commands=[["./reload-it"]]) == []


def test_nothing_at_preview_url_is_refused_unless_the_next_reload_opens_that_port(served):
    port = free_port()
    (found,) = findings(served, f"http://127.0.0.1:{port}")
    assert "nothing answers at preview_url" in found and f"listens on port {port}" in found

    served.configure(preview=f"listen 127.0.0.1:{port};")
    assert findings(served, f"http://127.0.0.1:{port}") == []
    served.nginx.process.terminate()
    served.nginx.process.wait()
    assert "start or reload nginx" in findings(served, f"http://127.0.0.1:{port}")[0]


def test_an_untrusted_certificate_is_found_and_ca_file_mends_it(served):
    authority, port, own = trustme.CA(), free_port(), served.folder / "own.pem"
    authority.cert_pem.write_to_path(served.folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    served.configure(
        preview=f"listen 127.0.0.1:{port} ssl; ssl_certificate {own}; ssl_certificate_key {own};"
    )
    subprocess.run(served.nginx.reload, check=True)
    wait_until(lambda: is_listening(port), "the reload")
    url, down = f"https://127.0.0.1:{port}", f"https://127.0.0.1:{free_port()}"

    (as_preview,), (as_live,) = findings(served, url), findings(served, others=[url, down])
    assert as_preview == as_live and "ca_file" in as_live
    assert findings(served, url, others=[url], ca_file="ca.pem") == []
