import re
import subprocess
import tomllib

from runner.release.settings.steps import StepConfig
from runner.run.steps.step import apply_step, capture_plan
from tests.support.servers import REPOSITORY


def examples(language):
    page = (REPOSITORY / "docs/how-to/steps.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))


def test_the_examples_run(tmp_path):
    (tmp_path / "index").write_text(examples("sh"))
    (tmp_path / "index").chmod(0o755)
    step = StepConfig(**tomllib.loads(examples("toml"))["steps"][0])
    apply_step(step, tmp_path, capture_plan(step, tmp_path), [].append)
    (tmp_path / "indexed").unlink()
    subprocess.run(["sh", "-ec", examples("console").replace("$ ", "")], cwd=tmp_path, check=True)
    assert (tmp_path / "indexed").exists()
