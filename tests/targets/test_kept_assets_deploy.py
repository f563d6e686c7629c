"""Targets deploy kept assets from a folder that links to the build."""

from dataclasses import replace

from runner.release.release import KeptAsset, Serving
from runner.stores.contents.kept import KeptFiles
from runner.targets.vercel.output import assemble
from tests.support.nginx_site import get
from tests.support.sites import release_of, write_files
from tests.targets.hosts import command_host


def keeping(release, folder, old_files):
    old = release_of(write_files(folder / "old", old_files))
    release = replace(release, kept={name: KeptAsset(*file) for name, file in old.site.items()})
    files = KeptFiles()
    files.fetch(release.kept, lambda names: ((name, old_files[name]) for name in names))
    return release, files


def test_a_command_target_serves_them(folder):
    old = {"a/b/old-1a2b3c4d.js": b"old", "gone/old-1a2b3c4d.css": b"older"}
    with command_host(folder) as host:
        built, site_dir = host.build({"index.html": "home", "a/b/new.js": "new", "a/c/d.txt": "d"})
        release, files = keeping(built, folder, old)
        with files.joined_with(site_dir, release.kept) as joined:
            deployment = host.target.deploy(release.as_served(), joined)
        host.target.switch(deployment, rollback=False)
        assert deployment.release == built.id
        assert {name: get(host.live_url, f"/{name}").body for name in old} == old
        host.assert_sweep_passes(release)


def test_prebuilt_output_keeps_the_links_between_its_functions(tmp_path):
    built = {"config.json": '{"version": 3}', "static/index.html": "", "functions/a.func/index.js": ""}
    site_dir = write_files(tmp_path / "built", built)
    (site_dir / "functions/b.func").symlink_to("a.func")
    release = release_of(site_dir, serving=Serving(prebuilt=True))
    release.site["functions/b.func/index.js"] = release.site["functions/a.func/index.js"]
    release, files = keeping(release, tmp_path, {"static/_next/static/old.js": b"old"})
    with files.joined_with(site_dir, release.kept) as joined:
        assemble(release.as_served(), joined, tmp_path / "out", "")
    output = tmp_path / "out/.vercel/output"
    assert (output / "static/_next/static/old.js").read_bytes() == b"old"
    assert str((output / "functions/b.func").readlink()) == "a.func"
