import json

import pytest

from runner.release.release import File, Mapping, Release, Serving, StepCommands, canonical, digest

LOOKALIKE = ',"site":{'


@pytest.mark.parametrize("files", [0, 1, 2000, 2001, 4500])
def test_the_id_hashed_in_slices_is_the_digest_of_the_whole(files):
    release = Release(
        site={f'{number}/é"\\.html': File(f"{number:064x}", number) for number in range(files)},
        mappings=(Mapping(LOOKALIKE, "/", 308),),
        serving=Serving(renamed={"a": LOOKALIKE, "site": "b"}),
        steps=(StepCommands("site", (LOOKALIKE,), (LOOKALIKE,)),),
    )
    assert release.id == digest(release.to_json())[:24]
    assert Release.from_json(json.loads(canonical(release.to_json()))) == release
    assert release.to_bytes() == canonical(release.to_json())


def test_a_release_that_is_compared_with_several_others_tells_each_its_own_difference():
    one, other = File("1" * 64, 1), File("2" * 64, 1)
    release = Release({"same": one, "new": one})
    edited, larger = Release({"same": one, "new": other}), Release({**release.site, "dropped": one})
    for base, names in [(edited, {"new"}), (larger, {"dropped"}), (edited, {"new"}), (release, set())]:
        assert release.files_differing_from(base) == names
