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
