import re
import tomllib

from runner.targets.registry import ReleaseToml
from runner.targets.vercel.settings import VercelConfig
from tests.support.servers import REPOSITORY

PAGE = (REPOSITORY / "docs/how-to/vercel-r2.md").read_text()


def test_the_examples_are_valid_release_files(folder):
    whole, framework = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))

    for content in (whole, whole | framework):
        config = ReleaseToml.model_validate(content, context={"file": folder / "release.toml"})
        assert isinstance(config.deploy, VercelConfig)
