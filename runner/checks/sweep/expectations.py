"""What a release says of each path, as the routing model has it."""

from urllib.parse import unquote

from runner.release import urls
from runner.release.release import File, Release
from runner.release.routing.router import Answer, Router, Why, encode_path
from runner.release.routing.rules import GROUP


class Expectations:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.router = Router(release)
        self.base = encode_path(release.serving.base)
        self.marker = encode_path(self.router.marker_path)
        self.pages = self.router.pages
        self.media = {urls.normal(urls.resolve(item.url, "")): item for item in release.media}
        self.fallback = self._named(release.serving.fallback)
        self.not_found = self._named(release.serving.not_found or "404.html")

    def _named(self, name: str | None) -> File | None:
        return self.release.site.get(self.release.serving.public_folder + name.lstrip("/")) if name else None

    def answer(self, target: str, host: str = "") -> Answer:
        address, query, _ = urls.parts_of(target)
        return self.router.answer(unquote(address), query, host)

    def file_at(self, path: str) -> File | None:
        name = self.pages.get(path)
        return None if name is None else self.release.site[name]

    def changed_from(self, base: "Expectations") -> dict[str, str]:
        """Those of `pages` where `base` has other bytes, or none."""
        site, names = self.release.site, self.release.files_differing_from(base.release)
        return {
            path: name
            for path, name in self.pages.items()
            if (name in names or base.pages.get(path) != name) and base.file_at(path) != site[name]
        }

    def files_near(self, path: str) -> list[File]:
        """The files that a server might give for `path` under another of its spellings."""
        stem = urls.clean_stem(path)
        return [file for end in ("", "/", ".html") if (file := self.file_at(stem + end))]

    def catch_all_for(self, target: str) -> File | None:
        """The page that answers here whatever the path is: that of a rule for an app, or the fallback."""
        answer = self.answer(target)
        if not (answer.rule and answer.status == 200 and answer.file):
            return self.fallback
        takes_any_path = any(".*" in part or ".+" in part for part in answer.rule.pattern[1::2])
        is_one_page = not GROUP.search(answer.rule.target)
        return self.release.site[answer.file] if takes_any_path and is_one_page else None

    def has_its_own_answer(self, target: str) -> bool:
        """Whether a rule, a file or the fallback answers, so that the server's own setup plays no part."""
        is_routed = self.answer(target).why not in (Why.MISSING, Why.OUTSIDE)
        return is_routed or bool(self.files_near(urls.path_of(target)))

    def covers(self, target: str) -> bool:
        """Whether the check of a file or of a redirect sends this very request."""
        path = unquote(target)
        if encode_path(path) != target:
            return False
        if path in self.pages:
            return True
        rule = self.router.answer(path).rule
        return rule is not None and rule.is_redirect and rule.pattern == (path,)
